"""Observations and actions in the plain shapes that outside learners expect."""

from typing import Any, Literal

import jax
import jax.numpy as jnp

from aric_jax.sim import rotations
from aric_jax.tasks.env import PushEnv, State
from aric_jax.tasks.pushing import Observation

Kind = Literal["pixels", "state"]


def push(env: PushEnv, action: jax.Array) -> jax.Array:
    """Maps [-1, 1]^3 onto the workspace and the full circle."""
    return jnp.clip(action, -1, 1) * env.pushing.bounds


def observation(env: PushEnv, state: State, seen: Observation, kind: Kind) -> Any:
    """Returns `image` and `state` (the goal and the last push) for "pixels", or the simulator's truth as one vector."""
    half, last = env.workspace / 2, seen.last
    known = [seen.goal / half, last.push / env.pushing.bounds, jnp.float32(last.refused)[None]]
    if kind == "pixels":
        return {"image": seen.image, "state": jnp.concatenate(known)}
    present = state.objects.asset[:, None] >= 0
    objects = state.objects._replace(pose=state.objects.pose * present)
    truth = [
        objects.pose[:, :2] / half,
        (state.goal - objects.pose[:, :2]) / half,
        rotations.matrix(objects.pose[:, 3:]),
        state.start_pose[:, 3:] * present if env.pushing.marks_target else jnp.zeros(0),
        jax.nn.one_hot(objects.asset, len(env.assets)),
        objects.table_friction,
        objects.pusher_friction,
        (env.pushing.centre(seen.image) - objects.pose[0, :2]) / 0.05,
    ]
    return jnp.concatenate([part.ravel() for part in truth + known])
