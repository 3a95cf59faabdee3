"""Moves one object of a scan so that more of it shows: by tipping it over, or by the `repose` policy."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aric_jax.formats.cell import load_cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute, cache_folder
from aric_jax.formats.scan import Push, ScanFolder
from aric_jax.learn import bundle
from aric_jax.learn.config import load_config
from aric_jax.learn.policy import Policy, export
from aric_jax.learn.training import train
from aric_jax.learn.workdir import read_policy
from aric_jax.sim.pusher import Rod
from aric_jax.tasks.repose import Repose
from aric_perception.inventory.things import Thing
from aric_robot.deployment.episodes import Outcome, Runner, Start, Wishes
from aric_robot.deployment.fit import check_fit
from aric_robot.deployment.log import Log
from aric_robot.deployment.station import Station
from aric_robot.deployment.strokes import Striker
from aric_robot.deployment.tracking import follow, top_surface
from aric_robot.deployment.views import Look
from aric_robot.scanning import overhead, probing, tipping
from aric_robot.sight import Sight

_log = logging.getLogger(__name__)


def _cached(cell: PathLike) -> Path:
    key = json.dumps([load_cell(cell).as_trained(), load_config("repose").model_dump(mode="json")], sort_keys=True)
    folder = cache_folder() / "repose" / hashlib.sha256(key.encode()).hexdigest()[:16]
    if not (folder / "policy" / bundle.MARKER).is_file():
        _log.info("Training a repose policy for this cell, which takes some minutes. It is done once.")
        export(train("repose", folder / "run", cell=cell).workdir, folder / "policy")
    return folder / "policy"


def repose_policy(policy: PathLike | None, cell: PathLike) -> Policy:
    trained, settings = read_policy(_cached(cell) if policy is None else absolute(policy)), load_cell(cell)
    if not isinstance(trained.config.task, Repose):
        raise InputError(f"--policy={policy} was not trained on the task `repose`.")
    check_fit(trained, settings)
    return Policy(dataclasses.replace(trained, setup=trained.setup._replace(cell=settings)))


class Reposer:
    def __init__(self, policy: Policy, station: Station, striker: Striker, folder: ScanFolder):
        self._station, self._striker, self._folder, self._pushing = station, striker, folder, policy.pushing
        self._cell, self._speed = station.lab.cell, policy.bundle.config.physics.pusher_speed
        self._runner = Runner(policy, Wishes(None, None), Log(folder.path), self._record)

    def _record(self, after: Look, push: np.ndarray, refused: bool, tipped: bool = False) -> None:
        rounds = self._folder.record.rounds
        made = Push(
            push=push.tolist(), length=self._pushing.settings.length, speed=self._speed, refused=refused, tipping=tipped
        )
        overhead.write_look(self._folder.look(len(rounds) - 1, len(rounds[-1].pushes) + 1), after)
        end = top_surface(after.sight, after.target)[:, :2].mean(axis=0).tolist() if after.target.any() else None
        self._folder.update_round(pushes=[*rounds[-1].pushes, made], end=end)

    def _begin(self, thing: Thing, things: Sequence[Thing], sight: Sight, **values: Any) -> Look:
        look = Look(sight, overhead.owners(sight, things) == thing.number)
        overhead.write_look(self._folder.look(len(self._folder.record.rounds), 0), look)
        self._folder.begin_round(start=thing.sighting.centre[:2].tolist(), **values)
        return look

    def repose(self, thing: Thing, things: Sequence[Thing], sight: Sight, most: int, tip: bool) -> None:
        """Begins a round, and makes at most `most` pushes in it."""
        number, look, rod = len(self._folder.record.rounds), self._begin(thing, things, sight), self._pushing.pusher
        if not look.target.any():
            return
        assert isinstance(rod, Rod)
        for push, height in tipping.tips(thing.sighting.mesh, sight.points(look.others), self._cell) if tip else ():
            striker = self._striker.with_pushing(dataclasses.replace(self._pushing, pusher=rod._replace(bottom=height)))
            if self._push(striker, look, push, tipped=True):
                return
        _log.info("Re-posing %s", thing.name)
        self._runner.run(self._station, self._striker, number, Start(look, np.zeros(2)), Outcome(), most)

    def probe(self, thing: Thing, things: Sequence[Thing], sight: Sight, count: int) -> None:
        """Begins a round of pushes from which to fit friction."""
        look: Look | None = self._begin(thing, things, sight, probing=True, views=0)
        for number in range(count):
            if not (before := look) or not before.target.any():
                return
            own, others = (before.sight.points(mask)[:, :2] for mask in (before.target, before.others))
            pushes = probing.probes(own, others, self._cell, self._pushing.settings.length, number)
            look = next(filter(None, (self._push(self._striker, before, push) for push in pushes)), None)

    def _push(self, striker: Striker, look: Look, push: np.ndarray, tipped: bool = False) -> Look | None:
        """Returns the look after a push, or None if the arm cannot make it."""
        seen, others = (look.sight.heights(mask, self._cell.tallest_object) for mask in (look.sight.mask, look.others))
        if not (stroke := striker.plan(push, seen, others)):
            return None
        landed = striker.strike(self._station.robot, stroke, seen, self._speed, lambda: None)
        sight = self._station.look()
        travel = self._pushing.settings.length * np.array([np.cos(push[2]), np.sin(push[2])])
        self._record(after := Look(sight, follow(look.sight, look.target, sight, travel)), push, not landed, tipped)
        return after
