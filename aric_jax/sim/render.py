"""A batch renderer in plain JAX: colour, depth and segmentation through any pinhole camera.

Objects are sets of small discs. Each disc is tested against the ray of the pixel that its centre falls in, and one
scatter-min finds the nearest hit. The functions take one scene; `jax.vmap` makes the batch.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.sim import rotations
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

    def rays(self, shape: tuple[int, int]) -> jax.Array:
        """Returns (3, pixels) world directions, each with unit length along the optical axis."""
        rows, columns = jnp.indices(shape).reshape(2, -1) + 0.5
        x, y = (columns - self.centre[0]) / self.focal[0], (rows - self.centre[1]) / self.focal[1]
        return rotations.rotate(self.rotation, jnp.stack([x, y, jnp.ones_like(x)]))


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


def pack_colour(rgb: jax.Array) -> jax.Array:
    """Packs (..., 3) bytes into integers, so that one gather moves a colour."""
    red, green, blue = jnp.moveaxis(rgb.astype(jnp.int32), -1, 0)
    return red << 16 | green << 8 | blue


def unpack_colour(packed: jax.Array) -> jax.Array:
    return (packed[..., None] >> jnp.array([16, 8, 0]) & 255).astype(jnp.uint8)


def nearest_per_pixel(pixel: jax.Array, distance: jax.Array, pixels: int) -> tuple[jax.Array, jax.Array]:
    """A z-buffer. Returns whether each pixel was hit, and the index of its nearest entry.

    Args:
        pixel: (entries,) each entry's pixel, or `pixels` for none.
        distance: (entries,) only the order matters.
        pixels: the size of the image.
    """
    # Distance and index share one integer. Spanning only the distances that occur keeps the order fine-grained.
    bits = max(len(pixel) - 1, 1).bit_length()
    low = jnp.min(distance, where=pixel < pixels, initial=jnp.inf)
    high = jnp.max(distance, where=pixel < pixels, initial=-jnp.inf)
    level = ((distance - low) / (high - low + 1e-6) * (0.99 * 2 ** (31 - bits))).astype(jnp.int32)
    keys = level << bits | jnp.arange(len(pixel))
    nearest = jnp.full(pixels + 1, _MISS).at[pixel].min(keys, mode="promise_in_bounds")[:-1]
    hit = nearest < _MISS
    return hit, jnp.where(hit, nearest & (2**bits - 1), 0)


def render(surfels: Surfels, bodies: Bodies, camera: Pinhole, light: Light, shape: tuple[int, int]) -> Frame:
    """Draws bodies, whose surfels are stacked along the first axis of `surfels`, into a (height, width) frame."""
    height, width = shape
    position, normal, radius, colour = (jnp.asarray(field)[bodies.shape] for field in surfels)
    world_from_body = rotations.matrix(bodies.pose[:, 3:])
    camera_from_body = rotations.rotate(camera.rotation.T, world_from_body)
    origin = rotations.rotate(camera.rotation.T, (bodies.pose[:, :3] - camera.position)[..., None])
    x, y, z = jnp.moveaxis(rotations.rotate(camera_from_body, position) + origin, 1, 0)
    nx, ny, nz = jnp.moveaxis(rotations.rotate(camera_from_body, normal), 1, 0)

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

    lx, ly, lz = (camera.rotation * light.direction[:, None]).sum(axis=0)
    lit = jnp.maximum(-jnp.sign(facing) * (nx * lx + ny * ly + nz * lz), 0)
    shaded = colour * bodies.tint[..., None] * (light.ambient[:, None] + light.diffuse[:, None] * lit[:, None])
    packed = pack_colour(jnp.moveaxis(jnp.clip(shaded * 255 + 0.5, 0, 255), 1, -1))

    hit, winner = nearest_per_pixel(pixel.ravel(), depth.ravel(), height * width)

    def image(values: jax.Array) -> jax.Array:
        return jnp.where(hit, values, 0).reshape(shape)

    def seen(values: jax.Array) -> jax.Array:
        return image(values.ravel().at[winner].get(mode="promise_in_bounds"))

    return Frame(unpack_colour(seen(packed)), seen(depth), image(winner // radius.shape[1] + 1))
