"""Describes an outline from a push's point of view, so that what is learned of one push holds wherever it is made."""

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.sim.mapping import stored
from aric_jax.sim.pusher import Footprint

SCALE = 0.05
"""Metres to one unit of a network's input."""

NOTHING = 1.0
"""The distance along a lane that holds no point, in metres."""


def in_push_frame(push: jax.Array, xy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns how far (n, 2) points lie ahead of, and to the left of, (pushes, 3) pushes: each (n, pushes)."""
    return along_push(push, xy[:, 0, None] - push[:, 0], xy[:, 1, None] - push[:, 1])


def along_push(push: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Turns vectors, whose last axis runs over the pushes, into each push's axes."""
    cos, sin = stored((jnp.cos(push[:, 2]), jnp.sin(push[:, 2])))
    return cos * x + sin * y, cos * y - sin * x


def first_in_lanes(pushes: jax.Array, xy: jax.Array, offsets: np.ndarray, half_width: float) -> jax.Array:
    """Returns (lanes, pushes): how far ahead the rearmost of (n, 2) points lies, in lanes that run beside a push."""
    cos, sin = stored((jnp.cos(pushes[:, 2]), jnp.sin(pushes[:, 2])))
    origin_ahead, origin_aside = along_push(pushes, pushes[:, 0], pushes[:, 1])
    middles = origin_aside + offsets[:, None].astype(np.float32)

    def include(first: jax.Array, point: jax.Array) -> tuple[jax.Array, None]:
        inside = jnp.abs(cos * point[1] - sin * point[0] - middles) < half_width
        return jnp.minimum(first, jnp.where(inside, cos * point[0] + sin * point[1], NOTHING)), None

    # A loop, so that no (points, lanes, pushes) array is ever stored.
    return jax.lax.scan(include, jnp.full_like(middles, NOTHING), xy, unroll=8)[0] - origin_ahead


def clearance(footprint: Footprint, pushes: jax.Array, xy: jax.Array) -> jax.Array:
    """Returns (pushes,): the `room` between each, as it comes down, and the nearest of (n, 2) points."""
    cos, sin = stored((jnp.cos(pushes[:, 2]), jnp.sin(pushes[:, 2])))
    origin_ahead, origin_aside = stored(along_push(pushes, pushes[:, 0], pushes[:, 1]))

    def include(least: jax.Array, point: jax.Array) -> tuple[jax.Array, None]:
        ahead, aside = cos * point[0] + sin * point[1] - origin_ahead, cos * point[1] - sin * point[0] - origin_aside
        return jnp.minimum(least, footprint.squared_distance(ahead, aside)), None

    least = jax.lax.scan(include, jnp.full(len(pushes), (footprint.radius + 0.04) ** 2), xy, unroll=4)[0]
    return room(jnp.sqrt(least) - footprint.radius)


def room(gap: jax.typing.ArrayLike) -> jax.Array:
    """Centres and scales a gap beside the pusher, as a feature."""
    return 2 * jnp.subtract(gap, 0.015)


def as_features(lengths: list[jax.Array]) -> jax.Array:
    """Returns (pushes, features) from lengths that are each (pushes,) or a scalar."""
    return stored(jnp.stack([length / SCALE for length in jnp.broadcast_arrays(*lengths)])).T
