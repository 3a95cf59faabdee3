"""Segments one frame of a table with SAM 2, and matches each object to a library (PRISM, section IV-A)."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aric_jax.formats import transforms
from aric_perception.pose.estimate import estimate
from aric_perception.pose.model import Model
from aric_perception.pose.patch import FEWEST_PIXELS, Fit, Patch, smoothed
from aric_perception.segmentation.discovery import proposals
from aric_perception.segmentation.masks import solid
from aric_perception.segmentation.sam import Sam
from aric_perception.views import View

_GOOD = ((0.75, 0.4), (0.9, 0.3))  # a good match reaches either pair of shape and colour

_LOWEST, _CELL, _SMALLEST_AREA = 0.0025, 0.004, 1.5e-4
_APART = 0.007
_PROMPTS, _MOST_PARTS = 12, 6


class Found(NamedTuple):
    mask: np.ndarray
    place: np.ndarray  # (2,) on the table
    model: Model | None  # the best match, good or not
    fit: Fit | None

    @property
    def is_good(self) -> bool:
        return self.fit is not None and any(self.fit.shape > shape and self.fit.colour > hue for shape, hue in _GOOD)

    def description(self) -> str:
        where = f"the object at ({self.place[0]:.2f}, {self.place[1]:.2f})"
        if self.model is None or self.fit is None:
            return f"{where} has the size of nothing in the library"
        figures = f"shape {self.fit.shape:.2f}, colour {self.fit.colour:.2f}"
        return (
            f"{where} {'is' if self.is_good else 'has no good match; the nearest is'} '{self.model.name}' ({figures})"
        )


def _heaps(view: View, ignored: np.ndarray, reach: np.ndarray) -> list[np.ndarray]:
    """Returns the pixels of each thing, or group of touching things, that rises from the table."""
    assert view.depth is not None
    known = (view.depth > 0) & ~ignored
    points = view.eye + view.rays(np.indices(known.shape)[::-1].transpose(1, 2, 0)) * view.depth[..., None]
    inside = known & np.all(np.abs(points[..., :2]) < reach, axis=-1)
    height = points[..., 2].astype(np.float32)
    low = inside & (height < 3 * _LOWEST)
    flat = smoothed(height, low, 1.5)
    noise = 1.5 * np.median(np.abs(flat[low])) if low.any() else 0
    raised = inside & (~low | (flat > max(_LOWEST, 5 * noise)))
    raised &= cv2.morphologyEx((raised | ~known).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0
    cells = ((points[raised][:, :2] + reach) / _CELL).astype(int)
    grid = np.zeros((2 * reach / _CELL).astype(int) + 1, np.uint8)
    grid[*cells.T] = 1
    labels = np.zeros(raised.shape, int)
    labels[raised] = cv2.connectedComponents(cv2.dilate(grid, np.ones((3, 3), np.uint8)))[1][*cells.T]
    least = max(_SMALLEST_AREA * (view.lens.fl_x / np.linalg.norm(view.eye)) ** 2, FEWEST_PIXELS)
    return [labels == number for number in np.flatnonzero(np.bincount(labels.ravel()) > least) if number]


def match(patch: Patch, library: Sequence[Model]) -> tuple[Model | None, Fit | None]:
    """Fits every entry of about the right size, as it might rest on the table, and returns the one that fits best."""
    top = np.percentile(transforms.apply(patch.view.world_from_camera, patch.cloud.points)[:, 2], 99.5)
    fits = [
        (model, estimate(model, patch, model.downs, quick=True))
        for model in library
        if 0.45 * model.diameter < patch.diameter < model.diameter + 0.012
        and np.any((top < model.heights + 0.006) & (top > 0.75 * model.heights - 0.006))
    ]
    if not fits:
        return None, None
    model, rough = max(fits, key=lambda pair: pair[1].shape * (0.2 + pair[1].colour))
    return model, max(rough, estimate(model, patch, model.downs), key=lambda fit: fit.score)


def _unexplained(view: View, heap: np.ndarray, found: Found) -> np.ndarray:
    rest = np.zeros_like(heap)
    if found.is_good and found.model and found.fit and view.depth is not None:
        rays = view.lens.rays(np.argwhere(heap)[:, ::-1])
        points = transforms.apply(transforms.inverse(found.fit.camera_from_object), rays * view.depth[heap][:, None])
        rest[heap] = found.model.mesh.distances(points) > _APART
    return cv2.morphologyEx(rest.view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8)) > 0


def find_objects(sam: Sam, view: View, ignored: np.ndarray, reach: np.ndarray, library: Sequence[Model]) -> list[Found]:
    """The view's world is the table frame. What is `ignored`, or beyond (2,) `reach` of its origin, is skipped."""

    def looked_up(mask: np.ndarray) -> Found:
        patch = Patch(view, mask)
        return Found(mask, transforms.apply(view.world_from_camera, patch.centre)[:2], *match(patch, library))

    found = []
    for heap in _heaps(view, ignored, reach):
        around = cv2.dilate(solid(heap).view(np.uint8) | heap, np.ones((7, 7), np.uint8)) > 0
        masks = [mask for mask, _ in proposals(sam, view, np.argwhere(heap)[:, ::-1], _PROMPTS) if mask.any()]
        masks = [mask & around & ~ignored for mask in masks if around[mask].mean() > 0.85]
        masks.sort(key=lambda mask: -np.count_nonzero(mask & heap))
        # SAM may draw only the parts of a patterned thing, so the heap as a whole gets its turn too.
        whole = looked_up(masks.pop(0) if masks and masks[0][heap].mean() > 0.92 else heap)
        parts, left = list[Found](), heap.copy()
        for mask in [] if whole.is_good and whole.fit and whole.fit.shape > 0.8 else masks[:_MOST_PARTS]:
            own = np.count_nonzero(mask & left)
            if (
                own > max(0.8 * np.count_nonzero(mask & heap), 0.04 * heap.sum(), FEWEST_PIXELS)
                and (part := looked_up(mask)).is_good
            ):
                parts.append(part)
                left &= cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
        if parts and left.sum() > max(0.1 * heap.sum(), 3 * FEWEST_PIXELS):
            parts.append(looked_up(left))
        if len(parts) > whole.is_good:
            found += parts
        else:  # a small thing may touch a large one, and hardly spoil its fit
            rest = _unexplained(view, heap, whole)
            found += [whole, *([looked_up(rest)] if rest.sum() > 3 * FEWEST_PIXELS else [])]
    return found
