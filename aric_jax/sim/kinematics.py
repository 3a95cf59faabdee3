"""The UR5e's kinematics, from its published Denavit-Hartenberg parameters. All functions take batches."""

import numpy as np
import numpy.typing as npt

from aric_jax.formats.transforms import inverse

A = np.array([0, -0.425, -0.3922, 0, 0, 0])
D = np.array([0.1625, 0, 0, 0.1333, 0.0997, 0.0996])
ALPHA = np.array([1, 0, 0, 1, -1, 0]) * np.pi / 2

TOOL_DOWN = np.array([1, -1, 1, -1, -1, 0]) * np.pi / 2
"""Elbow up, with the flange facing the table on the -y side of the base."""


def link(index: int, angle: npt.ArrayLike) -> np.ndarray:
    """Returns the (..., 4, 4) transform from the frame after a joint into the one before it."""
    cos, sin, twist_cos, twist_sin = np.cos(angle), np.sin(angle), round(np.cos(ALPHA[index])), np.sin(ALPHA[index])
    matrix = np.zeros((*cos.shape, 4, 4))
    for row, (along, across) in enumerate([(cos, -sin), (sin, cos)]):
        for column, value in enumerate([along, across * twist_cos, -across * twist_sin, along * A[index]]):
            matrix[..., row, column] = value
    matrix[..., 2, 1:], matrix[..., 3, 3] = (twist_sin, twist_cos, D[index]), 1
    return matrix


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


def solve(world_from_flange: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Returns (..., 6) joints with the shoulder, elbow and wrist on the same sides as in `like`, each within half a
    turn of it. They are NaN for a pose that is out of reach."""
    reach = A[1] * np.cos(like[1]) + A[2] * np.cos(like[1:3].sum()) + D[4] * np.sin(like[1:4].sum())
    shoulder, elbow, wrist = np.where([reach < 0, np.sin(like[2]) >= 0, np.sin(like[4]) >= 0], 1, -1)
    x_axis, y_axis, z_axis, position = np.moveaxis(world_from_flange[..., :3, :], -1, 0)
    centre = position - D[5] * z_axis
    with np.errstate(invalid="ignore", divide="ignore"):
        radius = np.hypot(centre[..., 0], centre[..., 1])
        q1 = np.arctan2(centre[..., 1], centre[..., 0]) + shoulder * np.arccos(D[3] / radius) + np.pi / 2
        x, y, z = (axis[..., 0] * np.sin(q1) - axis[..., 1] * np.cos(q1) for axis in (x_axis, y_axis, z_axis))
        q5, q6 = wrist * np.arctan2(np.hypot(x, y), z), np.arctan2(-wrist * y, wrist * x)
        planar = inverse(link(0, q1)) @ world_from_flange @ inverse(link(4, q5) @ link(5, q6))
        ahead, up = planar[..., 0, 3], planar[..., 1, 3]
        q3 = elbow * np.arccos((ahead**2 + up**2 - A[1] ** 2 - A[2] ** 2) / (2 * A[1] * A[2]))
        q2 = np.arctan2(up, ahead) - np.arctan2(A[2] * np.sin(q3), A[1] + A[2] * np.cos(q3))
        q4 = np.arctan2(planar[..., 1, 0], planar[..., 0, 0]) - q2 - q3
        joints = like + (np.stack([q1, q2, q3, q4, q5, q6], axis=-1) - like + np.pi) % (2 * np.pi) - np.pi
    return np.where(np.isnan(joints).any(axis=-1, keepdims=True), np.nan, joints)


def follow(world_from_flange: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns the (steps, 6) joints along a path of poses that begins near `start`."""
    return np.unwrap(solve(world_from_flange, start), axis=0)
