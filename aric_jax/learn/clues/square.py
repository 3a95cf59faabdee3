"""Clues for sweeping small things out of a square."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from aric_jax.learn import lanes
from aric_jax.learn.clues.goal import Focus, GoalClues, View
from aric_jax.sim.mapping import stored
from aric_jax.sim.top_view import foreground
from aric_jax.tasks.env import PushEnv, State
from aric_jax.tasks.pushing import Observation

_BLOCK = 0.025
_SEEN_BLOCK_AREA = 0.001  # a block's silhouette takes in its sides, and partly covered pixels
_DOUBT = 0.012  # pixels this far outside the square may still belong to a block whose centre is in it


class Blocks(NamedTuple):
    centres: jax.Array  # (slots, 2)
    present: jax.Array
    goal: jax.Array
    seen_offset: jax.Array


@dataclasses.dataclass(frozen=True)
class SquareClues(GoalClues):
    half_side: float
    outline_points: ClassVar[int] = 72

    def foci(self, observation: Observation, drift: jax.Array) -> list[Focus]:
        """The pixels in the square. The episode has not ended, so if none seems to be, the nearest are."""
        (x, y), mask, centre = self.pushing.view.positions(), foreground(observation.image), observation.goal + drift
        outside = jnp.maximum(jnp.abs(x - centre[0]), jnp.abs(y - centre[1])) - self.half_side
        nearest = jnp.min(jnp.where(mask, outside, 1))
        return [Focus(mask & (outside < jnp.maximum(nearest + _DOUBT, 0)), observation.goal)]

    def describe(self, view: View, memory: jax.Array, pushes: jax.Array) -> list[jax.Array]:
        blocks = foreground(view.observation.image).sum() * self.pushing.view.pixel**2 / _SEEN_BLOCK_AREA
        weights = jnp.full(len(view.outline), blocks / len(view.outline))
        sweep = self._sweep(view.outline, weights, view.observation.goal, pushes, softness=0.006)
        return [*sweep, lanes.clearance(self.pushing.pusher.footprint, pushes, view.outline + view.drift)]

    def truth(self, env: PushEnv, state: State, observation: Observation) -> Blocks:
        present, centres = state.objects.asset >= 0, state.objects.pose[:, :2]
        mean = jnp.sum(present[:, None] * centres, axis=0) / present.sum()
        return Blocks(centres, present, state.goal, self.pushing.centre(observation.image) - mean)

    def appraise(self, truth: Any, pushes: jax.Array) -> list[jax.Array]:
        vectors = [(truth.goal[:, None] - pushes[:, :2].T) / 2, truth.goal / 2, 2 * truth.seen_offset]
        footprint = self.pushing.pusher.footprint
        return [
            *(part for vector in vectors for part in lanes.along_push(pushes, vector[0], vector[1])),
            *self._sweep(truth.centres, 1.0 * truth.present, truth.goal, pushes, softness=0.003),
            lanes.clearance(footprint, pushes, truth.centres + truth.seen_offset),
        ]

    def _sweep(
        self, points: jax.Array, weights: jax.Array, goal: jax.Array, pushes: jax.Array, softness: float
    ) -> list[jax.Array]:
        """Sums up points, weighted in blocks, as they are and as they would be if the brush carried them straight."""
        footprint, reach = self.pushing.pusher.footprint, self.pushing.settings.length + _BLOCK / 2
        ahead, aside = stored(lanes.in_push_frame(pushes, points))
        cos, sin = stored((jnp.cos(pushes[:, 2]), jnp.sin(pushes[:, 2])))
        x, y = (points[:, i, None] - goal[i] for i in range(2))

        def step(distance: jax.Array) -> jax.Array:
            return jnp.clip(0.5 + distance / (4 * softness), 0, 1)

        in_lane = step(footprint.half_width + footprint.radius + _BLOCK / 4 - jnp.abs(aside)) * (ahead > 0)
        travel = jnp.maximum(reach - ahead, 0)
        before = self.half_side - jnp.maximum(jnp.abs(x), jnp.abs(y))
        after = self.half_side - jnp.maximum(jnp.abs(x + cos * travel), jnp.abs(y + sin * travel))
        inside, stays, beside = step(before), step(after), 1 - in_lane
        terms = [
            inside * in_lane * 0.02,
            inside * beside * (aside > 0) * 0.02,
            inside * beside * (aside <= 0) * 0.02,
            stays * in_lane * 0.02,
            jnp.maximum(before, 0) * beside / 2,
            jnp.maximum(before, 0) * in_lane / 2,
            jnp.maximum(after, 0) * in_lane / 2,
            inside * in_lane * travel / 4,
            inside * in_lane * aside / 2,
            (1 - inside) * in_lane * (travel > 0) * 0.02,
        ]
        sums = [jnp.sum(weights[:, None] * term, axis=0) for term in terms]
        left = jnp.sum(weights[:, None] * (beside * inside + in_lane * stays), axis=0)
        deepest = jnp.max(jnp.where(weights[:, None] > 0, in_lane * after + beside * before, -1), axis=0)
        squareness = lanes.SCALE * jnp.cos(4 * pushes[:, 2])
        return [
            *sums,
            lanes.SCALE * jnp.minimum(left, 1),
            jnp.maximum(deepest, -0.03),
            squareness,
            lanes.clearance(footprint, pushes, points),
        ]
