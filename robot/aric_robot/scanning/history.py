"""Works through a scan's captures, and says from their outcome what to do next. It needs no robot."""

import dataclasses
import functools
import logging
from collections.abc import Sequence

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.capture import read_capture
from aric_jax.formats.scan import ScanFolder
from aric_perception.inventory import sightings, stored
from aric_perception.inventory.things import Thing, update
from aric_perception.segmentation.sam import Sam
from aric_robot.deployment import tracking
from aric_robot.deployment.views import Look
from aric_robot.scanning import overhead, probing, tipping
from aric_robot.scanning.viewpoints import Missing
from aric_robot.sight import Sight

TOP = "top.npz"

_FRUITLESS = 0.04
_MISSING_POINTS = 600

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class History:
    folder: ScanFolder
    sam_name: str
    states: list[list[Thing]] = dataclasses.field(default_factory=list)
    """The things after each round that has been worked through."""

    @functools.cached_property
    def sam(self) -> Sam:
        return Sam(self.sam_name)

    @property
    def things(self) -> list[Thing]:
        return self.states[-1] if self.states else []

    @property
    def captured(self) -> list[int]:
        """The rounds that have a capture."""
        return [
            number
            for number, each in enumerate(self.folder.record.rounds)
            if each.views is not None and not each.probing
        ]

    def _top(self, round: int) -> Sight:
        round = max(each for each in self.captured if each <= round)
        return overhead.read_look(self.folder.capture(round) / TOP, self.folder.record.cell).sight

    def looks(self, round: int) -> list[Look]:
        """Returns the fixed camera's frames before and after each push of a round."""
        count = len(self.folder.record.rounds[round].pushes)
        return [
            overhead.read_look(self.folder.look(round, made), self.folder.record.cell)
            for made in range(count + bool(count))
        ]

    def unmoved(self, sight: Sight) -> list[Thing]:
        return overhead.unmoved(self._top(len(self.states) - 1), sight, self.things) if self.states else []

    def is_as_last_seen(self, sight: Sight) -> bool:
        last = self._top(len(self.states) - 1)
        return Look(sight, sight.mask).is_like(Look(last, last.mask))

    def target(self, round: int) -> Thing | None:
        """Returns the thing that was pushed in a round, as it was before."""
        start = self.folder.record.rounds[round].start
        present = [] if start is None else [each for each in self.states[round - 1] if not each.is_lost]
        return min(present, key=lambda each: float(np.linalg.norm(each.sighting.centre[:2] - start)), default=None)

    def catch_up(self) -> None:
        for number, each in list(enumerate(self.folder.record.rounds))[len(self.states) :]:
            if each.views is None:
                return
            if each.probing:
                self.states.append(self.things)
                continue
            if not (path := self.folder.things(number)).is_file():
                stored.write_things(path, self._process(number))
                _log.info("Round %d: %s", number, "; ".join(map(_summary, stored.read_things(path))) or "no objects")
            self.states.append(stored.read_things(path))

    def _process(self, number: int) -> list[Thing]:
        cell, round, still = self.folder.record.cell, self.folder.record.rounds[number], self.unmoved(self._top(number))
        found = []
        if round.views:
            _log.info("Reconstructing from %d views", round.views)
            found = sightings.sight(
                self.sam,
                read_capture(self.folder.capture(number)),
                transforms.inverse(cell.world_from_table),
                [each.sighting.mesh for each in still],
                lambda point: bool(overhead.is_within(cell, point, overhead.BEYOND_WORKSPACE)),
            )
        target = self.target(number)
        expected = {target.number: np.array(round.end)} if target and round.end else {}
        return update(self.things, [each.number for each in still], found, expected)

    def missing(self) -> Missing | None:
        """Returns where the unseen surface of the object that has just been pushed is likely to lie."""
        number = len(self.states)
        target, looks = self.target(number), self.looks(number)
        if target is None or not looks or not looks[-1].target.any():
            return None
        model = target.sighting if target.table_from_model is None else target.model.moved(target.table_from_model)
        surfaces = [tracking.top_surface(look.sight, look.target) for look in looks if look.target.any()]
        first, last = (
            transforms.rigid(position=(*each[:, :2].mean(axis=0), 0)) for each in (surfaces[0], surfaces[-1])
        )
        push = self.folder.record.rounds[number].pushes[-1]
        turn = transforms.turned("z", sum(map(tracking.turn_between, surfaces, surfaces[1:])))
        if push.tipping and surfaces[-1][:, 2].max() < 0.8 * surfaces[0][:, 2].max():
            turn = (
                transforms.turned("z", push.push[2])
                @ transforms.turned("y", np.pi / 2)
                @ transforms.turned("z", -push.push[2])
            )
        model = model.moved(turn @ transforms.inverse(first))
        model = model.moved(
            last @ transforms.rigid(position=-model.centre * [1, 1, 0] - [0, 0, model.mesh.vertices[:, 2].min()])
        )
        others = [each.sighting.mesh for each in self.things if each.number != target.number and not each.is_lost]
        return Missing(
            model.guessed.only(np.s_[:: len(model.guessed.points) // _MISSING_POINTS + 1]), [model.mesh, *others]
        )

    def _tries(self, thing: Thing) -> list[tuple[bool, float]]:
        """Returns, for each round of pushes at it, whether they were to tip it, and the completeness gained."""
        return [
            (
                any(push.tipping for push in self.folder.record.rounds[round].pushes),
                state[thing.number - 1].model.coverage.score - before.model.coverage.score,
            )
            for round, state in enumerate(self.states)
            if round in self.captured and (before := self.target(round)) and before.number == thing.number
        ]

    def may_tip(self, thing: Thing) -> bool:
        return not any(tipped for tipped, _ in self._tries(thing)) and tipping.may_tip(thing.sighting.mesh)

    def unprobed(self) -> list[Thing]:
        probed = [self.target(number) for number in range(len(self.states)) if number not in self.captured]
        return [
            each
            for each in self.things
            if probing.may_probe(each) and all(each.number != old.number for old in probed if old)
        ]

    def next_target(self, threshold: float, tip: bool) -> Thing | None:
        """Returns the least complete object that the robot can still do something for."""
        cell = self.folder.record.cell
        hopeful: Sequence[Thing] = [
            each
            for each in self.things
            if not each.is_lost
            and each.model.coverage.score < threshold
            and overhead.is_within(cell, each.sighting.centre, 0)
            and sum(gain < _FRUITLESS for _, gain in self._tries(each)) <= (tip and self.may_tip(each))
        ]
        return min(hopeful, key=lambda each: each.model.coverage.score, default=None)


def _summary(thing: Thing) -> str:
    return f"{thing.name} is {thing.model.coverage.score:.0%} complete ({thing.news})"
