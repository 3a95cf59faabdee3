"""Finds what stands in front of an object, where its mask has a bite out of it."""

import cv2
import numpy as np

from aric_perception.segmentation.sam import CutOut, Sam, stability
from aric_perception.views import View

_MOST_BITES = 3
_IN_FRONT = 0.01


def _bites(mask: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns the deepest pixels of the largest regions that were expected, and that the mask lacks."""
    lacking = (expected & ~mask).view(np.uint8)
    depth, points = cv2.distanceTransform(lacking, cv2.DIST_L2, 3), list[tuple[int, int]]()
    while len(points) < _MOST_BITES and (found := cv2.minMaxLoc(depth))[1] > max(0.025 * np.sqrt(mask.sum()), 2):
        points.append(found[3])
        cv2.circle(depth, found[3], int(0.25 * np.sqrt(mask.sum())), 0, -1)
    return np.array(points, float).reshape(-1, 2)


def occluders(
    sam: Sam, cut: CutOut, view: View, mask: np.ndarray, expected: np.ndarray, foot: np.ndarray, shade: np.ndarray
) -> np.ndarray:
    """Returns the pixels of the things that fill the bites and stand nearer than `foot`, the object's base."""
    hidden = np.zeros_like(mask)
    if not len(points := _bites(mask, expected)):
        return hidden
    guesses, reach = sam.guess(cut, points[:, None]), np.linalg.norm((foot - view.eye)[:2])
    for logits in guesses.logits.flatten(0, 1)[(guesses.quality * stability(guesses.logits)).ravel() > 0.55]:
        thing = cut.mask(logits)
        # The table fills the cut-out, and neither the object itself nor a shadow is a neighbour.
        if not 0 < thing.sum() < 1.2 * mask.sum() or (thing & (mask | shade)).sum() > 0.3 * thing.sum():
            continue
        rays = view.rays(np.argwhere(thing)[::7, ::-1])
        on_table = (foot[2] - view.eye[2]) / np.minimum(rays[:, 2], -0.02) * np.linalg.norm(rays[:, :2], axis=1)
        if on_table.min() < reach - _IN_FRONT:
            hidden |= thing
    return hidden & ~mask
