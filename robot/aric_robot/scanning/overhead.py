"""What the fixed camera tells a scan: what has moved, and which pixels are whose."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy import spatial

from aric_jax.formats.arrays import read_arrays
from aric_jax.formats.cell import Cell
from aric_jax.formats.files import atomic_file
from aric_perception.inventory.things import Thing
from aric_robot.deployment.views import Look
from aric_robot.sight import Sight

BEYOND_WORKSPACE = 0.08
"""How far outside it objects are still scanned."""

_FIELDS = ("rgb", "table_from_camera", "depth", "has_depth", "mask", "robot")
_OTHER_COLOUR, _OTHER_DEPTH, _CHANGED_SHARE = 18, 0.008, 0.03
_OWN = 0.015


def write_look(path: Path, look: Look) -> None:
    with atomic_file(path) as scratch:
        np.savez_compressed(scratch, target=look.target, **{name: getattr(look.sight, name) for name in _FIELDS})


def read_look(path: Path, cell: Cell) -> Look:
    arrays = read_arrays(path, (*_FIELDS, "target"))
    rgb, pose, depth, has_depth, mask, robot = (arrays[name] for name in _FIELDS)
    return Look(Sight(rgb, cell.top_camera.lens, pose, depth, bool(has_depth), mask, robot, 0.0), arrays["target"])


def is_within(cell: Cell, points: np.ndarray, margin: float) -> np.ndarray:
    return np.all(np.abs(points[..., :2]) < np.divide(cell.workspace.size, 2) + margin, axis=-1)


def owners(sight: Sight, things: Sequence[Thing]) -> np.ndarray:
    """Returns an image of the things' numbers, on what stands where they were last seen."""
    image, present = np.zeros(sight.mask.shape, np.uint8), [each for each in things if not each.is_lost]
    if not present or not sight.mask.any():
        return image
    surfaces = [each.sighting.mesh.sample(3000).points for each in present]
    known, seen = np.vstack(surfaces), sight.points(sight.mask)
    if not sight.has_depth:
        scale = sight.table_from_camera[2, 3] / sight.lens.fl_x
        known, seen = scale * sight.pixels(known), scale * sight.pixels(seen)
    distance, near = map(np.asarray, spatial.KDTree(known).query(seen))
    image[sight.mask] = np.array([each.number for each in present])[near // 3000] * (distance < _OWN)
    return image


def unmoved(before: Sight, after: Sight, things: Sequence[Thing]) -> list[Thing]:
    colours = cv2.absdiff(cv2.blur(before.rgb, (3, 3)), cv2.blur(after.rgb, (3, 3))).max(axis=2)
    depths = cv2.medianBlur(np.abs(before.depth - after.depth), 5)
    changed, image = (colours > _OTHER_COLOUR) | (depths > _OTHER_DEPTH), owners(before, things)
    return [each for each in things if (own := changed[image == each.number]).size and own.mean() < _CHANGED_SHARE]


def unexplained(sight: Sight, cell: Cell, known: Sequence[Thing]) -> np.ndarray:
    """Returns (n, 3) points on whatever stands in reach, and is none of the known things."""
    mask = (sight.mask & (owners(sight, known) == 0)).view(np.uint8)
    points = sight.points(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((4, 4), np.uint8)) > 0)
    return points[is_within(cell, points, BEYOND_WORKSPACE)]
