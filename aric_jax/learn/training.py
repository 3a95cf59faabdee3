"""`aric train`: the loop around the trainer, with validation, checkpoints, logs and a deadline."""

import dataclasses
import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from tqdm import tqdm

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike
from aric_jax.formats.presets import is_skill_config
from aric_jax.formats.vlm import Vlm
from aric_jax.learn import buckets, film, hosts, report, sizing, workdir
from aric_jax.learn.checkpoints import Checkpoints, Progress, Validation
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.learn.config import load_config, load_setup
from aric_jax.learn.curves import Curves
from aric_jax.learn.interrupts import signals_held
from aric_jax.learn.rollout import Rollout
from aric_jax.learn.scores import VALIDATION, score
from aric_jax.learn.trainer import Tally, Trainer
from aric_jax.learn.workdir import stored_config
from aric_jax.tasks.env import PushEnv

if TYPE_CHECKING:
    from aric_jax.learn.skills.training import SkillSummary

_FIRST_VALIDATION = 4000
_CLOSING_SECONDS = 2.5  # the last checkpoint, the report, and leaving Python

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Summary:
    workdir: Path | str
    report: Path | str
    physics: str
    devices: int
    wall_seconds: float
    env_steps: int
    """Like `updates` and `diverged`, over all invocations."""
    updates: int
    diverged: int
    resumed_from_step: int
    finished: bool
    """Whether `training.steps` was reached."""
    validation_success: float | None
    """Of the policy that is kept. It was chosen on these episodes, so quote `evaluate` instead."""


def train(
    config: PathLike,
    workdir: PathLike,
    objects: Sequence[PathLike] | None = None,
    cell: PathLike | None = None,
    seed: int | None = None,
    max_seconds: float | None = None,
    physics: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    started: float | None = None,
    scene: PathLike | None = None,
    vlm: Vlm | None = None,
) -> "Summary | SkillSummary":
    """Trains a policy, or resumes the run that is in `workdir`. SIGTERM and Ctrl-C take effect after a checkpoint.

    It uses every device that JAX sees. Where several processes make one run, each calls this with the same arguments.

    Args:
        config: a preset's name, a YAML file, or a Python file that defines a task.
        workdir: where the run is kept: a folder, or a gs:// address.
        objects: asset folders or built-in names; by default, the task's built-in objects.
        cell: a cell file. By default the virtual cell's, or that of the `scene`.
        seed: replaces the config's.
        max_seconds: stop in time to return by then. One round is always taken, however short the time.
        physics: "auto", "native", "mjx" or "warp".
        overrides: config values by dotted name, such as `{"training.steps": 50_000}`.
        started: the `time.time()` from which `max_seconds` and `wall_seconds` count; by default, now.
        scene: the folder of `aric scene`, for a task that is learned from demonstrations.
        vlm: answers in place of the config's, where that asks for a VLM labeller.
    """
    started = time.time() if started is None else started
    if max_seconds is not None and not max_seconds > 0:
        raise InputError("--max_seconds must be positive.")
    overrides = {**(overrides or {}), **({} if seed is None else {"seed": seed})}
    if is_skill_config(config) and (scene is None or objects is not None):
        raise InputError(
            f"--config={config} is learned from demonstrations, which also say what its objects are. Pass --scene, "
            "from `aric record` and `aric scene`, and no --objects."
        )
    if not is_skill_config(config) and scene is not None:
        raise InputError(f"--config={config} is a pushing task, which takes no --scene.")
    enable_compile_cache()
    with hosts.failures_told(devices := hosts.join()):
        folder, deadline = buckets.local(workdir), started + (max_seconds or math.inf)
        if scene is not None:
            from aric_jax.learn.skills.training import train_skills

            return train_skills(config, folder, scene, cell, physics, overrides, started, deadline, vlm, devices)
        settings = load_config(config, overrides)
        settings = sizing.sized(settings, sizing.PUSHING, config, overrides, devices.count, stored_config(folder))
        env = PushEnv(settings, load_setup(settings, cell or "virtual", objects), physics)
        return _run(Trainer(settings, env, devices), folder, started, deadline)


def _run(trainer: Trainer, folder: Path, started: float, deadline: float) -> Summary:
    devices, env = trainer.devices, trainer.env
    with (
        signals_held() as interrupted,
        workdir.claimed(folder, devices, lambda: workdir.prepare(folder, trainer.config, env.setup)),
        Checkpoints(folder / "checkpoints", Progress) as checkpoints,
    ):
        run = _Run(trainer, folder, checkpoints, started)
        resumed_from = run.progress.env_steps
        if resumed_from:
            _log.info("Resuming from step %d.", resumed_from)
        if resumed_from < trainer.config.training.steps:
            with Curves(folder / "tensorboard", resumed_from, devices.leads) as curves:
                run.learn(curves, deadline, interrupted)
        if devices.leads:
            if not interrupted.is_set() and time.time() + film.usual_seconds(env) - 1 < deadline:
                alone = trainer.rollout if devices.count == 1 else Rollout(env, trainer.rollout.head, film.EPISODES)
                film.write_video(film.record(alone, run.policy, seed=0), folder / report.ROLLOUTS)
            report.write_report(folder, trainer.config, env, run.progress)
    progress = run.progress
    return Summary(
        workdir=buckets.origin(folder),
        report=buckets.origin(folder / "report.html"),
        physics=env.engine.name,
        devices=devices.count,
        wall_seconds=time.time() - started,
        env_steps=progress.env_steps,
        updates=progress.updates,
        diverged=progress.diverged,
        resumed_from_step=resumed_from,
        finished=progress.env_steps >= trainer.config.training.steps,
        validation_success=progress.best.success_rate if progress.best else None,
    )


class _Run:
    def __init__(self, trainer: Trainer, folder: Path, checkpoints: Checkpoints[Progress], started: float):
        self._trainer, self._checkpoints, self._settings = trainer, checkpoints, trainer.config.training
        self._folder, self._anyone, blank = folder, trainer.devices.anyone, trainer.blank()
        if restored := checkpoints.restore(learning=blank, policy=blank.agent.averaged_actor):
            items, self.progress = restored
            self._learning, self.policy = items["learning"], items["policy"]
        else:
            self._learning, self.progress = trainer.fresh(), Progress()
            self.policy = self._averaged_actor()
        self._origin = started - self.progress.seconds
        self._saved_at, self._validation_seconds = started, 1.0

    def learn(self, curves: Curves, deadline: float, interrupted: threading.Event) -> None:
        collecting, steps = self._trainer.start(self.progress.env_steps), self._settings.steps
        # A short budget is spent on learning, and goes without the film.
        filming = film.usual_seconds(self._trainer.env)
        deadline -= _CLOSING_SECONDS + filming * (deadline - time.time() > 4 * filming)
        shown: dict[str, Any] = {"initial": self.progress.env_steps, "disable": not self._trainer.devices.leads}
        with tqdm(desc="Training", total=steps, unit=" pushes", mininterval=1, **shown) as bar:
            last, quickest_round = False, math.inf
            while not last:
                begun = time.time()
                self._learning, collecting, tally = self._trainer.round(self._learning, collecting)
                quickest_round = min(quickest_round, time.time() - begun)
                self._update(
                    env_steps=self.progress.env_steps + int(tally.counts.pushes),
                    updates=self.progress.updates + int(tally.updates),
                    diverged=self.progress.diverged + int(tally.counts.diverged),
                )
                self._check_finite(tally)
                bar.update(min(int(tally.counts.pushes), steps - bar.n))
                # What follows the last round: a validation, and perhaps first one that is due now.
                closing = (1.2 + self._validation_is_due()) * self._validation_seconds
                late, stopped = self._anyone(
                    time.time() + closing + min(quickest_round, 2) > deadline, interrupted.is_set()
                )
                if stopped:
                    interrupted.set()
                last = self.progress.env_steps >= steps or late or stopped
                if point := curves.add(tally, self.progress.env_steps, flush=last):
                    self._update(curves=(*self.progress.curves[:: 1 + (len(self.progress.curves) > 1000)], point))
                if (last or self._validation_is_due()) and not stopped:
                    self._save_if_due(ahead=self._validation_seconds)
                    curves.add_validation(validation := self._validate())
                    bar.set_postfix_str(f"success {validation.success_rate:.1%}", refresh=False)
                self._save_if_due(ahead=math.inf if last else 0)

    def _check_finite(self, tally: Tally) -> None:
        for name, total in tally.counts.terms.items():
            if not np.isfinite(total):
                raise InputError(f"the reward term '{name}' was NaN or infinite at step {self.progress.env_steps}.")
        if not np.isfinite(tally.metrics).all():
            raise InputError(
                f"learning blew up at step {self.progress.env_steps}; the checkpoints before it are kept. "
                "Try a lower --config.tac.learning_rate in a new workdir."
            )

    def _update(self, **values: Any) -> None:
        self.progress = self.progress.model_copy(update=values | {"seconds": time.time() - self._origin})

    def _averaged_actor(self) -> Any:
        return jax.tree.map(np.array, self._learning.agent.averaged_actor)

    def _validation_is_due(self) -> bool:
        previous = self.progress.validations[-1].env_steps if self.progress.validations else 0
        return self.progress.env_steps - previous >= min(
            max(previous, _FIRST_VALIDATION), self._settings.validate_every
        )

    def _validate(self) -> Validation:
        begun, actor = time.time(), self._averaged_actor()
        result = score(self._trainer.rollout, actor, self._settings.validation_episodes, VALIDATION, seed=0)
        validation = Validation(
            env_steps=self.progress.env_steps,
            seconds=time.time() - self._origin,
            success_rate=result.success_rate,
            mean_pushes=result.mean_pushes,
        )
        self._update(validations=(*self.progress.validations, validation))
        if self.progress.best is validation:
            self.policy = actor
        self._validation_seconds = time.time() - begun
        return validation

    def _save_if_due(self, ahead: float) -> None:
        if self._anyone(time.time() + ahead - self._saved_at >= self._settings.checkpoint_seconds)[0]:
            self._saved_at = time.time()
            self._checkpoints.save(
                self._learning, self.policy if self.progress.best else self._averaged_actor(), self.progress
            )
            if self._trainer.devices.leads:
                buckets.publish(self._folder, "tensorboard/*")
