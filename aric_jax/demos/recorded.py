"""Recorded demonstrations, in the table frame and at aric's rate, whatever data set they came from."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from aric_jax.demos.keys import Track
from aric_jax.formats import demonstrations, transforms
from aric_jax.formats.cell import Cell, load_cell
from aric_jax.formats.demonstrations import Columns, Motion, Values
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.lerobot import Dataset
from aric_jax.formats.schema import read_document
from aric_jax.formats.skills import RATE
from aric_jax.sim import kinematics, robot_shapes
from aric_jax.sim.hand import to_hand

MOST_STEPS = 3000

_MOVED = 0.004  # a change of the opening that is no noise
_WIDE_OPEN = 0.9


def closings(widths: np.ndarray) -> np.ndarray:
    """Tells from the opening when the fingers were told to close."""
    closed, extreme, turned = np.zeros(len(widths), bool), widths[0], 0
    state = widths[0] < _WIDE_OPEN * robot_shapes.STROKE
    closed[:] = state
    for index, width in enumerate(widths):
        away = (width - extreme) * (1 if state else -1)
        if away > _MOVED:
            state = not state
            closed[turned:] = state
        if away > _MOVED or away <= _MOVED / 8:
            extreme, turned = (width if away < 0 or away > _MOVED else extreme), index
    return closed


@dataclasses.dataclass(frozen=True)
class Recording:
    dataset: Dataset
    columns: Columns
    cell: Cell

    def _kept(self, frames: int) -> np.ndarray:
        steps = int((frames - 1) / self.dataset.fps * RATE + 1e-6) + 1
        return np.round(np.arange(steps) * self.dataset.fps / RATE).astype(int)

    def _values(self, values: Values, episode: int, count: int) -> np.ndarray:
        table, names = self.dataset.numbers(values.column, episode), self.dataset.feature(values.column).get("names")
        names = [str(name) for name in (next(iter(names.values())) if isinstance(names, dict) else names or ())]
        places = []
        for place in range(table.shape[1]) if values.at is None else values.at:
            if isinstance(place, str) and place not in names:
                raise InputError(f"'{values.column}' has no value '{place}'. {suggestion(place, names)}")
            places.append(names.index(place) if isinstance(place, str) else place)
        if len(places) != count or not all(0 <= place < table.shape[1] for place in places):
            raise InputError(f"`at` must pick {count} of the {table.shape[1]} values of '{values.column}'.")
        return table[:, places] * values.scale

    def _motion(self, motion: Motion, episode: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns hands, and how far open the gripper is, from 0 to 1."""
        length = self.cell.robot.hand_length
        if motion.joints:
            poses, beyond = kinematics.forward(self._values(motion.joints, episode, 6)), length
        else:
            assert motion.position and motion.rotation
            kind = motion.rotation_kind
            values = self._values(motion.rotation, episode, 3 if kind in ("rotvec", "rpy") else 4)
            if values.shape[1] == 4 and not np.allclose(np.linalg.norm(values, axis=1), 1, atol=0.05):
                raise InputError(f"`rotation` picks no unit quaternion from '{motion.rotation.column}'.")
            if kind in ("rotvec", "rpy"):
                turns = Rotation.from_rotvec(values) if kind == "rotvec" else Rotation.from_euler("xyz", values)
            else:
                turns = Rotation.from_quat(values, scalar_first=kind == "wxyz")
            poses = transforms.rigid(turns.as_matrix(), self._values(motion.position, episode, 3))
            beyond = 0 if self.columns.tcp is None else length - self.columns.tcp
        hands = to_hand(
            transforms.inverse(self.cell.world_from_table) @ poses @ transforms.rigid(position=(0, 0, beyond))
        )
        if np.abs(hands[:, :3]).max() > 2 or hands[:, 2].min() < -0.03:
            raise InputError(
                f"{self.dataset.root}: in episode {episode} the fingertips are under the table, or metres from it. "
                "Check the cell, and the columns' `scale` and `tcp`."
            )
        hands[:, 3:] = np.unwrap(hands[:, 3:], axis=0)
        gripper = motion.gripper
        return hands, (
            (self._values(gripper, episode, 1)[:, 0] - gripper.closed) / (gripper.open - gripper.closed)
        ).clip(0, 1)

    def track(self, episode: int) -> Track:
        hands, opening = self._motion(self.columns.state, episode)
        if not RATE <= len(kept := self._kept(len(hands))) <= MOST_STEPS:
            raise InputError(f"episode {episode} lasts {len(kept) / RATE:g} s; it must last 1 to {MOST_STEPS // RATE}.")
        following, widths = np.append(kept[1:], len(hands) - 1), robot_shapes.STROKE * opening[kept]
        if self.columns.action is None:
            return Track(hands[kept], widths, hands[following], closings(widths))
        targets, wanted = self._motion(self.columns.action, episode)
        targets[:, 3:] += 2 * np.pi * np.round((hands[0, 3:] - targets[0, 3:]) / (2 * np.pi))
        last = np.append(np.maximum(kept[1:] - 1, kept[:-1]), len(hands) - 1)
        return Track(hands[kept], widths, targets[last], wanted[kept] < 0.5)

    def frames(self, episode: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the RGB and the depth of each step."""
        kept = np.bincount(self._kept(len(self.dataset.numbers(self.columns.state.gripper.column, episode))))
        rgbs = self.dataset.images(self.columns.rgb, episode)
        depths = self.dataset.images(self.columns.depth, episode, self.columns.depth_unit, depth=True)
        lens = self.cell.cameras[self.cell.scene_name].lens
        for times, rgb, depth in zip(kept, rgbs, depths, strict=False):
            if rgb.shape[:2] != (lens.h, lens.w) or depth.shape != (lens.h, lens.w):
                raise InputError(
                    f"{self.dataset.root} has images of {rgb.shape} and depth of {depth.shape}; camera "
                    f"'{self.cell.scene_name}' was calibrated at {lens.h} rows and {lens.w} columns."
                )
            yield from [(rgb, depth)] * times


def open_recording(demos: PathLike, cell: PathLike | None = None, columns: PathLike | None = None) -> Recording:
    """By default the cell is that in which it was recorded."""
    root: Path = absolute(demos)
    dataset, notes = Dataset(root), demonstrations.read_notes(root)
    if notes is None and (columns is None or cell is None):
        raise InputError(f"{root} was not made by `aric record`. Name its columns with --columns, and give its --cell.")
    settings = notes.cell if notes and cell is None else load_cell(cell or "virtual", scene=True)
    return Recording(
        dataset, demonstrations.OWN if columns is None else read_document(Columns, absolute(columns)), settings
    )
