"""A run's `report.html`: one file with no script and no link."""

from pathlib import Path

from aric_jax.formats.pages import chart, embedded, write_page
from aric_jax.formats.schema import to_yaml
from aric_jax.learn.checkpoints import Progress
from aric_jax.learn.config import RunConfig
from aric_jax.tasks.env import PushEnv

ROLLOUTS = "rollouts.webp"


def write_report(folder: Path, config: RunConfig, env: PushEnv, progress: Progress) -> Path:
    charts, right = [], max(progress.env_steps, 1)
    if progress.validations:
        steps = [validation.env_steps for validation in progress.validations]
        charts.append(chart("validation/success_rate", steps, [v.success_rate for v in progress.validations], right))
        charts.append(
            chart("validation/pushes_per_episode", steps, [v.mean_pushes for v in progress.validations], right)
        )
    for name in progress.curves[0].keys() if progress.curves else ():
        if name != "env_steps":
            xs, ys = ([point[key] for point in progress.curves] for key in ("env_steps", name))
            charts.append(chart(name, xs, ys, right))
    return write_page(
        Path(__file__).with_suffix(".html"),
        folder / "report.html",
        config=config,
        settings=to_yaml(config),
        physics=env.engine.name,
        objects=[asset.properties for asset in env.assets],
        progress=progress,
        charts=charts,
        film=embedded(folder / ROLLOUTS),
    )
