"""Turns a scan's things into assets, fits their friction to its pushes, and writes the report."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aric_jax.assets.importer import import_mesh
from aric_jax.formats.asset import Asset, load_asset, update_asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import atomic_file
from aric_jax.formats.pages import write_page
from aric_jax.formats.push_log import write_push_log
from aric_jax.sysid.commands import identify
from aric_perception import pictures
from aric_perception.clouds import write_cloud
from aric_perception.inventory.things import Thing
from aric_robot.deployment.finder import recognised
from aric_robot.deployment.planar_pose import Model
from aric_robot.deployment.push_record import push_row
from aric_robot.scanning.history import History

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Scan:
    objects: list[dict[str, Any]]
    """Each one's `path`, `completeness`, `extents`, `fitted_pushes`, and `rounds`: its completeness after each."""
    pushes: int
    rounds: int
    skipped: list[str]
    report: Path | None
    planned: Path | None = None
    """The picture of a dry run."""


def _asset(history: History, thing: Thing) -> Asset:
    """Imports the model unless that has been done. What the user has set on an earlier one is kept."""
    folder, details = history.folder.path / thing.name, history.folder.path / "details" / thing.name
    mesh, old = details / f"mesh-{thing.revision}.ply", load_asset(folder).properties if folder.exists() else None
    if old and old.sources.mesh == mesh.name:
        return load_asset(folder)
    vertices = thing.model.vertices()
    write_cloud(details / "cloud.ply", thing.model.seen)
    write_cloud(mesh, vertices, thing.model.mesh.faces)
    pictures.write_turntable(details / "turntable.webp", thing.model.mesh, vertices)
    pictures.write_coverage(details / "coverage.png", thing.model.coverage)
    asset = import_mesh(
        mesh,
        folder,
        old.mass if old and old.sources.mass != "guessed" else None,
        name=old.name if old else None,
        overwrite=True,
    )
    return update_asset(folder, friction=old.friction) if old and old.sources.friction == "given" else asset


def _fit(history: History, thing: Thing, asset: Asset) -> int:
    """Returns how many pushes the asset's friction is fitted to."""
    model, rows, speed = Model.resting(asset), [], 0.0
    for number, round in enumerate(history.folder.record.rounds[: len(history.states)]):
        if (target := history.target(number)) and target.number == thing.number:
            looks = [recognised(look.sight, look.target, asset, model) for look in history.looks(number)]
            for before, after, push in zip(looks, looks[1:], round.pushes, strict=False):
                row = push_row(before, after, np.array(push.push), push.length)
                if not (push.refused or push.tipping or isinstance(row, str)):
                    rows.append(row)
                    speed = push.speed
    if len(rows) <= (done := asset.properties.fit.pushes if asset.properties.fit else 0):
        return done
    write_push_log(path := history.folder.path / "pushes" / f"{thing.name}.csv", np.array(rows), speed)
    try:
        return identify(asset.path, path, history.folder.record.cell.fingertips.thickness / 2, fewest=1).pushes
    except InputError as error:
        _log.warning("The friction of %s is not fitted: %s", thing.name, error)
        return done


def _write_chart(path: Path, rows: list[dict[str, Any]]) -> None:
    figure = Figure((6, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="round", ylabel="completeness")
    for row in rows:
        axes.plot(np.array(row["rounds"], float), "o-", label=row["path"].name)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.legend(loc="outside right upper", frameon=False)
    with atomic_file(path) as scratch:
        figure.savefig(scratch, dpi=100)


def finish(history: History) -> Scan:
    folder, rows, skipped, news = history.folder, [], [], []
    states = [history.states[number] for number in history.captured]
    for thing in history.things:
        try:
            asset = _asset(history, thing)
        except InputError as error:
            skipped.append(f"{thing.name}: {error}")
            continue
        earlier = [state[thing.number - 1] if len(state) >= thing.number else None for state in states]
        news.append([each and each.news for each in earlier])
        rows.append(
            {
                "path": asset.path,
                "completeness": thing.model.coverage.score,
                "extents": asset.properties.extents,
                "fitted_pushes": _fit(history, thing, asset),
                "rounds": [each and each.model.coverage.score for each in earlier],
            }
        )
    if rows:
        _write_chart(folder.path / "details" / "rounds.png", rows)
    result = Scan(rows, folder.pushes, len(states), skipped, report := folder.path / "report.html")
    rounds = [(number, folder.record.rounds[number], history.target(number)) for number in history.captured]
    values = {"result": result, "news": news, "rounds": rounds, "virtual": folder.record.virtual}
    write_page(Path(__file__).with_name("report.html"), report, title=folder.path.name, **values)
    return result
