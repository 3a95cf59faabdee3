"""A cell's camera: which device it is, and its calibration."""

from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from aric_jax.formats.errors import InputError
from aric_jax.formats.schema import ANY_CASE, Count, Positive, Section, metres

Row = tuple[float, float, float, float]


def _rigid(rows: tuple[Row, ...]) -> tuple[Row, ...]:
    matrix = np.array(rows)
    rotation = matrix[:3, :3]
    if not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise ValueError("the last row must be 0, 0, 0, 1 (is the matrix transposed?)")
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=5e-3) or np.linalg.det(rotation) < 0:
        raise ValueError("the upper left 3x3 block is not a rotation")
    return rows


Rigid = Annotated[tuple[Row, Row, Row, Row], pydantic.AfterValidator(_rigid)]
Extent = Annotated[float, metres(0.005, 0.5)]


class Intrinsics(Section):
    """In pixels, under the key names of nerfstudio's `transforms.json`. Pixel centres lie at +0.5."""

    w: Count
    h: Count
    fl_x: Positive
    fl_y: Positive
    cx: float
    cy: float

    @classmethod
    def from_opencv(cls, matrix: np.ndarray, width: int, height: int) -> Self:
        (fl_x, _, cx), (_, fl_y, cy), _ = matrix.tolist()
        return cls(w=width, h=height, fl_x=fl_x, fl_y=fl_y, cx=cx + 0.5, cy=cy + 0.5)

    @property
    def opencv(self) -> np.ndarray:
        """The camera matrix for OpenCV, whose pixel centres lie at whole numbers."""
        return np.array([[self.fl_x, 0, self.cx - 0.5], [0, self.fl_y, self.cy - 0.5], [0, 0, 1]])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Returns the (..., 2) column and row of points in the camera's frame, with pixel centres at whole numbers."""
        return points[..., :2] / points[..., 2:] * [self.fl_x, self.fl_y] + [self.cx - 0.5, self.cy - 0.5]

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `project`, at a depth of one."""
        return np.insert((pixels + 0.5 - [self.cx, self.cy]) / [self.fl_x, self.fl_y], 2, 1, axis=-1)


class Camera(Section):
    """Axes are OpenCV's: x right, y down, z forward. `aric calibrate` fills in the lens and the pose."""

    mount: Annotated[Literal["fixed", "wrist"], ANY_CASE] = "fixed"
    driver: Annotated[Literal["realsense", "kinect", "opencv", "virtual"], ANY_CASE] | None = None
    device: pydantic.StrictStr | pydantic.StrictInt | None = None
    """A serial number or, for `opencv`, an index, a path or a URL. By default, the only one that is plugged in."""
    resolution: tuple[Count, Count] | None = None
    """Width and height to ask for. By default that of `intrinsics`, or else the driver's."""
    depth: bool = True
    housing: tuple[Extent, Extent, Extent] = (0.16, 0.05, 0.05)
    """A box that holds the camera, along its axes. The lens is at the centre of its front."""
    intrinsics: Intrinsics | None = None
    distortion: tuple[float, ...] = ()
    """OpenCV's k1, k2, p1, p2, and perhaps k3, or k3 to k6."""
    world_from_camera: Rigid | None = None
    flange_from_camera: Rigid | None = None
    table_picture: str | None = None
    """A file beside the cell file that shows the table as this camera saw it when it was calibrated."""

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.flange_from_camera if self.mount == "fixed" else self.world_from_camera:
            raise ValueError(f"the pose of a {self.mount} camera is called {self.pose_key}")
        if len(self.distortion) not in (0, 4, 5, 8):
            raise ValueError("distortion must hold 4, 5 or 8 numbers")
        if self.flange_from_camera and np.linalg.norm(np.array(self.flange_from_camera)[:3, 3]) > 0.6:
            raise ValueError("flange_from_camera puts it over 0.6 m from the flange; lengths are in metres")
        return self

    @property
    def pose_key(self) -> str:
        return "world_from_camera" if self.mount == "fixed" else "flange_from_camera"

    @property
    def is_calibrated(self) -> bool:
        return self.intrinsics is not None and getattr(self, self.pose_key) is not None

    @property
    def lens(self) -> Intrinsics:
        if self.intrinsics is None:
            raise InputError("a camera has no intrinsics. Run `aric calibrate` for it.")
        return self.intrinsics

    @property
    def mount_from_camera(self) -> np.ndarray:
        """From the world for a fixed camera, and from the flange for one on the wrist."""
        if (rows := getattr(self, self.pose_key)) is None:
            raise InputError(f"a camera has no {self.pose_key}. Run `aric calibrate` for it.")
        return np.array(rows)

    def pose(self, world_from_flange: np.ndarray) -> np.ndarray:
        """Returns `world_from_camera` for either mount."""
        return self.mount_from_camera if self.mount == "fixed" else world_from_flange @ self.mount_from_camera
