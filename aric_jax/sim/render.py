"""A batch renderer in plain JAX: colour, depth and segmentation through any pinhole camera.

Objects are sets of small discs. Each disc is tested against the ray of the pixel that its centre falls in, and one
scatter-min finds the nearest hit. The functions take one scene; `jax.vmap` makes the batch.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.sim import rotations
from aric_jax.sim.mapping import stored
from aric_jax.sim.surfels import Surfels

SPACING_IN_PIXELS = 0.7
"""Surfels that lie this far apart in the image, or closer, leave no holes."""

_NEAR = 0.01
_MISS = jnp.iinfo(jnp.int32).max


class Pinhole(NamedTuple):
    """OpenCV axes; pixel centres lie at +0.5."""

    rotation: jax.Array  # (3, 3) world from camera
    position: jax.Array  # (3,)
    focal: jax.Array  # (2,) pixels
    centre: jax.Array  # (2,) pixels

    def rays(self, shape: tuple[int, int]) -> list[jax.Array]:
        """Returns x, y and z of each pixel's world direction, which has unit length along the optical axis."""
        rows, columns = np.indices(shape, np.float32).reshape(2, -1) + 0.5
        x, y = (columns - self.centre[0]) / self.focal[0], (rows - self.centre[1]) / self.focal[1]
        return rotations.rotate(self.rotation, [x, y, 0 * x + 1])


class Light(NamedTuple):
    direction: jax.Array  # (3,) unit, towards the light
    diffuse: jax.Array  # (3,)
    ambient: jax.Array  # (3,)


class Bodies(NamedTuple):
    shape: jax.Array  # (bodies,) index into the stacked surfels; -1 draws nothing
    pose: jax.Array  # (bodies, 7)
    tint: jax.Array  # (bodies, 3) multiplies the colours


class Frame(NamedTuple):
    rgb: jax.Array  # (height, width, 3) uint8; black background
    depth: jax.Array  # (height, width) along the optical axis; 0 for the background
    segmentation: jax.Array  # (height, width) 1 + the body's index; 0 for the background


def look_at(position: np.ndarray, target: np.ndarray, focal: float, shape: tuple[int, int]) -> Pinhole:
    """Returns an upright camera, which must not look straight up or down."""
    forward = (target - position) / np.linalg.norm(target - position)
    right = np.cross(forward, [0, 0, 1]) / np.linalg.norm(forward[:2])
    rotation = np.column_stack([right, np.cross(forward, right), forward])
    return Pinhole(*map(jnp.asarray, (rotation, position, np.full(2, focal), np.array(shape[::-1]) / 2)))


def daylight() -> Light:
    return Light(jnp.array([0.36, -0.48, 0.8]), jnp.full(3, 0.6), jnp.full(3, 0.5))


def pack_colour(channels: Iterable[jax.Array]) -> jax.Array:
    """Packs red, green and blue bytes into integers, so that one gather moves a colour."""
    red, green, blue = (channel.astype(jnp.int32) for channel in channels)
    return red | green << 8 | blue << 16


def unpack_colour(packed: jax.Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(packed, jnp.uint8)[..., :3]


def take(values: jax.Array, indices: jax.Array) -> jax.Array:
    # Without the barrier, XLA computes `values` inside the gather, one at a time.
    return stored(values).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def nearest_per_pixel(pixel: jax.Array, distance: jax.Array, pixels: int) -> tuple[jax.Array, jax.Array]:
    """A z-buffer. Returns whether each pixel was hit, and the index of its nearest entry.

    Args:
        pixel: (entries,) each entry's pixel, or `pixels` for none.
        distance: (entries,) only the order matters.
        pixels: the size of the image.
    """
    # Distance and index share one integer. Spanning only the distances that occur keeps the order fine-grained.
    pixel, distance = stored((pixel, distance))
    bits = max(len(pixel) - 1, 1).bit_length()
    low = jnp.min(distance, where=pixel < pixels, initial=jnp.inf)
    high = jnp.max(distance, where=pixel < pixels, initial=-jnp.inf)
    level = ((distance - low) / (high - low + 1e-6) * (0.99 * 2 ** (31 - bits))).astype(jnp.int32)
    keys = level << bits | jnp.arange(len(pixel))
    nearest = (
        jnp.full(pixels + 1, _MISS).at[pixel].min(keys, mode="promise_in_bounds", wrap_negative_indices=False)[:-1]
    )
    hit = nearest < _MISS
    return hit, jnp.where(hit, nearest & (2**bits - 1), 0)


def render(surfels: Surfels, bodies: Bodies, camera: Pinhole, light: Light, shape: tuple[int, int]) -> Frame:
    """Draws bodies, whose surfels are stacked along the first axis of `surfels`, into a (height, width) frame."""
    height, width = shape
    position, normal, colour = (
        [jnp.asarray(field[:, i])[bodies.shape] for i in range(3)]
        for field in (surfels.position, surfels.normal, surfels.colour)
    )
    camera_from_body = rotations.compose(camera.rotation.T, rotations.matrix(bodies.pose[:, 3:]))
    origin = rotations.compose(bodies.pose[:, :3] - camera.position, camera.rotation)
    towards_light = rotations.compose(light.direction, camera.rotation)
    position, normal, colour, radius = stored((position, normal, colour, jnp.asarray(surfels.radius)[bodies.shape]))
    x, y, z = (part + origin[:, i, None] for i, part in enumerate(rotations.rotate(camera_from_body, position)))
    nx, ny, nz = rotations.rotate(camera_from_body, normal)

    column = jnp.floor(x / z * camera.focal[0] + camera.centre[0])
    row = jnp.floor(y / z * camera.focal[1] + camera.centre[1])
    ray_x = (column + 0.5 - camera.centre[0]) / camera.focal[0]
    ray_y = (row + 0.5 - camera.centre[1]) / camera.focal[1]
    facing = nx * x + ny * y + nz * z
    depth = facing / (nx * ray_x + ny * ray_y + nz)
    on_disc = (depth * ray_x - x) ** 2 + (depth * ray_y - y) ** 2 + (depth - z) ** 2 < radius**2
    in_view = (z > _NEAR) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    drawn = on_disc & in_view & (bodies.shape[:, None] >= 0)
    pixel = jnp.where(drawn, row * width + column, height * width).astype(jnp.int32)

    lit = jnp.maximum(-jnp.sign(facing) * (nx * towards_light[0] + ny * towards_light[1] + nz * towards_light[2]), 0)
    shaded = [colour[i] * bodies.tint[:, i, None] * (light.ambient[i] + light.diffuse[i] * lit) for i in range(3)]
    packed = pack_colour(jnp.minimum(channel * 255 + 0.5, 255) for channel in shaded)
    hit, winner = nearest_per_pixel(pixel.ravel(), depth.ravel(), height * width)

    def image(values: jax.Array) -> jax.Array:
        return jnp.where(hit, values, 0).reshape(shape)

    def seen(values: jax.Array) -> jax.Array:
        return image(take(values.ravel(), winner))

    body = sum((winner >= index * radius.shape[1] for index in range(len(radius))), jnp.int32(0))
    return Frame(unpack_colour(seen(packed)), seen(depth), image(body))
