"""Everything of the robot that can hit something, in the three forms that the checks need."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aric_jax.formats.cell import Cell
from aric_jax.formats.transforms import apply
from aric_jax.sim import robot_shapes
from aric_jax.sim.robot_shapes import Shape

HAND = 6
SKIN_SPACING = 0.005

_LARGEST_CELL = 0.025


class Balls(NamedTuple):
    """Spheres, each fixed to a link, in the order of their links."""

    link: np.ndarray  # (balls,) index into `kinematics.link_frames`
    centre: np.ndarray  # (balls, 3) in that frame
    radius: np.ndarray  # (balls,)
    part: np.ndarray  # (balls,) what to call it

    def placed(self, frames: np.ndarray) -> np.ndarray:
        """Returns the (..., balls, 3) centres, given (..., 7, 4, 4) frames."""
        return np.concatenate([apply(frames[..., link, :, :], self.centre[self.link == link]) for link in range(7)], -2)

    def only(self, chosen: np.ndarray) -> "Balls":
        return Balls(*(field[chosen] for field in self))


def _grid(shape: Shape, steps: Iterable[np.ndarray]) -> np.ndarray:
    return shape.corners[0] + np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, len(shape.edges)) @ shape.edges


def _cover(shape: Shape) -> tuple[np.ndarray, float]:
    lengths = np.linalg.norm(shape.edges, axis=1)
    counts = np.maximum(np.ceil(lengths / max(_LARGEST_CELL, shape.radius / 2, lengths.max() / 12)), 1)
    centres = _grid(shape, ((np.arange(count) + 0.5) / count for count in counts))
    half_cell = np.linalg.norm(lengths / counts) / 2
    if shape.radius:
        return np.vstack([centres, shape.corners]), float(np.hypot(shape.radius, half_cell))
    return centres, float(half_cell)


def _skin(shape: Shape) -> tuple[np.ndarray, float]:
    lengths = np.linalg.norm(shape.edges, axis=1)
    if not shape.radius:
        steps = [np.linspace(0, 1, int(np.ceil(length / SKIN_SPACING)) + 1) for length in lengths]
        faces = ([np.array([0, 1]) if axis == flat else steps[axis] for axis in range(3)] for flat in range(3))
        return np.vstack([_grid(shape, face) for face in faces]), 0.0
    count = int(4 * np.pi * (shape.radius / (2 * SKIN_SPACING)) ** 2) + 32
    z, angle = 1 - (2 * np.arange(count) + 1) / count, 2.399963 * np.arange(count)
    ball = shape.radius * np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])
    axis = _grid(shape, [np.linspace(0, 1, int(np.ceil(2 * lengths[0] / shape.radius)) + 1)])
    return (axis[:, None] + ball).reshape(-1, 3), 0.0


class Body:
    """The robot with its fingers at all of `widths` at once, and perhaps a tool in the flange's frame."""

    def __init__(self, cell: Cell, widths: Sequence[float], tool: Shape | None = None):
        finger = robot_shapes.finger(cell)
        gripper, *fittings = robot_shapes.palm(cell)
        names = ("base", "shoulder", "upper arm", "forearm", "wrist", "wrist")
        fingers = robot_shapes.both_sides([shape for width in widths for shape in finger.at(width)])
        self._shapes = [
            *((link, names[link], shape) for link, shapes in enumerate(robot_shapes.ARM) for shape in shapes),
            (HAND, "gripper", gripper),
            *((HAND, "wrist camera or attachment", shape) for shape in fittings),
            *((HAND, "fingers", shape) for shape in fingers),
            *([(HAND, "tool", tool)] if tool else []),
        ]

    def _gather(self, forms: Iterable[tuple[np.ndarray, float]]) -> Balls:
        points, radii = zip(*forms, strict=True)
        links, parts, _ = zip(*self._shapes, strict=True)
        counts = [len(each) for each in points]
        return Balls(np.repeat(links, counts), np.vstack(points), np.repeat(radii, counts), np.repeat(parts, counts))

    @functools.cached_property
    def corners(self) -> Balls:
        """One of these is exactly the nearest point to any plane."""
        return self._gather(shape for _, _, shape in self._shapes)

    @functools.cached_property
    def cover(self) -> Balls:
        """These hold the whole robot."""
        return self._gather(_cover(shape) for _, _, shape in self._shapes)

    @functools.cached_property
    def skin(self) -> Balls:
        """Points all over the surface."""
        return self._gather(_skin(shape) for _, _, shape in self._shapes)
