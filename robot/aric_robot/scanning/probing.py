"""Finds pushes that tell an object's friction: off its centre, so that it turns, and clear of everything else."""

from collections.abc import Iterator

import cv2
import numpy as np

from aric_jax.formats.cell import Cell
from aric_perception.inventory.things import Thing
from aric_robot.scanning.overhead import is_within

_TRAVEL, _ROOM = 0.04, 0.012
_OFF_CENTRE = 0.45
_TRIES = 60
_UPRIGHT, _BROAD = 0.95, 0.5


def may_probe(thing: Thing) -> bool:
    """It must stand as it was first seen, on a base too broad to roll."""
    if thing.is_lost or thing.table_from_model is None or thing.table_from_model[2, 2] < _UPRIGHT:
        return False
    points = thing.sighting.mesh.vertices.astype(np.float32)
    base, whole = (
        min(cv2.minAreaRect(each[:, :2].copy())[1])
        for each in (points[points[:, 2] < points[:, 2].min() + 0.002], points)
    )
    return bool(base > _BROAD * whole)


def probes(own: np.ndarray, others: np.ndarray, cell: Cell, length: float, seed: int) -> Iterator[np.ndarray]:
    """Takes (n, 2) points on an object and on the others. Pushes towards the most room come first."""
    random, centre, found = np.random.default_rng(seed), own.mean(axis=0), []
    own, others = own[:: len(own) // 400 + 1], np.vstack([others[:: len(others) // 600 + 1], [[9, 9]]])
    for angle, side in zip(random.uniform(-np.pi, np.pi, _TRIES), random.uniform(-1, 1, _TRIES), strict=True):
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        local = (own - centre) @ axes.T
        aside = _OFF_CENTRE * side * np.ptp(local[:, 1]) / 2
        if not len(lane := local[np.abs(local[:, 1] - aside) < cell.fingertips.thickness / 2, 0]):
            continue
        start = centre + np.array([lane.min() + _TRAVEL - length, aside]) @ axes
        swept = np.vstack([own + share * _TRAVEL * axes[0] for share in (0.5, 1)])
        room = np.linalg.norm(swept[:, None] - others, axis=2).min()
        if room > _ROOM and is_within(cell, np.array([start, centre + 2 * _TRAVEL * axes[0]]), 0).all():
            found.append((min(room, _TRAVEL) + 0.01 * abs(side), np.array([*start, angle])))
    return (push for _, push in sorted(found, key=lambda pair: -pair[0]))
