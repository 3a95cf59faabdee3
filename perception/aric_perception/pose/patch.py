"""What one frame shows of one object, and how well a pose of a mesh explains that."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import spatial

from aric_perception.clouds import Cloud, unit
from aric_perception.pose.model import Model
from aric_perception.views import View

FEWEST_PIXELS = 60

_PROBES = 2500
_NEAR = 0.004  # depths that agree, at a metre and below
_HUE = 0.13
_HIDDEN = 0.08


class Fit(NamedTuple):
    camera_from_object: np.ndarray
    shape: float
    """The share of the mask's depth that the mesh explains, less what it would cover that was seen to be empty."""
    colour: float
    """How alike the colours are there, from 0 to 1."""

    @property
    def score(self) -> float:
        return self.shape * (0.5 + 0.5 * self.colour)


def smoothed(depth: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    weight = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)
    return cv2.GaussianBlur(depth * mask, (0, 0), sigma) / np.maximum(weight, 1e-6)


class Patch:
    def __init__(self, view: View, mask: np.ndarray):
        assert view.depth is not None
        self.view, self._depth, self._mask = view, view.depth, mask & (view.depth > 0)
        self.distance = float(np.median(view.depth[self._mask]))
        self._pixel = self.distance / view.lens.fl_x
        self._near = _NEAR * max(self.distance, 1) ** 2
        # At an outline, depth and colour mix with what is behind.
        steady = (
            cv2.morphologyEx(cv2.medianBlur(view.depth, 3), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
            < 12 * self._pixel + 0.003
        )
        inner = self._mask & steady & (cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0)
        self._inner = inner = inner if inner.sum() > FEWEST_PIXELS / 2 else self._mask
        rays = view.lens.rays(np.indices(mask.shape)[::-1].transpose(1, 2, 0)).astype(np.float32)
        surface = rays * smoothed(view.depth, inner, max(0.0025 / self._pixel, 1))[..., None]
        pixels = np.random.default_rng(0).permutation(np.argwhere(inner[1:-1, 1:-1]) + 1)[:2000]
        rows, columns = pixels.T
        normals = np.cross(
            surface[rows + 1, columns] - surface[rows - 1, columns],
            surface[rows, columns + 1] - surface[rows, columns - 1],
        )
        points = rays[rows, columns] * smoothed(view.depth, inner, 0.8)[rows, columns, None]
        cloud = Cloud(points.astype(float), unit(normals.astype(float)), view.rgb[rows, columns] / 255)
        gaps = np.asarray(spatial.KDTree(points).query(points, min(8, len(points)))[0]).reshape(len(points), -1)[:, -1]
        self.cloud = cloud.only(gaps < 4 * np.median(gaps) + 1e-9)
        """In the camera's frame, and in random order."""
        self.centre = self.cloud.points.mean(axis=0)
        self.diameter = float(np.percentile(spatial.distance.pdist(self.cloud.points[:300]), 99.8))
        self._rgb = cv2.GaussianBlur(view.rgb, (0, 0), max(0.001 / self._pixel, 0.5))

    def fits(self, model: Model, camera_from_object: np.ndarray, probes: int = _PROBES) -> list[Fit]:
        """Draws the mesh at each of (n, 4, 4) poses, and compares."""
        lens, where = self.view.lens, np.argwhere(self._mask)
        margin = (max(model.diameter - 0.7 * self.diameter, 0) / 2 + 0.008) / self._pixel
        low = np.maximum(where.min(axis=0) - margin, 0)
        high = np.minimum(where.max(axis=0) + margin, [lens.h - 1, lens.w - 1])
        step = max(min(np.sqrt(np.prod(high - low) / probes), np.sqrt(len(where) / (0.08 * probes))), 1)
        grid = np.stack(np.meshgrid(*(np.arange(a, b, step) for a, b in zip(low, high, strict=True))), axis=-1)
        rows, columns = (pixels := grid.reshape(-1, 2).astype(int)).T
        depth, colours = model.draw(np.linalg.inv(camera_from_object), lens.rays(pixels[:, ::-1]))
        seen, own, inner = self._depth[rows, columns], self._mask[rows, columns], self._inner[rows, columns]
        behind = seen - depth
        agreement = 1 / (1 + (behind / self._near) ** 4)
        empty = (behind > 2 * self._near) & (seen > 0)
        stray = np.isfinite(depth) & ~own & (seen > 0) & ~empty
        counted = inner.sum() + 0.3 * (own & ~inner).sum() + 1e-9
        shape = (
            agreement @ (inner + 0.3 * (own & ~inner)) - 0.7 * empty.sum(axis=1) - _HIDDEN * stray.sum(axis=1)
        ) / counted
        observed = self._rgb[rows, columns][inner] / 255 + 0.04
        weights = agreement[:, inner] + 1e-9
        colours = colours[:, inner] + 0.04
        # Light scales a colour, by an amount that varies over the surface within bounds.
        gains = (observed * colours).sum(axis=-1) / (colours**2).sum(axis=-1)
        usual = np.exp(np.average(np.log(gains), 1, weights)).clip(0.4, 1.5)[:, None]
        lit = gains.clip(0.65 * usual, 1.5 * usual)[..., None] * colours
        misfit = np.linalg.norm(observed - lit, axis=-1) / (np.linalg.norm(observed, axis=-1) + 0.25)
        colour = np.average(1 / (1 + (misfit / _HUE) ** 2), 1, weights)
        return [Fit(*each) for each in zip(camera_from_object, shape.tolist(), colour.tolist(), strict=True)]
