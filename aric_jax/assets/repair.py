"""Makes a scan fit to simulate: checks its size, drops stray specks, and winds its faces one way."""

import dataclasses
import logging

import igl
import numpy as np
from scipy import sparse

from aric_jax.assets.scan import Scan
from aric_jax.assets.surface import Surface, open_share, weld
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.sim.surfels import area_vectors

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
SIZE_LIMITS = (0.008, 0.75)
"""Of the longest side, in metres."""

_THINNEST = 0.0005
_SPECK_AREA = 0.005
_log = logging.getLogger(__name__)


def repair(scan: Scan, units: str) -> Scan:
    """Returns the scan in metres, or raises an `InputError` that says why it cannot be an object."""
    if units not in UNITS:
        raise InputError(f"unknown --units={units}. {suggestion(units, UNITS)}")
    scan = scan.only(np.linalg.norm(area_vectors(scan.vertices[scan.faces]), axis=1) > 0) if len(scan.faces) else scan
    if not len(scan.faces):
        raise InputError("it is empty: none of its faces has any area.")
    welded = weld(scan.vertices, scan.faces)
    if len(welded.faces) > 1000 and open_share(welded) > 0.25:
        raise InputError("over a quarter of its edges border on a hole, as when a file is truncated.")
    scan = dataclasses.replace(scan, faces=np.where(_flipped(welded)[:, None], scan.faces[:, ::-1], scan.faces))
    scan = scan.only(~_specks(welded))
    _check_size(scan.vertices, units)
    return dataclasses.replace(scan, vertices=scan.vertices * UNITS[units])


def _flipped(surface: Surface) -> np.ndarray:
    """Marks the faces that are wound against most of their patch."""
    oriented, patch = igl.bfs_orient(surface.faces)
    changed = (oriented != surface.faces).any(axis=1)
    return changed ^ (np.bincount(patch, changed) > np.bincount(patch) / 2)[patch]


def _specks(surface: Surface) -> np.ndarray:
    """Marks tiny pieces that float clear of the object. They would otherwise prop it off the table."""
    faces, size = surface.faces, len(surface.vertices)
    links = sparse.coo_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, axis=1).ravel())), (size, size))
    piece = sparse.csgraph.connected_components(links, directed=False)[1][faces[:, 0]]
    areas = np.bincount(piece, np.linalg.norm(area_vectors(surface.triangles), axis=1))
    small = (areas < _SPECK_AREA * areas.sum())[piece]
    if not small.any() or areas[np.unique(piece[small])].sum() > 0.1 * areas.sum():
        return np.zeros(len(faces), bool)
    squared = igl.point_mesh_squared_distance(surface.vertices[faces[small, 0]], surface.vertices, faces[~small])[0]
    reach = 0.03 * np.ptp(surface.vertices[faces[~small, 0]], axis=0).max()
    specks = small & ~np.isin(piece, piece[small][squared < reach**2])
    if specks.any():
        _log.warning("Dropped %d tiny pieces that float clear of the object.", len(np.unique(piece[specks])))
    return specks


def _check_size(vertices: np.ndarray, units: str) -> None:
    centred = vertices - vertices.mean(axis=0)
    thinnest = np.ptp(centred @ np.linalg.eigh(centred.T @ centred)[1][:, 0])
    longest = np.ptp(vertices, axis=0).max()
    low, high = SIZE_LIMITS
    if not low <= longest * UNITS[units] <= high:
        fits = [
            f"--units={name} ({longest * k * 100:.3g} cm)" for name, k in UNITS.items() if low <= longest * k <= high
        ]
        advice = f"Pass {' or '.join(reversed(fits))}." if fits else "No choice of --units fits; rescale the mesh."
        raise InputError(
            f"with --units={units} it is {longest * UNITS[units]:.4g} m long; "
            f"objects must be {low} to {high} m. {advice}"
        )
    if thinnest * UNITS[units] < _THINNEST:
        raise InputError(f"it is flat: under {_THINNEST * 1000} mm thick, so it encloses no volume.")
