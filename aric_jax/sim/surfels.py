"""Cuts a mesh into small coloured discs, which the renderer draws."""

from typing import NamedTuple

import numpy as np

from aric_jax.formats.textured_mesh import TexturedMesh, sample_texture

CHUNK = 1024

_RADIUS_PER_SIDE = 0.74  # discs on a square grid leave no gap from 0.707 up


class Surfels(NamedTuple):
    """Components come before points, so that the arithmetic runs along the long axis."""

    position: np.ndarray  # (..., 3, points)
    normal: np.ndarray  # (..., 3, points) unit, of either sign
    radius: np.ndarray  # (..., points) zero for padding
    colour: np.ndarray  # (..., 3, points) in [0, 1]


class SurfelSet(NamedTuple):
    """Several shapes in chunks of equal size, so that drawing a small one does not cost as much as the largest."""

    chunks: Surfels  # (chunks, ..., CHUNK)
    first: np.ndarray  # (shapes,) chunk
    sizes: np.ndarray  # (shapes,) in chunks
    reach: np.ndarray  # (shapes,) from the origin
    longest: np.ndarray  # its length is the largest size, which compiled code needs to know


class Samples(NamedTuple):
    face: np.ndarray  # (samples,)
    weights: np.ndarray  # (samples, 3) barycentric

    def interpolate(self, corners: np.ndarray) -> np.ndarray:
        """Blends (faces, 3, n) corner values into (samples, n)."""
        a, b, c = (self.weights[:, i, None] * corners[:, i].take(self.face, axis=0) for i in range(3))
        return a + b + c


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Returns each (3, 3) triangle's normal, scaled by its area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def sample_evenly(triangles: np.ndarray, count: int) -> Samples:
    """Spreads samples over triangles by a lattice, which leaves smaller gaps than chance does."""
    edges = np.concatenate([[0], np.cumsum(np.linalg.norm(area_vectors(triangles), axis=1))])
    index = np.arange(count)
    along = (index + 0.5) / count * edges[-1]
    face = np.searchsorted(edges, along) - 1
    out = np.sqrt((along - edges[face]) / (edges[face + 1] - edges[face]))
    across = (index * (np.sqrt(5) - 1) / 2) % 1
    return Samples(face, np.stack([1 - out, out * across, out * (1 - across)], axis=1))


def make_surfels(mesh: TexturedMesh, spacing: float, samples_each: int = 12) -> Surfels:
    """Returns discs about `spacing` apart. Faces that meet at an edge, or back to back, keep separate discs."""
    triangles = mesh.vertices[mesh.faces]
    vectors = area_vectors(triangles)
    areas = np.linalg.norm(vectors, axis=1)
    count = max(int(samples_each * areas.sum() / spacing**2), 100)
    samples = sample_evenly(triangles, count)
    position = samples.interpolate(triangles)
    normal = vectors[samples.face] / areas[samples.face, None]
    colour = sample_texture(mesh.texture, samples.interpolate(mesh.uv)) / 255

    cell = ((position - position.min(axis=0)) / spacing).astype(int)
    facing = np.argmax(np.concatenate([normal, -normal], axis=1), axis=1)
    keys = np.ravel_multi_index((*cell.T, facing), (*cell.max(axis=0) + 1, 6))
    _, group, members = np.unique(keys, return_inverse=True, return_counts=True)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(group, column) for column in values.T]) / members

    normals = mean(normal)
    radius = _RADIUS_PER_SIDE * np.sqrt(members * areas.sum() / count)
    surfels = Surfels(mean(position), normals / np.linalg.norm(normals, axis=0), radius, mean(colour))
    return Surfels(*(field.astype(np.float32) for field in surfels))


def stack_surfels(objects: list[Surfels]) -> SurfelSet:
    counts = np.array([-(-len(surfels.radius) // CHUNK) for surfels in objects], np.int32)

    def chunks(field: np.ndarray) -> np.ndarray:
        padded = np.pad(field, [(0, 0)] * (field.ndim - 1) + [(0, -field.shape[-1] % CHUNK)])
        return np.moveaxis(padded.reshape(*field.shape[:-1], -1, CHUNK), -2, 0)

    fields = (np.concatenate([chunks(field) for field in same]) for same in zip(*objects, strict=True))
    reach = np.array([np.linalg.norm(surfels.position, axis=0).max() + surfels.radius.max() for surfels in objects])
    return SurfelSet(
        Surfels(*fields), np.cumsum(counts, dtype=np.int32) - counts, counts, reach, np.arange(counts.max())
    )
