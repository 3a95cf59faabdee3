"""`aric bench success`: how often `push_to_goal` succeeds after two minutes of training, beside its yardsticks."""

import functools
import shutil
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from aric_benchmarks.bench import Bench, run_aric
from aric_benchmarks.scripted import ScriptedHead
from aric_jax.formats.cell import load_cell
from aric_jax.learn.config import load_config
from aric_jax.learn.rollout import Rollout
from aric_jax.learn.scores import EVALUATION, VALIDATION, Score, score
from aric_jax.learn.trainer import Trainer
from aric_jax.tasks.env import PushEnv

_SECONDS = 120
_EPISODES = 2000
_MJX_STEPS = 40_000


def run(bench: Bench) -> dict[str, Any]:
    seeds = [
        bench.row(
            f"success-{seed}",
            functools.partial(_trained, bench, f"seed{seed}", f"--seed={seed}", f"--max_seconds={_SECONDS}"),
        )
        for seed in range(3)
    ]
    on_mjx = ("--physics=mjx", f"--config.training.steps={_MJX_STEPS}")
    return {
        "success_rate": statistics.median(row["success_rate"] for row in seeds),
        "seeds": seeds,
        "seed_0_on_mjx": bench.row("success-0-on-mjx", lambda: _evaluated(_workdir(bench, "seed0"), "mjx")),
        "trained_on_mjx": bench.row("success-mjx", lambda: _trained(bench, "mjx", *on_mjx)),
        **bench.row("success-yardsticks", lambda: _yardsticks(bench)),
    }


def _workdir(bench: Bench, name: str) -> Path:
    return bench.out / "runs" / f"success-{name}"


def _trained(bench: Bench, name: str, *flags: str) -> dict[str, Any]:
    workdir = _workdir(bench, name)
    shutil.rmtree(workdir, ignore_errors=True)  # an interrupted row starts again, or its time would mean nothing
    summary = run_aric("train", "--config=push_to_goal", f"--workdir={workdir}", bench.objects_flag(), *flags)
    cost = {key: summary[key] for key in ("wall_seconds", "env_steps", "peak_megabytes")}
    return _evaluated(workdir, summary["physics"]) | cost


def _evaluated(workdir: Path, physics: str) -> dict[str, Any]:
    return _brief(run_aric("eval", f"--policy={workdir}", f"--episodes={_EPISODES}", f"--physics={physics}"))


def _brief(result: dict[str, Any]) -> dict[str, Any]:
    return {key: result[key] for key in ("success_rate", "episodes", "ci95", "mean_pushes", "diverged")}


def _yardsticks(bench: Bench) -> dict[str, Any]:
    config = load_config()
    env = PushEnv(config, load_cell(), bench.assets())
    trainer = Trainer(config, env)
    untrained = score(trainer.rollout, trainer.fresh().agent.averaged_actor, _EPISODES, EVALUATION, seed=0)
    rollout = Rollout(env, ScriptedHead(env.pushing), config.training.environments)

    def scripted(run_up: float, purpose: int) -> Score:
        return score(rollout, np.float32(run_up), _EPISODES, purpose, seed=0)

    best = max((0.002, 0.01, 0.018, 0.026), key=lambda run_up: scripted(run_up, VALIDATION).success_rate)
    return {
        "untrained": _brief(vars(untrained)),
        "scripted": _brief(vars(scripted(best, EVALUATION))) | {"run_up": best},
    }
