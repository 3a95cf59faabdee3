"""Convex hulls and convex parts, for C MuJoCo."""

import coacd
import igl
import numpy as np
from scipy import spatial

from aric_jax.assets.solid import FIELD_NODES, distance_field, grid_nodes
from aric_jax.assets.surface import Surface, decimate

HULL_VERTICES = 1500
PART_VERTICES = 96

_SOLID_CONCAVITY, _HOLLOW_CONCAVITY = 0.045, 0.1
"""The deepest dent that a part may bridge, in half-lengths of the object. Thin shells need many parts."""
_LEAST_CONCAVITY = 0.004  # m
_THINNEST_PART = 2e-4


def hull_vertices(points: np.ndarray, limit: int) -> np.ndarray:
    """Returns at most `limit` corners of the convex hull, taking the furthest one left each time."""
    return points[np.unique(spatial.ConvexHull(points, qhull_options=f"Q9 Q12 TA{limit - 4}").simplices)]


def hull_triangles(points: np.ndarray) -> np.ndarray:
    """Returns the (faces, 3, 3) corners of the convex hull, wound to face outwards."""
    triangles = points[spatial.ConvexHull(points).simplices]
    inward = np.linalg.det(triangles - points.mean(axis=0)) < 0
    return np.where(inward[:, None, None], triangles[:, ::-1], triangles)


def convex_parts(surface: Surface, points: np.ndarray, volume: float, fineness: float = 1) -> list[np.ndarray]:
    """Splits a solid into convex vertex sets that leave its cavities open.

    CoACD cuts a closed, slightly swollen copy of the solid, on which thin walls survive and holes are gone. Each of
    its parts is then shrunk onto the true solid.

    Args:
        surface: the solid's, which need not be closed.
        points: (n, 3) dense, on the solid's surface and inside it.
        volume: of the solid.
        fineness: how many times shallower than usual the dents that a part bridges must be.
    """
    field, bounds = distance_field(surface)
    swelling = 0.55 * np.ptp(bounds, axis=0).max() / (FIELD_NODES - 1)
    # libigl's grids run along x first.
    distance = np.pad(field[1:-1, 1:-1, 1:-1, 0], 1, constant_values=2 * swelling).T.ravel()
    nodes = grid_nodes(bounds).transpose(2, 1, 0, 3).reshape(-1, 3)
    vertices, faces, _ = igl.marching_cubes(distance, nodes, *field.shape[:3], swelling)
    swollen = decimate(Surface(vertices, faces), 2000)
    hollow = volume < 0.4 * spatial.ConvexHull(points).volume
    half_length = np.ptp(points, axis=0).max() / 2
    concavity = np.clip(_LEAST_CONCAVITY / half_length, _HOLLOW_CONCAVITY if hollow else _SOLID_CONCAVITY, 0.2)
    coacd.set_log_level("off")
    cuts = coacd.run_coacd(
        coacd.Mesh(*swollen),
        threshold=concavity / fineness,
        merge=False,
        mcts_nodes=6,
        mcts_iterations=24,
        mcts_max_depth=2,
        resolution=500,
        preprocess_resolution=40,
    )
    planes = [spatial.ConvexHull(corners, qhull_options="QJ").equations for corners, _ in cuts]
    outside = np.stack([(points @ plane[:, :3].T + plane[:, 3]).max(axis=1) for plane in planes])
    # Parts reach a little past their cuts, so that no crack opens between them.
    members = outside <= np.maximum(outside.min(axis=0), swelling / 3)
    return [hull_vertices(points[inside], PART_VERTICES) for inside in members if _has_volume(points[inside])]


def _has_volume(points: np.ndarray) -> bool:
    return len(points) > 8 and np.linalg.eigvalsh(np.cov(points.T))[0] > (_THINNEST_PART / 2) ** 2
