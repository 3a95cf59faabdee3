"""Points with normals and colours, and their PLY files."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh
from scipy import sparse, spatial

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import atomic_file

MAX_FILE_BYTES = 1_000_000_000

_FEWEST_POINTS, _MOST_POINTS = 200, 200_000
_GREY = 0.5


class Cloud(NamedTuple):
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3) unit, outwards
    colours: np.ndarray  # (n, 3) from 0 to 1

    def only(self, chosen: Any) -> "Cloud":
        return Cloud(*(field[chosen] for field in self))

    def moved(self, transform: np.ndarray) -> "Cloud":
        """The transform may also scale."""
        normals = self.normals @ transform[:3, :3].T / np.cbrt(np.linalg.det(transform[:3, :3]))
        return Cloud(self.points @ transform[:3, :3].T + transform[:3, 3], normals, self.colours)

    @property
    def radius(self) -> float:
        """The root mean square distance from its centre."""
        return float(np.sqrt(self.points.var(axis=0).sum()))

    def averaged(self, spacing: float) -> "Cloud":
        """Returns one point for each side of the surface in each cube of a grid, so that thin walls keep both."""
        cells = np.floor((self.points - self.points.min(axis=0)) / spacing).astype(np.int64) @ [1, 2**20, 2**40]
        _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
        _, group = np.unique(
            2 * cell + ((self.normals * self.normals[first[cell]]).sum(axis=1) < 0), return_inverse=True
        )
        sums = (
            np.column_stack([np.bincount(group, column) for column in np.hstack(self).T]) / np.bincount(group)[:, None]
        )
        return Cloud(sums[:, :3], unit(sums[:, 3:6]), sums[:, 6:])

    def evenly(self, count: int) -> tuple["Cloud", float]:
        """Returns about `count` evenly spread points, or all if there are fewer, and their spacing."""
        spacing, thinned = 4 * self.radius / np.sqrt(count), self
        for _ in range(3):
            thinned = self.averaged(spacing)
            if abs(len(thinned.points) / count - 1) < 0.05 or len(self.points) * 0.8 < len(thinned.points) < count:
                break
            last, spacing = spacing, spacing * np.sqrt(len(thinned.points) / count)
        else:
            spacing = last
        return thinned, float(spacing)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-18)


def joined(*clouds: Cloud) -> Cloud:
    return Cloud(*map(np.vstack, zip(*clouds, strict=True)))


def estimate_normals(points: np.ndarray) -> np.ndarray:
    """Fits a plane around each point, turns neighbours the same way, and turns each patch away from the centre."""
    count = len(points)
    distances, near = map(np.asarray, spatial.KDTree(points).query(points, 16, workers=-1))
    offsets = points[near] - points[near].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets)[1][..., 0]
    rows, columns = np.repeat(np.arange(count), 7), near[:, 1:8].ravel()
    doubt = 1.001 - np.abs((normals[rows] * normals[columns]).sum(axis=1))
    close = (distances[:, 1:8].ravel() < 3 * np.median(distances[:, 7])) & (doubt < 0.4)
    tree = sparse.csgraph.minimum_spanning_tree(
        sparse.coo_array((doubt[close], (rows[close], columns[close])), (count, count))
    ).tocoo()
    # In a graph of both signs of every normal, each patch becomes two components: its two ways to face.
    flips = count * ((normals[tree.row] * normals[tree.col]).sum(axis=1) < 0)
    edges = np.concatenate([tree.row, tree.row + count]), np.concatenate([tree.col + flips, tree.col + count - flips])
    ways = sparse.csgraph.connected_components(
        sparse.coo_array((np.ones(len(edges[0])), edges), (2 * count,) * 2), directed=False
    )[1]
    both, outwards = np.vstack([normals, -normals]), np.tile(points - points.mean(axis=0), (2, 1))
    largest = ways == ways[:count][np.bincount(ways)[ways[:count]].argmax()]
    seen_from = both[largest].mean(axis=0) * np.sign((both * outwards)[largest].sum())
    # A scan from one side faces its scanner all over, wherever its centre lies.
    one_sided = np.linalg.norm(seen_from) > 0.6
    votes = np.bincount(ways, both @ seen_from if one_sided else (both * outwards).sum(axis=1))
    return normals * np.where(votes[ways[:count]] < 0, -1, 1)[:, None]


def read_cloud(path: Path) -> Cloud:
    """Reads a PLY file's vertices. Normals are estimated if it has none."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**9} GB.")
    try:
        with path.open("rb") as file:
            loaded = trimesh.exchange.ply.load_ply(file, skip_materials=True)
        points = np.asarray(loaded["vertices"], float).reshape(-1, 3)
        if len(points) < loaded["metadata"]["_ply_raw"]["vertex"]["length"]:
            raise ValueError("it ends early")
    except (ValueError, KeyError, IndexError, TypeError) as error:
        raise InputError(f"{path} is not a whole PLY file with points: {error}") from None
    kept = np.flatnonzero(np.isfinite(points).all(axis=1))
    kept = kept[np.unique(points[kept], axis=0, return_index=True)[1]] if len(kept) < 4 * _MOST_POINTS else kept
    if len(kept) < _FEWEST_POINTS:
        raise InputError(f"{path} holds {len(kept)} different points; it needs {_FEWEST_POINTS}.")
    kept = np.random.default_rng(0).permutation(kept)[:_MOST_POINTS]
    normals, colours = loaded.get("vertex_normals"), loaded.get("vertex_colors")
    normals = None if normals is None else np.nan_to_num(np.asarray(normals, float)[kept])
    if normals is None or np.linalg.norm(normals, axis=1).mean() < 0.5:
        normals = estimate_normals(points[kept])
    colours = np.full((len(kept), 3), _GREY) if colours is None else np.asarray(colours, float)[kept, :3]
    return Cloud(points[kept], unit(normals), colours / (255 if colours.max() > 1 else 1))


def write_cloud(path: Path, cloud: Cloud, faces: np.ndarray | None = None) -> None:
    colours = (255 * cloud.colours.clip(0, 1) + 0.5).astype(np.uint8)
    faces = np.zeros((0, 3), int) if faces is None else faces
    mesh = trimesh.Trimesh(cloud.points, faces, vertex_normals=cloud.normals, vertex_colors=colours, process=False)
    with atomic_file(path) as scratch:
        scratch.write_bytes(trimesh.exchange.ply.export_ply(mesh, vertex_normal=True))
