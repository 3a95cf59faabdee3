"""Quaternions (wxyz) and poses (xyz, then a quaternion). Leading axes broadcast."""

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
    half = jnp.asarray(yaw) / 2
    return jnp.stack([jnp.cos(half), 0 * half, 0 * half, jnp.sin(half)], axis=-1)


def rotate(rotation: jax.Array, vectors: jax.Array) -> jax.Array:
    """Applies (..., 3, 3) to (..., 3, n). Written out, it fuses with its neighbours and stays exact on a GPU."""
    return sum((rotation[..., :, i, None] * vectors[..., None, i, :] for i in range(3)), start=jnp.zeros(()))


def place(pose: jax.Array, points: jax.Array) -> jax.Array:
    """Maps (..., 3, n) points of a body's frame through its (..., 7) pose."""
    return rotate(matrix(pose[..., 3:]), points) + pose[..., :3, None]


def turn(xy: jax.Array, angle: ArrayLike) -> jax.Array:
    """Rotates (..., 2) vectors anticlockwise."""
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos * xy[..., 0] - sin * xy[..., 1], sin * xy[..., 0] + cos * xy[..., 1]], axis=-1)


def move(pose: jax.Array, shift: jax.Array, yaw: ArrayLike) -> jax.Array:
    """Turns poses about the z axis, then shifts them along the table."""
    xy = turn(pose[..., :2], yaw) + shift
    return jnp.concatenate([xy, pose[..., 2:3], multiply(from_yaw(yaw), pose[..., 3:])], axis=-1)
