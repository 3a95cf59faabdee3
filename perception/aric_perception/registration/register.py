"""`aric register`: scale, rotation and translation between two partial clouds (ARIC, section III-D)."""

import dataclasses
from typing import NamedTuple

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike, absolute
from aric_perception.clouds import Cloud, read_cloud
from aric_perception.registration import looks
from aric_perception.registration.evidence import Evidence, Surface, slips, weigh
from aric_perception.registration.settling import exact_goal, rough_goal, settle
from aric_perception.registration.voting import PairTable

_VOTERS = 1500  # points of the target
_SCALE_STEPS = 1.13 ** np.array([0, 1, -1, 2, -2])
_LEAST_NOISE = 0.005  # this and the other lengths are in radii of the target
_SAME = 0.08
_FINALISTS = 10
_LEAST_OVERLAP, _LEAST_TIGHTNESS, _MOST_CONFLICT = 0.04, 0.6, 0.12
_LEAST_COLOUR, _TELLING_COLOUR = 0.33, 0.7
_RIVAL = 0.6


class Prior(NamedTuple):
    """What is known of how the object moved between the two clouds."""

    target_from_source: np.ndarray
    distance: float
    """How far the source's centre may be from where that puts it."""
    angle: float = np.pi
    tilt: float = np.pi
    """How far its z axis may be. Something that slid on a table has none."""


@dataclasses.dataclass(frozen=True)
class Registration:
    accepted: bool
    target_from_source: list[list[float]]
    """The best guess, which includes the scale. Unless it is accepted, do not merge by it."""
    scale: float
    overlap: float
    reason: str | None
    """Why it was not accepted."""


class _Candidate(NamedTuple):
    pose: np.ndarray
    evidence: Evidence


def _scale(pose: np.ndarray) -> np.ndarray:
    return np.cbrt(np.linalg.det(pose[..., :3, :3]))


def _scaled(factor: float, about: np.ndarray | float = 0.0) -> np.ndarray:
    return transforms.rigid(factor * np.eye(3), -factor * np.broadcast_to(about, 3))


class _Search:
    """Works on copies of both clouds about the origin, in radii of the target."""

    def __init__(self, source: Cloud, target: Cloud, prior: Prior | None):
        self._own_from_source, self._own_from_target = (
            _scaled(1 / target.radius, each.points.mean(axis=0)) for each in (source, target)
        )
        self._source = Surface(source.moved(self._own_from_source))
        self._target = Surface(target.moved(self._own_from_target))
        voters, self._spacing = self._target.probes.evenly(_VOTERS)
        self._table = PairTable(voters, self._spacing)
        self.is_coloured = toned = not (self._source.is_plain or self._target.is_plain)
        self._rough = rough_goal(self._target.probes if toned else self._target.dense, 0.25, toned)
        self._exact = exact_goal(self._target.dense, self._target.tree, self._target.spacing, toned)
        self._prior, self._centre = prior, source.points.mean(axis=0)
        self.candidates: list[_Candidate] = []

    def outside(self, pose: np.ndarray) -> np.ndarray:
        return np.linalg.inv(self._own_from_target) @ pose @ self._own_from_source

    def _noise(self, pose: np.ndarray) -> float:
        return max(_LEAST_NOISE, 2.5 * float(np.hypot(self._source.roughness * _scale(pose), self._target.roughness)))

    def _plausible(self, poses: np.ndarray) -> np.ndarray:
        if (prior := self._prior) is None:
            return np.ones(len(poses), bool)
        full = self.outside(poses)
        turns = full[:, :3, :3] / _scale(full)[:, None, None] @ prior.target_from_source[:3, :3].T
        near = np.linalg.norm(transforms.apply(full - prior.target_from_source, self._centre), axis=1) <= prior.distance
        level = turns[:, 2, 2] >= np.cos(min(prior.tilt + 0.1, np.pi))
        return near & level & (np.trace(turns, axis1=1, axis2=2) >= 1 + 2 * np.cos(min(prior.angle + 0.1, np.pi)))

    def _distinct(self, poses: np.ndarray, count: int, apart: float = _SAME) -> list[int]:
        marks = transforms.apply(poses, self._source.probes.points[:: len(self._source.probes.points) // 12])
        left, chosen = np.ones(len(poses), bool), list[int]()
        while left.any() and len(chosen) < count:
            chosen.append(int(left.argmax()))
            left &= np.linalg.norm(marks - marks[chosen[-1]], axis=2).mean(axis=1) > apart
        return chosen

    def look(self, scale: float, effort: float, scales: bool) -> None:
        """Adds the best alignments near one scale."""
        voters = self._source.probes.averaged(self._spacing / scale)
        poses = self._table.propose(voters.moved(_scaled(scale)), int(900 * effort)) @ _scaled(scale)
        self._sift(poses, effort, scales)

    def recognise(self, scales: bool) -> None:
        """Adds the best alignments that the clouds' looks suggest."""
        marks = [each.probes.evenly(_VOTERS)[0] for each in (self._source, self._target)]
        poses = looks.propose(self._source.coloured, marks[0], self._target.coloured, marks[1])
        if not scales:
            poses = poses[np.abs(np.log(_scale(poses))) < 0.15]
            poses[:, :3, :3] /= _scale(poses)[:, None, None]
        self._sift(poses, 0.3, scales)

    def _sift(self, poses: np.ndarray, effort: float, scales: bool) -> None:
        if self._prior:
            guess = self._own_from_target @ self._prior.target_from_source @ np.linalg.inv(self._own_from_source)
            poses = np.concatenate([guess[None], poses[self._plausible(poses)]])
        poses = poses[self._distinct(poses, int(600 * effort), 1.5 * _SAME)]
        step, noise = self._spacing, self._noise(poses[0] if len(poses) else np.eye(4))
        stages = (
            (500, [step, step, step / 2, step / 2], len(poses) // 3),
            (1500, [step / 2, step / 3] + [2 * noise] * 4, 40),
        )
        for points, widths, kept in stages:
            if not len(poses):
                return
            some = self._source.probes.only(
                np.random.default_rng(0).permutation(len(self._source.probes.points))[:points]
            )
            before, (poses, fits) = _scale(poses), settle(poses, some, self._rough, widths, scales)
            sane = np.abs(np.log(_scale(poses).clip(1e-9) / before)) < 0.2
            poses = poses[np.argsort(-fits * _scale(poses) ** 2 * sane)[: sane.sum()]]
            poses = poses[self._distinct(poses, max(kept, 10))]
        rough = [weigh(pose, self._source.sparse, self._target.sparse, 1.5 * noise).score for pose in poses]
        for pose in poses[np.argsort(rough)[::-1][: max(int(_FINALISTS * effort), 3)]]:
            self._add(self._settled(pose, scales))

    def _settled(self, pose: np.ndarray, scales: bool, times: int = 1) -> np.ndarray:
        widths = self._noise(pose) * np.repeat([4, 2, 2], 2 * times)
        return settle(pose[None], self._source.sample, self._exact, widths.tolist(), scales)[0][0]

    def _add(self, pose: np.ndarray) -> None:
        if self._plausible(pose[None])[0]:
            self.candidates.append(_Candidate(pose, weigh(pose, self._source, self._target, self._noise(pose))))
            self.candidates.sort(key=lambda candidate: -candidate.evidence.score)

    def polish(self, scales: bool) -> None:
        """Settles the best further. It gets a scale of its own only if that fits clearly better."""
        if not self.candidates:
            return
        best = self.candidates.pop(0)
        self._add(self._settled(best.pose, scales and abs(_scale(best.pose) - 1) > 1e-4, 3))
        if scales and self.candidates:
            free = self._settled(self.candidates[0].pose, True, 3)
            if weigh(free, self._source, self._target, self._noise(free)).score > 1.1 * abs(
                self.candidates[0].evidence.score
            ):
                self._add(free)

    def is_sure(self) -> bool:
        """Whether a longer search could find nothing better."""
        return not self.doubt() and not self.candidates[0].evidence.colour < _TELLING_COLOUR

    def doubt(self) -> str | None:
        if not self.candidates:
            return "no alignment is as the prior allows"
        best, *rivals = (
            self.candidates[i].evidence for i in self._distinct(np.array([each.pose for each in self.candidates]), 2)
        )
        if best.overlap < _LEAST_OVERLAP:
            return "the clouds have too little in common"
        if best.tightness < _LEAST_TIGHTNESS:
            return "the surfaces lie near each other, but not on each other"
        if best.conflict > _MOST_CONFLICT * best.overlap:
            return "one cloud would lie where the other saw empty space"
        if best.colour < _LEAST_COLOUR:
            return "the colours disagree"
        pose = self.candidates[0].pose
        slid = [slip @ pose for slip in slips(best.shared, abs(_scale(pose) - 1) > 1e-4)]
        if max(weigh(each, self._source, self._target, self._noise(pose)).score for each in slid) > _RIVAL * best.score:
            return "the shared surface could slide or turn"
        if rivals and rivals[0].score > _RIVAL * best.score:
            return "another alignment fits nearly as well"
        return None


def register(source: Cloud, target: Cloud, scales: bool = True, prior: Prior | None = None) -> Registration:
    """Aligns `source` to `target`, from any starting pose. Unless `scales`, the two are known to be of one size."""
    if min(source.radius, target.radius) <= 0:
        raise InputError("a cloud has no extent.")
    search, ratio = _Search(source, target, prior), target.radius / source.radius
    if alike := not scales or 0.6 < ratio < 1 / 0.6:
        search.look(1.0, 1, scales=False)
        search.polish(scales)
    if search.is_coloured and not search.is_sure():
        search.recognise(scales)
        search.polish(scales)
    if scales and not search.is_sure():
        for scale in ratio * _SCALE_STEPS:
            if not alike or abs(np.log(scale)) > 0.05:
                search.look(scale, 0.15 if alike else 0.3, scales=True)
        search.polish(scales)
    reason = search.doubt()
    if not search.candidates:
        return Registration(False, np.eye(4).tolist(), 1.0, 0.0, reason)
    pose, evidence = search.outside(search.candidates[0].pose), search.candidates[0].evidence
    return Registration(reason is None, pose.tolist(), float(_scale(pose)), evidence.overlap, reason)


def register_files(
    source: PathLike, target: PathLike, same_scale: bool = False, max_shift: float | None = None, upright: bool = False
) -> Registration:
    """Registers two PLY files. `max_shift` and `upright` limit how the object moved, in a frame that both share."""
    if max_shift is not None and not max_shift > 0:
        raise InputError("--max_shift must be positive.")
    prior = Prior(np.eye(4), max_shift or np.inf, tilt=0.0 if upright else np.pi) if max_shift or upright else None
    return register(read_cloud(absolute(source)), read_cloud(absolute(target)), not same_scale, prior)
