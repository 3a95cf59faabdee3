"""Notices a camera that has moved, by where the marks on the table now seem to be."""

import logging
from pathlib import Path

import cv2
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_robot.sight import CameraMoved

LARGEST_SHIFT = 0.006

_PIXEL = 0.0015
_AROUND = 0.15
_FEWEST_MARKS = 10

_log = logging.getLogger(__name__)


def table_picture(rgb: np.ndarray, hidden: np.ndarray, lens: Intrinsics, table_from_camera: np.ndarray, cell: Cell) -> np.ndarray:  # fmt: skip
    """Returns the table from straight above, in grey. It is zero where it was `hidden` or out of view."""
    half = np.divide(cell.workspace.size, 2) + _AROUND
    table_from_pixel = np.array([[_PIXEL, 0, -half[0]], [0, -_PIXEL, half[1]], [0, 0, 0], [0, 0, 1]])
    image_from_pixel = lens.opencv @ transforms.inverse(table_from_camera)[:3] @ table_from_pixel
    size, grey = (2 * half / _PIXEL).astype(int).tolist(), np.maximum(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 1)
    layers = cv2.merge([grey, 255 * (~hidden).view(np.uint8)])
    flat = cv2.warpPerspective(layers, image_from_pixel, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return np.where(flat[..., 1] == 255, flat[..., 0], 0).astype(np.uint8)


def _marks(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    usable = cv2.erode((picture > 0).view(np.uint8), np.ones((15, 15), np.uint8))
    found, looks = cv2.SIFT_create(400, contrastThreshold=0.02).detectAndCompute(picture, usable)
    return np.array([mark.pt for mark in found]).reshape(-1, 2), looks


class BumpCheck:
    """Compares pictures of the table with the one from calibration or, failing that, with the first that it is given."""

    def __init__(self, cell: Cell, name: str, folder: Path):
        self._name, self._reference, self._warned = name, None, False
        if file := cell.cameras[name].table_picture:
            if not (folder / file).is_file():
                raise InputError(
                    f"{folder / file} is missing. It shows whether camera '{name}' has moved: keep it beside the cell "
                    "file, or remove `table_picture` there."
                )
            if (picture := cv2.imdecode(np.fromfile(folder / file, np.uint8), cv2.IMREAD_GRAYSCALE)) is None:
                raise InputError(f"{folder / file} is not a picture. Run `aric calibrate --camera={name}` again.")
            self._reference = _marks(picture)

    def forget(self) -> None:
        """For a rehearsal, whose table is not the real one."""
        self._reference = None

    def shift(self, picture: np.ndarray) -> float | None:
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
        agree = cv2.estimateAffine2D(start, end, ransacReprojThreshold=3)[1].ravel() > 0
        if agree.sum() < _FEWEST_MARKS:
            return None
        return float(np.median(np.linalg.norm(end - start, axis=1)[agree]) * _PIXEL)

    def __call__(self, picture: np.ndarray) -> None:
        shift = self.shift(picture)
        if shift is None and not self._warned:
            self._warned = True
            _log.warning("Camera '%s' knows too few marks on the table to tell if it has slid. Stick some on.", self._name)
        if shift and shift > LARGEST_SHIFT:
            raise CameraMoved(
                f"camera '{self._name}' sees the table's marks {1000 * shift:.0f} mm from where they were. It has been "
                f"bumped, or the table has moved: run `aric calibrate --camera={self._name}`."
            )
