"""Videos of a policy at work."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import atomic_file
from aric_jax.formats.video import video_writer
from aric_jax.learn.head import Params
from aric_jax.learn.rollout import Rollout
from aric_jax.learn.scores import EVALUATION, episode_key, play
from aric_jax.sim import rotations
from aric_jax.sim.stage import SHAPE, Stage
from aric_jax.tasks.env import PushEnv

EPISODES = 4
_FRAMES_PER_SECOND = 12.5
_SUFFIXES = (".mp4", ".gif", ".webp")
_HOVER = 0.05
_MOST_SETTLING_FRAMES = 8

_to_table = jax.jit(rotations.move)


def usual_seconds(env: PushEnv) -> float:
    """How long to allow for recording and writing a film, on a small machine."""
    return 3.5 + 1.5 * env.task.slots


def record(rollout: Rollout, actor: Params, seed: int) -> list[Image.Image]:
    """Returns frames that show, side by side, the first episodes of an evaluation with this seed."""
    count = min(EPISODES, rollout.environments)
    episodes: list[list[Any]] = [[] for _ in range(count)]
    for runner, step, active in play(rollout, actor, episode_key(EVALUATION, seed), count):
        batch = jax.device_get((runner.episodes, step))
        for index in np.flatnonzero(active):
            episodes[index].append(jax.tree.map(lambda leaf, index=index: leaf[index], batch))

    env = rollout.env
    assets = np.array([steps[0][0].state.objects.asset for steps in episodes])
    used = np.unique(assets[assets >= 0])
    stage = Stage([env.assets[index] for index in used], env.pushing.pusher, env.workspace)
    shapes = np.column_stack([np.where(assets >= 0, np.searchsorted(used, assets), -1), np.full(count, len(used))])
    clips = [list(_clip(env, stage, *pair)) for pair in zip(shapes, episodes, strict=True)]
    frames = []
    for moment in range(max(map(len, clips)) + int(_FRAMES_PER_SECOND)):
        frames.append(Image.new("RGB", (count * SHAPE[1], SHAPE[0])))
        for column, clip in enumerate(clips):
            frames[-1].paste(clip[min(moment, len(clip) - 1)], (column * SHAPE[1], 0))
    return frames


def _clip(env: PushEnv, stage: Stage, shapes: np.ndarray, steps: list[Any]) -> Iterator[Image.Image]:
    table = stage.table(steps[0][0].state.goal + env.task.goal_outline())

    def picture(episode: Any, poses: np.ndarray, caption: str) -> Image.Image:
        image = stage.draw(table, shapes, poses.astype(np.float32))
        image.paste(Image.fromarray(inset(episode.observation.image)).resize((64, 64)), (SHAPE[1] - 68, 4))
        ImageDraw.Draw(image).text((8, 6), caption, (29, 35, 43), font_size=14)
        return image

    for number, ((before, _), (_, step)) in enumerate(itertools.pairwise(steps), start=1):
        for poses in _motion(env, step):
            yield picture(before, poses, f"push {number}" + ", refused" * bool(step.plan.refused))
    end, step = steps[-1]
    away = np.vstack([end.state.objects.pose, [0, 0, 5, 1, 0, 0, 0]])
    yield picture(end, away, f"{'success' if step.result.success else 'failure'} after {len(steps) - 1}")


def inset(image: np.ndarray) -> np.ndarray:
    """Whitens a marked target."""
    return (
        image[..., :3] if image.shape[2] == 3 else np.where(image[..., 3:4], 128 + image[..., :3] // 2, image[..., :3])
    )


def _motion(env: PushEnv, step: Any) -> Iterator[np.ndarray]:
    """Yields the poses of the objects and then the pusher, in the table frame, leg by leg."""
    stroke, path = step.plan.stroke, step.outcome.path
    push, start, skipped = step.plan.push, stroke.objects.pose, env.legs - stroke.legs
    moments = [(start, 0, _HOVER * share) for share in (2, 1, 1, 1, 1)[: 5 if step.plan.refused else 2]]
    if not step.plan.refused and not step.result.diverged:
        for leg in range(env.legs + 1):
            moments.append((path[leg - skipped - 1] if leg > skipped else start, stroke.end * leg / env.legs, 0))
        settling = path[stroke.legs :]
        moving = int((np.abs(settling - settling[-1]).max(axis=(1, 2)) > 1e-3).sum())
        for frame, leg in enumerate(np.linspace(0, moving, min(moving + 1, _MOST_SETTLING_FRAMES)).astype(int)):
            moments.append((settling[leg], stroke.end, _HOVER * (frame + 1)))
    for poses, along, lift in moments:
        yield np.asarray(_to_table(np.vstack([poses, [along, 0, lift, 1, 0, 0, 0]]), push[:2], push[2]))


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise InputError(f"--video={path} must be a file that ends in one of {', '.join(_SUFFIXES)}.")


def write_video(frames: list[Image.Image], path: Path, rate: float = _FRAMES_PER_SECOND) -> None:
    with atomic_file(path) as scratch:
        if path.suffix.lower() == ".mp4":
            with video_writer(scratch, frames[0].size, rate) as add:
                for frame in frames:
                    add(np.asarray(frame))
            return
        if path.suffix.lower() == ".gif":
            palette = frames[0].quantize(255)
            frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
        frames[0].save(
            scratch,
            save_all=True,
            append_images=frames[1:],
            duration=1000 / rate,
            loop=0,
            quality=85,
            method=0,
        )
