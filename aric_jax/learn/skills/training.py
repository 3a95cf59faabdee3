"""`aric train` for a skill task: the loop around its rounds, with checkpoints, logs, a report and a deadline."""

import dataclasses
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter
from tqdm import tqdm

from aric_jax.demos.scene import Scene, load_scene
from aric_jax.formats.asset import copy_asset
from aric_jax.formats.cell import load_cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, write_text
from aric_jax.formats.schema import read_document, to_json
from aric_jax.formats.vlm import Vlm
from aric_jax.learn import buckets, sizing, workdir
from aric_jax.learn.checkpoints import Checkpoints
from aric_jax.learn.devices import ONE, Devices
from aric_jax.learn.interrupts import signals_held
from aric_jax.learn.report import ROLLOUTS
from aric_jax.learn.skills import bundle
from aric_jax.learn.skills.bundle import Progress, Run, Validation
from aric_jax.learn.skills.config import SkillConfig, load_skill_config
from aric_jax.learn.skills.episodes import Episodes, drivers
from aric_jax.learn.skills.film import write_film
from aric_jax.learn.skills.learning import Learning, Report
from aric_jax.learn.skills.report import write_report
from aric_jax.learn.skills.setting import Setting, parts_of
from aric_jax.learn.skills.shown import Shown
from aric_jax.learn.skills.trainer import SkillTrainer
from aric_jax.reward.labeller import GeometricLabeller, Labeller
from aric_jax.reward.vlm_client import CachedVlm, RemoteVlm
from aric_jax.reward.vlm_labeller import VlmLabeller
from aric_jax.tasks.skill_env import SkillEnv

_CLOSING_SECONDS, _FILM_SECONDS, _FIRST_GUESS = 3, 25, 30

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SkillSummary:
    workdir: Path | str
    report: Path | str
    physics: str
    devices: int
    wall_seconds: float
    env_steps: int
    updates: int
    resumed_from_step: int
    finished: bool
    validation_success: float | None
    """As the labeller or the reward model judges it. `evaluate` gives true success."""
    labeller: str
    rl_improved: bool | None


def _run_of(config: PathLike, scene: Scene, cell: PathLike | None, overrides: Mapping[str, Any]) -> Run:
    settings, shown = load_skill_config(config, overrides), scene.record.task
    if not settings.task.skills:  # a VLM chose them for the scene
        settings = settings.model_copy(update={"task": settings.task.model_copy(update={"skills": shown.skills})})
    if [(step.skill, step.object, step.target) for step in settings.task.skills] != [
        (step.skill, step.object, step.target) for step in shown.skills
    ]:
        raise InputError(f"--scene={scene.path} is of the task '{shown.name}', whose skills are not those of --config.")
    if not scene.replayed:
        raise InputError(f"--scene={scene.path} has no demonstration that replays, so there is nothing to learn from.")
    place = scene.record.cell if cell is None else load_cell(cell, scene=True)
    if settings.training.recorded_share and not np.allclose(
        place.table_from_scene, scene.record.cell.table_from_scene, atol=0.02
    ):
        raise InputError(
            "--cell has its scene camera elsewhere than the recording had. Pass --config.training.recorded_share=0."
        )
    return Run(config=settings, cell=place, parts=parts_of(scene))


def _labeller(config: SkillConfig, env: SkillEnv, shown: Shown, vlm: Vlm | None, asks: bool) -> Labeller:
    if config.labeller.kind == "geometric":
        return GeometricLabeller(env.task, env.hand, env.cast)
    if vlm is None and not (config.vlm and config.vlm.url):
        raise InputError(
            "a VLM without a `url` runs through PyTorch. Pass `vlm=open_vlm(settings)`, or use the command."
        )
    assert config.vlm
    labeller = VlmLabeller(config.labeller, vlm or CachedVlm(RemoteVlm(config.vlm)), env.task, env.hand, env.cast)
    if not asks:
        return labeller
    _log.info("Checking the %s on frames of the replayed demonstrations", labeller.name)
    _log.info("It is right of %.0f%% of them.", 100 * labeller.check(shown.known_answers()))
    if labeller.affordable < 64:
        raise InputError(f"labeller.budget leaves questions for only {labeller.affordable} states. Raise it.")
    return labeller


def train_skills(
    config: PathLike,
    folder: Path,
    scene: PathLike,
    cell: PathLike | None,
    physics: str,
    overrides: Mapping[str, Any],
    started: float,
    deadline: float,
    vlm: Vlm | None,
    devices: Devices = ONE,
) -> SkillSummary:
    """`aric_jax.train` documents the arguments."""
    run = _run_of(config, built := load_scene(scene), cell, overrides)
    earlier = read_document(Run, folder / bundle.RUN).config if (folder / bundle.RUN).is_file() else None
    sized = sizing.sized(run.config, sizing.SKILLS, config, overrides, devices.count, earlier)
    run = run.model_copy(update={"config": sized})
    setting = run.setting(built.path)
    env, shown = SkillEnv(run.config.task, run.cell, setting.cast, physics), Shown(built, setting)
    trainer = SkillTrainer(setting, env, shown, _labeller(run.config, env, shown, vlm, devices.leads), devices)
    with (
        signals_held() as interrupted,
        workdir.claimed(folder, devices, lambda: _prepare(folder, run, setting)),
        Checkpoints(folder / "checkpoints", Progress) as checkpoints,
    ):
        learning, progress = trainer.fresh(), Progress(labeller=trainer.judging.labeller.name)
        kept = learning.weights
        if restored := checkpoints.restore(learning=learning, policy=kept):
            learning, kept, progress = restored[0]["learning"], restored[0]["policy"], restored[1]
            _log.info("Resuming from round %d.", progress.rounds)
        resumed_from = progress.env_steps
        origin = started - progress.seconds
        saved = time.time()
        took = dict[str, float]()
        schedule = trainer.schedule()
        with (
            SummaryWriter(
                str(folder / "tensorboard"), purge_step=progress.rounds + 1, write_to_disk=devices.leads
            ) as writer,
            tqdm(
                total=len(schedule), initial=progress.rounds, unit=" rounds", mininterval=1, disable=not devices.leads
            ) as bar,
        ):
            for number, (name, take) in list(enumerate(schedule, start=1))[progress.rounds :]:
                bar.set_description(name.capitalize() if name.islower() else name)
                begun = time.time()
                learning, report = take(learning, np.random.default_rng([run.config.seed, number]))
                if not np.isfinite(list(report.figures.values())).all():
                    raise InputError(f"learning blew up in round {number}; the checkpoints before it are kept.")
                took[name], after_rl = time.time() - begun, any(each == "BC-SAC" for each, _ in schedule[: number - 1])
                progress = _advanced(progress, report, after_rl, time.time() - origin)
                _log.debug("%s %.1f s %s", name, took[name], report.figures)
                if not progress.best or (report.validated and progress.best.round == number):
                    kept = report.validated or learning.weights
                for key, value in report.figures.items():
                    writer.add_scalar(key, value, number)
                bar.update()
                coming = took.get(schedule[number % len(schedule)][0], _FIRST_GUESS)
                stop, due = devices.anyone(
                    interrupted.is_set() or time.time() + coming + _CLOSING_SECONDS > deadline,
                    time.time() - saved > run.config.training.checkpoint_seconds or number == len(schedule),
                )
                if stop or due:
                    checkpoints.save(learning, kept, progress)
                    saved = time.time()
                if stop:
                    break
        finished = progress.rounds == len(schedule)
        if (
            finished
            and devices.leads
            and not interrupted.is_set()
            and time.time() + _FILM_SECONDS < deadline
            and not (folder / ROLLOUTS).exists()
        ):
            _film(trainer, setting, env, learning, kept, folder)
        if devices.leads:
            write_report(folder, run.config, progress, env.engine.name, len(schedule))
    if progress.rl_improved is False:
        _log.info("RL did not improve on the cloned policy, which is the one that is kept.")
    return SkillSummary(
        buckets.origin(folder),
        buckets.origin(folder / "report.html"),
        env.engine.name,
        devices.count,
        time.time() - started,
        progress.env_steps,
        progress.updates,
        resumed_from,
        finished,
        progress.success,
        progress.labeller,
        progress.rl_improved,
    )


def _prepare(folder: Path, run: Run, setting: Setting) -> None:
    if (folder / bundle.RUN).is_file():
        workdir.check_same(
            folder, *(each.model_dump(mode="json") for each in (read_document(Run, folder / bundle.RUN), run))
        )
        return
    if (folder / workdir.MARKER).exists():
        raise InputError(f"--workdir={buckets.origin(folder)} holds a run of a pushing task. Choose a new workdir.")
    for index, asset in enumerate(setting.cast.wholes):
        copy_asset(asset, folder / "objects" / str(index))
    write_text(folder / bundle.RUN, to_json(run))


def _advanced(progress: Progress, report: Report, after_rl: bool, seconds: float) -> Progress:
    number, figures = progress.rounds + 1, {key: float(value) for key, value in report.figures.items()}
    scores = {key.removeprefix("validation/"): value for key, value in figures.items() if key.startswith("validation/")}
    validations = [Validation.model_validate({"round": number, "after_rl": after_rl} | scores)] if scores else []
    return progress.model_copy(
        update={
            "rounds": number,
            "env_steps": progress.env_steps + report.env_steps,
            "updates": progress.updates + report.updates,
            "seconds": seconds,
            "validations": (*progress.validations, *validations),
            "curves": (*progress.curves, figures | {"round": number}),
        }
    )


def _film(
    trainer: SkillTrainer, setting: Setting, env: SkillEnv, learning: Learning, weights: Any, folder: Path
) -> None:
    driving = drivers(learning.plan, trainer.environments)
    alone = trainer.episodes if trainer.devices.count == 1 else Episodes(setting, env, trainer.judging.is_done)
    rows = alone.play(trainer.painter, weights, learning.known.student, driving, np.zeros(2, np.uint32), only=4)
    write_film(env, rows, folder / ROLLOUTS)
