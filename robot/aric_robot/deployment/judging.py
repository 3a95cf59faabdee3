"""Judges an episode from the camera, by the task's own test."""

import functools
from typing import NamedTuple

import cv2
import jax
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.tasks.scrubbing import Scrubbing
from aric_jax.tasks.task import Task, make_scene
from aric_robot.deployment import tracking
from aric_robot.deployment.views import Look

_DOUBT = {True: 0.007, False: 0.012}
"""How far a position may be off, for an object that is recognised and for one that is not."""
_TURN_DOUBT = 0.12
_AROUND = np.array([[0, 0], *((np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4)])
_BLOCK_SLOTS = 256
_TOPPLED = 0.25


class Ruling(NamedTuple):
    success: bool
    surely_success: bool
    """Even if the calibration is a little off."""
    surely_failure: bool


class CameraJudge:
    def __init__(self, task: Task, workspace: np.ndarray, assets: list[Asset]):
        self._task = task
        self._block_radius = min(min(asset.properties.extents) for asset in assets) / 2
        scene_of = functools.partial(make_scene, workspace=workspace)
        judge = jax.vmap(lambda *scene: task.judge(scene_of(*scene)), in_axes=(None, 0, None, None))
        self._judge = jax.jit(judge)
        self.reset()

    def reset(self) -> None:
        self._start: np.ndarray | None = None
        self._surface: np.ndarray | None = None
        self._turn = self._tip = 0.0

    def __call__(self, look: Look, goal: np.ndarray) -> Ruling:
        if not look.target.any():
            swept = isinstance(self._task, Scrubbing)
            return Ruling(swept, swept, not swept)
        poses = self._blocks(look, goal) if isinstance(self._task, Scrubbing) else self._objects(look)
        slots = np.arange(_BLOCK_SLOTS if isinstance(self._task, Scrubbing) else self._task.slots)
        present, poses = np.where(slots < len(poses), 0, -1), poses[slots % len(poses)]
        self._start = poses if self._start is None else self._start
        shaken = np.tile(poses, (len(_AROUND), 1, 1))
        moved = slice(0, 1) if self._task.marks_target else slice(None)
        shaken[:, moved, :2] += _DOUBT[bool(look.matches) or isinstance(self._task, Scrubbing)] * _AROUND[:, None]
        if self._task.marks_target:
            shaken[:, 0, 3:] = self._orientation(self._turn + _TURN_DOUBT * _AROUND[:, 0])
        success, failure = jax.device_get(self._judge(present, shaken, self._start, goal))
        return Ruling(bool(success[0] and not failure[0]), bool(success.all()), bool(failure.all()))

    def _orientation(self, turn: np.ndarray | float) -> np.ndarray:
        return transforms.to_pose(transforms.turned("z", turn) @ transforms.turned("x", self._tip))[..., 3:]

    def _objects(self, look: Look) -> np.ndarray:
        """Returns the (objects, 7) poses of the target and then its nearest neighbours."""
        surface = tracking.top_surface(look.sight, look.target)
        if self._surface is not None and not (look.matches and self._task.slots == 1):
            heights = np.percentile(self._surface[:, 2], 95), np.percentile(surface[:, 2], 95)
            self._tip = np.pi / 2 if np.ptp(heights) > _TOPPLED * max(heights) + 0.004 else self._tip
            self._turn += tracking.turn_between(self._surface, surface)
        self._surface = surface
        pose = np.array([*surface[:, :3].mean(axis=0) * [1, 1, 0.5], *self._orientation(self._turn)])
        if look.table_from_body is not None:
            known = transforms.to_pose(look.table_from_body)
            pose = known if self._task.slots == 1 else np.array([*known[:3], *pose[3:]])
        others = tracking.blobs(look.sight, look.others) if self._task.slots > 1 else []
        centres = [tracking.top_surface(look.sight, blob)[:, :3].mean(axis=0) for blob in others]
        centres.sort(key=lambda centre: float(np.linalg.norm(centre[:2] - pose[:2])))
        return np.array([pose, *([*centre, 1, 0, 0, 0] for centre in centres)])

    def _blocks(self, look: Look, goal: np.ndarray) -> np.ndarray:
        """Touching blocks cannot be told apart, so every point that could be a block's centre stands for one."""
        pixel = 0.002
        cells = np.floor(look.sight.points(look.target)[:, :2] / pixel).astype(int)
        corner = cells.min(axis=0) - 4
        covered = np.zeros(cells.max(axis=0) - corner + 5, np.uint8)
        covered[tuple((cells - corner).T)] = 1
        covered = cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        depth = cv2.distanceTransform(covered, cv2.DIST_L2, 5) * pixel
        cores = (np.argwhere(depth >= min(0.85 * self._block_radius, depth.max())) + corner + 0.5) * pixel
        cores = cores[np.argsort(np.abs(cores - goal).max(axis=1))[:_BLOCK_SLOTS]]
        return np.hstack([cores, np.tile([self._block_radius, 1, 0, 0, 0], (len(cores), 1))])
