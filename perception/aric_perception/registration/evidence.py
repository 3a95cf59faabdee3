"""Weighs an alignment: how much surface agrees, and how much lies where the other cloud saw empty space."""

import copy
import functools
from typing import NamedTuple

import numpy as np
from scipy import spatial

from aric_perception.clouds import Cloud, unit
from aric_perception.completeness import fibonacci_lattice

_DENSE, _PROBES, _COARSE = 40_000, 5000, 1000
_ONE_SIDED = 0.55


class Evidence(NamedTuple):
    overlap: float
    """The share of the smaller cloud that lies on the other, to within their noise."""
    tightness: float
    """Of what lies near the other and parallel to it, the share that lies on it. Chance gives about a half."""
    conflict: float
    """The share that lies just in front of the other's surface, where that was seen to be empty."""
    colour: float
    """The correlation of the colours on the overlap; NaN if they are plain."""
    firmness: float
    """How far the overlap's weakest way to slide or turn moves it off the surface, over how far it moves."""

    @property
    def score(self) -> float:
        shape = self.overlap * self.tightness**2 - 3 * self.conflict
        return shape if np.isnan(self.colour) else shape * (0.25 + max(self.colour, 0)) if shape > 0 else shape


class Surface:
    """A cloud at the three densities that registration needs."""

    def __init__(self, cloud: Cloud):
        self.dense, _ = cloud.evenly(_DENSE)
        self.probes, self.probe_spacing = self.dense.evenly(_PROBES)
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
    return Evidence(float(overlap), (forth[1] + back[1]) / 2, float(conflict), _likeness(ours, theirs), _firmness(ours))


def _likeness(ours: Cloud, theirs: Cloud) -> float:
    """Compares hue and local contrast. Shading over large areas changes as an object turns, and is left out."""
    if len(ours.points) < 50:
        return np.nan
    near, signs = np.asarray(spatial.KDTree(ours.points).query(ours.points, 24)[1]), []
    for colours in (ours.colours, theirs.colours):
        logs = np.log(colours + 0.05)
        brightness = logs.mean(axis=1)
        hue = logs - brightness[:, None]
        signs.append(np.column_stack([hue - hue.mean(axis=0), brightness - brightness[near].mean(axis=1)]).ravel())
    if min(np.std(signs, axis=1)) < 0.012:
        return np.nan
    return float(np.corrcoef(np.array(signs))[0, 1])


def _firmness(patch: Cloud) -> float:
    if len(patch.points) < 20:
        return 0.0
    arms = (patch.points - patch.points.mean(axis=0)) / patch.radius
    slopes = np.hstack([patch.normals, np.cross(arms, patch.normals)])
    return float(np.sqrt(np.linalg.eigvalsh(slopes.T @ slopes / len(slopes))[0].clip(0)))
