"""Projection relationships, answered from one view's masks and depth. A view that cannot tell says yes.

Each actor is drawn alone, so that its whole outline is known; depth then says which hides which.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.skills import Relation, Step
from aric_jax.sim.catalogue import DIRECTIONS

_TOUCH, _TOUCH_DEPTH = 0.004, 0.016
_UPRIGHT = 0.005


class Shown(NamedTuple):
    """One actor in one view."""

    depth: jax.Array  # (side, side); 0 outside its outline
    height: jax.Array  # (side, side) above the table, of the point that each pixel shows
    usual_height: float  # of all of it, as it stands at the start

    @property
    def mask(self) -> jax.Array:
        return self.depth > 0

    def extent(self, values: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the least and the greatest of (..., side, side) values within its outline."""
        return tuple(
            each(values, (-1, -2), initial=far, where=self.mask) for each, far in ((jnp.min, 1e3), (jnp.max, -1e3))
        )  # type: ignore[return-value]


class Glance(NamedTuple):
    actor: Callable[[str], Shown]
    grip: jax.Array  # (n, 2) pixels along the line on which the fingertips close
    pixel: float  # in metres
    is_level: jax.Array
    is_overhead: jax.Array

    def gap(self, upper: str, lower: str) -> jax.Array:
        """From the top of one outline up to the bottom of another. An outline ends half a pixel beyond its last."""
        own = self.actor(upper)
        bottom = own.extent(own.height)[0] - self.pixel / 2
        if lower == "table":
            return jnp.where(own.mask.any(), bottom, jnp.nan)
        other = self.actor(lower)
        return jnp.where(own.mask.any(), bottom - other.extent(other.height)[1] - self.pixel / 2, jnp.nan)


def holds(relation: Relation, step: Step, glance: Glance) -> jax.Array:
    a, b, by = relation.a, relation.b, step.length if relation.by is None else relation.by
    abstains = ~glance.is_level
    match relation.relation:
        case "between_fingers":
            mask = glance.actor(a).mask
            column, row = glance.grip.astype(jnp.int32).T
            return jnp.any(mask.at[row, column].get(mode="fill", fill_value=False, wrap_negative_indices=False))
        case "centred":
            return _centred(glance, glance.actor(a), glance.actor(b), relation.by or step.within)
        case "above":
            return abstains | (glance.gap(a, b) >= by)
        case "down_on":
            return abstains | (glance.gap(a, b) <= by)
        case "sunk_into":
            return abstains | (glance.gap(a, b) <= -by)
        case "hidden_by":
            own, other = glance.actor(a), glance.actor(b)
            hidden = own.mask & other.mask & (other.depth < own.depth)
            return abstains | (hidden.sum() > by * own.mask.sum())
        case "upright":
            if a == "object" and not step.stays_upright:
                return jnp.array(True)
            low, high = (own := glance.actor(a)).extent(own.height)
            return abstains | (jnp.abs(high - low + glance.pixel - own.usual_height) < _UPRIGHT + glance.pixel / 2)
        case "released":
            return ~_touch(glance, glance.actor("fingers"), glance.actor(a))


def _centred(glance: Glance, own: Shown, other: Shown, within: float) -> jax.Array:
    """Whether one outline's centroid is near the middle of another: sideways or, from above, in every direction."""
    rows, columns = np.indices(own.depth.shape, np.float32)
    ways = jnp.where(glance.is_overhead, DIRECTIONS[:8], DIRECTIONS[0])[..., None, None]
    along = ways[:, 0] * columns + ways[:, 1] * rows
    low, high = other.extent(jnp.asarray(along))
    return jnp.all(
        jnp.abs((along * own.mask).sum(axis=(1, 2)) / own.mask.sum() - (low + high) / 2)
        <= within * (high - low + 1) / 2
    )


def _touch(glance: Glance, one: Shown, other: Shown) -> jax.Array:
    """Whether two outlines meet at about the same depth."""
    reach, touching = max(round(_TOUCH / glance.pixel), 1), jnp.zeros_like(one.mask)
    padded, side = jnp.pad(other.depth, reach), len(one.depth)
    for row, column in np.ndindex(3, 3):
        beside = padded[row * reach :, column * reach :][:side, :side]
        touching |= jnp.abs(beside - one.depth) < jnp.where(glance.is_overhead, _TOUCH, _TOUCH_DEPTH)
    return jnp.any(touching & one.mask)
