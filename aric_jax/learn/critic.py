"""Twin critics that score physical pushes from simulator state. The actor never sees that state."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.learn import lanes
from aric_jax.learn.networks import Mlp
from aric_jax.tasks.env import PushEnv, State
from aric_jax.tasks.pushing import Observation

_SECTORS = 40
_SURFACE_POINTS = 512
_LANES = np.array([-0.025, -0.008, 0.008, 0.025])


class Truth(NamedTuple):
    centre: jax.Array  # (2,) of mass
    goal: jax.Array  # (2,)
    seen_offset: jax.Array  # (2,) from the centre of mass to where the image puts the object
    outline: jax.Array  # (sectors, 2) relative to the centre
    scalars: jax.Array  # frictions and height


def read_truth(env: PushEnv, state: State, observation: Observation) -> Truth:
    objects = state.objects
    centre = objects.pose[0, :2]
    x, y, _ = env.surface_points(objects, _SURFACE_POINTS)
    x, y = x[0] - centre[0], y[0] - centre[1]
    sector = ((jnp.arctan2(y, x) / (2 * np.pi) + 0.5) * _SECTORS).astype(jnp.int32)
    radius = jnp.zeros(_SECTORS).at[sector].max(jnp.sqrt(x * x + y * y), mode="drop")
    angle = ((np.arange(_SECTORS) + 0.5) / _SECTORS - 0.5) * 2 * np.pi
    return Truth(
        centre=centre,
        goal=state.goal,
        seen_offset=env.pushing.centre(observation.image) - centre,
        outline=(radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])).astype(jnp.float16),
        scalars=jnp.array([objects.table_friction[0], objects.pusher_friction[0], objects.pose[0, 2] / lanes.SCALE]),
    )


class PushCritic(nn.Module):
    hidden: tuple[int, ...]
    workspace: tuple[float, float]

    @nn.compact
    def __call__(self, truth: Truth, pushes: jax.Array) -> jax.Array:
        to_goal = truth.goal - truth.centre
        outline = truth.centre + truth.outline.astype(jnp.float32)
        vectors = [truth.centre[:, None] - pushes[:, :2].T, to_goal / 2, truth.centre / 3, 2 * truth.seen_offset]
        lengths = [
            *(part for vector in vectors for part in lanes.along_push(pushes, vector[0], vector[1])),
            *jnp.clip(lanes.first_in_lanes(pushes, outline, _LANES, 0.009), -0.05, 0.12),
            jnp.linalg.norm(to_goal) / 2,
            jnp.min(np.array(self.workspace) / 2 - jnp.abs(truth.centre)) / 2,
            jnp.sqrt(jnp.mean(truth.outline.astype(jnp.float32) ** 2)),
            *(truth.scalars * lanes.SCALE),
        ]
        features = lanes.as_features(lengths)
        return jnp.stack([Mlp(self.hidden, 1)(features)[:, 0] for _ in range(2)])
