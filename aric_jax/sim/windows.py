"""The parts of the scene camera's frame that a skill policy sees.

They show the workspace, the hand, and, where something is inserted, the detail around its tip.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell
from aric_jax.sim import render, rotations
from aric_jax.sim.scenery import pinhole

WIDE, CLOSE = (40, 64), (48, 48)

_CLOSE_SIDE, _DETAIL_SIDE, _BELOW_TIP = 0.24, 0.12, 0.025
_AROUND, _ABOVE = 0.03, 0.08


class Window(NamedTuple):
    corner: jax.Array  # (2,) in the frame
    step: jax.Array  # the frame's pixels for each of its own

    def camera(self, whole: render.Pinhole) -> render.Pinhole:
        return whole._replace(focal=whole.focal / self.step, centre=(whole.centre - self.corner) / self.step)

    def places(self, shape: tuple[int, int]) -> jax.Array:
        """Returns where in the frame each pixel's centre lies: (height, width, 2)."""
        return self.corner + self.step * (np.indices(shape, np.float32)[::-1].transpose(1, 2, 0) + 0.5)


class Images(NamedTuple):
    wide: jax.Array  # (40, 64, 3) from 0 to 1
    close: jax.Array  # (48, 48, 3)
    depth: jax.Array  # (48, 48) of the close-up; 0 is unknown. Only the feasibility predictor reads it.
    detail: jax.Array | None  # (48, 48, 3)

    @property
    def colours(self) -> list[jax.Array]:
        return [self.wide, self.close, *([] if self.detail is None else [self.detail])]


def project(camera: render.Pinhole, points: jax.Array) -> jax.Array:
    seen = rotations.compose(points - camera.position, camera.rotation)
    return seen[..., :2] / seen[..., 2:] * camera.focal + camera.centre


class Windows:
    def __init__(self, cell: Cell, reach: float | None = None):
        """`reach` is how far below the fingertips an inserted object ends."""
        self._reach, self.detail_pixel = reach, None if reach is None else _DETAIL_SIDE / CLOSE[0]
        self.lens, pose = cell.cameras[cell.scene_name].lens, cell.table_from_scene
        self.camera, self.distance = pinhole(self.lens, pose), float(np.linalg.norm(pose[:3, 3]))
        half = np.divide(cell.workspace.size, 2) + _AROUND
        corners = np.array(list(itertools.product((-half[0], half[0]), (-half[1], half[1]), (0, _ABOVE))))
        pixels = self.lens.project(transforms.apply(transforms.inverse(pose), corners)).clip(
            0, [self.lens.w, self.lens.h]
        )
        step = (np.ptp(pixels, axis=0) / WIDE[::-1]).max()
        middle = (pixels.min(axis=0) + pixels.max(axis=0)) / 2
        self.wide = Window(jnp.float32(middle - step * np.array(WIDE[::-1]) / 2), jnp.float32(step))
        self.wide_pixel, self.close_pixel = step * self.distance / self.lens.fl_x, _CLOSE_SIDE / CLOSE[0]
        """About how large a pixel is on what it shows, in metres."""

    def _below(self, hand: jax.Array, drop: float, side: float) -> Window:
        """It is placed by the calibration, and by where the robot says that its hand is."""
        focus = hand[:3] - np.array([0, 0, drop])
        step = side / CLOSE[0] * self.lens.fl_x / ((focus - self.camera.position) * self.camera.rotation[:, 2]).sum()
        return Window(project(self.camera, focus) - step * CLOSE[0] / 2, step)

    def close(self, hand: jax.Array) -> Window:
        return self._below(hand, _BELOW_TIP, _CLOSE_SIDE)

    def all(self, hand: jax.Array) -> list[tuple[Window, tuple[int, int]]]:
        """Returns each with its shape, in the order of `Images.colours`."""
        detail = [] if self._reach is None else [(self._below(hand, self._reach, _DETAIL_SIDE), CLOSE)]
        return [(self.wide, WIDE), (self.close(hand), CLOSE), *detail]

    def blank(self) -> Images:
        return self.cut(jnp.zeros((1, 1, 3)), jnp.zeros((1, 1)), jnp.zeros(6))

    def cut(self, rgb: jax.Array, depth: jax.Array, hand: jax.Array) -> Images:
        """Takes a frame of the scene camera, at its own resolution or a lower one."""
        scale = rgb.shape[1] / self.lens.w

        def sampled(image: jax.Array, places: jax.Array) -> jax.Array:
            columns, rows = jnp.moveaxis(jnp.floor(places * scale).astype(jnp.int32), -1, 0)
            return image[rows.clip(0, image.shape[0] - 1), columns.clip(0, image.shape[1] - 1)]

        def colours(window: Window, shape: tuple[int, int]) -> jax.Array:
            offsets = np.array(list(itertools.product((-0.3, -0.1, 0.1, 0.3), repeat=2)))[:, None, None]
            return sampled(rgb, window.places(shape) + window.step * offsets).mean(axis=0) / 255

        wide, close, *detail = (colours(*each) for each in self.all(hand))
        return Images(wide, close, sampled(depth, self.close(hand).places(CLOSE)), detail[0] if detail else None)
