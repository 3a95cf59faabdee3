"""Import a built-in mesh, train a policy to push it, and run that in the virtual cell.

Example: aric demo --out=runs/demo
"""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from absl import flags

from aric_jax.formats.errors import InputError, suggestion
from aric_perception.requirements import require_perception

PIPELINES = ("push", "aric", "prism")

_OBJECT, _MASS = "shoe", 0.2
_STEPS = 50_000
_TRAINING_SECONDS = 110

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Demo:
    success_rate: float
    episodes: int
    ci95: tuple[float, float]
    bundle: Path
    video: Path
    report: Path
    virtual_cell: dict[str, Any] | None
    """The `success_rate`, `episodes` and `report` there. None without the `robot` extra."""


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "pipeline", "push", "push; aric scans first; prism learns from five demonstrations.", flag_values=values
    )
    flags.DEFINE_string("out", None, "A new or empty folder. Default: a new one under runs/.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Any:
    if values.pipeline not in PIPELINES:
        raise InputError(f"unknown --pipeline={values.pipeline}. {suggestion(values.pipeline, PIPELINES)}")
    if values.pipeline == "aric":
        from aric_launch.pipelines.scan_to_push import scan_to_push

        return scan_to_push(values.out)
    if values.pipeline == "prism":
        require_perception()
        from aric_launch.pipelines.show_to_skill import show_to_skill

        return show_to_skill(values.out)
    return push_demo(values.out)


def push_demo(out: str | Path | None = None, steps: int = _STEPS, episodes: int = 10) -> Demo:
    """Runs the whole path from a mesh file to the virtual cell, in a new or empty folder."""
    from aric_jax.assets.importer import import_mesh
    from aric_jax.assets.library import write_built_in_mesh
    from aric_jax.formats.files import new_folder
    from aric_jax.learn.policy import evaluate, export
    from aric_jax.learn.training import train

    folder = new_folder(out, "demo")
    _log.info("1/5 Importing a mesh")
    asset = import_mesh(write_built_in_mesh(_OBJECT, folder / "scan"), folder / _OBJECT, mass=_MASS)
    _log.info("2/5 Training")
    summary = train(
        "push_to_goal", folder / "run", [asset.path], max_seconds=_TRAINING_SECONDS, overrides={"training.steps": steps}
    )
    _log.info("3/5 Evaluating")
    score = evaluate(summary.workdir, video=folder / "episodes.gif")
    _log.info("4/5 Exporting")
    bundle = export(summary.workdir, folder / "policy")
    in_cell = _run_in_virtual_cell(bundle, folder / "cell", episodes)
    return Demo(
        score.success_rate, score.episodes, score.ci95, bundle, folder / "episodes.gif", Path(summary.report), in_cell
    )


def _run_in_virtual_cell(bundle: Path, out: Path, episodes: int) -> dict[str, Any] | None:
    try:
        from aric_robot import deploy
    except InputError as error:
        _log.warning("5/5 The virtual cell is left out: %s", error)
        return None
    _log.info("5/5 Running it in the virtual cell, through the robot's own drivers")
    result = deploy(bundle, "virtual", episodes, out=out)
    return {"success_rate": result.success_rate, "episodes": result.episodes, "report": result.report}
