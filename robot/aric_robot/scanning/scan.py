"""`aric scan`: photograph, reconstruct, re-pose the least complete object, and again (ARIC, section III)."""

import dataclasses
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from aric_jax.assets.library import load_objects
from aric_jax.formats.capture import FEWEST_VIEWS
from aric_jax.formats.cell import load_cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, atomic_file, atomic_folder, new_folder
from aric_jax.formats.scan import MARKER, ScanFolder
from aric_jax.learn.compile_cache import enable_compile_cache
from aric_jax.learn.policy import Policy
from aric_perception import models
from aric_perception.inventory.things import Thing
from aric_perception.views import MOST_VIEWS
from aric_robot.deployment.station import Station
from aric_robot.deployment.views import Look
from aric_robot.drivers.camera import Eye
from aric_robot.faults import Mishap
from aric_robot.lab import Lab, open_lab
from aric_robot.operators import Operator
from aric_robot.safety.body import Body
from aric_robot.safety.envelope import Envelope
from aric_robot.scanning import overhead, photographer
from aric_robot.scanning.history import TOP, History
from aric_robot.scanning.reposing import Reposer, repose_policy
from aric_robot.scanning.results import Scan, finish
from aric_robot.scanning.viewpoints import Viewpoint
from aric_robot.sight import Sight
from aric_robot.virtual.client import Staging

BUILT_IN_OBJECTS = ("cereal_box", "banana")

_MOST_REFRESHES, _MOST_MISHAPS = 3, 3

_log = logging.getLogger(__name__)


def scan(
    cell: PathLike,
    out: PathLike,
    seed: int = 0,
    objects: Sequence[PathLike] | None = None,
    policy: PathLike | None = None,
    threshold: float = 0.92,
    pushes: int = 60,
    reposings: int = 8,
    probes: int = 3,
    views: int = 20,
    tip: bool = True,
    dry_run: bool = False,
    rehearse: bool = False,
    sam: str = models.SAM,
    operator: Operator | None = None,
) -> Scan:
    """Makes an asset folder of each object on the table. Run again on the same folder, it goes on where it stopped.

    Args:
        cell: a cell file, or "virtual".
        out: the folder to fill.
        seed: chooses how a virtual cell's objects lie.
        objects: what a virtual cell puts on its table.
        policy: a `repose` policy. By default one is trained for this cell, once.
        threshold: the completeness at which an object is left alone.
        pushes: the most in all.
        reposings: the most rounds after the first.
        probes: the pushes that each object gets at the end, to fit its friction.
        views: of the wrist camera, in each round.
        tip: whether slender, closed objects may be tipped over.
        dry_run: moves nothing, and draws the first round's views.
        rehearse: runs in a virtual copy of the cell, and leaves the real one alone.
        sam: a SAM 2 model's name on Hugging Face, or its folder.
        operator: who is asked; by default the console, or a virtual cell's script.
    """
    if not (0 <= threshold <= 1 and min(seed, pushes, reposings, probes) >= 0 and FEWEST_VIEWS <= views <= MOST_VIEWS):
        raise InputError(
            f"--threshold must be from 0 to 1, and --views from {FEWEST_VIEWS} to {MOST_VIEWS}. --seed, --pushes, "
            "--reposings and --probes must not be negative."
        )
    enable_compile_cache()
    settings = load_cell(cell)
    Envelope(settings).check_hand_is_known()
    wrist, is_virtual = photographer.wrist_camera(settings), rehearse or settings.robot.address == "virtual"
    if objects is not None and not is_virtual:
        raise InputError("--objects says what a virtual cell puts on its table, and this cell is real.")
    assets = load_objects(BUILT_IN_OBJECTS if objects is None else objects) if is_virtual and objects != [] else []
    history = History(ScanFolder(absolute(out), settings, is_virtual), sam)
    history.catch_up()
    session = _Session(history, threshold, pushes, reposings, probes, views, tip)
    if session.is_done() and not dry_run:
        return finish(history)
    if not dry_run:
        _ = history.sam  # a missing model is reported before anything moves
    reposer = repose_policy(policy, cell) if min(pushes, reposings) and not dry_run else None
    with open_lab(cell, Staging(objects=tuple(each.path for each in assets), seed=seed), rehearse, operator) as lab:
        try:
            for _ in range(_MOST_MISHAPS):
                try:
                    return session.run(lab, wrist, reposer, dry_run)
                except Mishap as mishap:
                    # The arm has stopped. Only a new connection moves it, and that asks again before it does.
                    if not history.folder.record.rounds or not lab.operator.confirm(f"Stopped: {mishap} Go on?"):
                        raise
                    _log.warning("Stopped: %s", mishap)
            return session.run(lab, wrist, reposer, dry_run)
        except BaseException:
            if history.folder.record.rounds:
                _log.info("Every capture so far is kept. The same command goes on from there.")
            raise


def reprocess(source: PathLike, out: PathLike, sam: str = models.SAM) -> Scan:
    """Works through the captures of an earlier scan again, in a new folder, without a robot."""
    earlier, folder = ScanFolder(absolute(source)).path, new_folder(out, "scan")
    with atomic_folder(folder) as scratch:
        shutil.copy(earlier / MARKER, scratch)
        for name in ("captures", "looks", "episodes"):
            if (earlier / name).is_dir():
                shutil.copytree(earlier / name, scratch / name)
    history = History(ScanFolder(folder), sam)
    history.catch_up()
    return finish(history)


@dataclasses.dataclass
class _Session:
    history: History
    threshold: float
    pushes: int
    reposings: int
    probes: int
    views: int
    tip: bool
    is_laid_out: bool = False

    def _owes_capture(self) -> bool:
        rounds = self.history.folder.record.rounds
        return not rounds or rounds[-1].views is None

    @property
    def _pushes_left(self) -> int:
        return self.pushes - self.history.folder.pushes

    def _next_target(self) -> Thing | None:
        made = sum(each.start is not None and not each.probing for each in self.history.folder.record.rounds)
        return (
            self.history.next_target(self.threshold, self.tip)
            if self._pushes_left > 0 and made < self.reposings
            else None
        )

    def _next_probed(self) -> Thing | None:
        return (
            next(iter(self.history.unprobed()), None)
            if min(self._pushes_left, self.probes, self.reposings) > 0
            else None
        )

    def is_done(self) -> bool:
        return not (self._owes_capture() or self._next_target() or self._next_probed())

    def run(self, lab: Lab, wrist: str, policy: Policy | None, dry_run: bool) -> Scan:
        top = lab.cell.top_name
        with lab.camera(top) as top_eye, lab.camera(wrist) as eye, lab.robot() as robot:
            station, reposer = Station(lab, robot, top_eye, lab.bump_check(top)), None
            if dry_run:
                hub = station.imagine_park(Body(lab.cell, [0]))
            elif policy:
                reposer = Reposer(policy, station, station.prepare(policy.pushing), self.history.folder)
            else:
                station.clear_hand()
            if (lab.virtual and not self.is_laid_out) or not lab.cell.top_camera.depth:
                lab.operator.request("Put the objects in the workspace.", "scatter")
                self.is_laid_out = True
            if dry_run:
                sight, folder = station.look(check_camera=True), self.history.folder
                views = self._plan(station, sight, hub)
                folder.save()
                _draw(folder.path / "planned.jpg", sight, views)
                return Scan([], 0, 0, [], None, folder.path / "planned.jpg")
            self._rounds(station, eye, reposer)
        return finish(self.history)

    def _rounds(self, station: Station, eye: Eye, reposer: Reposer | None) -> None:
        history, refreshes = self.history, 0
        while self._owes_capture() or self._next_target():
            sight = station.look(check_camera=True)
            # Someone may have moved things, above all before a scan is resumed.
            if not history.folder.record.rounds or not (self._owes_capture() or history.is_as_last_seen(sight)):
                if (refreshes := refreshes + 1) > _MOST_REFRESHES:
                    raise Mishap("things on the table keep moving by themselves.")
                history.folder.begin_round()
            if self._owes_capture():
                self._capture(station, eye, sight)
                history.catch_up()
            elif reposer and (target := self._next_target()):
                reposer.repose(target, history.things, sight, self._pushes_left, self.tip and history.may_tip(target))
                refreshes = 0
        while reposer and (target := self._next_probed()):
            sight = station.look(check_camera=True)
            is_there = any(each.number == target.number for each in history.unmoved(sight))
            reposer.probe(target, history.things, sight, min(self.probes, self._pushes_left) * is_there)
            history.catch_up()

    def _plan(self, station: Station, sight: Sight, hub: np.ndarray) -> list[Viewpoint]:
        robot, history = station.robot, self.history
        if not len(points := overhead.unexplained(sight, robot.cell, history.unmoved(sight))):
            return []
        missing = history.missing() if history.folder.record.rounds[len(history.states) :] else None
        return photographer.plan(robot.envelope, Body(robot.cell, [0]), hub, sight, points, self.views, missing)

    def _capture(self, station: Station, eye: Eye, sight: Sight) -> None:
        folder, views = self.history.folder, self._plan(station, sight, station.robot.state().joints)
        with atomic_folder(folder.capture(len(folder.record.rounds) - 1)) as scratch:
            overhead.write_look(scratch / TOP, Look(sight, sight.mask))
            _draw(scratch / "views.jpg", sight, views)
            if views:
                photographer.photograph(station.robot, eye, sight, views, scratch)
        folder.update_round(views=len(views))


def _draw(path: Path, sight: Sight, views: Sequence[Viewpoint]) -> None:
    """Draws the last 10 cm of each line of sight on the fixed camera's frame."""
    picture = sight.rgb.copy()
    for number, view in enumerate(views):
        eye, axis = view.table_from_camera[:3, 3], view.table_from_camera[:3, 2]
        start, end = sight.pixels(eye + np.outer(eye[2] / -axis[2] - np.array([0.25, 0.15]), axis)).astype(int).tolist()
        cv2.arrowedLine(picture, start, end, (20, 60, 220), 2, cv2.LINE_AA)
        cv2.putText(picture, str(number), start, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    with atomic_file(path) as scratch:
        Image.fromarray(picture).save(scratch, quality=88)
