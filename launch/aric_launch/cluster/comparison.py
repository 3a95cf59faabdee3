"""`aric compare`: one table and one plot of several training runs."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute
from aric_jax.formats.pages import chart, write_page
from aric_jax.formats.schema import read_values
from aric_jax.learn import workdir
from aric_jax.learn.checkpoints import Checkpoints, Progress
from aric_jax.learn.skills import bundle as skills

PAGE = "comparison.html"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    workdir: Path
    state: str
    """One of "finished", "unfinished", "no checkpoint" and "unreadable"."""
    settings: dict[str, str] = dataclasses.field(default_factory=dict)
    """Those in which the runs differ."""
    env_steps: int = 0
    seconds: float = 0.0
    validation_success: float | None = None
    """Of the policy that is kept."""
    episode_steps: float | None = None
    curve: tuple[tuple[int, float], ...] = ()
    """Validation success, against `axis`."""
    axis: str = ""


@dataclasses.dataclass(frozen=True)
class Comparison:
    page: Path
    runs: list[Row]


def compare(workdirs: Sequence[PathLike], out: PathLike | None = None) -> Comparison:
    """Writes a page that compares runs by their newest checkpoints. They may still be training.

    Args:
        workdirs: workdirs of `aric train`, or folders of them, such as a sweep's.
        out: the page. By default `comparison.html`, in the sweep's folder if just one is named, or else here.
    """
    if remote := [folder for folder in workdirs if "://" in str(folder)]:
        raise InputError(f"{remote[0]} is no local folder. Copy it here first.")
    named = [absolute(folder) for folder in workdirs]
    if not (folders := list(dict.fromkeys(run for folder in named for run in _runs_in(folder)))):
        raise InputError("--workdirs names no folder.")
    sweep = named[0] if len(named) == 1 and not is_run(named[0]) and not out else None
    page = sweep / PAGE if sweep else absolute(out or PAGE)
    if page.suffix.lower() != ".html" or page.is_dir():
        raise InputError(f"--out={page} must be an .html file.")
    if page.exists() and b"<title>Comparison of" not in page.read_bytes():
        raise InputError(f"{page} exists, and is no comparison. Choose another --out.")
    # Runs that end together take turns, so that the last page holds them all.
    with filelock.FileLock(sweep / ".comparison-lock") if sweep else contextlib.nullcontext():
        return _write(folders, page)


def is_run(folder: Path) -> bool:
    return (folder / "checkpoints").is_dir()


def _runs_in(folder: Path) -> list[Path]:
    if is_run(folder):
        return [folder]
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    inner = [path for path in sorted(folder.iterdir()) if path.is_dir() and os.access(path, os.R_OK | os.X_OK)]
    # A run that waits in the queue has an empty folder.
    if not (runs := [path for path in inner if is_run(path) or not any(path.iterdir())]):
        raise InputError(f"{folder} is no workdir of `aric train`, and holds none.")
    return runs


def _write(folders: Sequence[Path], page: Path) -> Comparison:
    common = os.path.commonpath([folder.parent for folder in folders])
    rows = [_row(str(folder.relative_to(common)), folder) for folder in folders]
    keys = dict.fromkeys(key for row in rows for key in row.settings)
    # A setting that only one kind of task has is no difference between runs.
    varied = [key for key in keys if len({row.settings[key] for row in rows if key in row.settings}) > 1]
    rows = [
        dataclasses.replace(row, settings={key: row.settings[key] for key in varied if key in row.settings})
        for row in rows
    ]
    write_page(Path(__file__).with_suffix(".html"), page, rows=rows, varied=varied, plots=list(_plots(rows)))
    return Comparison(page, rows)


def _plots(rows: Sequence[Row]) -> Iterator[dict[str, Any]]:
    """Pushing runs and skill runs count along different axes, so a mixture has two plots."""
    for axis in dict.fromkeys(row.axis for row in rows if row.curve):
        curves = {index: row.curve for index, row in enumerate(rows) if row.curve and row.axis == axis}
        right = max(1, *(curve[-1][0] for curve in curves.values()))
        lines = {
            index: chart("success_rate", [x for x, _ in curve], [y for _, y in curve], right)["points"]
            for index, curve in curves.items()
        }
        yield {"axis": axis, "right": right, "lines": lines}


def _row(name: str, folder: Path) -> Row:
    waiting = Row(name, folder, "no checkpoint")
    try:
        if (folder / skills.RUN).is_file():
            return _skill_row(waiting)
        return _pushing_row(waiting) if (folder / workdir.MARKER).is_file() else waiting
    except (InputError, OSError, KeyError) as error:
        _log.warning("%s cannot be read: %s", folder, error)
        return Row(name, folder, "unreadable")


def _pushing_row(row: Row) -> Row:
    config = read_values(row.workdir / workdir.MARKER)
    row = dataclasses.replace(row, settings=_settings(row.workdir, config))
    if not (restored := Checkpoints(row.workdir / "checkpoints", Progress).restore()):
        return row
    progress = restored[1]
    return dataclasses.replace(
        _with_progress(row, progress, finished=progress.env_steps >= config["training"]["steps"]),
        episode_steps=progress.best.mean_pushes if progress.best else None,
        curve=tuple((each.env_steps, each.success_rate) for each in progress.validations),
        axis="pushes simulated",
    )


def _skill_row(row: Row) -> Row:
    row = dataclasses.replace(row, settings=_settings(row.workdir, read_values(row.workdir / skills.RUN)["config"]))
    if not (restored := Checkpoints(row.workdir / "checkpoints", skills.Progress).restore()):
        return row
    progress = restored[1]
    # Only the last round of a schedule validates and does nothing else.
    last = {key.split("/")[0] for point in progress.curves[-1:] for key in point}
    return dataclasses.replace(
        _with_progress(row, progress, finished=last == {"round", "validation"}),
        episode_steps=progress.best.steps_per_episode if progress.best else None,
        curve=tuple((each.round, each.success_rate) for each in progress.validations),
        axis="rounds",
    )


def _with_progress(row: Row, progress: Progress | skills.Progress, finished: bool) -> Row:
    return dataclasses.replace(
        row,
        state="finished" if finished else "unfinished",
        env_steps=progress.env_steps,
        seconds=progress.seconds,
        validation_success=progress.best.success_rate if progress.best else None,
    )


def _settings(folder: Path, config: dict[str, Any]) -> dict[str, str]:
    objects = [read_values(path)["name"] for path in sorted(folder.glob("objects/*/asset.json"))]
    return dict(_flattened(config, "")) | {"objects": ", ".join(objects)}


def _flattened(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{name}.{key}".lstrip("."))
    else:
        yield name, value if isinstance(value, str) else json.dumps(value, default=str)
