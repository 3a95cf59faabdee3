"""Clues for one object and a goal. The other tasks' clues build on these."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.learn import lanes
from aric_jax.sim import rotations
from aric_jax.sim.top_view import foreground
from aric_jax.tasks.env import PushEnv, State
from aric_jax.tasks.pushing import Observation, Pushing

_SECTORS = 40
_SURFACE_POINTS = 512
_LANES = np.array([-0.025, -0.008, 0.008, 0.025])


class Focus(NamedTuple):
    """Something to push."""

    mask: jax.Array  # (pixels,)
    goal: jax.Array  # (2,) directions are counted from the one that points here


class View(NamedTuple):
    """What the actor has made of an observation. Positions are corrected for the camera's estimated error."""

    observation: Observation
    drift: jax.Array  # (2,) seen minus true position
    outline: jax.Array  # (points, 2) of all the foreground
    centres: jax.Array  # (foci, 2)
    moved: jax.Array  # whether the last push is seen to have moved anything


class Truth(NamedTuple):
    centre: jax.Array  # (2,) of mass
    goal: jax.Array  # (2,)
    seen_offset: jax.Array  # (2,) from the centre of mass to where the image puts the object
    outline: jax.Array  # (sectors, 2) relative to the centre
    scalars: jax.Array  # frictions and height
    more: Any = ()


def true_outline(x: jax.Array, y: jax.Array, sectors: int) -> jax.Array:
    """Returns (sectors, 2): the furthest of some points from the origin in each direction."""
    sector = ((jnp.arctan2(y, x) / (2 * np.pi) + 0.5) * sectors).astype(jnp.int32)
    radius = jnp.zeros(sectors).at[sector].max(jnp.sqrt(x * x + y * y), mode="drop")
    angle = ((np.arange(sectors) + 0.5) / sectors - 0.5) * 2 * np.pi
    return (radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])).astype(jnp.float16)


@dataclasses.dataclass(frozen=True)
class GoalClues:
    """Only `truth` and `appraise` may touch simulator state, and only the critics call them.

    Features are lengths, each (pushes,) or a scalar, of about `lanes.SCALE`.
    """

    pushing: Pushing
    outline_points: ClassVar[int] = 64

    def foci(self, observation: Observation, drift: jax.Array) -> list[Focus]:
        return [Focus(foreground(observation.image), observation.goal)]

    def remember(self, view: View, memory: jax.Array | None) -> jax.Array:
        """Returns what to carry to the next push, given what was carried to this one."""
        return jnp.zeros(1)

    def describe(self, view: View, memory: jax.Array, pushes: jax.Array) -> list[jax.Array]:
        """Returns more features of (pushes, 3) candidates, which come focus by focus."""
        return []

    def is_futile(self, view: View, memory: jax.Array, pushes: jax.Array) -> jax.Array:
        """Marks candidates that the policy need not consider."""
        return jnp.array(False)

    def lane_scale(self) -> float:
        """Lanes spread out to cover a wide tool."""
        return 1 + self.pushing.pusher.footprint.half_width / 0.045

    def truth(self, env: PushEnv, state: State, observation: Observation) -> Any:
        objects = state.objects
        centre = objects.pose[0, :2]
        x, y, _ = env.surface_points(objects, _SURFACE_POINTS)
        return Truth(
            centre=centre,
            goal=state.goal,
            seen_offset=self.pushing.centre(observation.image) - centre,
            outline=true_outline(x[0] - centre[0], y[0] - centre[1], _SECTORS),
            scalars=jnp.array(
                [objects.table_friction[0], objects.pusher_friction[0], objects.pose[0, 2] / lanes.SCALE]
            ),
        )

    def appraise(self, truth: Any, pushes: jax.Array) -> list[jax.Array]:
        to_goal, outline, wide = truth.goal - truth.centre, truth.outline.astype(jnp.float32), self.lane_scale()
        vectors = [truth.centre[:, None] - pushes[:, :2].T, to_goal / 2, truth.centre / 3, 2 * truth.seen_offset]
        edges = lanes.first_in_lanes(pushes, truth.centre + outline, wide * _LANES, wide * 0.009)
        return [
            *(part for vector in vectors for part in lanes.along_push(pushes, vector[0], vector[1])),
            *jnp.clip(edges, -0.05, 0.12),
            jnp.linalg.norm(to_goal) / 2,
            jnp.min(self.pushing.bounds[:2] - jnp.abs(truth.centre)) / 2,
            jnp.sqrt(jnp.mean(outline**2)),
            *(truth.scalars * lanes.SCALE),
        ]


class FreeClues(GoalClues):
    """A user's task may care which way is which on the table, and how the object has turned."""

    def describe(self, view: View, memory: jax.Array, pushes: jax.Array) -> list[jax.Array]:
        return _heading(pushes)

    def truth(self, env: PushEnv, state: State, observation: Observation) -> Any:
        return super().truth(env, state, observation)._replace(more=rotations.matrix(state.objects.pose[0, 3:]))

    def appraise(self, truth: Any, pushes: jax.Array) -> list[jax.Array]:
        axes = [part for x, y, _ in truth.more.T * lanes.SCALE for part in lanes.along_push(pushes, x, y)]
        return [*super().appraise(truth, pushes), *_heading(pushes), *axes]


def _heading(pushes: jax.Array) -> list[jax.Array]:
    return [lanes.SCALE * wave(turns * pushes[:, 2]) for turns in (1, 2) for wave in (jnp.cos, jnp.sin)]
