"""The UR5e's kinematics, from its published Denavit-Hartenberg parameters. All functions take batches."""

from typing import Any

import numpy as np
import numpy.typing as npt

A = np.array([0, -0.425, -0.3922, 0, 0, 0])
D = np.array([0.1625, 0, 0, 0.1333, 0.0997, 0.0996])
ALPHA = np.array([1, 0, 0, 1, -1, 0]) * np.pi / 2

TOOL_DOWN = np.array([1, -1, 1, -1, -1, 0]) * np.pi / 2
"""Elbow up, with the flange facing the table on the -y side of the base."""


def _offset(index: int) -> np.ndarray:
    cos, sin = round(np.cos(ALPHA[index])), np.sin(ALPHA[index])
    return np.array([[1, 0, 0, A[index]], [0, cos, -sin, 0], [0, sin, cos, D[index]], [0, 0, 0, 1]])


# A turn about z is the first of these, plus its cosine times the second, plus its sine times the third.
_TURN = np.array([np.diag([0, 0, 1, 1]), np.diag([1, 1, 0, 0]), np.pad([[0, -1], [1, 0]], (0, 2))])
_FORWARDS = [_TURN @ _offset(index) for index in range(6)]
_BACKWARDS = [np.linalg.inv(_offset(index)) @ _TURN.swapaxes(1, 2) for index in range(6)]


def _blend(terms: np.ndarray, angle: Any) -> Any:
    xp = angle.__array_namespace__()
    return terms[0] + xp.cos(angle)[..., None, None] * terms[1] + xp.sin(angle)[..., None, None] * terms[2]


def link(index: int, angle: npt.ArrayLike) -> np.ndarray:
    """Returns the (..., 4, 4) transform from the frame after a joint into the one before it."""
    return _blend(_FORWARDS[index], np.asarray(angle, float))


def link_frames(joints: npt.ArrayLike) -> np.ndarray:
    """Returns (..., 7, 4, 4) frames in the world: the base first, and the flange (`tool0`) last."""
    joints = np.asarray(joints, float)
    frames = [np.broadcast_to(np.eye(4), (*joints.shape[:-1], 4, 4))]
    for index in range(6):
        frames.append(frames[-1] @ link(index, joints[..., index]))
    return np.stack(frames, axis=-3)


def forward(joints: npt.ArrayLike) -> np.ndarray:
    """Returns `world_from_flange`."""
    return link_frames(joints)[..., 6, :, :]


def solve(world_from_flange: Any, like: np.ndarray) -> Any:
    """Returns (..., 6) joints with the shoulder, elbow and wrist on the same sides as in `like`, each within half a
    turn of it. They are NaN for a pose that is out of reach. It takes a NumPy or a JAX array."""
    xp = world_from_flange.__array_namespace__()
    reach = A[1] * np.cos(like[1]) + A[2] * np.cos(like[1:3].sum()) + D[4] * np.sin(like[1:4].sum())
    shoulder, elbow, wrist = np.where([reach < 0, np.sin(like[2]) >= 0, np.sin(like[4]) >= 0], 1, -1).tolist()
    x_axis, y_axis, z_axis, position = xp.moveaxis(world_from_flange[..., :3, :], -1, 0)
    centre = position - D[5] * z_axis
    with np.errstate(invalid="ignore", divide="ignore"):
        radius = xp.hypot(centre[..., 0], centre[..., 1])
        q1 = xp.arctan2(centre[..., 1], centre[..., 0]) + shoulder * xp.arccos(D[3] / radius) + np.pi / 2
        x, y, z = (axis[..., 0] * xp.sin(q1) - axis[..., 1] * xp.cos(q1) for axis in (x_axis, y_axis, z_axis))
        q5, q6 = wrist * xp.arctan2(xp.hypot(x, y), z), xp.arctan2(-wrist * y, wrist * x)
        planar = _blend(_BACKWARDS[0], q1) @ world_from_flange @ _blend(_BACKWARDS[5], q6) @ _blend(_BACKWARDS[4], q5)
        ahead, up = planar[..., 0, 3], planar[..., 1, 3]
        q3 = elbow * xp.arccos((ahead**2 + up**2 - A[1] ** 2 - A[2] ** 2) / (2 * A[1] * A[2]))
        q2 = xp.arctan2(up, ahead) - xp.arctan2(A[2] * xp.sin(q3), A[1] + A[2] * xp.cos(q3))
        q4 = xp.arctan2(planar[..., 1, 0], planar[..., 0, 0]) - q2 - q3
        joints = like + (xp.stack([q1, q2, q3, q4, q5, q6], axis=-1) - like + np.pi) % (2 * np.pi) - np.pi
    return xp.where(xp.isnan(joints).any(axis=-1, keepdims=True), np.nan, joints)


def follow(world_from_flange: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns the (steps, 6) joints along a path of poses that begins near `start`."""
    return np.unwrap(solve(world_from_flange, start), axis=0)
