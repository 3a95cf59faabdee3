"""`aric deploy` for a skill policy: it servos at a steady rate, behind its feasibility predictor."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell, load_cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike
from aric_jax.formats.pages import write_page
from aric_jax.formats.skills import RATE
from aric_jax.formats.video import video_writer
from aric_jax.learn.scores import wilson_interval
from aric_jax.learn.skills.bundle import SkillBundle
from aric_jax.learn.skills.policy import Gate, Observation, SkillPolicy
from aric_robot.deployment.log import FORMAT_VERSION, Log
from aric_robot.faults import Mishap
from aric_robot.lab import Lab, open_lab, skill_staging
from aric_robot.operators import Operator
from aric_robot.safety.envelope import Envelope
from aric_robot.servoing import Servo, draw_plan

_CAMERA_SHIFT, _CAMERA_TURN = 0.03, 0.06
_HOLD = np.zeros(6)
_TOO_LATE = 0.25

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SkillDeployment:
    success_rate: float | None
    episodes: int
    scored_by: str | None
    """"virtual cell" or "operator"."""
    ci95: tuple[float, float] | None
    steps: int
    missed_deadlines: int
    refused_steps: int
    """Steps that the safety layer did not take."""
    held_back: int
    """Steps at which the predictor kept the gripper from acting."""
    ended_by_predictor: int
    mishaps: int
    labeller: str
    report: Path
    planned: Path | None


def _fitted(trained: SkillBundle, cell: Cell) -> SkillBundle:
    """Returns the policy with this cell's calibration, if it is near enough to the one that it was trained for."""
    old, found = trained.setting.cell, []
    shift, turn = transforms.separation(old.table_from_scene, cell.table_from_scene)
    if shift > _CAMERA_SHIFT or turn > _CAMERA_TURN:
        found.append(f"its scene camera stood {shift:.2f} m and {turn:.2f} rad from the cell's")
    if old.cameras[old.scene_name].lens.w != cell.cameras[cell.scene_name].lens.w:
        found.append("its scene camera had another resolution")
    if not np.allclose(old.workspace.size, cell.workspace.size, atol=1e-3):
        found.append(f"its workspace is {old.workspace.size} m, and the cell's is {cell.workspace.size}")
    if old.fingertips != cell.fingertips or abs(old.robot.hand_length - cell.robot.hand_length) > 0.003:
        found.append("its hand differs from the cell's")
    if (tallest := trained.setting.cast.heights.max()) > cell.tallest_object:
        found.append(f"its objects stand {tallest:.3f} m tall, above the cell's tallest_object")
    if found:
        raise InputError(f"the policy does not fit this cell: {'; '.join(found)}. Record and train in this cell.")
    return dataclasses.replace(trained, setting=dataclasses.replace(trained.setting, cell=cell))


def deploy_skills(
    trained: SkillBundle,
    cell: PathLike,
    log: Log,
    episodes: int,
    seed: int,
    dry_run: bool,
    rehearse: bool,
    objects: Sequence[PathLike] | None,
    predictor: bool,
    operator: Operator | None,
) -> SkillDeployment:
    """`aric_robot.deploy` documents the arguments."""
    settings = load_cell(cell, scene=True)
    Envelope(settings).check_hand_is_known()
    trained, config = _fitted(trained, settings), trained.setting.config
    own = [asset.path for asset in trained.setting.cast.wholes]
    staging = skill_staging(config.task, own if objects is None else objects, seed)
    gate = Gate(trained) if predictor and config.training.feasibility else None
    session = _Session(SkillPolicy(trained), gate, log, seed)
    # Both are compiled before the robot waits for them.
    lens = trained.setting.view.lens
    session.decide(
        Observation(np.zeros((lens.h, lens.w, 3), np.uint8), np.zeros((lens.h, lens.w)), _HOLD, 0, _HOLD, False)
    )
    with open_lab(cell, staging, rehearse, operator) as lab:
        try:
            session.run(lab, episodes, dry_run)
        except BaseException as error:
            if log.events:
                log.event("fault", message=str(error) if isinstance(error, Exception) else "interrupted")
                _log.info("The log so far is in %s", session.finish(lab, dry_run).report)
            raise
        return session.finish(lab, dry_run)


@dataclasses.dataclass
class _Session:
    policy: SkillPolicy
    gate: Gate | None
    log: Log
    seed: int
    results: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def decide(self, seen: Observation) -> tuple[np.ndarray, bool, bool]:
        action = self.policy.act(seen)
        return self.gate.check(seen, action) if self.gate else (action, False, False)

    def run(self, lab: Lab, episodes: int, dry_run: bool) -> None:
        name, task = lab.cell.scene_name, self.policy.bundle.setting.config.task
        with lab.camera(name) as eye:
            bump_check = lab.bump_check(name)
            while len(self.results) < episodes:
                finished = len(self.results)
                try:
                    with lab.robot() as robot:
                        self.log.event("connected", format_version=FORMAT_VERSION, virtual=bool(lab.virtual))
                        servo = Servo(lab, robot, eye, task, bump_check)
                        if dry_run:
                            self.log.picture("planned.jpg", draw_plan(servo.look(), task))
                            return
                        while len(self.results) < episodes:
                            self._episode(servo, episodes)
                        servo.withdraw()
                except Mishap as mishap:
                    # The arm has stopped. Only a new connection moves it, and that asks again before it does.
                    question = f"Stopped: {mishap} The episode has failed. Go on with the next?"
                    more = len(self.results) < episodes
                    if len(self.results) == finished or (more and not lab.operator.confirm(question)):
                        raise
                    _log.warning("Stopped: %s", mishap)
                    self.log.event("fault", message=str(mishap))

    def _episode(self, servo: Servo, episodes: int) -> None:
        number, task, lab = len(self.results) + 1, self.policy.bundle.setting.config.task, servo.lab
        # A second seed word keeps these episodes apart from those that were recorded.
        servo.begin(
            servo.drawn_start(np.random.default_rng([self.seed, 1, number])),
            f"Lay out episode {number}.",
            10**6 + number,
        )
        for each in filter(None, (self.policy, self.gate)):
            each.reset()
        frames, rows, held, finished = [], list[np.ndarray](), 0, False
        missed, refused, mishap, success = servo.missed, servo.refused, None, False
        try:
            for sample in servo.ticks():
                assert sample.shot.depth is not None
                seen = Observation(
                    sample.shot.rgb, sample.shot.depth, sample.hand, sample.width, servo.target, servo.closed
                )
                action, held_back, finished = self.decide(seen)
                frames.append(sample.shot.rgb[::2, ::2].copy())
                if finished or len(rows) == task.control.steps:
                    break
                servo.act(action)
                held += held_back
                rows.append(np.r_[sample.hand, sample.width, action].round(4))
            success = lab.virtual.score() if lab.virtual else lab.operator.confirm("Has it done the task?")
        except Mishap as error:
            mishap = error
        video = f"episodes/{number:03}.mp4"
        if frames:
            (self.log.folder / video).parent.mkdir(exist_ok=True)
            with video_writer(self.log.folder / video, frames[0].shape[1::-1], RATE) as add:
                for frame in frames:
                    add(frame)
            self.log.picture(video.replace("mp4", "jpg"), frames[-1])
        result = {
            "number": number,
            "success": success,
            "steps": len(rows),
            "video": video,
            "mishaps": mishap is not None,
        }
        result |= {"missed_deadlines": servo.missed - missed, "refused_steps": servo.refused - refused}
        self.results.append(result | {"held_back": held, "ended_by_predictor": finished})
        self.log.event("result", **self.results[-1], hands_widths_actions=rows)
        _log.info(
            "Episode %d of %d: %s after %d steps", number, episodes, "success" if success else "failure", len(rows)
        )
        if mishap:
            raise mishap

    def finish(self, lab: Lab, dry_run: bool) -> SkillDeployment:
        count, successes = len(self.results), sum(each["success"] for each in self.results)
        totals = ("steps", "missed_deadlines", "refused_steps", "held_back", "ended_by_predictor", "mishaps")
        result = SkillDeployment(
            success_rate=successes / count if count else None,
            episodes=count,
            scored_by=None if not count else "virtual cell" if lab.virtual else "operator",
            ci95=wilson_interval(successes, count) if count else None,
            labeller=self.policy.bundle.labeller,
            report=self.log.folder / "report.html",
            planned=self.log.folder / "planned.jpg" if dry_run else None,
            **{key: int(sum(each[key] for each in self.results)) for key in totals},
        )
        if result.missed_deadlines > _TOO_LATE * result.steps:
            late = 100 * result.missed_deadlines / result.steps
            _log.warning("%.0f%% of the steps came late, which spoils a policy's aim. Stop other programs.", late)
        faults = [event["message"] for event in self.log.events if event["event"] == "fault"]
        task = self.policy.bundle.setting.config.task.name
        write_page(
            Path(__file__).with_suffix(".html"),
            result.report,
            task=task,
            summary=result,
            episodes=self.results,
            faults=faults,
            virtual=bool(lab.virtual),
        )
        return result
