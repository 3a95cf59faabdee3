"""Finds a push near an object's top that lays it down, so that its underside shows. It refuses what could do harm."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from aric_jax.formats.cell import Cell
from aric_perception.geometry.meshes import Mesh
from aric_robot.scanning.overhead import is_within

_HEIGHTS = (0.04, 0.22)
_SLENDER = 1.25  # height over width
_THICKEST = 0.065  # a thicker object needs a longer push
_ROUND = 1.15  # its greatest width over its least
_DEEPEST_DENT = 0.015
_AT, _RUN_UP, _ROOM = 0.8, 0.02, 0.025


class Tip(NamedTuple):
    push: np.ndarray
    height: float


def _thinnest(mesh: Mesh) -> tuple[float, np.ndarray]:
    """Returns the direction in which its lower half is thinnest, and its widths in all."""
    low = mesh.vertices[mesh.vertices[:, 2] < mesh.vertices[:, 2].max() / 2, :2]
    outline, angles = cv2.convexHull(low.astype(np.float32)).reshape(-1, 2), np.arange(90) * np.pi / 90
    widths = np.ptp(outline @ [np.cos(angles), np.sin(angles)], axis=0)
    return float(angles[widths.argmin()]), widths


def may_tip(mesh: Mesh) -> bool:
    """It must be slender and not too tall. It must not be round, or it would roll, nor open, or it might spill."""
    if mesh.vertices[:, 2].min() > _DEEPEST_DENT:  # it lies on something, or its base was missed
        return False
    height, (_, widths) = mesh.vertices[:, 2].max(), _thinnest(mesh)
    rim = mesh.vertices[mesh.vertices[:, 2] > height - 0.008]
    above = np.append((rim.min(axis=0) + rim.max(axis=0))[:2] / 2, height + 0.01)
    closed = mesh.ray_lengths(above[None], np.array([0, 0, -1.0]))[0] < 0.01 + _DEEPEST_DENT
    slender = widths.min() < min(height / _SLENDER, _THICKEST) and _HEIGHTS[0] < height < _HEIGHTS[1]
    return bool(closed and slender and widths.max() > _ROUND * widths.min())


def tips(mesh: Mesh, others: np.ndarray, cell: Cell) -> Iterator[Tip]:
    """Yields the pushes after which it would lie inside the workspace, clear of the (n, 3) points of the others."""
    if not may_tip(mesh):
        return
    height, (thinnest, _) = mesh.vertices[:, 2].max(), _thinnest(mesh)
    for angle in (thinnest, thinnest - np.pi):
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        own, around = mesh.vertices[:, :2] @ axes.T, others[:, :2] @ axes.T
        low, high = own.min(axis=0) - [0, _ROOM], own.max(axis=0) + np.array([height + _ROOM, _ROOM])
        corners = np.array([[x, y] for x in (low[0], high[0]) for y in (low[1], high[1])]) @ axes
        if is_within(cell, corners, _ROOM).all() and not np.all((around > low) & (around < high), axis=1).any():
            start = np.array([low[0] - _RUN_UP, np.median(own[mesh.vertices[:, 2] > _AT * height, 1])]) @ axes
            yield Tip(np.array([*start, angle]), _AT * height)
