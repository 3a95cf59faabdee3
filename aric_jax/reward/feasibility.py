"""The action feasibility predictor (PRISM, section IV-C): a U-Net on one RGB-D view, taught by the reward model."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.skills import SkillTask
from aric_jax.sim import robot_shapes, windows
from aric_jax.sim.windows import Images, Windows

CLOSE, OPEN, FINISH = range(3)
"""The actions that it judges."""

_WIDTH = 12


def patches(image: jax.Array, side: int) -> jax.Array:
    """Folds squares of (..., height, width, channels) into channels. XLA's CPU convolutions are far slower."""
    *batch, height, width, _ = image.shape
    return (
        image.reshape(*batch, height // side, side, width // side, -1)
        .swapaxes(-2, -3)
        .reshape(*batch, height // side, width // side, -1)
    )


def neighbours(x: jax.Array, apart: int = 1) -> jax.Array:
    """Stacks each cell's 3 x 3 neighbourhood along the channels, so that a dense layer convolves."""
    height, width = x.shape[-3:-1]
    padded = jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(apart, apart), (apart, apart), (0, 0)])
    return jnp.concatenate(
        [padded[..., row * apart :, column * apart :, :][..., :height, :width, :] for row, column in np.ndindex(3, 3)],
        -1,
    )


class Predictor(nn.Module):
    @nn.compact
    def __call__(self, rgb: jax.Array, relief: jax.Array, felt: jax.Array) -> jax.Array:
        """Returns a logit for each action."""

        def layer(x: jax.Array, width: int) -> jax.Array:
            return nn.relu(nn.Dense(width)(x))

        fine = [layer(patches(each, 4), _WIDTH) for each in (4 * rgb - 2, relief)]
        middle = [layer(patches(each, 2), 2 * _WIDTH) for each in fine]
        fused = layer(neighbours(jnp.concatenate(middle, axis=-1)), 3 * _WIDTH)
        coarse = layer(patches(fused, 2), 4 * _WIDTH)
        x = coarse + nn.Dense(4 * _WIDTH)(felt)[..., None, None, :]
        for skip, width in ((fused, 2 * _WIDTH), (jnp.concatenate(fine, axis=-1), 8)):
            x = layer(jnp.concatenate([x.repeat(2, axis=-2).repeat(2, axis=-3), skip], axis=-1), width)
        seen = [layer(each.reshape(*each.shape[:-3], -1), 32) for each in (x, coarse)]
        return nn.Dense(3)(layer(layer(jnp.concatenate([*seen, felt], axis=-1), 64), 64))


def inputs(view: Windows, images: Images, hand: jax.Array, width: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Takes one moment. Depth becomes the offset from the fingertips of what each pixel shows."""
    rays = jnp.stack(view.close(hand).camera(view.camera).rays(windows.CLOSE), axis=-1).reshape(*windows.CLOSE, 3)
    points = view.camera.position + images.depth[..., None] * rays
    shown = (images.depth > 0)[..., None] * jnp.clip((points[..., 2:] - 0.008) / 0.02, 0, 1)
    relief = shown * jnp.concatenate([jnp.tanh((points - hand[:3]) / 0.05), jnp.ones_like(shown)], axis=-1)
    return images.close, 2 * relief, jnp.stack([hand[2] / 0.03 - 3, 6 * width / robot_shapes.STROKE - 3, hand[3]])


def targets(task: SkillTask, beliefs: jax.Array) -> jax.Array:
    """Takes the reward model's (..., skills + 1) probabilities. An action that no skill concerns is always feasible."""

    def best(chosen: list[bool]) -> jax.Array:
        return beliefs[..., np.flatnonzero(chosen)].max(axis=-1) if any(chosen) else jnp.ones_like(beliefs[..., 0])

    closing, opening = [step.skill == "pick" for step in task.skills], [step.releases for step in task.skills]
    return jnp.stack([best(closing), best(opening), beliefs[..., -1]], axis=-1)
