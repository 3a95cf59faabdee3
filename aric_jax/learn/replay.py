"""A replay ring on the device, with a row for each step of all environments.

Each situation is stored once: a transition starts from the situation in the row above its own.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from aric_jax.learn.tac import Batch, Situation


class Entry(NamedTuple):
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    after: Situation
    valid: jax.Array  # false for a reset and for a diverged simulation, which are never sampled


class Replay(NamedTuple):
    entries: Entry  # (rows, environments, ...)
    written: jax.Array  # rows so far

    def add(self, row: Entry) -> "Replay":
        index = self.written % len(self.entries.valid)
        return Replay(jax.tree.map(lambda ring, new: ring.at[index].set(new), self.entries, row), self.written + 1)

    def _usable(self) -> jax.Array:
        """The oldest row has lost the situation that it started from."""
        rows = len(self.entries.valid)
        return self.entries.valid & (jnp.arange(rows) != self.written % rows)[:, None]

    def _counts(self, groups: int) -> jax.Array:
        usable = self._usable()
        return jnp.cumsum(usable.reshape(len(usable), groups, -1).swapaxes(0, 1).reshape(groups, -1), axis=1)

    def size(self, groups: int = 1) -> jax.Array:
        """Of the smallest of so many groups of neighbouring environments."""
        return self._counts(groups)[:, -1].min()

    def draw(self, chances: jax.Array) -> jax.Array:
        """Turns (..., groups) uniform numbers into the places of transitions, drawn evenly from each group."""
        groups, environments = chances.shape[-1], self.entries.valid.shape[1]

        def within(counts: jax.Array, chances: jax.Array) -> jax.Array:
            return jnp.searchsorted(counts, jnp.floor(chances * counts[-1]), side="right")

        row, column = jnp.divmod(jax.vmap(within, (0, -1), -1)(self._counts(groups), chances), environments // groups)
        return row * environments + column + jnp.arange(groups) * (environments // groups)

    def batch(self, places: jax.Array) -> Batch:
        rows, environments = self.entries.valid.shape
        row, column = jnp.divmod(places, environments)
        entry = jax.tree.map(lambda ring: ring[row, column], self.entries)
        before = jax.tree.map(lambda ring: ring[(row - 1) % rows, column], self.entries.after)
        return Batch(before, entry.action, entry.reward, entry.terminated, entry.after)
