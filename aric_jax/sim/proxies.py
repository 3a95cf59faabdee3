"""Collision proxies for MJX, whose cost grows with every pair of geoms that could touch.

Each object has only a few small spheres. Before every step they are seated where the object can touch: eight at the
bottoms of its lowest feet, and two probes just under the surface that is nearest to the pusher. MuJoCo then
collides them as usual. Every object has the same spheres, so different objects share one compiled batch.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from aric_jax.formats.asset import Asset
from aric_jax.sim import rotations, scene
from aric_jax.sim.catalogue import make_catalogue
from aric_jax.sim.engine import Rod

_RADIUS = 0.003
_FAR = 10.0
_FEET = 8
_ROD_SAMPLES = 16
_PROBES = 2
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


class Shapes(NamedTuple):
    feet: jax.Array  # (assets, 4, feet)
    field: jax.Array  # (assets, n, n, n, 4)
    field_bounds: jax.Array  # (assets, 2, 3)


def make_shapes(assets: Sequence[Asset]) -> Shapes:
    return Shapes(
        feet=jnp.asarray(make_catalogue(assets).feet),
        field=jnp.asarray(np.stack([asset.collision.field for asset in assets])),
        field_bounds=jnp.asarray(np.stack([asset.collision.field_bounds for asset in assets]), jnp.float32),
    )


def add_spheres(spec: mujoco.MjSpec, slots: int) -> None:
    for slot in range(slots):
        for touches in [scene.TABLE] * _FEET + [scene.PUSHER] * _PROBES:
            spec.body(f"slot{slot}").add_geom(size=[_RADIUS, 0, 0], pos=[1, 0, 0], contype=0, conaffinity=touches)


def frictions(table: jax.Array, pusher: jax.Array) -> jax.Array:
    """Returns each sphere's friction from the (slots,) values of the objects."""
    return jnp.stack([table] * _FEET + [pusher] * _PROBES, axis=1).ravel()


def seat(shapes: Shapes, rod: Rod, asset: jax.Array, pose: jax.Array, pusher_x: jax.Array) -> jax.Array:
    """Returns the (spheres, 3) positions of one object's spheres in its body frame."""
    body_from_world = rotations.matrix(pose[3:]).T
    heights = rod.bottom + rod.radius + rod.length * np.linspace(0, 1, _ROD_SAMPLES) ** 1.7
    axis = jnp.stack([jnp.full(_ROD_SAMPLES, pusher_x), jnp.zeros(_ROD_SAMPLES), heights]) - pose[:3, None]
    probes = _probes(shapes, asset, jnp.stack(rotations.rotate(body_from_world, axis), axis=1))
    return jnp.concatenate([_soles(shapes.feet[asset], body_from_world[:, 2]), probes])


def _soles(feet: jax.Array, up: jax.Array) -> jax.Array:
    """Seats spheres at the bottoms of the lowest feet."""
    lowest = jax.lax.top_k(feet[3] - (feet[:3] * up[:, None]).sum(axis=0), _FEET)[1]
    return feet[:3, lowest].T + up * (_RADIUS - feet[3, lowest])[:, None]


def _probes(shapes: Shapes, asset: jax.Array, axis: jax.Array) -> jax.Array:
    """Seats one probe at the rod's closest approach, and one at the closest approach well above or below it."""
    distance, outward = lookup(shapes, asset, axis)
    first = jnp.argmin(distance)
    apart = jnp.sum((axis - axis[first]) ** 2, axis=1) > 0.02**2
    chosen = jnp.stack([first, jnp.argmin(jnp.where(apart, distance, _FAR))])
    return (axis - (distance + _RADIUS)[:, None] * outward)[chosen]


def lookup(shapes: Shapes, asset: jax.Array, points: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the distance of (n, 3) points from an object's surface, and the direction away from it."""
    low, high = shapes.field_bounds[asset]
    last = shapes.field.shape[1] - 1
    grid = (points - low) / (high - low) * last
    cell = jnp.clip(jnp.floor(grid), 0, last - 1)
    weights = jnp.prod(jnp.where(_CORNERS, (grid - cell)[:, None], 1 - (grid - cell)[:, None]), axis=-1)
    i, j, k = jnp.moveaxis(cell.astype(jnp.int32)[:, None] + _CORNERS, -1, 0)
    value = jnp.sum(weights[..., None] * shapes.field.at[asset, i, j, k].get(mode="promise_in_bounds"), axis=1)
    inside = jnp.all((grid >= 0) & (grid <= last), axis=1)
    outward = value[:, 1:] * jax.lax.rsqrt(jnp.sum(value[:, 1:] ** 2, axis=1, keepdims=True) + 1e-12)
    return jnp.where(inside, value[:, 0], _FAR), jnp.where(inside[:, None], outward, jnp.array([0.0, 0, 1]))
