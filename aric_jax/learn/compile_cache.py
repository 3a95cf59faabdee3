"""Keeps compiled programs between runs."""

import jax

from aric_jax.formats.files import cache_folder

_MOST_BYTES = 2_000_000_000


def enable_compile_cache() -> None:
    """Does nothing if the user has already given JAX a cache of their own."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
