"""Solves for a camera's place from poses of the robot, and of a target that the camera sees.

Both mounts are one problem. The camera is fixed to its *mount* and the target to a *carrier*; one of these is the world
and the other the flange. Then `camera_from_target = camera_from_mount @ mount_from_carrier @ carrier_from_target`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np
from scipy import optimize
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError

FEWEST_POSES = 8

_LEAST_SPREAD = 0.07  # rad
_FOLDS = 4
_LEVER = 0.3  # metres that weigh as much as a radian

Fitted = TypeVar("Fitted")


class Placement(NamedTuple):
    mount_from_camera: np.ndarray
    carrier_from_target: np.ndarray

    def predict(self, mount_from_carrier: np.ndarray) -> np.ndarray:
        """Returns `camera_from_target`."""
        return transforms.inverse(self.mount_from_camera) @ mount_from_carrier @ self.carrier_from_target

    def nudged(self, step: np.ndarray) -> "Placement":
        return Placement(*(np.array(self) @ transforms.from_vector(step.reshape(2, 6))))


class Residual(NamedTuple):
    """Root mean squares, between where the target was seen and where a fit to the other poses puts it."""

    distance: float
    angle: float


def mount_from_carrier(mount: str, world_from_flange: np.ndarray) -> np.ndarray:
    return world_from_flange if mount == "fixed" else transforms.inverse(world_from_flange)


def degeneracy(world_from_flange: np.ndarray) -> str | None:
    """Says what the motion lacks, if anything. OpenCV would give a plausible but wrong answer."""
    if len(world_from_flange) < FEWEST_POSES:
        return f"there are {len(world_from_flange)} poses, and it takes {FEWEST_POSES}"
    rotations = world_from_flange[:, :3, :3]
    spreads = np.linalg.svd((rotations - rotations.mean(axis=0)).reshape(-1, 3))[1] / np.sqrt(len(rotations))
    if spreads[0] < _LEAST_SPREAD:
        return "the hand barely turns. Tilt it by 15 degrees or more, in all directions"
    if spreads[2] < _LEAST_SPREAD:
        return "the hand turns about one axis only. Tilt it by 15 degrees or more about the others too"
    return None


def solve(chain: np.ndarray, camera_from_target: np.ndarray) -> Placement:
    """Takes (poses, 4, 4) `mount_from_carrier`. Park's closed form is the start of a robust fit."""
    if trouble := degeneracy(chain):
        raise InputError(f"the motion does not determine the camera's pose: {trouble}.")
    some = np.s_[:: len(chain) // 40 + 1]
    hand, target = transforms.inverse(chain[some]), camera_from_target[some]
    parts: list[Any] = [list(each[:, :3, part].copy()) for each in (hand, target) for part in (slice(3), slice(3, 4))]
    rotation, position = cv2.calibrateHandEye(*parts, method=cv2.CALIB_HAND_EYE_PARK)
    if not np.isfinite(rotation).all():
        raise InputError("no camera pose explains these poses.")
    camera = transforms.rigid(Rotation.from_matrix(_proper(rotation)).as_matrix(), position.ravel())
    targets = transforms.inverse(chain) @ camera @ camera_from_target
    mean = Rotation.from_matrix(targets[:, :3, :3]).mean().as_matrix()
    start = Placement(camera, transforms.rigid(mean, np.median(targets[:, :3, 3], axis=0)))

    def errors(step: np.ndarray) -> np.ndarray:
        gap = transforms.inverse(start.nudged(step).predict(chain)) @ camera_from_target
        return (transforms.to_vector(gap) * np.repeat([1, _LEVER], 3)).ravel()

    return start.nudged(optimize.least_squares(errors, np.zeros(12), loss="soft_l1", f_scale=0.003).x)


def _proper(rotation: np.ndarray) -> np.ndarray:
    return rotation * np.sign(np.linalg.det(rotation))


def held_out(
    count: int,
    fit: Callable[[np.ndarray], Fitted],
    compare: Callable[[Fitted, np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> Residual:
    """Leaves out each quarter of the poses in turn. Neighbours in a recording are alike, so quarters are runs."""
    gaps = []
    for rows in np.array_split(np.arange(count), _FOLDS if count >= 2 * FEWEST_POSES else count):
        gaps.append(transforms.separation(*compare(fit(np.setdiff1d(np.arange(count), rows)), rows)))
    return Residual(*(float(np.sqrt(np.mean(np.concatenate(each) ** 2))) for each in zip(*gaps, strict=True)))
