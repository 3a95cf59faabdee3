"""Features that several views share. They sharpen the poses, and show where the table is."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_jax.formats.capture import focus
from aric_perception.views import View, neighbours

_FEATURES, _PARTNERS = 1200, 6
_GATE = 0.012  # radians by which a match may miss its epipolar plane, under the given poses
_TURN_PRIOR, _SHIFT_PRIOR = 0.003, 0.0025  # radians; the shift is over the distance to the scene
_MATCH_NOISE = 0.3  # pixels
_FEWEST_MATCHES = 40  # for a typical view

_log = logging.getLogger(__name__)


class Matches(NamedTuple):
    views: np.ndarray  # (matches, 2)
    rays: np.ndarray  # (matches, 2, 3) unit, each in its own camera's frame

    def only(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.views[chosen], self.rays[chosen])

    def in_world(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns (matches, 2, 3) origins and directions."""
        return poses[self.views, :3, 3], np.einsum("mvij,mvj->mvi", poses[self.views, :3, :3], self.rays)

    def errors(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns angles from the epipolar planes, and their (matches, 12) slopes: both turns, then both shifts."""
        eyes, rays = self.in_world(poses)
        base, first, second = eyes[:, 1] - eyes[:, 0], rays[:, 0], rays[:, 1]
        normal, by_first, by_second = np.cross(first, second), np.cross(second, base), np.cross(base, first)
        size = np.sqrt((by_first**2 + by_second**2).sum(axis=1)) + 1e-12
        slopes = np.hstack([np.cross(first, by_first), np.cross(second, by_second), -normal, normal])
        return (base * normal).sum(axis=1) / size, slopes / size[:, None]

    def points(self, poses: np.ndarray) -> np.ndarray:
        eyes, rays = self.in_world(poses)
        across = np.eye(3) - rays[..., None] * rays[..., None, :]
        points = np.linalg.solve(
            across.sum(axis=1) + 1e-12 * np.eye(3), np.einsum("mvij,mvj->mi", across, eyes)[..., None]
        )[..., 0]
        wide = (rays[:, 0] * rays[:, 1]).sum(axis=1) < np.cos(np.radians(4))
        return points[wide & np.all(((points[:, None] - eyes) * rays).sum(axis=2) > 0, axis=1)]


def match_views(views: Sequence[View]) -> Matches:
    poses = np.array([view.world_from_camera for view in views])
    sift = cv2.SIFT.create(_FEATURES, 3, 0.015, enable_precise_upscale=True)
    found = []
    for view in views:
        marks, looks = sift.detectAndCompute(cv2.cvtColor(view.rgb, cv2.COLOR_RGB2GRAY), view.valid)
        rays = view.lens.rays(np.array([mark.pt for mark in marks]).reshape(-1, 2))
        looks = (
            np.zeros((0, 128), np.float32) if looks is None else np.sqrt(looks / (looks.sum(axis=1, keepdims=True) + 1))
        )
        found.append((rays / np.linalg.norm(rays, axis=1, keepdims=True), looks))
    partners = neighbours(poses[:, :3, 3] - focus(poses), _PARTNERS, np.radians(4))
    pairs, paired = [np.zeros((0, 2), int)], [np.zeros((0, 2, 3))]
    for first, second in sorted(
        {tuple(sorted((view, int(other)))) for view, row in enumerate(partners) for other in row}
    ):
        (first_rays, first_looks), (second_rays, second_looks) = found[first], found[second]
        if min(len(first_rays), len(second_rays)) < 2:
            continue
        distances = 2 - 2 * first_looks @ second_looks.T
        rows, best = np.arange(len(distances)), distances.argmin(axis=1)
        nearest, mutual = distances[rows, best], distances.argmin(axis=0)[best] == rows
        distances[rows, best] = np.inf
        sure = mutual & (nearest < 0.8**2 * distances.min(axis=1))
        pairs.append(np.tile([first, second], (sure.sum(), 1)))
        paired.append(np.stack([first_rays[sure], second_rays[best[sure]]], axis=1))
    matches = Matches(np.vstack(pairs), np.vstack(paired))
    return matches.only(np.abs(matches.errors(poses)[0]) < _GATE)


def refine_poses(views: Sequence[View], matches: Matches) -> tuple[list[View], Matches]:
    """Returns the views with poses that agree with their features, and the matches that they then explain.

    The given poses are a prior, so the frame and the scale stay. They are kept as they are unless the features agree
    to a fraction of a pixel, as they do not when something has moved between the photographs.
    """
    given, count = np.array([view.world_from_camera for view in views]), len(views)
    if np.median(np.bincount(matches.views.ravel(), minlength=count)) < _FEWEST_MATCHES:
        return list(views), matches
    noise = _MATCH_NOISE / np.median([view.lens.fl_x for view in views])
    distance = np.median(np.linalg.norm(given[:, :3, 3] - focus(given), axis=1))
    prior = np.tile(np.repeat([_TURN_PRIOR, _SHIFT_PRIOR * distance], 3), count) ** -2.0
    columns = (6 * matches.views[:, [0, 1, 0, 1], None] + np.array([0, 0, 3, 3])[:, None] + np.arange(3)).reshape(
        -1, 12
    )
    cells, steps, poses = (6 * count * columns[:, :, None] + columns[:, None]).ravel(), np.zeros(6 * count), given
    for width in (8, 4, 2, 1.5, 1, 1):
        errors, slopes = matches.errors(poses)
        weighted = slopes / (noise**2 + (errors / width) ** 2)[:, None]
        normal = np.bincount(cells, (weighted[:, :, None] * slopes[:, None]).ravel(), 36 * count**2).reshape(
            6 * count, -1
        )
        gradient = np.bincount(columns.ravel(), (weighted * errors[:, None]).ravel(), 6 * count)
        steps = steps - np.linalg.solve(normal + np.diag(prior), gradient + prior * steps)
        turns, shifts = steps.reshape(count, 2, 3).swapaxes(0, 1)
        poses = transforms.rigid(Rotation.from_rotvec(turns).as_matrix() @ given[:, :3, :3], given[:, :3, 3] + shifts)
    errors = np.abs(matches.errors(poses)[0])
    if np.median(errors) > noise or np.mean(prior * steps**2) > 9:
        return list(views), matches.only(np.abs(matches.errors(given)[0]) < 4 * noise)
    moved = transforms.separation(poses, given)
    _log.info(
        "Refined the poses by %.2f degrees, to %.2f pixels",
        np.degrees(moved[1].mean()),
        np.median(errors) * _MATCH_NOISE / noise,
    )
    return [view.moved(pose) for view, pose in zip(views, poses, strict=True)], matches.only(errors < 3 * noise)
