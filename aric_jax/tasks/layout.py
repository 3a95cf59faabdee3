"""Puts objects on the table."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.sim import rotations
from aric_jax.sim.catalogue import DIRECTIONS, Catalogue, Rest
from aric_jax.sim.engine import parked
from aric_jax.sim.randomise import Dice

_GAP = 0.004


class Layout(NamedTuple):
    """Where an episode starts."""

    asset: jax.Array  # (slots,) index into the run's objects; -1 leaves the slot empty
    rest: jax.Array  # (slots,) which of its starting poses
    yaw: jax.Array  # (slots,)
    position: jax.Array  # (slots, 2) of each centre of mass
    goal: jax.Array  # (2,)

    def rests(self, catalogue: Catalogue) -> Rest:
        return jax.tree.map(lambda field: jnp.asarray(field)[self.asset, self.rest], catalogue.rests)

    def poses(self, catalogue: Catalogue) -> jax.Array:
        placed = rotations.move(jnp.asarray(self.rests(catalogue).pose), self.position, self.yaw)
        return jnp.where(self.asset[:, None] >= 0, placed, parked(len(self.asset)))


def lay_down(dice: Dice, catalogue: Catalogue, asset: jax.Array, position: jax.Array, goal: jax.Array) -> Layout:
    """Gives each object a resting pose and a yaw. Takes two random numbers for each."""
    rest = dice.below(jnp.asarray(catalogue.rest_count)[asset], asset.shape)
    return Layout(asset, rest, dice.uniform(-np.pi, np.pi, asset.shape), position, goal)


def first_that_fit(tries: Layout, catalogue: Catalogue, wanted: jax.Array) -> Layout:
    """Fills the slots in turn, each with the first of its tries that overlaps nothing so far.

    Args:
        tries: a layout whose fields are (slots, tries, ...). A try whose asset is -1 is passed over.
        catalogue: the objects.
        wanted: how many slots to fill. One for which no try fits stays empty.
    """
    corners = (
        rotations.turn(jnp.asarray(tries.rests(catalogue).outline), tries.yaw[..., None]) + tries.position[..., None, :]
    )
    # How far each try reaches along each direction. Two are apart if some direction separates them.
    reaches = jnp.max(
        corners[..., :, None, 0] * DIRECTIONS[:, 0] + corners[..., :, None, 1] * DIRECTIONS[:, 1], axis=-2
    )

    def place(taken: jax.Array, slot: jax.Array) -> tuple[jax.Array, Any]:
        opposite = jnp.roll(reaches[slot], len(DIRECTIONS) // 2, axis=-1)
        fits = jnp.all(jnp.any(taken + opposite[:, None] < -_GAP, axis=-1), axis=-1) & (tries.asset[slot] >= 0)
        chosen, filled = jnp.argmax(fits), fits.any() & (slot < wanted)
        return taken.at[slot].set(jnp.where(filled, reaches[slot, chosen], -jnp.inf)), (chosen, filled)

    slots = jnp.arange(len(tries.asset))
    chosen, filled = jax.lax.scan(place, jnp.full((len(slots), len(DIRECTIONS)), -jnp.inf), slots)[1]
    asset, rest, yaw, position = (field[slots, chosen] for field in tries[:4])
    return Layout(jnp.where(filled, asset, -1), rest, yaw, position, tries.goal)
