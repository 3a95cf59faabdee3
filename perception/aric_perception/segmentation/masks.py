"""Measures and mends binary masks."""

import cv2
import numpy as np


def solid(mask: np.ndarray) -> np.ndarray:
    """Drops specks, and fills pinholes."""
    for keep in (True, False):
        _, labels, stats, _ = cv2.connectedComponentsWithStats((mask == keep).view(np.uint8))
        small = stats[:, cv2.CC_STAT_AREA] < (0.02 if keep else 0.002) * mask.sum()
        small[0] = False
        mask = mask ^ small[labels]
    return mask


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.count_nonzero(a & b) / (np.count_nonzero(a | b) or 1))


def bounding_box(mask: np.ndarray) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([[x, y], [x + width, y + height]]) - 0.5


def inner_points(mask: np.ndarray, count: int) -> np.ndarray:
    """Returns pixels that lie deep inside a mask, and apart."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1].copy()
    points: list[tuple[int, int]] = []
    for _ in range(count):
        _, deepest, _, point = cv2.minMaxLoc(depth)
        points.append(point if deepest > 1 or not points else points[0])
        cv2.circle(depth, point, int(0.3 * np.sqrt(mask.sum())), 0, -1)
    return np.array(points, float)
