"""The whole PRISM pipeline in the virtual cell."""

import shutil
from pathlib import Path
from typing import Any

from aric_jax.formats.files import PathLike
from aric_jax.learn.policy import export
from aric_jax.learn.training import train
from aric_launch.pipelines.scene import VIDEO, build_scene
from aric_launch.pipelines.stages import Stages
from aric_robot import deploy, record


def show_to_skill(out: PathLike | None = None, task: str = "stack_cans", episodes: int = 10) -> dict[str, Any]:
    """Records five demonstrations, builds their scene, trains a policy in it, and runs that in the cell."""
    stages = Stages(out)
    demos, scene, run, policy, cell = (stages.folder / name for name in ("demos", "scene", "run", "policy", "cell"))

    def deployed() -> dict[str, Any]:
        shutil.rmtree(cell, ignore_errors=True)
        result = deploy(policy, "virtual", episodes, out=cell)
        return {key: getattr(result, key) for key in ("success_rate", "episodes", "ci95", "scored_by", "labeller")}

    stages.run(
        {
            "record": lambda: record("virtual", task, 5, demos).episodes,
            "scene": lambda: build_scene(demos, task, scene, overwrite=True).replayed,
            "train": lambda: Path(train(task, run, scene=scene).workdir).name,
            "export": lambda: export(run, policy, overwrite=True).name,
            "deploy": deployed,
        }
    )
    reports = {f"{folder.name}_report": folder / "report.html" for folder in (run, cell)}
    return stages.done["deploy"] | {"bundle": policy, "video": scene / VIDEO} | reports
