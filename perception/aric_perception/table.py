"""Finds the table in a capture. A plane is (a, b, c, d), where ax + by + cz + d is the height above it."""

from collections.abc import Sequence

import cv2
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.capture import focus
from aric_perception.views import View

_FEWEST_POINTS = 150
_THICKNESS = 0.004  # this and the other lengths are over the distance from the cameras to the scene
_SWEEP = np.arange(-0.5, 0.15, 0.008)


def _scene(views: Sequence[View]) -> tuple[np.ndarray, np.ndarray, float]:
    poses = np.array([view.world_from_camera for view in views])
    return poses[:, :3, 3], focus(poses), float(np.median(np.linalg.norm(poses[:, :3, 3] - focus(poses), axis=1)))


def plane_of_points(views: Sequence[View], points: np.ndarray) -> np.ndarray | None:
    """Returns the fullest plane that has the cameras on one side, and next to nothing on the other."""
    eyes, centre, distance = _scene(views)
    points = points[np.linalg.norm(points - centre, axis=1) < 0.8 * distance]
    if len(points) < _FEWEST_POINTS:
        return None
    random, thickness = np.random.default_rng(0), _THICKNESS * distance
    points = points[random.permutation(len(points))[:4000]]
    a, b, c = points[random.integers(len(points), size=(3, 600))]
    normals = np.cross(b - a, c - a)
    normals *= (np.sign(((eyes.mean(axis=0) - a) * normals).sum(axis=1)) / (np.linalg.norm(normals, axis=1) + 1e-18))[
        :, None
    ]
    heights, above = (each @ normals.T - (normals * a).sum(axis=1) for each in (points, eyes))
    on_plane = np.abs(heights) < thickness
    support = on_plane.sum(axis=0) * (above.min(axis=0) > 0) * ((heights < -4 * thickness).mean(axis=0) < 0.08)
    if support.max() < max(_FEWEST_POINTS, 0.25 * len(points)):
        return None
    chosen, normal = on_plane[:, support.argmax()], normals[support.argmax()]
    for _ in range(3):
        middle = points[chosen].mean(axis=0)
        _, spreads, axes = np.linalg.svd(points[chosen] - middle, full_matrices=False)
        normal = axes[2] * np.sign(axes[2] @ normal)
        chosen = np.abs((points - middle) @ normal) < thickness
    # The lid of a box on a plain table is such a plane too, but a small one.
    return np.append(normal, -normal @ middle) if spreads[1] / np.sqrt(chosen.sum()) > 0.14 * distance else None


def level_plane(views: Sequence[View]) -> np.ndarray | None:
    """Returns the plane z = constant on which the views agree, around the objects, if one clearly stands out."""
    _, centre, distance = _scene(views)
    grid = np.stack(np.meshgrid(*[np.linspace(-0.55, 0.55, 56)] * 2), axis=-1).reshape(-1, 2)
    ring = grid[np.linalg.norm(grid, axis=1) > 0.25]
    places = centre + distance * np.dstack([np.tile(ring, (len(_SWEEP), 1, 1)), np.outer(_SWEEP, np.ones(len(ring)))])
    sums = np.zeros((3, *places.shape[:2]), np.float32)
    for view in views[:: len(views) // 16 + 1]:
        grey = cv2.cvtColor(view.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        detail = cv2.GaussianBlur(grey, (0, 0), view.lens.fl_x / 300) - cv2.GaussianBlur(
            grey, (0, 0), view.lens.fl_x / 50
        )
        pixels = view.project(places.reshape(-1, 3)).astype(np.float32).reshape(*places.shape[:2], 2)
        seen = cv2.remap(cv2.merge([np.ones_like(detail), detail, detail**2]), pixels, None, cv2.INTER_LINEAR)
        sums += seen.transpose(2, 0, 1)
    count, total, squares = sums
    agreement = ((total**2 - squares) / ((count - 1).clip(1) * (squares + 4 * count + 1))).mean(axis=1)
    best = int(agreement.argmax())
    if not 0 < best < len(_SWEEP) - 1 or agreement[best] < 0.06 + 2 * np.median(agreement).clip(0):
        return None
    before, peak, after = agreement[best - 1 : best + 2]
    height = np.interp(best + (after - before) / (2 * (2 * peak - before - after)), np.arange(len(_SWEEP)), _SWEEP)
    return np.array([0, 0, 1, -(centre[2] + distance * height)])


def level_frame(plane: np.ndarray) -> np.ndarray:
    """Returns `table_from_world`: the shortest turn that makes the plane level, and a lift that puts it at zero."""
    normal, offset = plane[:3] / np.linalg.norm(plane[:3]), plane[3] / np.linalg.norm(plane[:3])
    axis = np.cross(normal, [0, 0, 1])
    axis = axis / np.linalg.norm(axis) if np.linalg.norm(axis) > 1e-9 else np.array([1.0, 0, 0])
    return transforms.from_vector([0, 0, offset, *(axis * np.arccos(np.clip(normal[2], -1, 1)))])
