"""Measures the table by touching it, which finds it where the robot's own fingers will."""

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell, Table
from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import validate
from aric_jax.sim import robot_shapes

_PLACES = {
    "the middle": (0, 0),
    "the -x, -y corner": (-1, -1),
    "the +x, -y corner": (1, -1),
    "the +x, +y corner": (1, 1),
    "the -x, +y corner": (-1, 1),
}
_WORST_TOUCH = 0.002
_LEAST_SPREAD = 0.04


def touch_places(cell: Cell) -> dict[str, np.ndarray]:
    return {
        name: cell.workspace.centre + 0.45 * np.multiply(signs, cell.workspace.size) for name, signs in _PLACES.items()
    }


def fit_table(cell: Cell, world_from_flange: np.ndarray) -> tuple[Table, float]:
    """Takes poses at which the closed fingertips touched. Returns the table, and the worst touch's distance from it."""
    pads = robot_shapes.both_sides([robot_shapes.finger(cell).at(0)[-1]])
    corners = transforms.apply(world_from_flange, np.vstack([pad.corners for pad in pads]))
    normal = np.array([0.0, 0, 1])
    for _ in range(2):
        points = corners[np.arange(len(corners)), (corners @ normal).argmin(axis=1)]
        design = np.column_stack([points[:, :2] - cell.workspace.centre, np.ones(len(points))])
        plane = np.linalg.lstsq(design, points[:, 2])[0]
        normal = np.array([-plane[0], -plane[1], 1]) / np.linalg.norm([*plane[:2], 1])
    if np.linalg.eigvalsh(np.cov(points[:, :2].T))[0] < _LEAST_SPREAD**2:
        raise InputError(
            "the touches lie too near to one line to give the table's tilt. Spread them over the workspace."
        )
    if (worst := float(np.abs(points[:, 2] - design @ plane).max())) > _WORST_TOUCH:
        raise InputError(
            f"one touch lies {1000 * worst:.1f} mm from the plane of the others. Either it missed the table, the table "
            "is not flat, or robot.hand_length is wrong."
        )
    return validate(Table, {"height": round(plane[2], 5), "normal": normal.round(6).tolist()}, "the touches"), worst
