"""`aric deploy`: runs a policy for some episodes, in a real or a virtual cell."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import load_cell
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute, new_folder
from aric_jax.learn import buckets
from aric_jax.learn.bundle import Bundle
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.learn.config import with_code
from aric_jax.learn.policy import Policy
from aric_jax.learn.scores import wilson_interval
from aric_jax.learn.skills import bundle as skill_bundle
from aric_jax.learn.workdir import read_policy
from aric_jax.tasks.custom import CustomTask, TaskFile
from aric_jax.tasks.env import EnvConfig
from aric_robot.calibration.bump import BumpCheck
from aric_robot.deployment.episodes import Outcome, Runner, Wishes, table_goal
from aric_robot.deployment.fit import check_fit
from aric_robot.deployment.log import FORMAT_VERSION, Log
from aric_robot.deployment.report import write_report
from aric_robot.deployment.skills import SkillDeployment, deploy_skills
from aric_robot.deployment.station import Station
from aric_robot.faults import Mishap
from aric_robot.lab import Lab, open_lab
from aric_robot.operators import Operator
from aric_robot.safety.envelope import Envelope
from aric_robot.virtual.client import Staging

MAX_EPISODES = 10_000

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Deployment:
    success_rate: float | None
    """None when no episode was scored, as in a dry run."""
    episodes: int
    scored_by: str | None
    """"virtual cell" or "camera"."""
    ci95: tuple[float, float] | None
    mean_pushes: float | None
    refused_share: float | None
    mishaps: int
    """Jams and dropped tools. Each fails its episode."""
    push_logs: list[Path]
    logged_pushes: int
    report: Path
    planned: Path | None
    """The picture of a dry run."""


def deploy(
    policy: PathLike,
    cell: PathLike,
    episodes: int = 10,
    seed: int = 0,
    object: str | None = None,
    goal: Sequence[float] | None = None,
    out: PathLike | None = None,
    dry_run: bool = False,
    rehearse: bool = False,
    objects: Sequence[PathLike] | None = None,
    others: Sequence[PathLike] = (),
    config: PathLike | None = None,
    operator: Operator | None = None,
    tool: PathLike | None = None,
    predictor: bool = True,
) -> Deployment | SkillDeployment:
    """Runs a policy. A fault stops the arm and raises `RobotFault`; the log and the report so far are kept.

    Args:
        policy: a bundle or a workdir.
        cell: a cell file, or "virtual".
        episodes: how many.
        seed: chooses a virtual cell's episodes.
        object: the name of the policy's object to push. By default the only one on the table, or the one clicked.
        goal: (x, y) in the world. By default it is clicked, for each episode.
        out: a new folder for the log; by default, one under `runs/`.
        dry_run: moves nothing, and draws the first push.
        rehearse: runs in a virtual copy of the cell, and leaves the real one alone.
        objects: what a virtual cell puts on its table; by default, the policy's own.
        others: what a virtual cell puts beside it.
        config: the Python file of your own task, if the policy was trained on one.
        operator: who is asked; by default the console, or a virtual cell's script.
        tool: what a virtual cell lays out as the tool; by default, the policy's own.
        predictor: whether a policy from demonstrations runs behind its feasibility predictor.
    """
    if not 0 < episodes <= MAX_EPISODES or seed < 0:
        raise InputError(f"--episodes must be from 1 to {MAX_EPISODES:,}, and --seed must not be negative.")
    enable_compile_cache()
    is_skill = skill_bundle.is_skill_policy(folder := buckets.local(policy))
    settings, log = load_cell(cell, scene=is_skill), Log(new_folder(out, "deploy"))
    if not (rehearse or settings.robot.address == "virtual") and (objects or others or tool):
        raise InputError("--objects, --others and --tool say what a virtual cell has at hand, and this cell is real.")
    if is_skill:
        if others or any(each is not None for each in (object, goal, config, tool)):
            raise InputError("--object, --goal, --others, --config and --tool are for push policies.")
        trained = skill_bundle.read_policy(folder)
        return deploy_skills(trained, cell, log, episodes, seed, dry_run, rehearse, objects, predictor, operator)
    Envelope(settings).check_hand_is_known()
    bundle = _bundle(folder, config)
    check_fit(bundle, settings)
    bundle = dataclasses.replace(bundle, setup=bundle.setup._replace(cell=settings))
    wishes = _wishes(bundle, object, goal)
    staging = _staging(bundle, wishes, objects, others, config, seed)
    if tool is not None:
        staging = staging.model_copy(update={"tool": load_objects([tool])[0].path})
    with open_lab(cell, staging, rehearse, operator) as lab:
        session = _Session(lab, Runner(Policy(bundle), wishes, log), lab.bump_check(settings.top_name), bundle, log)
        try:
            session.run(episodes, dry_run)
        except BaseException as error:
            if log.events:
                log.event("fault", message=str(error) if isinstance(error, Exception) else "interrupted")
                _log.info("The log so far is in %s", session.finish(dry_run).report)
            raise
        return session.finish(dry_run)


def _bundle(folder: Path, config: PathLike | None) -> Bundle:
    bundle = read_policy(folder)
    if config is not None:
        return dataclasses.replace(bundle, config=with_code(bundle.config, TaskFile(absolute(config))))
    if isinstance(bundle.config.task, CustomTask):
        _ = bundle.config.task.code  # says which file to name
    return bundle


def _wishes(bundle: Bundle, name: str | None, goal: Sequence[float] | None) -> Wishes:
    names = {asset.properties.name.lower(): asset.properties.name for asset in bundle.setup.assets}
    if name is not None and name.lower() not in names:
        raise InputError(f"--object={name} is not one of the policy's objects. {suggestion(name, names)}")
    if goal is not None:
        if len(goal) != 2 or not len(bundle.config.task.goal_outline()):
            raise InputError("--goal takes X,Y in metres, and only for a task that has a goal.")
        table_goal(bundle.setup.cell, np.array(goal, float))
    return Wishes(name and names[name.lower()], None if goal is None else np.array(goal, float))


def _staging(
    bundle: Bundle,
    wishes: Wishes,
    objects: Sequence[PathLike] | None,
    others: Sequence[PathLike],
    config: PathLike | None,
    seed: int,
) -> Staging:
    assets = bundle.setup.assets if objects is None else load_objects(objects)
    named = [asset for asset in assets if asset.properties.name == wishes.object]
    return Staging(
        task=bundle.config.model_dump(mode="json", include=set(EnvConfig.model_fields)),
        task_file=None if config is None else absolute(config),
        objects=tuple(asset.path for asset in named or assets),
        others=tuple(asset.path for asset in load_objects(others)),
        tool=bundle.setup.tool.path if bundle.setup.tool else None,
        seed=seed,
    )


@dataclasses.dataclass
class _Session:
    lab: Lab
    runner: Runner
    bump_check: BumpCheck
    bundle: Bundle
    log: Log
    results: list[tuple[bool, Outcome]] = dataclasses.field(default_factory=list)
    mishaps: int = 0

    def run(self, episodes: int, dry_run: bool) -> None:
        with self.lab.camera(self.lab.cell.top_name) as eye:
            while len(self.results) < episodes:
                finished = len(self.results)
                try:
                    with self.lab.robot() as robot:
                        self.log.event("connected", format_version=FORMAT_VERSION, virtual=bool(self.lab.virtual))
                        station = Station(self.lab, robot, eye, self.bump_check)
                        if dry_run:
                            return self.runner.rehearse(station, station.imagine(self.bundle.pushing))
                        self._episodes(station, episodes)
                except Mishap as mishap:
                    # The arm has stopped. Only a new connection moves it, and that asks again before it does.
                    question = f"Stopped: {mishap} The episode has failed. Go on with the next?"
                    more = len(self.results) < episodes
                    if len(self.results) == finished or (more and not self.lab.operator.confirm(question)):
                        raise
                    _log.warning("Stopped: %s", mishap)
                    self.log.event("fault", message=str(mishap))

    def _episodes(self, station: Station, episodes: int) -> None:
        striker = station.prepare(self.bundle.pushing)
        for number in range(len(self.results) + 1, episodes + 1):
            start, outcome = self.runner.start(station, number), Outcome()
            try:
                self.runner.run(station, striker, number, start, outcome)
            except Mishap:
                self.mishaps, outcome.camera_success = self.mishaps + 1, False
                self._score(number, episodes, False, outcome)
                raise
            self._score(
                number, episodes, self.lab.virtual.score() if self.lab.virtual else outcome.camera_success, outcome
            )

    def _score(self, number: int, episodes: int, success: bool, outcome: Outcome) -> None:
        self.results.append((success, outcome))
        self.log.event("result", success=success, **dataclasses.asdict(outcome))
        _log.info(
            "Episode %d of %d: %s after %d", number, episodes, "success" if success else "failure", outcome.pushes
        )

    def finish(self, dry_run: bool) -> Deployment:
        count, successes = len(self.results), sum(success for success, _ in self.results)
        pushes, refused = (sum(getattr(outcome, name) for _, outcome in self.results) for name in ("pushes", "refused"))
        result = Deployment(
            success_rate=successes / count if count else None,
            episodes=count,
            scored_by=None if not count else "virtual cell" if self.lab.virtual else "camera",
            ci95=wilson_interval(successes, count) if count else None,
            mean_pushes=pushes / count if count else None,
            refused_share=refused / max(pushes, 1) if count else None,
            mishaps=self.mishaps,
            push_logs=list(self.log.push_logs.values()),
            logged_pushes=self.log.logged_pushes,
            report=self.log.folder / "report.html",
            planned=self.log.folder / "planned.jpg" if dry_run else None,
        )
        write_report(self.log, self.bundle, dataclasses.asdict(result) | {"virtual": bool(self.lab.virtual)})
        return result
