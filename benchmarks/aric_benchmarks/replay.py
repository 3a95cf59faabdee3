"""`aric bench replay`: how many demonstrations from the virtual cell replay, with refinement and without."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aric_benchmarks.bench import Bench, run_aric
from aric_jax.demos.refine import Refiner, Replay
from aric_jax.demos.scene import load_scene
from aric_jax.formats import transforms
from aric_jax.reward.labeller import GeometricLabeller
from aric_jax.tasks.skill_env import SkillEnv
from aric_jax.tasks.skill_success import TrueSuccess

TASKS = ("lift_banana", "lift_mustard", "press_button", "insert_pen", "apple_in_bowl", "stack_cans")

_SHIFT, _TURN = 0.01, np.radians(5)


def run(bench: Bench) -> dict[str, Any]:
    rows = {task: bench.row(f"replay-{task}", functools.partial(replayed, bench, task)) for task in TASKS}
    totals = {key: sum(row["counts"][key] for row in rows.values()) for key in rows[TASKS[0]]["counts"]}
    return {"tasks": rows, "totals": totals, "most_seconds": max(row["seconds"] for row in rows.values())}


def built_scene(bench: Bench, task: str, episodes: int = 5) -> tuple[Path, dict[str, Any]]:
    """Records and builds as a user would, once for each bench folder. `task` is a preset or a file."""
    name = f"{Path(task).stem}-{episodes}"
    demos, scene = bench.out / "demos" / name, bench.out / "skill_scenes" / name
    flags = f"--config={task}", f"--episodes={episodes}", f"--out={demos}"
    recorded = bench.row(f"record-{name}", lambda: run_aric("record", "--cell=virtual", *flags))
    built = bench.row(
        f"scene-{name}", lambda: run_aric("scene", f"--demos={demos}", flags[0], f"--out={scene}", "--overwrite")
    )
    return scene, built | {"recorded": recorded}


def replayed(bench: Bench, task: str) -> dict[str, Any]:
    """A replay counts only if the task's true success test, which the pipeline never sees, also holds at its end."""
    folder, built = built_scene(bench, task)
    scene, random = load_scene(folder), np.random.default_rng(0)
    env = SkillEnv(scene.record.task, scene.record.cell, scene.cast)
    refiner = Refiner(env, GeometricLabeller(env.task, env.hand, env.cast))
    judge = TrueSuccess(env.task, env.hand, env.cast)
    truly = jax.jit(jax.vmap(lambda qpos: judge(env.engine.layout.snapshot(qpos))))

    def counts(replay: Replay) -> bool:
        return replay.reason is None and bool(truly(replay.states.motion.qpos[-1 - env.task.hold_steps :]).all())

    found = dict.fromkeys(("episodes", "refined", "unrefined", "refined_with_error", "unrefined_with_error"), 0)
    for episode in range(built["episodes"]):
        shown, found["episodes"] = scene.demonstration(episode), episode + 1
        if not len(shown.estimated_poses):
            continue
        track, ways = shown.track, random.normal(size=(2, len(shown.estimated_poses), 3))
        shift, turn = np.array([_SHIFT, _TURN])[:, None, None] * ways / np.linalg.norm(ways, axis=2, keepdims=True)
        wrong = transforms.to_pose(
            transforms.from_pose(shown.estimated_poses) @ transforms.from_vector(np.hstack([shift, turn]))
        )
        stored = shown.simulated_poses[0, : len(wrong)]
        found["refined"] += episode in scene.replayed and counts(refiner.replay(track, stored))
        found["unrefined"] += counts(refiner.replay(track, shown.estimated_poses))
        found["refined_with_error"] += counts(refiner.refine(track, wrong))
        found["unrefined_with_error"] += counts(refiner.replay(track, wrong))
    kept = {key: built[key] for key in ("objects", "failures", "peak_megabytes", "recorded")}
    return {"counts": found, "seconds": built["wall_seconds"]} | kept
