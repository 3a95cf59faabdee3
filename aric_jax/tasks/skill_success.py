"""The true success test of the skill tasks. It is for scoring only: the pipeline judges by `aric_jax.reward`."""

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.skills import SkillTask, Step
from aric_jax.sim import rotations
from aric_jax.sim.cast import Cast
from aric_jax.sim.catalogue import DIRECTIONS
from aric_jax.sim.fields import make_fields
from aric_jax.sim.hand import Hand, Snapshot

_UPRIGHT = np.cos(np.radians(10))
_RELEASED, _GRIPPED = 0.005, 0.003
_OFF_TABLE, _RESTING = 0.0015, 0.002


class TrueSuccess:
    """Tells whether one moment shows the task done. An episode succeeds once that has held for `hold_steps`."""

    def __init__(self, task: SkillTask, hand: Hand, cast: Cast):
        self._task, self._hand, self._cast = task, hand, cast
        self._fields = make_fields(cast.bodies)

    def __call__(self, now: Snapshot) -> jax.Array:
        return jnp.all(jnp.array([self._done(self._task.skills[index], now) for index in self._task.goals]))

    def _done(self, step: Step, now: Snapshot) -> jax.Array:
        own, target = self._cast.actors(step)
        x, y, z = rotations.place(now.poses, self._cast.points.swapaxes(0, 1))
        turns = rotations.matrix(now.poses[:, 3:])
        upright = (turns[:, 2] * self._cast.ups).sum(axis=1) > _UPRIGHT
        pads = rotations.compose(self._hand.pad_points(now.hand, now.angle) - now.poses[own, :3], turns[own])
        gaps = self._fields.at(jnp.array(own), pads)[0].reshape(2, -1).min(axis=1)
        if step.skill == "pick":
            return (z[own].min() >= step.length) & (gaps.max() < _GRIPPED)
        if cap := self._cast.cap if step.skill == "press" else None:
            unpressed = rotations.chain(now.poses[target], jnp.asarray(cap.pose))
            return (jnp.linalg.norm(now.poses[own, :3] - unpressed[:3]) >= step.length) & upright[target]
        along = DIRECTIONS[:, :1] * x[target] + DIRECTIONS[:, 1:] * y[target]
        low, high = along.min(axis=1), along.max(axis=1)
        centred = jnp.all(jnp.abs(DIRECTIONS @ now.poses[own, :2] - (low + high) / 2) <= step.within * (high - low) / 2)
        depth = z[target].max() - z[own].min()
        borne = (z[own].min() > _OFF_TABLE) & (depth >= (step.length if step.skill == "insert" else -_RESTING))
        return centred & borne & upright[target] & (upright[own] | (not step.stays_upright)) & (gaps.min() > _RELEASED)
