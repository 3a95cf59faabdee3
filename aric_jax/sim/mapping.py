"""Maps a function over scenes in whichever way suits the device."""

import functools
import math
import operator
import os
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")

_COMPILED = weakref.WeakSet[Any]()


def each_scene(function: Callable[..., T], *batches: Any) -> T:
    """Like `jax.vmap`. A CPU takes one scene at a time: its data stay in cache, and its loops end when it is done."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(lambda scene: function(*scene), batches)
    return jax.vmap(function)(*batches)


def on_all_cores(compiled: Callable[..., T], shared: tuple[Any, ...], *batches: Any) -> T:
    """Calls `compiled(*shared, *batches)`. A CPU runs `each_scene` on one core, so each core gets a share."""
    size = len(jax.tree.leaves(batches)[0])
    shares = math.gcd(size, usable_cores())
    if jax.default_backend() != "cpu" or shares == 1 or isinstance(jax.tree.leaves(batches)[0], jax.core.Tracer):
        return compiled(*shared, *batches)
    whole = jax.device_get(batches)

    def part(index: int) -> T:
        own = jax.tree.map(lambda leaf: leaf.reshape(shares, -1, *leaf.shape[1:])[index], whole)
        return jax.device_get(compiled(*shared, *own))

    # Threads that meet a program for the first time would each compile it.
    parts = list((_threads().map if compiled in _COMPILED else map)(part, range(shares)))
    _COMPILED.add(compiled)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def in_batches(function: Callable[[Any], T], items: Any, size: int) -> T:
    """Takes any number of items through a function that is compiled for `size`, and returns NumPy arrays."""
    items = jax.device_get(items)
    count = len(jax.tree.leaves(items)[0])
    places = (np.minimum(np.arange(size) + first, count - 1) for first in range(0, count, size))
    results = [function(jax.tree.map(operator.itemgetter(each), items)) for each in places]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *results)


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores())


def usable_cores() -> int:
    """A scheduler may grant fewer cores than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_one_call(on_batch: Callable[[Any], T]) -> Callable[[Any], T]:
    """Turns a function of a batch into a function of one item. Under `jax.vmap`, it gets the whole batch at once."""

    @jax.custom_batching.custom_vmap
    def on_one(item: Any) -> T:
        return jax.tree.map(lambda leaf: leaf[0], on_batch(jax.tree.map(lambda leaf: leaf[None], item)))

    @on_one.def_vmap
    def _(size: int, batched: Any, items: Any) -> tuple[T, T]:
        def widen(leaf: jax.Array, is_batched: bool) -> jax.Array:
            return leaf if is_batched else jax.numpy.broadcast_to(leaf, (size, *leaf.shape))

        results = on_batch(jax.tree.map(widen, items, batched[0]))
        return results, jax.tree.map(lambda _: True, results)

    return on_one


def stored(arrays: T) -> T:
    """Makes XLA finish and store arrays. Left to fuse them into a gather or a reduction, its CPU code turns scalar."""
    return jax.lax.optimization_barrier(arrays)
