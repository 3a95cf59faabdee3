"""`aric bench success`: how often `push_to_goal` succeeds within two minutes of training, beside its yardsticks."""

import functools
import shutil
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from aric_benchmarks.bench import Bench, run_aric
from aric_benchmarks.scripted import ScriptedHead
from aric_jax.formats.files import PathLike
from aric_jax.learn.config import load_config, make_env
from aric_jax.learn.rollout import Rollout
from aric_jax.learn.scores import EVALUATION, VALIDATION, score
from aric_jax.learn.trainer import Trainer

_SECONDS = 120
_EPISODES = 2000
_MJX_STEPS = 30_000


def run(bench: Bench) -> dict[str, Any]:
    task, objects = ("--config=push_to_goal", bench.objects_flag()), [asset.path for asset in bench.assets()]
    seeds = []
    for seed in range(3):
        flags = *task, f"--seed={seed}", f"--max_seconds={_SECONDS}"
        seeds.append(bench.row(f"success-{seed}", functools.partial(trained, bench, f"seed{seed}", _EPISODES, *flags)))
    on_mjx = *task, "--physics=mjx", f"--config.training.steps={_MJX_STEPS}"
    return {
        "success_rate": statistics.median(row["success_rate"] for row in seeds),
        "seeds": seeds,
        "seed_0_on_mjx": bench.row("success-0-on-mjx", lambda: evaluated(bench, "seed0", _EPISODES, "--physics=mjx")),
        "trained_on_mjx": bench.row("success-mjx", lambda: trained(bench, "mjx", _EPISODES, *on_mjx)),
        "untrained": bench.row("success-untrained", lambda: untrained("push_to_goal", objects, _EPISODES)),
        "scripted": bench.row("success-scripted", lambda: _scripted(objects)),
    }


def trained(bench: Bench, name: str, episodes: int, *flags: str) -> dict[str, Any]:
    """Trains a run from nothing, and evaluates it on the engine that it was trained on."""
    workdir = bench.out / "runs" / name
    shutil.rmtree(workdir, ignore_errors=True)  # an interrupted row starts again, or its time would mean nothing
    summary = run_aric("train", f"--workdir={workdir}", *flags)
    cost = {key: summary[key] for key in ("wall_seconds", "env_steps", "peak_megabytes")}
    return evaluated(bench, name, episodes, f"--physics={summary['physics']}") | cost


def evaluated(bench: Bench, name: str, episodes: int, *flags: str) -> dict[str, Any]:
    return _brief(run_aric("eval", f"--policy={bench.out / 'runs' / name}", f"--episodes={episodes}", *flags))


def untrained(preset: str, objects: Sequence[PathLike], episodes: int) -> dict[str, Any]:
    trainer = Trainer(load_config(preset), make_env(preset, objects))
    return _brief(vars(score(trainer.rollout, trainer.fresh().agent.averaged_actor, episodes, EVALUATION, seed=0)))


def _scripted(objects: Sequence[PathLike]) -> dict[str, Any]:
    env = make_env(objects=objects)
    rollout = Rollout(env, ScriptedHead(env.pushing), 128)
    run_ups = [np.float32(run_up) for run_up in (0.002, 0.01, 0.018, 0.026)]
    best = max(run_ups, key=lambda run_up: score(rollout, run_up, 512, VALIDATION, seed=0).success_rate)
    return _brief(vars(score(rollout, best, _EPISODES, EVALUATION, seed=0))) | {"run_up": float(best)}


def _brief(result: dict[str, Any]) -> dict[str, Any]:
    return {key: result[key] for key in ("success_rate", "episodes", "ci95", "mean_pushes", "diverged", "shapes")}
