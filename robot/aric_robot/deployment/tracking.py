"""Keeps the object that is being pushed apart from the others on the table."""

import cv2
import numpy as np
from scipy import spatial

from aric_robot.sight import Sight, hues

_COLOUR_LENGTH = 0.16  # the metres that a whole change of hue counts as
_JOIN = 0.004
_MIXED = 0.2
_VOXEL = 0.004


def blobs(sight: Sight, mask: np.ndarray) -> list[np.ndarray]:
    """Splits a mask into things that do not touch, largest first."""
    reach = 2 * round(_JOIN / 2 * sight.lens.fl_x / sight.table_from_camera[2, 3]) + 1
    count, labels = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), np.ones((reach, reach), np.uint8)))
    return sorted((mask & (labels == label) for label in range(1, count)), key=np.count_nonzero, reverse=True)


def nearest_blob(masks: list[np.ndarray], pixel: np.ndarray) -> np.ndarray:
    return min(masks, key=lambda blob: np.linalg.norm(np.argwhere(blob) - pixel[::-1], axis=1).min())


def _features(sight: Sight, mask: np.ndarray) -> np.ndarray:
    return np.hstack([sight.points(mask), _COLOUR_LENGTH * hues(sight.rgb[mask])])


def _thinned(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[:: len(rows) // count + 1]


def _distances(tree: spatial.KDTree, points: np.ndarray) -> np.ndarray:
    return np.asarray(tree.query(points)[0])


def follow(before: Sight, target: np.ndarray, after: Sight, travel: np.ndarray) -> np.ndarray:
    """Returns the target's mask after a push whose pusher travelled (2,) metres."""
    others = before.mask & ~target
    if not others.any() or not after.mask.any():
        return after.mask
    now = _features(after, after.mask)
    old, rest = _thinned(_features(before, target), 1500), _thinned(_features(before, others), 3000)
    to_rest = _distances(spatial.KDTree(rest), now)
    # The target has gone some way along the push, to wherever it best explains what the others do not.
    unexplained = spatial.KDTree(_thinned(now[to_rest > 0.006], 1500) if (to_rest > 0.006).any() else now)
    aside = np.array([-travel[1], travel[0]])
    shifts = [
        np.pad(along * travel + side * aside, (0, 4)) for along in np.arange(0, 1.6, 0.15) for side in (0, -0.2, 0.2)
    ]
    shift = min(shifts, key=lambda shift: _distances(unexplained, _thinned(old, 150) + shift).mean())
    votes = np.zeros(after.mask.shape, np.float32)
    votes[after.mask] = np.sign(to_rest - _distances(spatial.KDTree(old + shift), now))
    smooth, result = cv2.blur(votes, (9, 9)) > 0, np.zeros_like(target)
    for blob in blobs(after, after.mask):
        share = smooth[blob].mean()
        claimed, rest_of_it = share * blob.sum(), (1 - share) * blob.sum()
        if claimed > _MIXED * target.sum() and rest_of_it > max(_MIXED * target.sum(), blob.sum() - 1.4 * target.sum()):
            result |= blob & smooth
        elif share > 0.5:
            result |= blob
        elif claimed > _MIXED * target.sum():
            result |= blob & smooth
    return result


def top_surface(sight: Sight, mask: np.ndarray) -> np.ndarray:
    """Returns the position and colour of the highest point in each small square of the table."""
    features = _features(sight, mask)
    features = features[np.argsort(-features[:, 2])]
    squares = np.floor(features[:, :2] / _VOXEL).astype(int) @ [1, 4096]
    return features[np.unique(squares, return_index=True)[1]]


def turn_between(before: np.ndarray, after: np.ndarray) -> float:
    """Returns the yaw that best takes one top surface to another. Among equals it is the smallest."""
    old, new = (surface - np.pad(surface[:, :2].mean(axis=0), (0, 4)) for surface in (before, after))
    yaws, old = np.radians(np.arange(-135, 136, 3)), _thinned(old, 200)
    turned = np.exp(1j * yaws)[:, None] * (old[:, 0] + 1j * old[:, 1])
    tries = np.dstack([turned.real, turned.imag, np.broadcast_to(old[:, 2:], (*turned.shape, 4))])
    cost = _distances(spatial.KDTree(new), tries).mean(axis=1)
    return float(yaws[np.argmin(cost * (1 + 0.15 * np.abs(yaws)))])
