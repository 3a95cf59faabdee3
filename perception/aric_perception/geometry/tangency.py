"""Mends poses by the silhouettes alone, for captures whose background could not.

The two planes through a pair of cameras that graze an object graze it in both views. Each view is moved a little until
they do.
"""

import itertools
import logging
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_perception.clouds import unit
from aric_perception.geometry.crops import Silhouette
from aric_perception.views import View

_GOOD_ENOUGH = 0.7  # pixels
_CORNERS, _FEWEST_VIEWS = 96, 12
_PRIORS = (0.015, 0.015, 0.015, 0.004, 0.004, 0.01)

_log = logging.getLogger(__name__)


def _outline(view: View, silhouette: Silhouette) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rays of the corners of a mask's convex hull, and which are the object's own."""
    corners = cv2.convexHull(cv2.findNonZero(silhouette.mask.view(np.uint8))).reshape(-1, 2)
    corners = corners[np.linspace(0, len(corners) - 1, _CORNERS).round().astype(int)]
    doubtful = cv2.dilate(np.pad(silhouette.unknown, 1, constant_values=True).view(np.uint8), np.ones((5, 5), np.uint8))
    return unit(view.lens.rays(corners)), doubtful[corners[:, 1] + 1, corners[:, 0] + 1] == 0


def align(views: Sequence[View], silhouettes: Sequence[Silhouette], centre: np.ndarray) -> list[View]:
    """Returns the views as they are if they agree already."""
    if len(views) < _FEWEST_VIEWS:
        return list(views)
    rays, own = map(np.array, zip(*map(_outline, views, silhouettes), strict=True))
    given = np.array([view.world_from_camera for view in views])
    pairs = np.array(list(itertools.combinations(range(len(views)), 2)))
    pixel = 1 / np.median([view.lens.fl_x for view in views])

    def moved(steps: np.ndarray) -> np.ndarray:
        """Takes turns about the object's centre, and then shifts over the distance to it, in each camera's axes."""
        turns, shifts = (np.einsum("vij,vj->vi", given[:, :3, :3], part) for part in np.hsplit(steps, 2))
        turns, arms = Rotation.from_rotvec(turns).as_matrix(), given[:, :3, 3] - centre
        arms = arms + shifts * np.linalg.norm(arms, axis=1, keepdims=True)
        return transforms.rigid(turns @ given[:, :3, :3], centre + np.einsum("vij,vj->vi", turns, arms))

    def errors(poses: np.ndarray) -> np.ndarray:
        """Takes (pairs, 2, 4, 4), and returns (pairs, 2) angles, which are NaN where a pair says nothing."""
        base = unit(poses[:, 1, :3, 3] - poses[:, 0, :3, 3])
        side = unit(np.cross(base, centre - poses[:, 0, :3, 3]))
        axes = np.stack([side, np.cross(side, base)], axis=-1)[:, None]
        aside, ahead = np.moveaxis(rays[pairs] @ (poses[..., :3, :3].swapaxes(-1, -2) @ axes), -1, 0)
        angles = np.arctan2(aside, ahead)
        grazing = np.stack([angles.argmin(axis=2), angles.argmax(axis=2)], axis=-1)
        angle, lever, sure = (
            np.take_along_axis(each, grazing, axis=2) for each in (angles, np.hypot(aside, ahead), own[pairs])
        )
        usable = sure.all(axis=1) & (ahead.min(axis=(1, 2)) > 0.1)[:, None]
        return np.where(usable, (angle[:, 0] - angle[:, 1]) * lever.mean(axis=1), np.nan)

    steps, prior = np.zeros((len(views), 6)), np.tile(_PRIORS, len(views)) ** -2.0
    first = np.abs(errors(given[pairs]))
    if np.isfinite(first).sum() < 4 * len(views) or np.nanmedian(first) < _GOOD_ENOUGH * pixel:
        return list(views)
    for width in (4, 2, 1.5, 1, 1):
        poses, slopes = moved(steps)[pairs], np.zeros((len(pairs), 2, len(views), 6))
        now = errors(poses)
        for side, axis in itertools.product(range(2), range(6)):
            nudged = poses.copy()
            nudged[:, side] = moved(steps + 1e-6 * np.eye(6)[axis])[pairs[:, side]]
            slopes[np.arange(len(pairs)), :, pairs[:, side], axis] = (errors(nudged) - now) / 1e-6
        flat, now = np.nan_to_num(slopes).reshape(now.size, -1), np.nan_to_num(now).ravel()
        weighted = flat.T / (pixel**2 * (1 + (now / (width * pixel)) ** 2))
        steps -= np.linalg.solve(weighted @ flat + np.diag(prior), weighted @ now + prior * steps.ravel()).reshape(
            -1, 6
        )
    after = np.nanmedian(np.abs(errors(moved(steps)[pairs])))
    _log.info("The outlines disagreed by %.1f pixels, and now do by %.1f", np.nanmedian(first) / pixel, after / pixel)
    return [view.moved(pose) for view, pose in zip(views, moved(steps), strict=True)]
