"""`aric bench prism`: skill policies from five demonstrations, in simulation and in the virtual cell, and ablations."""

import functools
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from aric_benchmarks import rewards
from aric_benchmarks.bench import Bench, run_aric
from aric_benchmarks.replay import TASKS, built_scene
from aric_jax.formats.files import write_text
from aric_jax.learn.skills.bundle import read_policy
from aric_jax.learn.skills.policy import Gate, Observation, SkillPolicy

OWN_TASK = {
    "name": "mug_on_coaster",
    "sentence": "Put the mug on the coaster.",
    "roles": {"mug": {"object": "mug", "centre": [-0.1, 0]}, "coaster": {"object": "coaster", "centre": [0.1, 0]}},
    "skills": [
        {"skill": "pick", "object": "mug"},
        {"skill": "place", "object": "mug", "target": "coaster", "upright": True},
    ],
}
ABLATED = "stack_cans"
ABLATIONS = {
    "cloning_5": (5, ("retargeting_rounds=0", "rl_rounds=0")),
    "cloning_15": (15, ("retargeting_rounds=0", "rl_rounds=0", "feasibility=false")),
    "no_image": (5, ("image=false", "feasibility=false")),
    "no_retargeting": (5, ("retargeting_rounds=0",)),
    "no_rl": (5, ("rl_rounds=0",)),
    "no_co_training": (5, ("recorded_share=0",)),
}

_SIMULATED, _IN_CELL = 256, 40


def run(bench: Bench) -> dict[str, Any]:
    result: dict[str, Any] = {"tasks": {task: scored(bench, task, task) for task in TASKS}}
    result["more_seeds"] = [scored(bench, ABLATED, f"{ABLATED}-seed{seed}", f"--seed={seed}") for seed in (1, 2)]
    result["own_task"] = scored(bench, str(own_task(bench)), "mug_on_coaster")
    ablations = result["ablations"] = {"no_predictor": in_cell(bench, ABLATED, predictor=False)}
    for name, (shown, settings) in ABLATIONS.items():
        flags = (f"--config.training.{each}" for each in settings)
        ablations[name] = scored(bench, ABLATED, name, *flags, shown=shown, predictor=not name.startswith("cloning"))
    ablations["cloning_5_with_predictor"] = in_cell(bench, "cloning_5", predictor=True)
    scenes = {task: built_scene(bench, task)[0] for task in TASKS}
    result["reward"] = {
        task: bench.row(f"reward-{task}", functools.partial(rewards.agreement, workdir(bench, task), scene))
        for task, scene in scenes.items()
    }
    result["labels"] = bench.row(
        "labels", functools.partial(rewards.by_views, workdir(bench, ABLATED), scenes[ABLATED])
    )
    return result | {
        "step_milliseconds": bench.row("prism-step", functools.partial(step_time, workdir(bench, ABLATED)))
    }


def own_task(bench: Bench) -> Path:
    write_text(path := bench.out / "mug_on_coaster.yaml", yaml.safe_dump({"task": OWN_TASK}))
    return path


def workdir(bench: Bench, name: str) -> Path:
    return bench.out / "skill_runs" / name


def trained(bench: Bench, task: str, name: str, *flags: str, shown: int = 5) -> dict[str, Any]:
    folder, scene = workdir(bench, name), built_scene(bench, task, shown)[0]

    cache = bench.out / "compiled" / Path(task).stem

    def train() -> dict[str, Any]:
        """A task's own run is timed, so it starts with nothing compiled. Its seeds and ablations gain from it."""
        for stale in (folder, *([cache] if name == cache.name else [])):
            shutil.rmtree(stale, ignore_errors=True)
        return run_aric("train", f"--config={task}", f"--scene={scene}", f"--workdir={folder}", *flags, cache=cache)

    return {
        "training": bench.row(f"prism-train-{name}", train),
        "simulation": bench.row(
            f"prism-eval-{name}",
            lambda: run_aric("eval", f"--policy={folder}", f"--episodes={_SIMULATED}", cache=cache),
        ),
    }


def _episodes(bench: Bench, name: str, predictor: bool) -> int:
    """The cell runs in real time. An ablation gets half as many, or a quarter if it mostly fails in simulation."""
    if predictor and name not in ABLATIONS:
        return _IN_CELL
    simulated = json.loads(bench.row_path(f"prism-eval-{name}").read_text())
    return _IN_CELL // (2 if simulated["success_rate"] >= 0.5 else 4)


def in_cell(bench: Bench, name: str, predictor: bool = True) -> dict[str, Any]:
    def deploy() -> dict[str, Any]:
        shutil.rmtree(out := bench.out / "deployed" / f"{name}-{predictor}", ignore_errors=True)
        flags = f"--episodes={_episodes(bench, name, predictor)}", f"--out={out}", f"--predictor={predictor}"
        return run_aric("deploy", f"--policy={workdir(bench, name)}", "--cell=virtual", *flags)

    return bench.row(f"prism-cell-{name}-{predictor}", deploy)


def scored(bench: Bench, task: str, name: str, *flags: str, shown: int = 5, predictor: bool = True) -> dict[str, Any]:
    return trained(bench, task, name, *flags, shown=shown) | {"cell": in_cell(bench, name, predictor)}


def step_time(folder: Path) -> dict[str, float]:
    """From a full frame to a checked action."""
    bundle, random = read_policy(folder), np.random.default_rng(0)
    policy, gate, lens, times = SkillPolicy(bundle), Gate(bundle), bundle.setting.view.lens, []
    for _ in range(201):
        rgb, hand = random.integers(256, size=(lens.h, lens.w, 3), dtype=np.uint8), random.uniform(0, 0.1, 6)
        seen = Observation(rgb, random.random((lens.h, lens.w), np.float32), hand, 0.1, hand, False)
        began = time.perf_counter()
        gate.check(seen, policy.act(seen))
        times.append(1000 * (time.perf_counter() - began))
    return {"median": float(np.median(times[1:])), "most": max(times[1:])}
