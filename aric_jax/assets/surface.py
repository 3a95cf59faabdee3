"""Bare triangle meshes."""

from typing import NamedTuple

import fast_simplification
import numpy as np


class Surface(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray

    @property
    def triangles(self) -> np.ndarray:
        return self.vertices[self.faces]


def weld(vertices: np.ndarray, faces: np.ndarray) -> Surface:
    """Joins vertices that coincide, as they do along texture seams and throughout an STL file."""
    grid = np.round((vertices - vertices.min(axis=0)) / (np.ptp(vertices, axis=0).max() or 1) * 2**20).astype(np.int64)
    _, first, inverse = np.unique(grid @ [1, 2**21, 2**42], return_index=True, return_inverse=True)
    return Surface(vertices[first], inverse[faces])


def decimate(surface: Surface, faces: int) -> Surface:
    if len(surface.faces) <= faces:
        return surface
    # The library's error thresholds are absolute, and suit a mesh of about unit size.
    centre, size = surface.vertices.mean(axis=0), np.ptp(surface.vertices, axis=0).max()
    vertices, kept = fast_simplification.simplify((surface.vertices - centre) / size, surface.faces, target_count=faces)
    return Surface(vertices * size + centre, kept.astype(np.int64))


def open_share(surface: Surface) -> float:
    """Returns the share of a welded surface's edges that border on a hole."""
    ends = np.sort(np.stack([surface.faces, np.roll(surface.faces, 1, axis=1)], axis=-1).reshape(-1, 2), axis=1)
    return float(np.mean(np.unique(ends @ [len(surface.vertices), 1], return_counts=True)[1] == 1))
