"""Fits a lens, the camera's place and the board's to every corner that was seen, all at once.

The robot's own motion gives the scale, so the size at which the board was printed is fitted too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import optimize

from aric_jax.formats import transforms
from aric_jax.formats.camera import Intrinsics
from aric_robot.calibration import board, hand_eye
from aric_robot.calibration.board import Sighting
from aric_robot.drivers.interfaces import Lens

_CORNER_NOISE = 0.15  # pixels
_LENS_STEPS = np.array([10, 10, 10, 10, 0.2, 0.3, 0.002, 0.002])
"""How far fx, fy, cx, cy, k1, k2, p1 and p2 may plausibly be from a first guess."""
_FACTORY_TRUST = 0.1
_CENTRE = np.array([*board.SIDES, 0]) / 2


class Solution(NamedTuple):
    lens: Lens
    placement: hand_eye.Placement
    scale: float
    pixel_error: float


def first_lens(sightings: Sequence[Sighting], size: tuple[int, int]) -> Lens:
    points, pixels = ([np.asarray(each[part], np.float32) for each in sightings] for part in range(2))
    _, matrix, distortion, _, _ = cv2.calibrateCamera(points, pixels, size, None, None, flags=cv2.CALIB_FIX_K3)
    return Lens(Intrinsics.from_opencv(matrix, *size), tuple(distortion.ravel()[:4].tolist()))


def board_poses(sightings: Sequence[Sighting], lens: Lens, scale: float = 1.0) -> np.ndarray:
    """Returns `camera_from_target` for each sighting by itself. The target's origin is the board's centre."""
    poses = []
    for points, pixels in sightings:
        _, turn, shift = cv2.solvePnP(
            scale * (points - _CENTRE), pixels, lens.intrinsics.opencv, np.array(lens.distortion)
        )
        poses.append([*shift.ravel(), *turn.ravel()])
    return transforms.from_vector(poses)


def adjust(chain: np.ndarray, sightings: Sequence[Sighting], size: tuple[int, int], factory: Lens | None) -> Solution:
    """Takes `mount_from_carrier` for each sighting, the frames' width and height, and the maker's lens if any."""
    first = factory or first_lens(sightings, size)
    start = hand_eye.solve(chain, board_poses(sightings, first))
    view = np.repeat(np.arange(len(chain)), [len(each.points) for each in sightings])
    points, pixels = (np.vstack([each[part] for each in sightings]) for part in range(2))
    distortion = np.pad(np.array(first.distortion, float), (0, max(4 - len(first.distortion), 0)))
    steps = _LENS_STEPS * (_FACTORY_TRUST if factory else 1)

    def unpack(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, hand_eye.Placement, float]:
        matrix, coefficients, change = first.intrinsics.opencv, distortion.copy(), values[:8] * steps
        matrix[[0, 1, 0, 1], [0, 1, 2, 2]] += change[:4]
        coefficients[:4] += change[4:]
        return matrix, coefficients, start.nudged(values[8:20]), 1 + values[20]

    def errors(values: np.ndarray) -> np.ndarray:
        matrix, coefficients, placement, scale = unpack(values)
        poses = placement.predict(chain)[view]
        seen = np.einsum("nij,nj->ni", poses[:, :3, :3], scale * (points - _CENTRE)) + poses[:, :3, 3]
        projected = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), matrix, coefficients)[0].reshape(-1, 2)
        return np.concatenate([(projected - pixels).ravel(), _CORNER_NOISE * values[:8]])

    fit = optimize.least_squares(errors, np.zeros(21), loss="soft_l1", f_scale=0.5, x_scale="jac", max_nfev=40)
    matrix, coefficients, placement, scale = unpack(fit.x)
    lens = Lens(Intrinsics.from_opencv(matrix, *size), tuple(coefficients.tolist()))
    return Solution(lens, placement, scale, float(np.sqrt(2 * np.mean(fit.fun[:-8] ** 2))))


def held_out(
    chain: np.ndarray, sightings: Sequence[Sighting], size: tuple[int, int], factory: Lens | None
) -> hand_eye.Residual:
    return hand_eye.held_out(
        len(chain),
        lambda rows: adjust(chain[rows], [sightings[row] for row in rows], size, factory),
        lambda fit, rows: (
            fit.placement.predict(chain[rows]),
            board_poses([sightings[row] for row in rows], fit.lens, fit.scale),
        ),
    )
