"""ARIC's completeness score (section III-B): the share of directions from a cloud's centre that are covered."""

from typing import NamedTuple

import numpy as np
from scipy import spatial

from aric_jax.formats.schema import Count, Positive, Section
from aric_perception.clouds import Cloud, unit

RESAMPLED_POINTS = 20_000


class Constants(Section):
    directions: Count = 1000
    """N: the points of a Fibonacci lattice on the unit sphere."""
    least_points: Count = 10
    """M1: a direction is covered if this many of the cloud's points project"""
    point_radius: Positive = 0.1
    """r1: to within this distance of it,"""
    least_cameras: Count = 1
    """M2: or this many cameras"""
    camera_radius: Positive = 0.1
    """r2: to within this."""


PRESETS = {
    "fitted": Constants(least_points=25, camera_radius=0.8),
    "paper": Constants(),
    "authors_code": Constants(least_points=8, point_radius=0.15, camera_radius=0.6),
}
DEFAULT = "fitted"
"""It tracks the share of the true surface that was seen best: see `aric bench reconstruction`."""


class Completeness(NamedTuple):
    directions: np.ndarray  # (n, 3)
    by_points: np.ndarray  # (n,)
    by_cameras: np.ndarray
    centre: np.ndarray

    @property
    def score(self) -> float:
        return float(np.mean(self.by_points | self.by_cameras))

    @property
    def missing(self) -> np.ndarray:
        return self.directions[~(self.by_points | self.by_cameras)]


def fibonacci_lattice(count: int) -> np.ndarray:
    z, angle = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])


def resampled(cloud: Cloud) -> np.ndarray:
    """Returns 20,000 points spread evenly over the surface that a cloud samples, however dense it is."""
    random = np.random.default_rng(0)
    thinned, spacing = cloud.evenly(min(RESAMPLED_POINTS, len(cloud.points) // 3))
    chosen = thinned.only(np.resize(random.permutation(len(thinned.points)), RESAMPLED_POINTS))
    # Each point stands for a small square of the surface, over which its copies are scattered.
    offsets = random.uniform(-spacing / 2, spacing / 2, chosen.points.shape)
    return chosen.points + offsets - chosen.normals * (offsets * chosen.normals).sum(axis=1, keepdims=True)


def completeness(
    cloud: Cloud, cameras: np.ndarray, constants: Constants = PRESETS[DEFAULT], centre: np.ndarray | None = None
) -> Completeness:
    """`cameras` are the (views, 3) positions from which the cloud was seen. The centre is by default its mean."""
    points, directions = resampled(cloud), fibonacci_lattice(constants.directions)
    centre = points.mean(axis=0) if centre is None else centre

    def near(positions: np.ndarray, radius: float) -> np.ndarray:
        return np.asarray(
            spatial.KDTree(unit(positions - centre)).query_ball_point(directions, radius, return_length=True)
        )

    by_points = near(points, constants.point_radius) >= constants.least_points
    by_cameras = near(cameras.reshape(-1, 3), constants.camera_radius) >= constants.least_cameras
    return Completeness(directions, by_points, by_cameras, centre)
