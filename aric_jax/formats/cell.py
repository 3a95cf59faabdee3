"""The cell file: the user's lab, for training and for the robot."""

import importlib.resources
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from aric_jax.formats.camera import Camera
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.robot import Box, Limits, Robot, Virtual
from aric_jax.formats.schema import Section, Vector2, Vector3, metres, read_document

CONFIGS = Path(str(importlib.resources.files("aric_configs")))


Side = Annotated[float, metres(0.2, 1.5)]


class Table(Section):
    height: Annotated[float, metres(-1.5, 1.5)] = 0.0
    """World z of the surface at the workspace's centre."""
    normal: Vector3 = (0.0, 0.0, 1.0)

    @pydantic.field_validator("normal")
    @classmethod
    def _upwards(cls, normal: Vector3) -> Vector3:
        if normal[2] <= np.cos(np.radians(10)) * np.linalg.norm(normal):
            raise ValueError("must be within 10 degrees of +z")
        return normal


class Workspace(Section):
    """A rectangle on the table, along the world's x and y."""

    centre: Vector2
    size: tuple[Side, Side] = (0.4, 0.4)


class Fingertips(Section):
    """The closed gripper's tip. It pushes edge first, so `thickness` faces the object and `width` trails behind."""

    thickness: Annotated[float, metres(0.004, 0.08)] = 0.015
    width: Annotated[float, metres(0.004, 0.12)] = 0.027
    length: Annotated[float, metres(0.02, 0.4)] = 0.14


class Cell(Section):
    format_version: Literal[1] = 1
    cameras: Annotated[dict[str, Camera], pydantic.Field(min_length=1)]
    """The first fixed camera is the one that push policies look through."""
    scene_camera: str | None = None
    """The fixed camera that demonstrations are recorded with, and their policies look through. By default the first."""
    table: Table = Table()
    workspace: Workspace
    fingertips: Fingertips = Fingertips()
    tallest_object: Annotated[float, metres(0.01, 0.75)] = 0.25
    tool: str | None = None
    """The name of the one tool that this cell may hold. By default, whichever a policy needs."""
    robot: Robot = Robot()
    keep_out: tuple[Box, ...] = ()
    limits: Limits = Limits()
    virtual: Virtual = Virtual()

    @property
    def top_name(self) -> str:
        for name, camera in self.cameras.items():
            if camera.mount == "fixed":
                return name
        raise InputError("the cell has no fixed camera, which push policies look through.")

    @property
    def scene_name(self) -> str:
        name = self.scene_camera or self.top_name
        if name not in self.cameras or self.cameras[name].mount != "fixed":
            fixed = [key for key, camera in self.cameras.items() if camera.mount == "fixed"]
            raise InputError(f"scene_camera: the cell has no fixed camera '{name}'. {suggestion(name, fixed)}")
        return name

    @property
    def table_from_scene(self) -> np.ndarray:
        return np.linalg.inv(self.world_from_table) @ self.cameras[self.scene_name].mount_from_camera

    @property
    def top_camera(self) -> Camera:
        return self.cameras[self.top_name]

    @property
    def knows_table(self) -> bool:
        """Training may assume a table at z = 0. A robot may not."""
        return "height" in self.table.model_fields_set

    def as_trained(self) -> dict[str, Any]:
        """Returns the values that training depends on."""
        camera = self.top_camera.model_dump(mode="json", include={"depth", "intrinsics", "world_from_camera"})
        shared = self.model_dump(mode="json", include={"table", "workspace", "fingertips", "tallest_object"})
        return {"camera": camera} | shared

    @property
    def world_from_table(self) -> np.ndarray:
        """The table frame has its origin on the surface at the workspace's centre, z along the normal."""
        z = np.array(self.table.normal) / np.linalg.norm(self.table.normal)
        y = np.cross(z, [1.0, 0.0, 0.0])
        y /= np.linalg.norm(y)
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([np.cross(y, z), y, z, [*self.workspace.centre, self.table.height]])
        return matrix

    @property
    def table_from_camera(self) -> np.ndarray:
        return np.linalg.inv(self.world_from_table) @ self.top_camera.mount_from_camera

    def check_view(self, scene: bool = False) -> None:
        """Raises an `InputError` unless the top or the `scene` camera is calibrated, and sees the whole workspace."""
        name, steepest = (self.scene_name, 75) if scene else (self.top_name, 50)
        if not self.cameras[name].is_calibrated:
            raise InputError(f"camera '{name}' is not calibrated. Run `aric calibrate --camera={name}` on this cell.")
        lens, pose = self.cameras[name].lens, self.table_from_scene if scene else self.table_from_camera
        position = pose[:3, 3]
        if scene and not self.cameras[name].depth:
            raise InputError(f"camera '{name}' has no depth, which demonstrations need. Set scene_camera to another.")
        if not scene and not self.tallest_object + 0.1 <= position[2] <= 5:
            raise InputError(
                f"camera '{name}' is {position[2]:.3g} m above the table; it must be at least 0.1 m above "
                "tallest_object, and at most 5 m up."
            )
        if np.linalg.norm(position[:2]) > np.tan(np.radians(steepest)) * position[2]:
            raise InputError(f"camera '{name}' sees the workspace from more than {steepest} degrees off the vertical.")
        corners = np.array([[x, y, 0] for x in (-0.5, 0.5) for y in (-0.5, 0.5)]) * [*self.workspace.size, 0]
        x, y, z = ((corners - position) @ pose[:3, :3]).T
        u, v = lens.fl_x * x + lens.cx * z, lens.fl_y * y + lens.cy * z
        if not np.all((z > 0) & (u >= 0) & (u <= lens.w * z) & (v >= 0) & (v <= lens.h * z)):
            raise InputError(
                f"camera '{name}' does not see the whole workspace. Check the workspace, the camera's intrinsics, and "
                "that world_from_camera uses OpenCV axes (z forward)."
            )


def cell_path(cell: PathLike) -> Path:
    """The name "virtual" stands for the cell file that ships with aric."""
    return CONFIGS / "cells" / "virtual.yaml" if cell == "virtual" else absolute(cell)


def read_cell(cell: PathLike) -> Cell:
    """Reads a cell file, which may still lack its calibration."""
    return read_document(Cell, cell_path(cell))


def load_cell(cell: PathLike = "virtual", scene: bool = False) -> Cell:
    """Reads a cell file that is ready for push policies or, with `scene`, for demonstrations."""
    loaded = read_cell(cell)
    try:
        loaded.check_view(scene)
    except InputError as error:
        raise InputError(f"{cell_path(cell)}: {error}") from None
    return loaded
