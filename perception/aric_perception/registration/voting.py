"""Proposes alignments by letting pairs of oriented points vote (Drost et al., 2010).

A pair is known by its length and three angles, whatever the pose. Each match of two pairs says which point is which,
and how far to turn about its normal. One patch that both clouds hold is enough, so little overlap is needed.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import spatial

from aric_jax.formats import transforms
from aric_perception.clouds import Cloud, unit

_REACH = 11  # spacings: the longest pair
_ANGLE_BINS, _TURN_BINS = 18, 30
_COMMONEST = 120  # pairs of one kind that are kept; flat and evenly curved regions would swamp the rest
_BATCH = 64
_EACH = 2  # proposals for each point that is asked


class _Pairs(NamedTuple):
    first: np.ndarray
    kind: np.ndarray
    turn: np.ndarray  # of the second point about the first's normal, in bins


def _frames(cloud: Cloud) -> np.ndarray:
    """Returns `cloud_from_point`, with z along the normal."""
    x = unit(np.cross(cloud.normals, np.eye(3)[np.abs(cloud.normals).argmin(axis=1)]))
    return transforms.rigid(np.stack([x, np.cross(cloud.normals, x), cloud.normals], axis=-1), cloud.points)


def _pairs(cloud: Cloud, firsts: np.ndarray, spacing: float) -> _Pairs:
    near = spatial.KDTree(cloud.points[firsts]).sparse_distance_matrix(
        spatial.KDTree(cloud.points), _REACH * spacing, output_type="ndarray"
    )
    near = near[near["v"] > 1.5 * spacing]
    near = near[np.argsort(near["i"], kind="stable")]
    axes = _frames(cloud)[firsts, :3, :3].astype(np.float32)[near["i"]]
    along = ((cloud.points[near["j"]] - cloud.points[firsts[near["i"]]]) / near["v"][:, None]).astype(np.float32)
    line, normal = (
        np.einsum("pij,pi->pj", axes, each) for each in (along, cloud.normals[near["j"]].astype(np.float32))
    )
    turn = np.arctan2(line[:, 1], line[:, 0])
    # The second normal's sideways lean has a sign, which tells a shape from its mirror image.
    aside = normal[:, 1] * np.cos(turn) - normal[:, 0] * np.sin(turn)
    kind = (near["v"] / spacing).astype(np.int64)
    for cosine in (line[:, 2], (normal * line).sum(axis=1), aside):
        kind = kind * _ANGLE_BINS + np.floor(np.arccos(cosine.clip(-1, 1)) / np.pi * (_ANGLE_BINS - 1) + 0.001).astype(
            int
        )
    return _Pairs(near["i"], 2 * kind + (normal[:, 2] > 0), turn / (2 * np.pi) * _TURN_BINS)


class PairTable:
    def __init__(self, target: Cloud, spacing: float):
        self._frames, self._spacing = _frames(target), spacing
        pairs = _pairs(target, np.arange(len(target.points)), spacing)
        shuffled = np.random.default_rng(0).permutation(len(pairs.kind))
        order = shuffled[np.argsort(pairs.kind[shuffled], kind="stable")]
        self._first, self._turn = pairs.first[order].astype(np.int32), pairs.turn[order].astype(np.float32)
        self._counts = np.bincount(pairs.kind, minlength=2 * (_REACH + 1) * _ANGLE_BINS**3)
        self._starts = np.cumsum(self._counts) - self._counts

    def propose(self, source: Cloud, asked: int) -> np.ndarray:
        """Returns (n, 4, 4) `target_from_source`, those with the most votes first."""
        firsts = np.random.default_rng(0).permutation(len(source.points))[:asked]
        pairs, cells = _pairs(source, firsts, self._spacing), len(self._frames) * _TURN_BINS
        bounds, found = np.searchsorted(pairs.first, np.arange(0, len(firsts) + _BATCH, _BATCH)), []
        for batch, (start, end) in enumerate(itertools.pairwise(bounds)):
            first, kind, turn = (field[start:end] for field in pairs)
            counts = np.minimum(self._counts[kind], _COMMONEST)
            rows = np.arange(counts.sum()) + np.repeat(self._starts[kind] - np.cumsum(counts) + counts, counts)
            turns = (self._turn[rows] + np.repeat((2 * _TURN_BINS - turn).astype(np.float32), counts)).astype(
                np.int32
            ) % _TURN_BINS
            ballots = np.repeat((first - batch * _BATCH) * cells, counts) + self._first[rows] * _TURN_BINS + turns
            weights = np.repeat(1 / np.sqrt(self._counts[kind] + 10), counts)
            votes = np.bincount(ballots, weights, _BATCH * cells).reshape(_BATCH, cells)[: len(firsts) - batch * _BATCH]
            for _ in range(_EACH):
                best, own = votes.argmax(axis=1), np.arange(len(votes))
                found.append(np.column_stack([votes[own, best], firsts[batch * _BATCH + own], best]))
                votes[own, best] = 0
        votes, point, best = np.vstack(found).T
        partner, turn = np.divmod(best.astype(int), _TURN_BINS)
        spin = transforms.turned("z", (turn + 0.5) / _TURN_BINS * 2 * np.pi)
        return (self._frames[partner] @ spin @ transforms.inverse(_frames(source)[point.astype(int)]))[
            np.argsort(-votes)
        ]
