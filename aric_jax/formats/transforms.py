"""Rigid transforms as (..., 4, 4) NumPy arrays."""

import numpy as np
import numpy.typing as npt
from scipy.spatial.transform import Rotation


def rigid(rotation: npt.ArrayLike | None = None, position: npt.ArrayLike = (0, 0, 0)) -> np.ndarray:
    """Takes (..., 3, 3) and (..., 3)."""
    rotation, position = np.eye(3) if rotation is None else np.asarray(rotation), np.asarray(position)
    matrix = np.zeros((*np.broadcast_shapes(rotation.shape[:-2], position.shape[:-1]), 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = rotation, position, 1
    return matrix


def turned(axis: str, angle: npt.ArrayLike) -> np.ndarray:
    """Returns turns about "x", "y" or "z"."""
    return rigid(Rotation.from_rotvec(np.multiply.outer(angle, np.eye(3)["xyz".index(axis)])).as_matrix())


def inverse(transform: np.ndarray) -> np.ndarray:
    rotation = transform[..., :3, :3].swapaxes(-1, -2)
    return rigid(rotation, -(rotation @ transform[..., :3, 3:])[..., 0])


def apply(transform: np.ndarray, points: npt.ArrayLike) -> np.ndarray:
    """Maps (n, 3) points to (..., n, 3), or one (3,) point to (..., 3)."""
    points = np.asarray(points)
    moved = np.atleast_2d(points) @ transform[..., :3, :3].swapaxes(-1, -2) + transform[..., None, :3, 3]
    return moved[..., 0, :] if points.ndim == 1 else moved


def from_vector(vector: npt.ArrayLike) -> np.ndarray:
    """Takes (..., 6): a position and a rotation vector, as UR controllers write poses."""
    vector = np.asarray(vector, float)
    return rigid(Rotation.from_rotvec(vector[..., 3:]).as_matrix(), vector[..., :3])


def to_vector(transform: np.ndarray) -> np.ndarray:
    return np.concatenate([transform[..., :3, 3], Rotation.from_matrix(transform[..., :3, :3]).as_rotvec()], axis=-1)


def from_pose(pose: npt.ArrayLike) -> np.ndarray:
    """Takes (..., 7): a position and a quaternion."""
    pose = np.asarray(pose, float)
    return rigid(Rotation.from_quat(pose[..., 3:], scalar_first=True).as_matrix(), pose[..., :3])


def to_pose(transform: np.ndarray) -> np.ndarray:
    quaternion = Rotation.from_matrix(transform[..., :3, :3]).as_quat(scalar_first=True)
    return np.concatenate([transform[..., :3, 3], quaternion], axis=-1)


def separation(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distance between two frames' origins, and the angle between their axes."""
    chord = np.linalg.norm(a[..., :3, :3] - b[..., :3, :3], axis=(-1, -2))
    return np.linalg.norm(a[..., :3, 3] - b[..., :3, 3], axis=-1), 2 * np.arcsin(np.minimum(chord / 8**0.5, 1))


def between(start: np.ndarray, end: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns (shares, 4, 4) frames along a straight line, turning evenly the shortest way."""
    return start @ from_vector(np.outer(shares, to_vector(inverse(start) @ end)))
