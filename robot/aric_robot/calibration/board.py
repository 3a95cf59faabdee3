"""The ChArUco board. Its frame has x to the right, y down, and z into the paper."""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from aric_jax.formats.files import atomic_file

SQUARES = (8, 6)
SQUARE = 0.03
SIDES = (SQUARES[0] * SQUARE, SQUARES[1] * SQUARE)
"""With its margin, it fits both A4 and Letter. How a printer scales it does not matter."""

_FEWEST_CORNERS = 12
_BOARD = cv2.aruco.CharucoBoard(SQUARES, SQUARE, 0.7 * SQUARE, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))


class Sighting(NamedTuple):
    points: np.ndarray  # (corners, 3) on the board
    pixels: np.ndarray  # (corners, 2) with pixel centres at whole numbers


def picture(pixels_per_square: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the board with a white margin, and the (4, 3) corners of that, clockwise from the top left."""
    margin = pixels_per_square // 3
    image = np.pad(_BOARD.generateImage([count * pixels_per_square for count in SQUARES]), margin, constant_values=255)
    edge = margin * SQUARE / pixels_per_square
    return image, np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]) * np.add([*SIDES, 0], 2 * edge) - [
        edge,
        edge,
        0,
    ]


def write_pdf(path: Path) -> None:
    with atomic_file(path) as scratch:
        Image.fromarray(picture(360)[0]).convert("1").save(scratch, resolution=360 / SQUARE * 0.0254)


@functools.cache
def _detector() -> cv2.aruco.CharucoDetector:
    return cv2.aruco.CharucoDetector(_BOARD)


def find(rgb: np.ndarray) -> Sighting | None:
    pixels, ids, _, _ = _detector().detectBoard(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    if ids is None or len(ids) < _FEWEST_CORNERS or _BOARD.checkCharucoCornersCollinear(ids):
        return None
    return Sighting(np.array(_BOARD.getChessboardCorners(), float)[ids.ravel()], pixels.reshape(-1, 2).astype(float))
