"""The whole ARIC pipeline in the virtual cell."""

import shutil
from pathlib import Path
from typing import Any

from aric_jax.formats.files import PathLike
from aric_jax.learn.policy import export
from aric_jax.learn.training import train
from aric_launch.pipelines.stages import Stages
from aric_robot import deploy, scan
from aric_robot.scanning.scan import BUILT_IN_OBJECTS


def scan_to_push(out: PathLike | None = None, episodes: int = 20) -> dict[str, Any]:
    """Scans two objects, trains `push_to_goal` on the scans alone, and runs it on the true objects."""
    stages = Stages(out)
    folder, done = stages.folder, stages.done

    def scanned() -> list[str]:
        result = scan("virtual", folder / "scan", objects=BUILT_IN_OBJECTS, reposings=2)
        return [each["path"].name for each in result.objects]

    def trained() -> str:
        objects = [folder / "scan" / name for name in done["scan"]]
        return Path(train("push_to_goal", folder / "run", objects).workdir).name

    def deployed() -> dict[str, Any]:
        shutil.rmtree(folder / "cell", ignore_errors=True)
        result = deploy(folder / "policy", "virtual", episodes, out=folder / "cell", objects=BUILT_IN_OBJECTS)
        return {key: getattr(result, key) for key in ("success_rate", "episodes", "ci95", "scored_by")}

    stages.run(
        {
            "scan": scanned,
            "train": trained,
            "export": lambda: export(folder / "run", folder / "policy", overwrite=True).name,
            "deploy": deployed,
        }
    )
    reports = {f"{name}_report": folder / name / "report.html" for name in ("scan", "run", "cell")}
    return done["deploy"] | {"bundle": folder / "policy"} | reports
