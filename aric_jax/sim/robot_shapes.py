"""The UR5e and the Robotiq 2F-140 as capsules and boxes, after their published dimensions.

The hand is given in the flange's frame: z points out along the fingers, which close along x.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from aric_jax.formats.camera import Camera
from aric_jax.formats.cell import Cell
from aric_jax.formats.transforms import apply, rigid, turned

LINK_MASSES = (3.761, 8.058, 2.846, 1.37, 1.3, 0.365)
JOINT_TORQUES = (150, 150, 150, 28, 28, 28)

STROKE = 0.14
GRIP_FORCES = (10.0, 125.0)
GRIP_SPEEDS = (0.03, 0.25)
GRIP_SPEED = 0.116
"""Of the opening, as aric drives it."""
GRIP_PAYLOAD = 2.5

# Each finger is a parallelogram. Its angles from z follow from the stroke, and from the 23 mm that closing advances it.
FINGER_LINK = 0.1
CLOSED_ANGLE, OPEN_ANGLE = -0.0598, 0.6947
PAD_LENGTH = 0.065
_PIVOT_ASIDE, _PIVOT_TO_TIP = 0.0127, 0.1714
_PALM_RADIUS, _PALM_TO_TIP = 0.0375, 0.143
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


class Shape(NamedTuple):
    """All within `radius` of the hull of its corners: two for a capsule, or eight for a box."""

    corners: np.ndarray
    radius: float = 0.0

    def moved(self, transform: np.ndarray) -> "Shape":
        return Shape(apply(transform, self.corners), self.radius)

    @property
    def edges(self) -> np.ndarray:
        """The (1, 3) or (3, 3) vectors that span it from its first corner."""
        return self.corners[[1] if len(self.corners) == 2 else [4, 2, 1]] - self.corners[0]


def box(low: npt.ArrayLike, high: npt.ArrayLike) -> Shape:
    return Shape(low + _CORNERS * np.subtract(high, low))


def capsule(start: npt.ArrayLike, end: npt.ArrayLike, radius: float) -> Shape:
    return Shape(np.array([start, end], float), radius)


ARM = (
    [capsule((0, 0, 0.03), (0, 0, 0.06), 0.075)],
    [capsule((0, -0.05, 0), (0, 0.02, 0), 0.06)],
    [
        capsule((0.425, 0, 0.06), (0.425, 0, 0.15), 0.06),
        capsule((0.425, 0, 0.138), (0, 0, 0.138), 0.047),
        capsule((0, 0, 0.06), (0, 0, 0.15), 0.06),
    ],
    [
        capsule((0.3922, 0, 0.015), (0.3922, 0, 0.05), 0.058),
        capsule((0.3922, 0, 0.007), (0, 0, 0.007), 0.04),
        capsule((0, 0, -0.015), (0, 0, 0.06), 0.042),
    ],
    [capsule((0, -0.05, 0), (0, 0, 0), 0.042), capsule((0, 0, -0.025), (0, 0, 0.04), 0.042)],
    [capsule((0, 0.04, 0), (0, 0, 0), 0.042), capsule((0, 0, -0.025), (0, 0, 0.058), 0.042)],
)
"""The base and the first five links, each in its frame of `kinematics.link_frames`."""


def width_of(angle: Any) -> Any:
    """Takes a NumPy or a JAX array."""
    return 2 * FINGER_LINK * (angle.__array_namespace__().sin(angle) - float(np.sin(CLOSED_ANGLE)))


def opening(angle: float) -> float:
    return float(width_of(np.asarray(angle)))


def finger_angle(width: float) -> float:
    return float(np.arcsin(width / (2 * FINGER_LINK) + np.sin(CLOSED_ANGLE)))


def tip_retreat(width: float) -> float:
    """How much shorter the hand is at this opening than when it is closed."""
    return float(FINGER_LINK * (np.cos(CLOSED_ANGLE) - np.cos(finger_angle(width))))


class Finger(NamedTuple):
    """The finger on the +x side. The other is this one turned half about z."""

    pivot: np.ndarray
    bars: list[Shape]  # in the frame that swings about y at the pivot
    holder: Shape  # this and the pad are in the frame at the bars' far end, which stays parallel to the flange's
    pad: Shape

    def at(self, width: float) -> list[Shape]:
        swung = rigid(position=self.pivot) @ turned("y", finger_angle(width))
        end = rigid(position=apply(swung, (0, 0, FINGER_LINK)))
        return [*(bar.moved(swung) for bar in self.bars), self.holder.moved(end), self.pad.moved(end)]


def finger(cell: Cell) -> Finger:
    face = -_PIVOT_ASIDE - FINGER_LINK * np.sin(CLOSED_ANGLE)
    tip, back = _PIVOT_TO_TIP - FINGER_LINK * np.cos(CLOSED_ANGLE), face + cell.fingertips.thickness / 2
    half = cell.fingertips.width / 2
    return Finger(
        pivot=np.array([_PIVOT_ASIDE, 0, cell.robot.hand_length - _PIVOT_TO_TIP]),
        bars=[box((-0.005, -0.019, 0), (0.007, 0.019, 0.09)), capsule((0.038, 0, -0.004), (0.019, 0, 0.092), 0.0125)],
        holder=box((back, -0.0125, -0.008), (back + 0.011, 0.0125, tip - 0.04)),
        pad=box((face, -half, tip - PAD_LENGTH), (back, half, tip)),
    )


def housing(camera: Camera) -> Shape:
    """In the frame of the camera's mount."""
    width, height, depth = camera.housing
    return box((-width / 2, -height / 2, -depth), (width / 2, height / 2, 0)).moved(camera.mount_from_camera)


def palm(cell: Cell) -> list[Shape]:
    """What is rigid on the flange: the gripper's body first, then attachments and calibrated cameras."""
    body = box(
        (-_PALM_RADIUS, -_PALM_RADIUS, -0.01), (_PALM_RADIUS, _PALM_RADIUS, cell.robot.hand_length - _PALM_TO_TIP)
    )
    cameras = [housing(camera) for camera in cell.cameras.values() if camera.flange_from_camera]
    return [body, *(box(each.low, each.high) for each in cell.robot.attachments), *cameras]


def both_sides(shapes: list[Shape]) -> list[Shape]:
    return [*shapes, *(shape.moved(turned("z", np.pi)) for shape in shapes)]
