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

    def size(self) -> jax.Array:
        return self._usable().sum()

    def draw(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Returns the places of transitions, drawn evenly."""
        counts = jnp.cumsum(self._usable().ravel())
        return jnp.searchsorted(counts, jnp.floor(jax.random.uniform(key, shape) * counts[-1]), side="right")

    def batch(self, places: jax.Array) -> Batch:
        rows, environments = self.entries.valid.shape
        row, column = jnp.divmod(places, environments)
        entry = jax.tree.map(lambda ring: ring[row, column], self.entries)
        before = jax.tree.map(lambda ring: ring[(row - 1) % rows, column], self.entries.after)
        return Batch(before, entry.action, entry.reward, entry.terminated, entry.after)
