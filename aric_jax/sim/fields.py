"""Looks up assets' distance fields. Points are in the asset's body frame."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.asset import Asset

FAR = 10.0
"""The distance of a point that lies off the grid."""

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


class Fields(NamedTuple):
    values: jax.Array  # (assets, n, n, n, 4)
    bounds: jax.Array  # (assets, 2, 3)

    def at(self, asset: jax.Array, points: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the distance of (n, 3) points from the surface, and the direction away from it."""
        (low, high), last = self.bounds[asset], self.values.shape[1] - 1
        grid = (points - low) / (high - low) * last
        cell = jnp.clip(jnp.floor(grid), 0, last - 1)
        weights = jnp.prod(jnp.where(_CORNERS, (grid - cell)[:, None], 1 - (grid - cell)[:, None]), axis=-1)
        i, j, k = jnp.moveaxis(cell.astype(jnp.int32)[:, None] + _CORNERS, -1, 0)
        value = jnp.sum(weights[..., None] * self.values.at[asset, i, j, k].get(mode="promise_in_bounds"), axis=1)
        inside = jnp.all((grid >= 0) & (grid <= last), axis=1)
        length = jnp.linalg.norm(value[:, 1:], axis=1, keepdims=True)
        outward = jnp.where(inside[:, None] & (length > 1e-3), value[:, 1:] / length, jnp.array([0.0, 0, 1]))
        return jnp.where(inside, value[:, 0], FAR), outward

    def roughly_at(self, asset: jax.Array, points: list[jax.Array]) -> jax.Array:
        """Returns the distance of points, given as x, y and z, from the tangent plane at their nearest node."""
        (low, high), last = self.bounds[asset], self.values.shape[1] - 1
        step = (high - low) / last
        grid = [(points[i] - low[i]) / step[i] for i in range(3)]
        node = [jnp.clip(jnp.round(part), 0, last) for part in grid]
        value = self.values.at[(asset, *(part.astype(jnp.int32) for part in node))].get(mode="promise_in_bounds")
        distance = value[:, 0] + sum(value[:, 1 + i] * (grid[i] - node[i]) * step[i] for i in range(3))
        return jnp.where(sum(jnp.abs(grid[i] - node[i]) for i in range(3)) <= 1.5, distance, FAR)


def make_fields(assets: Sequence[Asset]) -> Fields:
    values = np.stack([asset.collision.field for asset in assets])
    return Fields(jnp.asarray(values), jnp.asarray(np.stack([asset.collision.field_bounds for asset in assets])))
