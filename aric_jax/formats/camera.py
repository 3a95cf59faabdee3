"""A calibrated pinhole camera."""

from typing import Annotated, Literal

import numpy as np
import pydantic

from aric_jax.formats.schema import Count, Positive, Section

Row = tuple[float, float, float, float]


class Intrinsics(Section):
    """In pixels, under the key names of nerfstudio's `transforms.json`. Pixel centres lie at +0.5."""

    w: Count
    h: Count
    fl_x: Positive
    fl_y: Positive
    cx: float
    cy: float


class Camera(Section):
    """A camera of a cell. Axes are OpenCV's: x right, y down, z forward."""

    mount: Annotated[Literal["fixed"], pydantic.BeforeValidator(lambda word: str(word).lower())] = "fixed"
    depth: bool = True
    intrinsics: Intrinsics
    world_from_camera: tuple[Row, Row, Row, Row]

    @pydantic.field_validator("world_from_camera")
    @classmethod
    def _rigid(cls, rows: tuple[Row, ...]) -> tuple[Row, ...]:
        matrix = np.array(rows)
        rotation = matrix[:3, :3]
        if not np.allclose(matrix[3], [0, 0, 0, 1]):
            raise ValueError("the last row must be 0, 0, 0, 1 (is the matrix transposed?)")
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=5e-3) or np.linalg.det(rotation) < 0:
            raise ValueError("the upper left 3x3 block is not a rotation")
        return rows
