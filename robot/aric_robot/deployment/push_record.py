"""Turns the looks before and after a push into a row of a push log."""

import cv2
import numpy as np

from aric_jax.formats.push_log import wrapped
from aric_jax.sysid.replay import UPRIGHT
from aric_robot.deployment.views import Look

_LEAST_GRIP = 0.004
_CLEARLY_LESS = np.radians(30)
_NEAR = 7  # pixels


def push_row(before: Look, after: Look, push: np.ndarray, length: float) -> np.ndarray | str:
    """Returns the row, or the reason why the push is left out."""
    if not before.asset or not before.matches or not after.matches:
        return "not recognised"
    if after.is_like(before):
        return "moved nothing"
    start, ends = ([match for match in look.matches if match.rest == 0] for look in (before, after))
    if not start or -min(pose.down[2] for pose in before.asset.properties.resting_poses) < UPRIGHT:
        return "not upright"
    if not ends:
        return "toppled"
    # Symmetry offers several turns. The smallest is the true one, unless another is nearly as small.
    turns = wrapped(np.array([match.yaw for match in ends]) - start[0].yaw)
    order = np.argsort(np.abs(turns))
    if start[0].grip < _LEAST_GRIP or (len(ends) > 1 and np.diff(np.abs(turns[order]))[0] < _CLEARLY_LESS):
        return "ambiguous turn"
    swept = cv2.convexHull(np.argwhere(before.target | after.target)[:, ::-1].astype(np.int32))
    lane = cv2.dilate(cv2.fillConvexPoly(np.zeros(before.target.shape, np.uint8), swept, 1), np.ones((_NEAR, _NEAR)))
    if lane[before.others | after.others].any():
        return "met another object"
    tip = push[:2] + np.outer([0, length], [np.cos(push[2]), np.sin(push[2])])
    first, last = start[0].table_from_asset[:2, 3], ends[order[0]].table_from_asset[:2, 3]
    return np.array([*first, start[0].yaw, *last, start[0].yaw + turns[order[0]], *tip.ravel()])
