"""A video of recorded frames beside their simulation."""

import contextlib
from pathlib import Path
from typing import Self

import jax
import numpy as np
from PIL import Image, ImageDraw

from aric_jax.formats.skills import RATE
from aric_jax.formats.video import video_writer
from aric_jax.sim.hand import Snapshot
from aric_jax.sim.scenery import Scenery, pinhole
from aric_jax.tasks.skill_env import SkillEnv

_NEAREST = 0.65  # of the camera's distance from the workspace's centre


class SceneCamera:
    """Draws moments for people, as the cell's scene camera would see them at a fraction of its resolution."""

    def __init__(self, env: SkillEnv, reduction: int):
        lens, pose = env.cell.cameras[env.cell.scene_name].lens, env.cell.table_from_scene
        self.shape, camera = (lens.h // reduction, lens.w // reduction), pinhole(lens, pose, 1 / reduction)
        self._scenery = Scenery.of(
            env.hand, env.cast, _NEAREST * float(np.linalg.norm(pose[:3, 3])) * reduction / lens.fl_x
        )
        self._draw = jax.jit(lambda scenery, now: scenery.picture(now, camera, self.shape))

    def __call__(self, now: Snapshot) -> np.ndarray:
        return np.asarray(self._draw(self._scenery, now))


class Comparison(contextlib.ExitStack):
    def __init__(self, path: Path, env: SkillEnv, reduction: int):
        super().__init__()
        self._path, self._camera = path, SceneCamera(env, reduction)

    def __enter__(self) -> Self:
        height, width = self._camera.shape
        self._add = self.enter_context(video_writer(self._path, (2 * width, height), RATE, quality=20))
        return self

    def add(self, recorded: np.ndarray, now: Snapshot | None, caption: str) -> None:
        picture = Image.fromarray(
            np.hstack([recorded, np.full_like(recorded, 230) if now is None else self._camera(now)])
        )
        ImageDraw.Draw(picture).text((recorded.shape[1] + 6, recorded.shape[0] - 16), caption, (30, 35, 45))
        self._add(np.asarray(picture))
