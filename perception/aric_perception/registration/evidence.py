"""Weighs an alignment: how much surface agrees, and how much lies where the other cloud saw empty space."""

import copy
import functools
from typing import NamedTuple

import numpy as np
from scipy import linalg, spatial

from aric_jax.formats import transforms
from aric_perception.clouds import Cloud, unit
from aric_perception.completeness import fibonacci_lattice
from aric_perception.devices import tensor
from aric_perception.registration import tones

_DENSE, _PROBES, _COARSE = 40_000, 5000, 1000
_ONE_SIDED = 0.55
_PLAIN = 0.015
_SLIP = 0.1


class Evidence(NamedTuple):
    overlap: float
    """The share of the smaller cloud that lies on the other, to within their noise."""
    tightness: float
    """Of what lies near the other and parallel to it, the share that lies on it. Chance gives about a half."""
    conflict: float
    """The share that lies just in front of the other's surface, where that was seen to be empty."""
    colour: float
    """The correlation of the colours on the overlap; NaN if they are plain."""
    shared: Cloud
    """The source's points that lie on the target."""

    @property
    def score(self) -> float:
        shape = self.overlap * self.tightness**2 - 3 * self.conflict
        return shape * tones.trust(0.5 if np.isnan(self.colour) else self.colour) if shape > 0 else shape


class Surface:
    """A cloud at the three densities that registration needs, with tones for colours."""

    def __init__(self, cloud: Cloud):
        dense, _ = cloud.evenly(_DENSE)
        self.probes, self.probe_spacing = dense.evenly(_PROBES)
        self.coloured = dense
        self.is_plain = bool(self.probes.colours.std(axis=0).max() < 1e-6)
        self.dense = dense._replace(colours=0 * dense.colours)
        if not self.is_plain:
            self.probes = tones.toned(self.probes)
            self.dense = dense._replace(colours=tones.at(self.probes, dense.points))
        self.sample = self.dense.only(np.random.default_rng(0).permutation(len(self.dense.points))[:_PROBES])
        self.tree = spatial.KDTree(self.dense.points)
        distances, near = map(np.asarray, self.tree.query(self.dense.points[::8], 7))
        offsets = self.dense.points[near[:, 1:]].mean(axis=1) - self.dense.points[::8]
        self.spacing = float(np.median(distances[:, 4]))
        self.roughness = float(1.48 * np.median(np.abs((offsets * self.dense.normals[::8]).sum(axis=1))))
        self.area = len(self.probes.points) * self.probe_spacing**2

    @functools.cached_property
    def sparse(self) -> "Surface":
        """A copy that is quicker to weigh, and as exact to be weighed against."""
        self.clearance(np.zeros((1, 3)))
        thinned = copy.copy(self)
        thinned.sample = self.sample.only(np.s_[:: _PROBES // _COARSE])
        return thinned

    @functools.cached_property
    def _probe_tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.probes.points)

    @functools.cached_property
    def sight_line(self) -> np.ndarray | None:
        """The direction towards the scanner, if the whole cloud was seen from one side."""
        normals = self.probes.normals
        if np.linalg.norm(mean := normals.mean(axis=0)) < _ONE_SIDED:
            return None
        tries = unit(unit(mean) + 0.3 * np.vstack([fibonacci_lattice(60), 0.5 * fibonacci_lattice(30)]))
        return tries[np.maximum(0.2 - normals @ tries.T, 0).sum(axis=0).argmin()]

    @functools.cached_property
    def _as_seen(self) -> tuple[np.ndarray, spatial.KDTree]:
        across = np.linalg.svd(np.atleast_2d(np.asarray(self.sight_line)))[2][1:]
        return across, spatial.KDTree(self.probes.points @ across.T)

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """Returns how far points lie in front of this surface, or zero if they are not over any of it."""
        reach = self.probe_spacing
        if self.sight_line is None:
            near = self.probes.only(self._probe_tree.query(points)[1])
            height = ((points - near.points) * near.normals).sum(axis=1)
            aside = np.linalg.norm(points - near.points - height[:, None] * near.normals, axis=1)
            return height * (aside < reach + 0.15 * height)
        across, tree = self._as_seen
        distance, index = map(np.asarray, tree.query(points @ across.T, 6))
        front = (self.probes.points @ self.sight_line)[index].max(axis=1)
        return (points @ self.sight_line - front) * (distance[:, 2] < 1.2 * reach)


def _one_way(moved: Cloud, other: Surface, noise: float) -> tuple[float, float, float, Cloud, Cloud]:
    distance, index = map(np.asarray, other.tree.query(moved.points, distance_upper_bound=other.spacing + 4 * noise))
    ours, near = moved.only(np.isfinite(distance)), other.dense.only(index[np.isfinite(distance)])
    gap = np.abs(((ours.points - near.points) * near.normals).sum(axis=1))
    over = distance[np.isfinite(distance)] ** 2 - gap**2 < other.spacing**2
    close = over & ((ours.normals * near.normals).sum(axis=1) > 0.7)
    on = close & (gap < noise)
    conflict = np.mean(other.clearance(moved.points) > 4 * noise)
    return on.sum() / len(moved.points), on.sum() / (over.sum() + 10), float(conflict), ours.only(on), near.only(on)


def weigh(pose: np.ndarray, source: Surface, target: Surface, noise: float) -> Evidence:
    scale = np.cbrt(np.linalg.det(pose[:3, :3]))
    forth = _one_way(source.sample.moved(pose), target, noise)
    back = _one_way(target.sample.moved(np.linalg.inv(pose)), source, noise / scale)
    areas = np.array([source.area * scale**2, target.area])
    overlap, _, conflict = areas @ np.array([forth[:3], back[:3]]) / (2 * areas.min())
    ours, theirs = forth[3:]
    return Evidence(float(overlap), (forth[1] + back[1]) / 2, float(conflict), _likeness(ours, theirs), ours)


def _likeness(ours: Cloud, theirs: Cloud) -> float:
    if len(ours.points) < 50 or min(each.colours.std(axis=0).max() for each in (ours, theirs)) < _PLAIN:
        return np.nan
    return float(tones.likeness(tensor(ours.colours), tensor(theirs.colours), tensor(np.ones(len(ours.points)))))


def slips(patch: Cloud, scales: bool) -> list[np.ndarray]:
    """Returns small motions, both ways, along the two directions in which a patch slides or turns most freely."""
    middle, count = patch.points.mean(axis=0), 7 if scales else 6
    arms = np.pad(patch.points - middle, [(0, 0), (0, 1)], constant_values=1)
    twists = np.zeros((7, 4, 4))
    twists[:3, :3, 3] = np.eye(3)
    twists[3:6, :3, :3] = np.cross(np.eye(3)[:, None], np.eye(3))
    twists[6, :3, :3] = np.eye(3)
    moves = np.einsum("tij,nj->tni", twists[:count, :3], arms)
    off, along = (moves * patch.normals).sum(axis=2), moves.reshape(count, -1)
    weakest = linalg.eigh(off @ off.T / len(arms), along @ along.T / len(arms) + 1e-9 * np.eye(count))[1].T[:2]
    there, back = transforms.rigid(position=middle), transforms.rigid(position=-middle)
    return [there @ linalg.expm(_SLIP * np.tensordot(way, twists[:count], 1)) @ back for way in (*weakest, *-weakest)]
