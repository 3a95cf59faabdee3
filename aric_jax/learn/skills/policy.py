"""Using a trained skill policy: on frames, and in simulation."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import numpy.typing as npt
from tqdm import tqdm

from aric_jax.demos.retarget import Waypoints
from aric_jax.formats.errors import InputError
from aric_jax.learn.scores import EVALUATION, episode_key, wilson_interval
from aric_jax.learn.skills.bundle import SkillBundle
from aric_jax.learn.skills.episodes import Episodes, drivers, held_at
from aric_jax.learn.skills.eyes import Felt, Memory
from aric_jax.learn.skills.film import write_film
from aric_jax.reward import feasibility
from aric_jax.sim import robot_shapes
from aric_jax.sim.looks import Painter
from aric_jax.tasks.skill_env import Command, SkillEnv
from aric_jax.tasks.skill_success import TrueSuccess

_FEASIBLE, _FINISHED = 0.2, 0.9
_PATIENCE = 8  # steps for which one gripper action is held back
_EMPTY = 0.003


class Observation(NamedTuple):
    rgb: np.ndarray  # the scene camera's frame
    depth: np.ndarray  # in metres; 0 is unknown
    hand: np.ndarray  # (6,) as measured
    width: float
    target: np.ndarray  # (6,) as last sent
    closed: bool  # as last sent


class _OnFrames:
    def __init__(self, trained: SkillBundle):
        self.bundle, self._setting, self._weights = trained, trained.setting, jax.device_put(trained.weights)
        self.reset()

    def reset(self) -> None:
        """Call it between episodes."""

    def _arrays(self, seen: Observation) -> tuple[np.ndarray, np.ndarray, Felt]:
        lens, rgb = self._setting.view.lens, np.asarray(seen.rgb)
        if rgb.shape != (lens.h, lens.w, 3) or rgb.dtype != np.uint8 or np.shape(seen.depth) != rgb.shape[:2]:
            raise InputError(f"rgb must be uint8 of shape {(lens.h, lens.w, 3)}, and depth must have its pixels.")
        values: Any = [
            np.asarray(each, np.float32) for each in (seen.hand, robot_shapes.finger_angle(seen.width), seen.target)
        ]
        if values[0].shape != (6,) or values[2].shape != (6,) or not np.isfinite(np.r_[*values]).all():
            raise InputError("hand and target must each be six finite numbers.")
        values.append(np.bool_(seen.closed))
        return rgb, np.asarray(seen.depth, np.float32), Felt(values[0], values[1], Command(*values[2:]))


class SkillPolicy(_OnFrames):
    """Acts on one episode at a time. It reads the RGB and not the depth."""

    def __init__(self, trained: SkillBundle):
        super().__init__(trained)
        self._act = jax.jit(self._action)

    def reset(self) -> None:
        self._memory = self._setting.eyes.blank

    def act(self, seen: Observation) -> np.ndarray:
        """Returns seven numbers from -1 to 1, as `aric_jax.sim.hand` defines them."""
        action, self._memory = jax.device_get(self._act(self._weights, *self._arrays(seen), self._memory))
        return np.array(action)

    def _action(
        self, weights: Any, rgb: jax.Array, depth: jax.Array, felt: Felt, memory: Memory
    ) -> tuple[jax.Array, Memory]:
        percept, memory = self._setting.percept(
            weights["eyes"], self._setting.view.cut(rgb, depth, felt.hand), felt, memory
        )
        return self._setting.head.mode(weights["actor"], percept), memory


class Verdict(NamedTuple):
    action: np.ndarray
    held_back: bool
    finished: bool


class Gate(_OnFrames):
    """The feasibility predictor. It takes the actions of any policy for this task and cell."""

    def __init__(self, trained: SkillBundle):
        if not trained.setting.config.training.feasibility:
            raise InputError("this policy was trained without a feasibility predictor.")
        super().__init__(trained)
        self._beliefs = jax.jit(self._believed)

    def reset(self) -> None:
        self._waited = self._streak = 0

    def check(self, seen: Observation, action: npt.ArrayLike) -> Verdict:
        """Holds back, for a while, a closing or an opening that comes at the wrong moment. Says when all is done."""
        beliefs, action = np.asarray(self._beliefs(self._weights, *self._arrays(seen))), np.array(action, float)
        closes = action[6] > 0
        doubted = beliefs[feasibility.CLOSE if closes else feasibility.OPEN] < _FEASIBLE and seen.width > _EMPTY
        held_back = bool(closes != seen.closed and doubted and self._waited < _PATIENCE)
        action[6] *= -1 if held_back else 1
        self._waited = (self._waited + 1) * held_back
        self._streak = (self._streak + 1) * (beliefs[feasibility.FINISH] > _FINISHED)
        return Verdict(action, held_back, bool(self._streak > self._setting.config.task.hold_steps))

    def _believed(self, weights: Any, rgb: jax.Array, depth: jax.Array, felt: Felt) -> jax.Array:
        view = self._setting.view
        inputs = feasibility.inputs(view, view.cut(rgb, depth, felt.hand), felt.hand, robot_shapes.width_of(felt.angle))
        return jax.nn.sigmoid(jax.numpy.asarray(feasibility.Predictor().apply(weights["predictor"], *inputs)))


@dataclasses.dataclass(frozen=True)
class SkillScore:
    success_rate: float
    episodes: int
    ci95: tuple[float, float]
    mean_steps: float | None
    """Until success had held, of the episodes that succeeded."""
    ruined: int
    """Episodes that ended at the cell's force limit, or with an object toppled."""
    labeller: str


def score(trained: SkillBundle, episodes: int, seed: int, physics: str, video: Path | None) -> SkillScore:
    """Plays the policy alone, without its predictor, on invented tables, and judges by the true success test."""
    setting, config = trained.setting, trained.setting.config
    env = SkillEnv(config.task, setting.cell, setting.cast, physics)
    judge = TrueSuccess(config.task, setting.hand, setting.cast)
    player = Episodes(setting, env, lambda _, moment, __: judge(moment.now))
    painter = Painter.of(setting.hand, setting.cast, setting.view)
    size, steps, ruined = config.training.environments, [], 0
    no_plan = Waypoints(*(jax.numpy.ones((len(config.task.skills), *shape)) for shape in ((6,), (3,), (), (), ())))
    for first in tqdm(range(0, episodes, size), "Evaluating", unit="batch", leave=False, disable=None):
        count = min(size, episodes - first)
        rows = player.play(
            painter, trained.weights, None, drivers(no_plan, size), episode_key(EVALUATION, seed, first), max(count, 4)
        )
        steps.append(held_at(rows, config.task.hold_steps)[:count])
        ruined += int(((rows.ruined & rows.valid).any(axis=0)[:count] & (steps[-1] < 0)).sum())
        if video and not first:
            write_film(env, rows, video)
    won = np.concatenate(steps)
    won = won[won >= 0]
    return SkillScore(
        len(won) / episodes,
        episodes,
        wilson_interval(len(won), episodes),
        float(won.mean()) if len(won) else None,
        ruined,
        trained.labeller,
    )
