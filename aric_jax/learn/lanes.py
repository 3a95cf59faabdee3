"""Describes an outline from a push's point of view, so that what is learned of one push holds wherever it is made."""

import jax
import jax.numpy as jnp
import numpy as np

SCALE = 0.05
"""Metres to one unit of a network's input."""

NOTHING = 1.0
"""The distance along a lane that holds no point, in metres."""


def in_push_frame(push: jax.Array, xy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns how far (n, 2) points lie ahead of, and to the left of, (pushes, 3) pushes: each (n, pushes)."""
    return along_push(push, xy[:, 0, None] - push[:, 0], xy[:, 1, None] - push[:, 1])


def along_push(push: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Turns vectors, whose last axis runs over the pushes, into each push's axes."""
    cos, sin = jnp.cos(push[:, 2]), jnp.sin(push[:, 2])
    return cos * x + sin * y, cos * y - sin * x


def first_in_lanes(ahead: jax.Array, aside: jax.Array, offsets: np.ndarray, half_width: float) -> jax.Array:
    """Returns (lanes, pushes): the rearmost point in each of some lanes that run beside a push."""
    inside = jnp.abs(aside[:, None] - offsets[:, None].astype(np.float32)) < half_width
    return jnp.min(jnp.where(inside, ahead[:, None], NOTHING), axis=0)
