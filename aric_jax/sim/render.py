"""A batch renderer in plain JAX: colour, depth and segmentation through any pinhole camera.

Objects are sets of small discs. Each disc is tested against the ray of the pixel that its centre falls in, and one
scatter-min finds the nearest hit. The functions take one scene; `jax.vmap` makes the batch.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from aric_jax.sim import rotations
from aric_jax.sim.mapping import stored
from aric_jax.sim.surfels import CHUNK, Surfels, SurfelSet

SPACING_IN_PIXELS = 0.7
"""Surfels that lie this far apart in the image, or closer, leave no holes."""

_NEAR, _REACH = 0.01, 0.55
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
    shape: jax.Array  # (bodies,) index into the set of surfels; -1 draws nothing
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


class ZBuffer(NamedTuple):
    """Keeps each pixel's nearest entry. Its distance and its number share one integer, so a scatter-min does it."""

    keys: jax.Array  # (pixels + 1,) the last takes what is not drawn
    near: ArrayLike
    far: ArrayLike

    @classmethod
    def empty(cls, pixels: int, near: ArrayLike, far: ArrayLike) -> "ZBuffer":
        return cls(jnp.full(pixels + 1, _MISS, jnp.int32), near, far)

    def add(self, pixel: jax.Array, distance: jax.Array, number: jax.Array, entries: int) -> "ZBuffer":
        """`entries` is how many numbers there are in all."""
        bits = _bits(entries)
        level = jnp.clip((distance - self.near) / jnp.subtract(self.far, self.near), 0, 0.99) * 2 ** (31 - bits)
        pixel, keys = stored((pixel, level.astype(jnp.int32) << bits | number))
        return self._replace(keys=self.keys.at[pixel].min(keys, mode="promise_in_bounds", wrap_negative_indices=False))

    def nearest(self, entries: int) -> tuple[jax.Array, jax.Array]:
        """Returns whether each pixel was hit, and the number of its nearest entry."""
        hit = self.keys[:-1] < _MISS
        return hit, jnp.where(hit, self.keys[:-1] & (2 ** _bits(entries) - 1), 0)


def _bits(entries: int) -> int:
    return max(entries - 1, 1).bit_length()


def render(surfels: SurfelSet, bodies: Bodies, camera: Pinhole, light: Light, shape: tuple[int, int]) -> Frame:
    """Draws bodies into a (height, width) frame."""
    surfels, shown = jax.tree.map(jnp.asarray, surfels), bodies.shape >= 0
    camera_from_body = rotations.compose(camera.rotation.T, rotations.matrix(bodies.pose[:, 3:]))
    origin = rotations.compose(bodies.pose[:, :3] - camera.position, camera.rotation)
    light = light._replace(direction=rotations.compose(light.direction, camera.rotation))
    reach, counts, tint = surfels.reach[bodies.shape], shown * surfels.sizes[bodies.shape], jnp.asarray(bodies.tint)
    near, far = jnp.min(jnp.where(shown, origin[:, 2] - reach, jnp.inf)), jnp.max(shown * (origin[:, 2] + reach))
    ends, firsts, most = jnp.cumsum(counts), surfels.first[bodies.shape], len(shown) * len(surfels.longest)

    def draw(index: jax.Array, drawn: tuple[ZBuffer, jax.Array, jax.Array]) -> tuple[ZBuffer, jax.Array, jax.Array]:
        buffer, depths, colours = drawn
        body = jnp.sum(ends <= index)
        chunk = jax.tree.map(lambda field: field[firsts[body] + index - ends[body] + counts[body]], surfels.chunks)
        chunk, rotation, position, own_tint = stored((chunk, camera_from_body[body], origin[body], tint[body]))
        pixel, depth, colour = stored(_project(chunk, rotation, position, own_tint, camera, light, shape))
        buffer = buffer.add(pixel, depth, index * CHUNK + jnp.arange(CHUNK), most * CHUNK)
        return buffer, depths.at[index].set(depth), colours.at[index].set(colour)

    blank = ZBuffer.empty(shape[0] * shape[1], near, far), jnp.zeros((most, CHUNK)), jnp.zeros((most, CHUNK), jnp.int32)
    buffer, depths, colours = jax.lax.fori_loop(0, ends[-1], draw, blank)

    def body_of(winner: jax.Array) -> jax.Array:
        return sum((winner >= end * CHUNK for end in ends[:-1]), jnp.int32(1))

    return _frame(buffer, depths, colours, body_of, shape)


def render_chunks(chunks: Surfels, bodies: Bodies, camera: Pinhole, light: Light, shape: tuple[int, int]) -> Frame:
    """Draws a fixed number of chunks in one pass. Each has a row of `bodies`, whose `shape` is its segmentation."""
    camera_from_body = rotations.compose(camera.rotation.T, rotations.matrix(bodies.pose[:, 3:]))
    origin = rotations.compose(bodies.pose[:, :3] - camera.position, camera.rotation)
    light = light._replace(direction=rotations.compose(light.direction, camera.rotation))
    placed, camera, light = stored(((chunks, camera_from_body, origin, bodies.tint), camera, light))
    pixel, depths, colours = stored(
        jax.vmap(functools.partial(_project, camera=camera, light=light, shape=shape))(*placed)
    )
    buffer = ZBuffer.empty(shape[0] * shape[1], origin[:, 2].min() - _REACH, origin[:, 2].max() + _REACH)
    buffer = buffer.add(pixel.ravel(), depths.ravel(), jnp.arange(pixel.size), pixel.size)
    return _frame(buffer, depths, colours, lambda winner: take(bodies.shape, winner // CHUNK), shape)


def _frame(
    buffer: ZBuffer,
    depths: jax.Array,
    colours: jax.Array,
    body_of: Callable[[jax.Array], jax.Array],
    shape: tuple[int, int],
) -> Frame:
    hit, winner = stored(buffer.nearest(depths.size))

    def image(values: jax.Array) -> jax.Array:
        return jnp.where(hit, values, 0).reshape(shape)

    colour = stored(image(take(colours.ravel(), winner)))
    return Frame(unpack_colour(colour), image(take(depths.ravel(), winner)), image(body_of(winner)))


def _project(
    surfels: Surfels,
    rotation: jax.Array,
    origin: jax.Array,
    tint: jax.Array,
    camera: Pinhole,
    light: Light,
    shape: tuple[int, int],
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns each surfel's pixel, depth and packed colour. The body's pose and the light are in the camera's frame."""
    height, width = shape
    x, y, z = (part + origin[i] for i, part in enumerate(rotations.rotate(rotation, surfels.position)))
    nx, ny, nz = rotations.rotate(rotation, surfels.normal)
    column = jnp.floor(x / z * camera.focal[0] + camera.centre[0])
    row = jnp.floor(y / z * camera.focal[1] + camera.centre[1])
    ray_x = (column + 0.5 - camera.centre[0]) / camera.focal[0]
    ray_y = (row + 0.5 - camera.centre[1]) / camera.focal[1]
    facing = nx * x + ny * y + nz * z
    depth = facing / (nx * ray_x + ny * ray_y + nz)
    on_disc = (depth * ray_x - x) ** 2 + (depth * ray_y - y) ** 2 + (depth - z) ** 2 < surfels.radius**2
    in_view = (z > _NEAR) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    pixel = jnp.where(on_disc & in_view, row * width + column, height * width).astype(jnp.int32)

    lit = jnp.maximum(
        -jnp.sign(facing) * (nx * light.direction[0] + ny * light.direction[1] + nz * light.direction[2]), 0
    )
    shaded = [tint[i] * (light.ambient[i] + light.diffuse[i] * lit) * surfels.colour[i] for i in range(3)]
    return pixel, depth, pack_colour(jnp.minimum(channel * 255 + 0.5, 255) for channel in shaded)
