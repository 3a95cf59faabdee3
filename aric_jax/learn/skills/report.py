"""A skill run's `report.html`: one file with no script and no link."""

from pathlib import Path

import numpy as np

from aric_jax.formats.pages import chart, embedded, write_page
from aric_jax.formats.schema import to_yaml
from aric_jax.learn.report import ROLLOUTS
from aric_jax.learn.skills.bundle import Progress
from aric_jax.learn.skills.config import SkillConfig


def write_report(folder: Path, config: SkillConfig, progress: Progress, physics: str, rounds: int) -> None:
    names = dict.fromkeys(
        key for point in progress.curves for key in point if key.split("/")[0] not in ("round", "validation")
    )
    points = {
        name: np.array([(each["round"], each[name]) for each in progress.curves if name in each]).T for name in names
    }
    write_page(
        Path(__file__).with_suffix(".html"),
        folder / "report.html",
        config=config,
        settings=to_yaml(config),
        physics=physics,
        progress=progress,
        rounds=rounds,
        charts=[chart(name, xs.tolist(), ys.tolist(), rounds) for name, (xs, ys) in points.items()],
        film=embedded(folder / ROLLOUTS),
    )
