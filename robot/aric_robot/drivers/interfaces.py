"""What aric needs of an arm, a gripper and a camera. Each raises a `RobotFault` when its device fails."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from aric_jax.formats.camera import Intrinsics


class ArmState(NamedTuple):
    time: float  # the controller's clock
    joints: np.ndarray  # (6,)
    world_from_tip: np.ndarray  # (4, 4) the closed fingertips, by the controller's own calibration
    force: np.ndarray  # (3,) on the hand, in the world


class Guard(NamedTuple):
    """What ends a motion early. All but `touch` are faults."""

    force: float
    speed: float  # of the fingertips
    path: np.ndarray  # (steps, 6) joints, which the arm must stay near
    touch: float | None = None  # an upward force


class Arm(Protocol):
    def state(self) -> ArmState:
        """Returns a state that was measured after this call began."""

    def take_control(self, hand_length: float) -> None:
        """Until this, the arm is only watched."""

    def set_payload(self, mass: float, centre: np.ndarray) -> None: ...

    def zero_force(self) -> None: ...

    def move(self, target: np.ndarray, speed: float, guard: Guard, meanwhile: Callable[[], None]) -> bool:
        """Moves to (6,) joints, or straight to a (4, 4) pose of the tip. Returns False if a touch ended it early."""

    def servo(self, joints: np.ndarray, seconds: float, guard: Guard) -> None:
        """Returns at once, while the arm glides to `joints` and holds there."""

    def let_go(self, free: bool) -> None:
        """Turns freedrive on or off."""

    def close(self) -> None:
        """Stops the arm, and gives up control for good."""


class GripState(NamedTuple):
    width: float
    holding: bool  # closing has met something


class Gripper(Protocol):
    def is_active(self) -> bool: ...

    def activate(self) -> None:
        """The fingers sweep fully."""

    def state(self) -> GripState: ...

    def start(self, width: float, force: float) -> object:
        """Returns at once, while the fingers move."""

    def move(self, width: float, force: float) -> GripState:
        """Returns once the fingers have stopped."""

    def close(self) -> None:
        """Disconnects, and leaves the fingers as they are."""


class Shot(NamedTuple):
    rgb: np.ndarray  # (height, width, 3) uint8
    depth: np.ndarray | None  # (height, width) float32 metres along the optical axis, in the same pixels; 0 is unknown
    stamp: float  # the device's clock


class Lens(NamedTuple):
    intrinsics: Intrinsics
    distortion: tuple[float, ...]  # in OpenCV's order


class CameraDriver(Protocol):
    @property
    def factory_lens(self) -> Lens | None: ...

    def read(self) -> Shot:
        """Returns a frame that was exposed after this call began, with its distortion."""

    def close(self) -> None: ...
