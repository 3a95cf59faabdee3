"""The whole ARIC pipeline in the virtual cell. Each stage leaves its result on disk, and is not run again."""

import json
import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aric_jax.formats.files import PathLike, absolute, new_folder, write_text
from aric_jax.learn.policy import export
from aric_jax.learn.training import train
from aric_robot import deploy, scan
from aric_robot.scanning.scan import BUILT_IN_OBJECTS

_STAGES = "stages.json"

_log = logging.getLogger(__name__)


def scan_to_push(out: PathLike | None = None, episodes: int = 20) -> dict[str, Any]:
    """Scans two objects, trains `push_to_goal` on the scans alone, and runs it on the true objects."""
    folder = absolute(out) if out and Path(absolute(out), _STAGES).is_file() else new_folder(out, "demo")
    path = folder / _STAGES
    done: dict[str, Any] = json.loads(path.read_bytes()) if path.is_file() else {}
    write_text(path, json.dumps(done))
    _log.info("If this is interrupted, go on with --out=%s", folder)

    def scanned() -> list[str]:
        result = scan("virtual", folder / "scan", objects=BUILT_IN_OBJECTS, reposings=2)
        return [each["path"].name for each in result.objects]

    def trained() -> str:
        return train("push_to_goal", folder / "run", [folder / "scan" / name for name in done["scan"]]).workdir.name

    def deployed() -> dict[str, Any]:
        shutil.rmtree(folder / "cell", ignore_errors=True)
        result = deploy(folder / "policy", "virtual", episodes, out=folder / "cell", objects=BUILT_IN_OBJECTS)
        return {key: getattr(result, key) for key in ("success_rate", "episodes", "ci95", "scored_by")}

    stages: dict[str, Callable[[], Any]] = {
        "scan": scanned,
        "train": trained,
        "export": lambda: export(folder / "run", folder / "policy", overwrite=True).name,
        "deploy": deployed,
    }
    for number, (name, stage) in enumerate(stages.items(), start=1):
        if name not in done:
            _log.info("%d/%d %s", number, len(stages), name.capitalize())
            done[name] = stage()
            write_text(path, json.dumps(done))
    reports = {f"{name}_report": folder / name / "report.html" for name in ("scan", "run", "cell")}
    return done["deploy"] | {"bundle": folder / "policy"} | reports
