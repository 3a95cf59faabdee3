"""Quaternions (wxyz) and poses (xyz, then a quaternion). Leading axes broadcast."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def multiply(a: jax.Array, b: jax.Array) -> jax.Array:
    aw, ax, ay, az = jnp.moveaxis(a, -1, 0)
    bw, bx, by, bz = jnp.moveaxis(b, -1, 0)
    return jnp.stack(
        [
            aw * bw - ax * bx - ay * by - az * bz,
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
        ],
        axis=-1,
    )


def matrix(quaternion: jax.Array) -> jax.Array:
    w, x, y, z = jnp.moveaxis(quaternion, -1, 0)
    entries = [
        *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    ]
    return jnp.stack(entries, axis=-1).reshape(*quaternion.shape[:-1], 3, 3)


def from_rotation_vector(vector: jax.Array) -> jax.Array:
    angle = jnp.linalg.norm(vector, axis=-1, keepdims=True)
    return jnp.concatenate([jnp.cos(angle / 2), vector * jnp.sinc(angle / (2 * jnp.pi)) / 2], axis=-1)


def from_yaw(yaw: ArrayLike) -> jax.Array:
    return about(2, yaw)


def about(axis: int, angle: ArrayLike) -> jax.Array:
    half = jnp.asarray(angle, jnp.float32) / 2
    return jnp.stack([jnp.cos(half), *(jnp.sin(half) * (index == axis) for index in range(3))], axis=-1)


def chain(outer: jax.Array, inner: jax.Array) -> jax.Array:
    """Composes two poses."""
    shift = (matrix(outer[..., 3:]) * inner[..., None, :3]).sum(axis=-1)
    return jnp.concatenate([outer[..., :3] + shift, multiply(outer[..., 3:], inner[..., 3:])], axis=-1)


def to_matrix(pose: jax.Array) -> jax.Array:
    return jnp.eye(4).at[:3, :3].set(matrix(pose[3:])).at[:3, 3].set(pose[:3])


def rotate(rotation: jax.Array, vectors: Iterable[jax.Array]) -> list[jax.Array]:
    """Applies (..., 3, 3) to x, y and z, each (..., n), and returns the new three.

    Kept as separate arrays, they vectorise on a CPU; written out, the sums stay in full precision on a GPU.
    """
    x, y, z = vectors
    return [
        rotation[..., i, 0, None] * x + rotation[..., i, 1, None] * y + rotation[..., i, 2, None] * z for i in range(3)
    ]


def compose(a: ArrayLike, b: ArrayLike) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")


def place(pose: jax.Array, points: Iterable[jax.Array]) -> list[jax.Array]:
    """Maps x, y and z of a body's frame, each (..., n), through its (..., 7) pose."""
    # The barrier keeps XLA from working out the matrix again for every point.
    turned = rotate(jax.lax.optimization_barrier(matrix(pose[..., 3:])), points)
    return [component + pose[..., i, None] for i, component in enumerate(turned)]


def turn(xy: jax.Array, angle: ArrayLike) -> jax.Array:
    """Rotates (..., 2) vectors anticlockwise."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos * xy[..., 0] - sin * xy[..., 1], sin * xy[..., 0] + cos * xy[..., 1]], axis=-1)


def move(pose: jax.Array, shift: jax.Array, yaw: ArrayLike) -> jax.Array:
    """Turns poses about the z axis, then shifts them along the table."""
    xy = turn(pose[..., :2], yaw) + shift
    return jnp.concatenate([xy, pose[..., 2:3], multiply(from_yaw(yaw), pose[..., 3:])], axis=-1)
