"""The objects of a scan: which new sighting is of which, and what becomes of each."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy import optimize

from aric_jax.formats import transforms
from aric_perception.inventory.likeness import Likeness
from aric_perception.registration.register import Prior, register

_MOST_UNLIKE = 1.3
_SAME_HEIGHT = 0.006
_A_PART = 0.75  # of a whole's volume


@dataclasses.dataclass(frozen=True)
class Thing:
    number: int
    model: Likeness
    """All that could be merged, standing over the origin as it was first seen."""
    sighting: Likeness
    """In the table frame, where it last stood."""
    table_from_model: np.ndarray | None
    """None if the last sighting could not be registered."""
    news: str
    """What the last round did to it."""
    revision: int = 0
    """Counts the changes to `model`."""

    @property
    def name(self) -> str:
        return f"object-{self.number}"

    @property
    def is_lost(self) -> bool:
        return self.news == "lost"


def _first(number: int, sighting: Likeness, news: str, revision: int = 0) -> Thing:
    place = transforms.rigid(position=sighting.centre * [1, 1, 0])
    return Thing(number, sighting.moved(transforms.inverse(place)), sighting, place, news, revision)


def _palette(likeness: Likeness) -> np.ndarray:
    colours = likeness.seen.colours + 0.03
    features = np.column_stack([colours[:, :2] / colours.sum(axis=1, keepdims=True), colours.mean(axis=1)])
    return np.histogramdd(features, (7, 7, 3), [(0, 0.8), (0, 0.8), (0, 1.1)])[0].ravel() / len(colours)


def unlikeness(old: Likeness, new: Likeness, expected: np.ndarray) -> float:
    """Compares colour and size, which a fall does not change. Between twins, the expected place decides."""
    sides = [np.sqrt(np.linalg.eigvalsh(np.cov(each.mesh.sample(2000).points.T))) for each in (old, new)]
    colour = 1 - np.sqrt(_palette(old) * _palette(new)).sum()
    away = np.linalg.norm(new.centre[:2] - expected[:2])
    return float(1.5 * colour + np.abs(np.log(sides[0] / sides[1])).mean() + min(away, 0.3))


def _updated(thing: Thing, sighting: Likeness, may_split: bool) -> Thing:
    heights = [each.mesh.vertices[:, 2].max() for each in (thing.sighting, sighting)]
    priors: list[Prior | None] = [None]
    if thing.table_from_model is not None and np.ptp(heights) < _SAME_HEIGHT:
        priors.insert(0, Prior(thing.table_from_model, np.inf, tilt=0.0))  # most likely it has only slid
    for prior in priors:
        found = register(thing.model.seen, sighting.seen, scales=False, prior=prior)
        if found.accepted:
            pose = np.array(found.target_from_source)
            model = thing.model.merged(sighting.moved(transforms.inverse(pose)))
            return Thing(thing.number, model, sighting, pose, "merged", thing.revision + 1)
    if may_split and sighting.mesh.volume < _A_PART * thing.sighting.mesh.volume:
        return _first(thing.number, sighting, "parted from a neighbour", thing.revision + 1)
    if sighting.coverage.score > thing.model.coverage.score + 0.02:
        return _first(thing.number, sighting, f"replaced by a fuller view, since {found.reason}", thing.revision + 1)
    return dataclasses.replace(thing, sighting=sighting, table_from_model=None, news=f"not merged: {found.reason}")


def update(
    things: Sequence[Thing], unmoved: Collection[int], sightings: Sequence[Likeness], expected: Mapping[int, np.ndarray]
) -> list[Thing]:
    """Takes sightings of all but the `unmoved` numbers. `expected` says where some of the others have gone."""
    result = {
        each.number: dataclasses.replace(each, news="unmoved" if each.number in unmoved else "lost") for each in things
    }
    moved, new = [each for each in things if each.number not in unmoved], set(range(len(sightings)))
    costs = np.array(
        [
            [unlikeness(old.sighting, each, expected.get(old.number, old.sighting.centre)) for each in sightings]
            for old in moved
        ]
    ).reshape(len(moved), len(sightings))
    costs = np.where(costs < _MOST_UNLIKE, costs, 2 * _MOST_UNLIKE)  # a degenerate sighting is like nothing
    surplus = len(sightings) > sum(not each.is_lost for each in moved)
    for row, column in zip(*optimize.linear_sum_assignment(costs), strict=True):
        if costs[row, column] < _MOST_UNLIKE:
            result[moved[row].number] = _updated(moved[row], sightings[column], surplus)
            new.remove(column)
    placed = [
        each.model.moved(each.table_from_model)
        for each in result.values()
        if each.table_from_model is not None and not each.is_lost
    ]
    for column in sorted(new):
        # The masks may have split off a part of a known thing.
        if all(sightings[column].share_beyond(each) > 0.3 for each in placed):
            result[len(result) + 1] = _first(len(result) + 1, sightings[column], "found")
    return list(result.values())
