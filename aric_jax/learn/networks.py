"""Building blocks of actors and critics."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp


def _uniform_fan_in(scale: float) -> nn.initializers.Initializer:
    return nn.initializers.variance_scaling(scale, "fan_in", "uniform")


class Mlp(nn.Module):
    hidden: Sequence[int]
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.hidden:
            x = nn.relu(nn.Dense(width, kernel_init=_uniform_fan_in(1))(x))
        return nn.Dense(self.outputs, kernel_init=_uniform_fan_in(0.01))(x)


class PatchEncoder(nn.Module):
    """Two convolutions whose stride is their size, as matrix products: XLA's CPU convolutions are far slower."""

    widths: Sequence[int] = (32, 64)
    patch: int = 4

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        x = image
        for width in self.widths:
            cells = x.shape[0] // self.patch
            patches = x.reshape(cells, self.patch, cells, -1).swapaxes(1, 2).reshape(cells, cells, -1)
            x = nn.relu(nn.Dense(width)(patches))
        return jnp.tanh(nn.LayerNorm()(nn.Dense(self.widths[-1])(x.ravel())))
