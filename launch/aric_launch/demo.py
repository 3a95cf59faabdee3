"""Import a built-in mesh, train a policy to push it, evaluate it and export it.

Example: aric demo --out=runs/demo
"""

import dataclasses
import itertools
import logging
from pathlib import Path

from absl import flags

from aric_jax.formats.errors import InputError, suggestion

PIPELINES = ("push",)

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


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("pipeline", "push", f"One of: {', '.join(PIPELINES)}.", flag_values=values)
    flags.DEFINE_string("out", None, "A new or empty folder. Default: a new one under runs/.", flag_values=values)


def run(values: flags.FlagValues, _: list[str]) -> Demo:
    if values.pipeline not in PIPELINES:
        raise InputError(f"unknown --pipeline={values.pipeline}. {suggestion(values.pipeline, PIPELINES)}")
    return push_demo(values.out)


def push_demo(out: str | Path | None = None, steps: int = _STEPS) -> Demo:
    """Runs the whole path from a mesh file to a bundle, in a new or empty folder."""
    from aric_jax.assets.importer import import_mesh
    from aric_jax.assets.library import write_built_in_mesh
    from aric_jax.formats.files import absolute
    from aric_jax.learn.policy import evaluate, export
    from aric_jax.learn.training import train

    unused = (path for number in itertools.count(1) if not (path := Path(f"runs/demo-{number}")).exists())
    folder = absolute(out or next(unused))
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"--out={folder} is not empty. Choose a new folder.")
    _log.info("1/4 Importing a mesh")
    asset = import_mesh(write_built_in_mesh(_OBJECT, folder / "scan"), folder / _OBJECT, mass=_MASS)
    _log.info("2/4 Training")
    summary = train(
        "push_to_goal", folder / "run", [asset.path], max_seconds=_TRAINING_SECONDS, overrides={"training.steps": steps}
    )
    _log.info("3/4 Evaluating")
    score = evaluate(summary.workdir, video=folder / "episodes.gif")
    _log.info("4/4 Exporting")
    bundle = export(summary.workdir, folder / "policy")
    return Demo(score.success_rate, score.episodes, score.ci95, bundle, folder / "episodes.gif", summary.report)
