"""A capture made ready for reconstruction: its poses refined, in metres, with the table level."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.capture import Capture, focus
from aric_jax.formats.errors import InputError
from aric_perception import table, tie_points
from aric_perception.views import View, load_views

_USUAL_DISTANCE = 0.4
_DISTANCES = (0.05, 4.0)

_log = logging.getLogger(__name__)


class Scene(NamedTuple):
    views: list[View]
    floor: float | None
    """Zero, or None if the table could not be found. Then z is taken to be up."""
    scene_from_capture: np.ndarray
    """It may also scale."""


def _distance(poses: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(poses[:, :3, 3] - focus(poses), axis=1)))


def check_scale(capture: Capture, scale: float | None, height: float | None) -> None:
    distance = _distance(np.array([photo.world_from_camera for photo in capture.photos]))
    advice = "Pass --height, that of the tallest object in metres, or --scale, the metres in one of its units."
    if scale is not None and height is not None:
        raise InputError("--scale and --height both set the scale. Give one.")
    if height is not None:
        if not 0.008 <= height <= 0.75:
            raise InputError(f"--height={height:g} must be from 0.008 to 0.75; it is in metres.")
    elif scale is None and not capture.metric:
        raise InputError(f"{capture.path} comes from structure from motion, so it has no scale. {advice}")
    elif not _DISTANCES[0] <= distance * (1 if scale is None else scale) <= _DISTANCES[1]:
        raise InputError(f"{capture.path}: its cameras are {distance * (scale or 1):.3g} m from the objects. {advice}")


def prepare(capture: Capture, scale: float | None = 1.0, plane: Sequence[float] | None = None) -> Scene:
    """`scale` is the metres in a unit; None picks a usual one. `plane` is the table's, in the capture's own units."""
    views = load_views(capture)
    views, matches = tie_points.refine_poses(views, tie_points.match_views(views))
    poses = np.array([view.world_from_camera for view in views])
    found = capture.table if plane is None else np.array(plane, float)
    if found is not None:
        if found.shape != (4,) or not np.isfinite(found).all() or not found[:3].any():
            raise InputError("the table must be four numbers a,b,c,d, with ax + by + cz + d = 0 on it.")
        found = found * np.sign(np.median(poses[:, :3, 3] @ found[:3] + found[3]))
    elif (found := table.plane_of_points(views, matches.points(poses))) is None:
        towards = (poses[:, :3, 3] - focus(poses)).mean(axis=0)
        if not capture.metric or towards[2] < 0.5 * np.linalg.norm(towards):
            raise InputError(
                f"{capture.path}: the table cannot be found, and z is not up. Pass its plane: --table=a,b,c,d."
            )
        found = table.level_plane(views)
    if found is None:
        _log.info("The table cannot be made out. Each object is closed beneath the lowest part that is seen.")
    level = np.eye(4) if found is None else table.level_frame(found)
    scale = scale or _USUAL_DISTANCE / _distance(poses)
    poses = level @ poses
    poses[:, :3, 3] *= scale
    # Depth is in metres already, unless the capture itself is not.
    views = [view.moved(pose, 1.0 if capture.metric else scale) for view, pose in zip(views, poses, strict=True)]
    return Scene(views, None if found is None else 0.0, transforms.rigid(scale * np.eye(3)) @ level)
