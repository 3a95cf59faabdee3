"""The ways in which an object can lie on a table."""

import numpy as np
from scipy import spatial

from aric_jax.formats.asset import RestingPose

_TILTS = np.radians([2, 4, 6, 9, 13, 18])
_LEAST_RISE, _LEAST_RELATIVE_RISE = 0.0006, 0.01
"""A pose rolls if the object can tilt away while its centre of mass rises less than this, in metres and in heights."""
_SAME_POSE = np.cos(np.radians(20))
_MOST_ROLLING_POSES = 6


def resting_poses(hull: np.ndarray, true_hull: np.ndarray) -> tuple[RestingPose, ...]:
    """Finds where the height of the centre of mass, which is the origin of `hull`, has a local minimum.

    Whether a pose rolls is judged on `true_hull`, since the facets of a collision hull can hold even a ball still.
    Poses that do not roll come first, the lowest first.
    """
    planes = spatial.ConvexHull(hull).equations
    planes = planes[np.argsort(-planes[:, 3])]
    downs, heights = planes[:, :3], -planes[:, 3]
    # The foot of the perpendicular lies within the hull only if it lies within its own facet.
    balanced = ((downs * heights[:, None]) @ downs.T - heights).max(axis=1) < 1e-7
    poses: list[RestingPose] = []
    for down, height in zip(downs[balanced], heights[balanced], strict=True):
        if all(np.dot(down, other.down) < _SAME_POSE for other in poses):
            rise = max(_lowest_when_tilted(true_hull, down, tilt) for tilt in _TILTS) - (true_hull @ down).max()
            rolls = rise < max(_LEAST_RISE, _LEAST_RELATIVE_RISE * height)
            poses.append(RestingPose(down=down.tolist(), height=height, rolls=bool(rolls)))
    steady, rolling = [pose for pose in poses if not pose.rolls], [pose for pose in poses if pose.rolls]
    return (*steady, *rolling[:_MOST_ROLLING_POSES])


def _lowest_when_tilted(hull: np.ndarray, down: np.ndarray, tilt: float) -> float:
    across = np.linalg.svd(down[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    tilted = np.cos(tilt) * down + np.sin(tilt) * np.column_stack([np.cos(angles), np.sin(angles)]) @ across
    return float((tilted @ hull.T).max(axis=1).min())
