"""The solid that a surface encloses. Winding numbers decide what is inside, so holes and overlaps do no harm."""

from typing import NamedTuple

import igl
import numpy as np

from aric_jax.assets.surface import Surface
from aric_jax.formats.errors import InputError

FIELD_NODES = 40
FIELD_MARGIN = 0.015

_VOLUME_SAMPLES = 100_000
_LATTICE = 1.2207440846057596 ** -np.arange(1.0, 4.0)  # steps of the R3 low-discrepancy sequence


class MassProperties(NamedTuple):
    volume: float
    centre: np.ndarray  # (3,)
    inertia: np.ndarray  # (3, 3) about the centre, for each kilogram
    interior: np.ndarray  # (points, 3) spread evenly through the solid


def contains(surface: Surface, points: np.ndarray) -> np.ndarray:
    # libigl works in single precision here.
    centre = surface.vertices.mean(axis=0)
    return np.abs(igl.fast_winding_number(surface.vertices - centre, surface.faces, points - centre)) > 0.5


def mass_properties(surface: Surface) -> MassProperties:
    """Integrates at uniform density, over whichever box fits closer: along the mesh's axes, or along its spread."""
    origin = surface.vertices.mean(axis=0)
    centred = surface.vertices - origin
    axes = min(np.eye(3), np.linalg.eigh(centred.T @ centred)[1], key=lambda a: np.ptp(centred @ a, axis=0).prod())
    low, size = (centred @ axes).min(axis=0), np.ptp(centred @ axes, axis=0)
    points = (low + size * ((0.5 + np.arange(_VOLUME_SAMPLES)[:, None] * _LATTICE) % 1)) @ axes.T + origin
    interior = points[contains(surface, points)]
    if len(interior) < 100:
        raise InputError("it encloses no volume: it is a flat or open sheet.")
    covariance = np.cov(interior.T)
    volume = float(size.prod() * len(interior) / len(points))
    return MassProperties(volume, interior.mean(axis=0), np.trace(covariance) * np.eye(3) - covariance, interior)


def grid_nodes(bounds: np.ndarray) -> np.ndarray:
    """Returns the (n, n, n, 3) positions of a field's nodes."""
    return np.stack(np.meshgrid(*np.linspace(bounds[0], bounds[1], FIELD_NODES).T, indexing="ij"), axis=-1)


def distance_field(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """Returns signed distance and outward direction on an (n, n, n, 4) grid, and the grid's (2, 3) bounds."""
    bounds = np.array([surface.vertices.min(axis=0) - FIELD_MARGIN, surface.vertices.max(axis=0) + FIELD_MARGIN])
    nodes = grid_nodes(bounds).reshape(-1, 3)
    squared, _, closest = igl.point_mesh_squared_distance(nodes, surface.vertices, surface.faces)
    distance = np.where(contains(surface, nodes), -1, 1) * np.sqrt(squared + 1e-14)
    field = np.column_stack([distance, (nodes - closest) / distance[:, None]])
    return field.reshape(FIELD_NODES, FIELD_NODES, FIELD_NODES, 4), bounds
