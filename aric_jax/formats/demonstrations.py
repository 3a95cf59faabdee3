"""What aric keeps in a LeRobot data set, and how the columns of one from elsewhere are named."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

from aric_jax.formats.cell import Cell
from aric_jax.formats.schema import ANY_CASE, Positive, Section, metres, read_document
from aric_jax.formats.skills import SkillTask

NOTES = "meta/aric.json"

RGB, DEPTH = "observation.images.scene", "observation.images.scene_depth"
STATE, JOINTS, ACTION = "observation.state", "observation.joints", "action"
POSE_NAMES = ("x", "y", "z", "qw", "qx", "qy", "qz")


class Notes(Section):
    """Kept beside LeRobot's own files, which ignores it."""

    format_version: Literal[1] = 1
    cell: Cell
    task: SkillTask
    operator: str
    virtual: bool
    attempts: int = 0
    """Episodes that were begun, those discarded too."""


def read_notes(root: Path) -> Notes | None:
    return read_document(Notes, root / NOTES) if (root / NOTES).is_file() else None


class Values(Section):
    column: str
    at: tuple[int | str, ...] | None = None
    """Places in the column, by number from 0 or by name. By default, all."""
    scale: float = 1.0
    """Turns them into metres or radians."""


class Opening(Values):
    open: float
    closed: float

    @pydantic.model_validator(mode="after")
    def _differ(self) -> Self:
        if self.open == self.closed:
            raise ValueError("`open` and `closed` must differ")
        return self


class Motion(Section):
    """Absolute, in the robot's base frame: `joints`, or a `position` and a `rotation`."""

    joints: Values | None = None
    position: Values | None = None
    rotation: Values | None = None
    rotation_kind: Annotated[Literal["rotvec", "wxyz", "xyzw", "rpy"], ANY_CASE] | None = None
    gripper: Opening

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.joints or (self.position and self.rotation and self.rotation_kind)):
            raise ValueError("give `joints`, or `position`, `rotation` and `rotation_kind`")
        return self


class Columns(Section):
    rgb: str
    depth: str
    depth_unit: Positive | None = None
    """In metres. By default, what the data set says."""
    tcp: Annotated[float, metres(0, 0.5)] | None = None
    """How far from the flange, along its z, positions were measured. By default, at the closed fingertips."""
    state: Motion
    action: Motion | None = None
    """Without it, each action is taken to be the next state."""


def _own(column: str, opened: float, closed: float) -> Motion:
    return Motion(
        position=Values(column=column, at=(0, 1, 2)),
        rotation=Values(column=column, at=(3, 4, 5, 6)),
        rotation_kind="wxyz",
        gripper=Opening(column=column, at=(7,), open=opened, closed=closed),
    )


OWN = Columns(rgb=RGB, depth=DEPTH, state=_own(STATE, 0.14, 0), action=_own(ACTION, 0, 1))
