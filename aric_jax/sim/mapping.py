"""Maps a function over scenes in whichever way suits the device."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

T = TypeVar("T")


def each_scene(function: Callable[..., T], *batches: Any) -> T:
    """Like `jax.vmap`. A CPU takes one scene at a time: its data stay in cache, and its loops end when it is done."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(lambda scene: function(*scene), batches)
    return jax.vmap(function)(*batches)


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
