"""What a camera saw standing on the table."""

import dataclasses
import time
from typing import NamedTuple, Self

import cv2
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics

_CELL = 0.002
_SPREAD = 2  # cells. The gaps between the robot's skin points, and between the camera's, are narrower.


@dataclasses.dataclass(frozen=True)
class Heights:
    """A height map in the table frame. All beneath a point that was seen counts as solid."""

    grid: np.ndarray
    corner: np.ndarray  # (2,) of cell (0, 0)
    seen_at: float = dataclasses.field(default_factory=time.monotonic)

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        if not len(points):
            return cls(np.zeros((1, 1), np.float32), np.zeros(2))
        # The border stays empty, since it stands for all that lies beyond.
        corner = points[:, :2].min(axis=0) - (_SPREAD + 1.5) * _CELL
        cells = ((points[:, :2] - corner) / _CELL).astype(int)
        grid = np.zeros(cells.max(axis=0) + _SPREAD + 2, np.float32)
        np.maximum.at(grid, tuple(cells.T), points[:, 2].astype(np.float32))
        return cls(cv2.dilate(grid, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _SPREAD + 1,) * 2)), corner)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Returns the heights under (..., 2 or 3) points."""
        cells = np.clip((points[..., :2] - self.corner) / _CELL, 0, np.subtract(self.grid.shape, 1)).astype(int)
        return self.grid[cells[..., 0], cells[..., 1]]

    def buries(self, points: np.ndarray) -> np.ndarray:
        """Marks the (..., 3) points that lie in or beneath something."""
        return np.maximum(points[..., 2], 0) < self.at(points)


class Clearing(NamedTuple):
    """Room that a depth camera saw to be empty, above all that stands on the table."""

    lowest: float
    camera_from_table: np.ndarray
    lens: Intrinsics
    free: np.ndarray
    """For each pixel, the depth up to which nothing is near its ray."""

    def holds(self, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Marks the (n, 3) balls that lie in it."""
        seen = transforms.apply(self.camera_from_table, centres)
        pixels = self.lens.project(np.maximum(seen, [-np.inf, -np.inf, 1e-3])).round()
        columns, rows = pixels.clip(0, [self.lens.w - 1, self.lens.h - 1]).astype(int).T
        return (
            (centres[:, 2] - radii > self.lowest) & (seen[:, 2] + radii < self.free[rows, columns]) & (seen[:, 2] > 0)
        )
