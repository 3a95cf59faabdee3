"""Notices a camera that has moved, by where the marks on the table now seem to be."""

import json
import logging
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import atomic_file
from aric_robot.sight import CameraMoved

LARGEST_SHIFT = 0.006

_PIXEL = 0.0015
_AROUND = 0.15
_FEWEST_MARKS = 10

_log = logging.getLogger(__name__)


class TablePicture(NamedTuple):
    grey: np.ndarray
    """The table from straight above. It is zero where that was hidden."""
    corner: np.ndarray
    """The world's x and y at its top left."""

    @classmethod
    def of(
        cls, rgb: np.ndarray, hidden: np.ndarray, lens: Intrinsics, world_from_camera: np.ndarray, cell: Cell
    ) -> Self:
        half = np.divide(cell.workspace.size, 2) + _AROUND
        table_from_pixel = np.array([[_PIXEL, 0, -half[0]], [0, -_PIXEL, half[1]], [0, 0, 0], [0, 0, 1]])
        image_from_pixel = (
            lens.opencv @ transforms.inverse(world_from_camera)[:3] @ cell.world_from_table @ table_from_pixel
        )
        size, grey = (2 * half / _PIXEL).astype(int).tolist(), np.maximum(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 1)
        layers = cv2.merge([grey, 255 * (~hidden).view(np.uint8)])
        flat = cv2.warpPerspective(layers, image_from_pixel, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return cls(
            np.where(flat[..., 1] == 255, flat[..., 0], 0).astype(np.uint8), cell.workspace.centre + half * [-1, 1]
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with Image.open(path) as image:
                return cls(np.asarray(image.convert("L")), np.array(json.loads(image.info["corner"])))
        except (OSError, KeyError, ValueError):
            raise InputError(
                f"{path} is missing or damaged. It shows whether a camera has moved: keep it beside the cell file, "
                "calibrate again, or remove `table_picture` there."
            ) from None

    def write(self, path: Path) -> None:
        notes = PngImagePlugin.PngInfo()
        notes.add_text("corner", json.dumps(self.corner.tolist()))
        with atomic_file(path) as scratch:
            Image.fromarray(self.grey).save(scratch, pnginfo=notes)


def _marks(picture: TablePicture) -> tuple[np.ndarray, np.ndarray]:
    """Returns where they are in the world, and their descriptors."""
    usable = cv2.erode((picture.grey > 0).view(np.uint8), np.ones((15, 15), np.uint8))
    found, looks = cv2.SIFT.create(400, contrastThreshold=0.02).detectAndCompute(picture.grey, usable)
    return picture.corner + np.array([mark.pt for mark in found]).reshape(-1, 2) * [_PIXEL, -_PIXEL], looks


class BumpCheck:
    """Compares pictures of the table with the one from calibration or, failing that, with the first one."""

    def __init__(self, name: str, reference: Path | None):
        self._name, self._warned = name, False
        self._reference = _marks(TablePicture.read(reference)) if reference else None

    def shift(self, picture: TablePicture) -> float | None:
        """Returns how far the marks seem to have moved, or None if too few are recognised."""
        if self._reference is None:
            self._reference = _marks(picture)
            return 0.0
        (before, old_looks), (now, new_looks) = self._reference, _marks(picture)
        if min(len(before), len(now)) < _FEWEST_MARKS:
            return None
        pairs = cv2.BFMatcher().knnMatch(old_looks, new_looks, k=2)
        sure = np.array([(a.queryIdx, a.trainIdx) for a, b in pairs if a.distance < 0.75 * b.distance]).reshape(-1, 2)
        if len(sure) < _FEWEST_MARKS:
            return None
        start, end = before[sure[:, 0]], now[sure[:, 1]]
        agree = cv2.estimateAffine2D(start, end, ransacReprojThreshold=3 * _PIXEL)[1].ravel() > 0
        if agree.sum() < _FEWEST_MARKS:
            return None
        return float(np.median(np.linalg.norm(end - start, axis=1)[agree]))

    def __call__(self, picture: TablePicture) -> None:
        shift = self.shift(picture)
        if shift is None and not self._warned:
            self._warned = True
            _log.warning(
                "Camera '%s' knows too few marks on the table to tell if it has slid. Stick some on.", self._name
            )
        if shift and shift > LARGEST_SHIFT:
            raise CameraMoved(
                f"camera '{self._name}' sees the table's marks {1000 * shift:.0f} mm from where they were. It has been "
                f"bumped, or the table has moved: run `aric calibrate --camera={self._name}`."
            )
