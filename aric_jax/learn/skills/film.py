"""Shows four episodes of a skill task side by side."""

from pathlib import Path

import numpy as np
from PIL import Image

from aric_jax.demos.film import SceneCamera
from aric_jax.demos.scene import reduction
from aric_jax.formats.skills import RATE
from aric_jax.learn.film import write_video
from aric_jax.learn.skills.episodes import Row
from aric_jax.learn.skills.shown import picked
from aric_jax.tasks.skill_env import SkillEnv

_BORDER = ((4, 4), (4, 4), (0, 0))


def write_film(env: SkillEnv, rows: Row, path: Path) -> None:
    camera, lengths = SceneCamera(env, reduction(env.cell)), np.asarray(rows.valid).sum(axis=0)[:4]
    films = [
        [camera(picked(rows.moment.now, (step, episode))) for step in range(length)]
        for episode, length in enumerate(lengths)
    ]
    frames = []
    for step in range(lengths.max()):
        tiles = [np.pad(each[min(step, len(each) - 1)], _BORDER, constant_values=255) for each in films]
        frames.append(Image.fromarray(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])))
    write_video(frames, path, RATE)
