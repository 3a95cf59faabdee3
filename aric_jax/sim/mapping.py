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


def stored(arrays: T) -> T:
    """Makes XLA finish and store arrays. Left to fuse them into a gather or a reduction, its CPU code turns scalar."""
    return jax.lax.optimization_barrier(arrays)
