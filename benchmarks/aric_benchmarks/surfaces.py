"""How far a reconstruction is from the truth."""

from collections.abc import Sequence

import numpy as np
from scipy import spatial

from aric_jax.formats import transforms
from aric_perception.clouds import Cloud
from aric_perception.geometry.meshes import Mesh

_SAMPLES = 30_000


def observed(mesh: Mesh, eyes: np.ndarray, blockers: Sequence[Mesh] = ()) -> tuple[Cloud, float]:
    """Returns points on the surface that some eye sees, and their share of all of it."""
    cloud, seen = mesh.sample(_SAMPLES), np.zeros(_SAMPLES, bool)
    for eye in eyes:
        rest = cloud.only(~seen)
        seen[~seen] = np.all([each.facing(rest, eye, 2e-4) > 0 for each in (mesh, *blockers)], axis=0)
    return cloud.only(seen), float(seen.mean())


def chamfer(mesh: Mesh, truth: Mesh, eyes: np.ndarray | None = None) -> float:
    """The mean of both directions' mean distances after rigid alignment: between what any eyes see, or else all."""
    ours, theirs = (
        (each.sample(_SAMPLES) if eyes is None else observed(each, eyes)[0]).points for each in (mesh, truth)
    )
    dense = truth.sample(4 * _SAMPLES)
    tree, truth_from_ours = spatial.KDTree(dense.points), np.eye(4)
    for _ in range(6):
        moved = transforms.apply(truth_from_ours, ours[::8])
        near = dense.only(tree.query(moved)[1])
        gaps = ((near.points - moved) * near.normals).sum(axis=1)
        slopes = np.hstack([near.normals, np.cross(moved - moved.mean(axis=0), near.normals)])
        weighted = slopes / np.maximum(np.abs(gaps), 5e-4)[:, None]
        step = np.linalg.solve(weighted.T @ slopes + np.diag([1e3] * 3 + [10] * 3), weighted.T @ gaps)
        middle = transforms.rigid(position=moved.mean(axis=0))
        truth_from_ours = middle @ transforms.from_vector(step) @ transforms.inverse(middle) @ truth_from_ours
    there, back = transforms.apply(truth_from_ours, ours), transforms.apply(transforms.inverse(truth_from_ours), theirs)
    return float(truth.distances(there).mean() + mesh.distances(back).mean()) / 2


def cavity_depths(mesh: Mesh, truth: Mesh) -> tuple[float, float]:
    """Returns how far below the true rim both surfaces lie, straight down within 1 cm of the middle of the opening."""
    top = truth.vertices[:, 2].max()
    rim = truth.vertices[truth.vertices[:, 2] > top - 0.004]
    middle = (rim.min(axis=0) + rim.max(axis=0)) / 2
    origins = middle * [1, 1, 0] + np.insert(
        np.mgrid[-0.01:0.0101:0.002, -0.01:0.0101:0.002].reshape(2, -1).T, 2, top + 0.1, 1
    )
    ours, theirs = (
        np.minimum(each.ray_lengths(origins, np.array([0, 0, -1.0])) - 0.1, top).mean() for each in (mesh, truth)
    )
    return float(ours), float(theirs)
