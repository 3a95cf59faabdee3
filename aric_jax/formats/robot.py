"""The parts of a cell file that only a moving robot needs."""

import math
from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from aric_jax.formats.schema import ANY_CASE, Range, Section, metres, with_defaults

Coordinate = Annotated[float, metres(-3, 3)]
Point = tuple[Coordinate, Coordinate, Coordinate]
Angle = Annotated[float, pydantic.Field(ge=-2 * math.pi - 1e-3, le=2 * math.pi + 1e-3)]
Joints = tuple[Angle, Angle, Angle, Angle, Angle, Angle]
Speed = Annotated[float, pydantic.Field(ge=0.005, le=1)]
Offset = Annotated[float, metres(-0.3, 0.3)]
OpenCount = Annotated[int, pydantic.Field(ge=0, le=60)]
ClosedCount = Annotated[int, pydantic.Field(ge=180, le=255)]
Force = Annotated[float, pydantic.Field(ge=2, le=140)]

Fault = Literal[
    "dropped_socket",
    "silent_link",
    "protective_stop",
    "emergency_stop",
    "safeguard_stop",
    "frozen_camera",
    "bumped_camera",
    "jam",
    "gripper_fault",
    "dropped_tool",
]


class Box(Section):
    """Along the axes of its frame."""

    name: str = "box"
    low: Point
    high: Point

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> Self:
        if np.any(np.array(self.low) >= self.high):
            raise ValueError("`low` must be below `high` along x, y and z")
        return self


class Payload(Section):
    """All that is bolted to the flange, but no held tool. The default is a bare 2F-140 on its coupling."""

    mass: Annotated[float, pydantic.Field(gt=0, le=5)] = 1.2
    centre: tuple[Offset, Offset, Offset] = (0.0, 0.0, 0.07)


class Robot(Section):
    address: Annotated[str, pydantic.Field(pattern=r"^[\w.-]+$")] | None = None
    """The controller's host name or IP address; `virtual` starts a virtual cell."""
    hand_length: Annotated[float, metres(0.2, 0.5)] = 0.2448
    """From the flange to the closed fingertips."""
    payload: Payload = Payload()
    attachments: tuple[Box, ...] = ()
    """Brackets and cables, in the flange's frame. Calibrated wrist cameras need none."""
    gripper_counts: tuple[OpenCount, ClosedCount] = (3, 228)
    """What the gripper reports when open and when closed."""
    park: Joints | None = None
    """Where the arm waits while a fixed camera looks. By default, the nearest place out of its view."""


class Profile(Section):
    """Limits while the hand is among the objects."""

    speed: Speed
    step: Annotated[float, metres(0.001, 0.5)]
    """How far one command may take the fingertips. Straight up and down is free, except when servoing."""
    tilt: Annotated[float, pydantic.Field(ge=0, le=math.pi)]
    """Of the hand from straight down."""
    force: Force


PUSHING = Profile(speed=0.15, step=0.16, tilt=0.53, force=40)
GRASPING = Profile(speed=0.25, step=0.04, tilt=1.58, force=60)


class Limits(Section):
    box: Box | None = None
    """No part of the robot leaves it. By default it reaches 0.4 m beyond the base and the workspace, and 1 m up."""
    table_clearance: Annotated[float, metres(0.001, 0.1)] = 0.003
    lowest_joints: Joints = (-6.2, -6.2, -2.9, -6.2, -6.2, -6.2)
    highest_joints: Joints = (6.2, 6.2, 2.9, 6.2, 6.2, 6.2)
    joint_speed: Annotated[float, pydantic.Field(ge=0.05, le=3.14)] = 1.0
    travel_speed: Speed = 0.25
    """Of any part of the robot, while the hand is clear of the objects."""
    touch_speed: Speed = 0.05
    touch_force: Force = 10.0
    """An upward force that ends a descent."""
    viewing_tilt: Annotated[float, pydantic.Field(ge=0, le=math.pi / 2)] = 1.2
    """Of the hand from straight down, while a scan aims the wrist camera."""
    pushing: Annotated[Profile, with_defaults(**PUSHING.model_dump())] = PUSHING
    grasping: Annotated[Profile, with_defaults(**GRASPING.model_dump())] = GRASPING


class Virtual(Section):
    """What a virtual cell hides from its user. Nothing else reads it."""

    truth: str | None = None
    """A cell file that says where the cameras and the table really are. By default, this one."""
    seed: Annotated[int, pydantic.Field(ge=0)] = 0
    """Chooses the cameras' errors and the table's pattern."""
    friction: Range = (0.25, 0.7)
    """Against the table and, drawn separately, against the pusher."""
    pusher_friction: Range | None = None
    real_time: bool = False
    fault: Annotated[Fault, ANY_CASE] | None = None
    """Strikes once, during the first push."""
