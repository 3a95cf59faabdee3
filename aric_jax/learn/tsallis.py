"""Tsallis entropy, S_q = E[-ln_q p], which is Shannon's at q = 1 (Lee et al., 2019)."""

import jax
import jax.numpy as jnp


def q_log(log_p: jax.typing.ArrayLike, q: float) -> jax.Array:
    """Returns ln_q p = (p^(q-1) - 1) / (q - 1), given ln p."""
    return jnp.asarray(log_p) if q == 1 else jnp.expm1((q - 1) * log_p) / (q - 1)
