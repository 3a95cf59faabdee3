"""`aric scene`: from demonstrations to a simulated scene that replays them. It joins perception and simulation."""

import dataclasses
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from aric_jax.assets.casting import make_cast
from aric_jax.demos import scene as scenes
from aric_jax.demos.decompose import decompose
from aric_jax.demos.film import Comparison
from aric_jax.demos.keys import Track
from aric_jax.demos.recorded import Recording, open_recording
from aric_jax.demos.refine import Refiner, Replay, resting
from aric_jax.formats import transforms
from aric_jax.formats.asset import copy_asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, atomic_folder, check_replaceable
from aric_jax.formats.skills import SkillTask
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.learn.skills.config import load_skill_config
from aric_jax.reward.labeller import GeometricLabeller
from aric_jax.tasks.skill_env import SkillEnv
from aric_launch.pipelines.recognition import Recognised, recognise
from aric_launch.pipelines.vlms import open_vlm
from aric_perception import models

VIDEO = "replay.mp4"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Built:
    replayed: int
    episodes: int
    failures: list[dict[str, Any]]
    """The `episode`, counted from 0, and the `reason` of each that does not replay."""
    objects: list[dict[str, Any]]
    """Each `role`, with the `asset` that was retrieved for it and its `score`."""
    others: list[str]
    labeller: str
    path: Path
    video: Path
    wall_seconds: float


def build_scene(
    demos: PathLike,
    config: PathLike,
    out: PathLike,
    library: PathLike | None = None,
    cell: PathLike | None = None,
    columns: PathLike | None = None,
    poses: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    sam: str = models.SAM,
    started: float | None = None,
) -> Built:
    """Finds the objects in each demonstration's first frame, and refines their poses until it replays.

    Args:
        demos: a LeRobot v3 data set.
        config: a preset's name, or a task file.
        out: the scene folder to make.
        library: a folder of asset folders; by default, the built-in objects.
        cell: a cell file; by default, that of the recording.
        columns: a file that names the columns of a data set from elsewhere.
        poses: a folder of FoundationPose's or SAM-6D's files, as EPISODE/ROLE.txt or .json, to start from.
        overrides: config values by dotted name.
        overwrite: replaces a scene that is already at `out`.
        sam: a SAM 2 model's name on Hugging Face, or its folder.
        started: the `time.time()` from which `wall_seconds` count; by default, now.
    """
    began, folder, settings = time.time(), absolute(out), load_skill_config(config, overrides)
    check_replaceable(folder, scenes.MARKER, overwrite)
    enable_compile_cache()
    recording, task = open_recording(demos, cell, columns), settings.task
    if not task.skills:
        if settings.vlm is None:
            raise InputError(
                f"--config={config} has no task.skills, and no `vlm` that could take them from its sentence."
            )
        task = decompose(task, next(recording.frames(0))[0], open_vlm(settings.vlm))
        plan = (f"{step.skill}({', '.join(filter(None, (step.object, step.target)))})" for step in task.skills)
        _log.info("The VLM's skills: %s", ", ".join(plan))
    tracks = [recording.track(episode) for episode in range(len(recording.dataset))]
    seen = recognise(recording, tracks, task, library, poses, sam)
    env = simulation(recording, task, seen)
    refiner = Refiner(env, labeller := GeometricLabeller(task, env.hand, env.cast))
    replays = [
        estimate if isinstance(estimate, str) else refiner.refine(track, body_poses(env, estimate))
        for track, estimate in zip(tqdm(tracks, "Replaying", leave=False, disable=None), seen.estimates, strict=True)
    ]
    outcomes = [_outcome(env, *each) for each in zip(tracks, seen.estimates, replays, strict=True)]
    failures = [{"episode": index, "reason": each.reason} for index, each in enumerate(outcomes) if each.reason]
    for failure in failures:
        _log.warning("Episode %(episode)d does not replay: %(reason)s.", failure)
    roles = {
        name: scenes.Match(asset=asset.properties.name, score=score, down=down.tolist())
        for name, asset, score, down in zip(task.cast, seen.assets, seen.scores, env.cast.downs, strict=True)
    }
    record = scenes.Record(
        task=task, cell=recording.cell, labeller=labeller.name, reduction=scenes.reduction(recording.cell),
        roles=roles, others=tuple(seen.others), episodes=tuple(outcomes),
    )  # fmt: skip
    with atomic_folder(folder) as scratch:
        _write(scratch, record, env, recording, tracks, seen.estimates, replays)
    objects = [{"role": name, "asset": each.asset, "score": each.score} for name, each in roles.items()]
    counts = len(tracks) - len(failures), len(tracks)
    return Built(
        *counts, failures, objects, seen.others, labeller.name, folder, folder / VIDEO, time.time() - (started or began)
    )


def simulation(recording: Recording, task: SkillTask, seen: Recognised) -> SkillEnv:
    """Each object starts as it lay in most demonstrations."""
    estimates, downs = [each for each in seen.estimates if not isinstance(each, str)], []
    for role, asset in enumerate(seen.assets):
        lay = np.array([resting(asset, each[role] @ asset.collision.asset_from_body)[1] for each in estimates])
        downs.append(lay[(lay @ lay.T > 0.9).sum(axis=1).argmax()])
    return SkillEnv(task, recording.cell, make_cast(task, seen.assets, np.array(downs)))


def body_poses(env: SkillEnv, table_from_asset: np.ndarray) -> np.ndarray:
    frames = np.array([asset.collision.asset_from_body for asset in env.cast.bodies[: len(table_from_asset)]])
    return transforms.to_pose(table_from_asset @ frames)


def _outcome(env: SkillEnv, track: Track, estimate: np.ndarray | str, replay: Replay | str) -> scenes.Outcome:
    if isinstance(replay, str) or isinstance(estimate, str):
        return scenes.Outcome(replayed=False, reason=str(replay), steps=len(track.closed))
    moved, turned = transforms.separation(*map(transforms.from_pose, (body_poses(env, estimate), replay.poses)))
    return scenes.Outcome(
        replayed=replay.reason is None,
        reason=replay.reason,
        steps=len(track.closed),
        moved=moved.max(),
        turned=turned.max(),
    )


def _write(
    folder: Path,
    record: scenes.Record,
    env: SkillEnv,
    recording: Recording,
    tracks: Sequence[Track],
    estimates: Sequence[np.ndarray | str],
    replays: Sequence[Replay | str],
) -> None:
    for index, asset in enumerate(env.cast.wholes):
        copy_asset(asset, folder / "objects" / str(index))
    (folder / "episodes").mkdir()
    snapshot = jax.jit(env.engine.layout.snapshot)
    with Comparison(folder / VIDEO, env, record.reduction) as film:
        for episode, (track, replay) in enumerate(
            zip(tqdm(tracks, "Writing", leave=False, disable=None), replays, strict=True)
        ):
            moments = [] if isinstance(replay, str) else [snapshot(each) for each in replay.states.motion.qpos]
            moments = jax.device_get(moments[: len(track.closed) + 1])
            estimate = np.zeros((0, 7)) if isinstance(seen := estimates[episode], str) else body_poses(env, seen)
            fields = (np.array([each[field] for each in moments], np.float32) for field in range(3))
            np.savez(
                folder / "episodes" / f"{episode}.npz", **scenes.Demonstration(*track, estimate, *fields)._asdict()
            )
            frames = scenes.write_frames(
                folder / "episodes" / f"{episode}.zip", recording.frames(episode), record.reduction
            )
            for step, picture in enumerate(frames):
                film.add(
                    picture,
                    moments[step] if moments else None,
                    f"{episode}: {record.episodes[episode].reason or 'replayed'}",
                )
    (folder / scenes.MARKER).write_text(record.model_dump_json(indent=2, exclude_unset=True), encoding="utf-8")
