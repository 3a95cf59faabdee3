"""A run's `report.html`: one file with no script and no link."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from aric_jax.formats.files import write_text
from aric_jax.formats.schema import to_yaml
from aric_jax.learn.checkpoints import Progress
from aric_jax.learn.config import RunConfig
from aric_jax.tasks.env import PushEnv

ROLLOUTS = "rollouts.webp"


def _chart(title: str, xs: Sequence[float], ys: Sequence[float], right: float) -> dict[str, Any]:
    """Scales a curve into a box 100 wide and 50 high."""
    low, high = min(0, *ys), 1.0 if title.endswith("success rate") else max(0, *ys)
    scaled = zip(np.divide(xs, right) * 100, 50 - 50 * np.subtract(ys, low) / (high - low or 1), strict=True)
    points = [(round(x, 2), round(y, 2)) for x, y in scaled]
    return {"title": title, "points": points, "low": low, "high": high, "last": ys[-1]}


def write_report(folder: Path, config: RunConfig, env: PushEnv, progress: Progress) -> Path:
    charts, right = [], max(progress.env_steps, 1)
    if progress.validations:
        steps = [validation.env_steps for validation in progress.validations]
        charts.append(_chart("validation: success rate", steps, [v.success_rate for v in progress.validations], right))
        charts.append(
            _chart("validation: pushes per episode", steps, [v.mean_pushes for v in progress.validations], right)
        )
    for name in progress.curves[0].keys() if progress.curves else ():
        if name != "env_steps":
            xs, ys = ([point[key] for point in progress.curves] for key in ("env_steps", name))
            charts.append(_chart(name.replace("/", ": ").replace("_", " "), xs, ys, right))
    film = folder / ROLLOUTS
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        config=config,
        settings=to_yaml(config),
        physics=env.engine.name,
        objects=[asset.properties for asset in env.assets],
        progress=progress,
        charts=charts,
        film=base64.b64encode(film.read_bytes()).decode() if film.exists() else None,
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"
