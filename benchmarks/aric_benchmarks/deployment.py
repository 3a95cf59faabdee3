"""`aric bench deploy`: policies, calibration and system identification, through ur_rtde in the virtual cell."""

import functools
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy import stats

from aric_benchmarks.bench import Bench, run_aric
from aric_jax.formats.cell import cell_path
from aric_jax.formats.files import write_text
from aric_jax.formats.schema import read_values

_EPISODES = 40
_SLIPPERY = (0.007, 0.009)
SECOND_CELL = {
    "cameras": {
        "top": {
            "intrinsics": {"w": 848, "h": 480, "fl_x": 612.0, "fl_y": 610.5, "cx": 430.0, "cy": 233.0},
            "distortion": [-0.055, 0.06, 0.0005, -0.0004],
            "world_from_camera": [
                [0, -0.927184, -0.374607, 0.86],
                [-1, 0, 0, 0.12],
                [0, 0.374607, -0.927184, 0.88],
                [0, 0, 0, 1],
            ],
        },
        "wrist": {
            "mount": "wrist",
            "depth": False,
            "housing": [0.045, 0.045, 0.025],
            "intrinsics": {"w": 640, "h": 480, "fl_x": 580.0, "fl_y": 580.0, "cx": 326.0, "cy": 236.0},
            "distortion": [0.1, -0.15, 0.001, 0.0],
            "flange_from_camera": [[-1, 0, 0, 0.01], [0, -1, 0, 0.09], [0, 0, 1, 0.05], [0, 0, 0, 1]],
        },
    },
    "table": {"height": 0.06, "normal": [0.01, -0.005, 1]},
    "workspace": {"centre": [0.52, 0.1], "size": [0.36, 0.44]},
}


def run(bench: Bench) -> dict[str, Any]:
    four = bench.objects_flag()
    tasks = {
        "push_to_goal": ("seed0", "--config=push_to_goal", four),
        "scrubbing": ("scrubbing", "--config=scrubbing"),
        "push_with_stick": ("push_with_stick_ycb", "--config=push_with_stick", four),
    }
    measures = {name: functools.partial(_task, bench, *flags) for name, flags in tasks.items()}
    measures["second_cell"] = functools.partial(_second_cell, bench)
    measures["among_others"] = functools.partial(_among_others, bench)
    measures["slippery_table"] = functools.partial(_slippery, bench)
    measures["calibration"] = functools.partial(_calibration, bench)
    return {name: bench.row(f"deploy-{name}", measure) for name, measure in measures.items()}


def _policy(bench: Bench, name: str, *flags: str) -> Path:
    """A run that another benchmark has finished in this folder is used as it is."""
    workdir = bench.out / "runs" / name
    if not (workdir / "report.html").is_file():
        run_aric("train", f"--workdir={workdir}", *flags)
    return workdir


def _deployed(bench: Bench, name: str, policy: Path, cell: object, *flags: str) -> dict[str, Any]:
    shutil.rmtree(out := bench.out / "deployed" / name, ignore_errors=True)
    result = run_aric(
        "deploy", f"--policy={policy}", f"--cell={cell}", f"--episodes={_EPISODES}", f"--out={out}", *flags
    )
    events = map(json.loads, (out / "log.jsonl").read_text().splitlines())
    episodes = [event for event in events if event["event"] == "result"]
    kept = ("success_rate", "episodes", "ci95", "mean_pushes", "refused_share", "mishaps", "logged_pushes", "push_logs")
    return {key: result[key] for key in kept} | {
        "camera_agrees": float(np.mean([each["success"] == each["camera_success"] for each in episodes])),
        "pushes": [each["pushes"] for each in episodes],
    }


def _task(bench: Bench, name: str, *flags: str) -> dict[str, Any]:
    return _deployed(bench, name, _policy(bench, name, *flags), "virtual")


def _among_others(bench: Bench) -> dict[str, Any]:
    policy = _policy(bench, "seed0", "--config=push_to_goal", bench.objects_flag())
    return _deployed(bench, "among_others", policy, "virtual", "--others=can,wedge")


def _calibrated(cell: object, camera: str) -> dict[str, Any]:
    result = run_aric("calibrate", f"--cell={cell}", f"--camera={camera}")
    return {key: result[key] for key in ("residual", "residual_angle", "true_error")}


def _second_cell(bench: Bench) -> dict[str, Any]:
    for stale in (folder := bench.out / "second_cell", bench.out / "runs" / "second_cell"):
        shutil.rmtree(stale, ignore_errors=True)
    write_text(folder / "truth.yaml", yaml.safe_dump(SECOND_CELL, sort_keys=False))
    cell = run_aric("cell", f"--out={folder / 'lab.yaml'}", "--address=virtual", f"--truth={folder / 'truth.yaml'}")[
        "path"
    ]
    cameras = {name: _calibrated(cell, name) for name in ("top", "wrist")}
    policy = _policy(bench, "second_cell", "--config=push_to_goal", bench.objects_flag(), f"--cell={cell}")
    return _deployed(bench, "second_cell", policy, cell) | {"calibration": cameras}


def _slippery(bench: Bench) -> dict[str, Any]:
    """The same episodes before and after one round of deploy, identify and retrain."""
    for stale in (folder := bench.out / "slippery", bench.out / "runs" / "slippery_after"):
        shutil.rmtree(stale, ignore_errors=True)
    asset = shutil.copytree(bench.assets(["foam_brick"], ["sponge"])[0].path, folder / "object")
    hidden = {"virtual": {"friction": list(_SLIPPERY), "pusher_friction": [0.25, 0.7]}}
    write_text(
        cell := folder / "cell.yaml", yaml.safe_dump(read_values(cell_path("virtual")) | hidden, sort_keys=False)
    )
    flags = "--config=push_to_goal", f"--objects={asset}"
    before = _deployed(bench, "slippery_before", _policy(bench, "slippery_before", *flags), cell)
    fit = run_aric("identify", f"--object={asset}", f"--pushes={before['push_logs'][0]}", "--pusher_radius=0.0075")
    after = _deployed(bench, "slippery_after", _policy(bench, "slippery_after", *flags), cell)
    test = stats.ttest_rel(before["pushes"], after["pushes"])
    return {"before": before, "fit": fit, "after": after, "pushes_saved_ci95": list(test.confidence_interval())}


def _calibration(bench: Bench) -> dict[str, Any]:
    rows = {name: _calibrated("virtual", name) for name in ("top", "wrist")}
    if bench.data and (folder := bench.data / "handeye").is_dir():
        logs = f"--hand_poses={folder / 'hand_in_base.csv'}", f"--camera_poses={folder / 'camera_in_target.csv'}"
        rows["recorded"] = run_aric("calibrate", "--cell=virtual", "--camera=wrist", *logs)
    return rows
