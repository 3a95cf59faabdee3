"""`aric bench registration`: real range scans and rendered colour scans, beside Open3D's FPFH, RANSAC and ICP."""

import functools
import itertools
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import open3d
from scipy import spatial
from scipy.spatial.transform import Rotation

from aric_benchmarks.bench import BUILT_IN_FOUR, Bench
from aric_benchmarks.photographs import range_scan
from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_perception.clouds import Cloud, read_cloud
from aric_perception.registration.register import register

RIGHT = 0.002
"""The root mean square distance of the source's points from where they belong."""

_OVERLAP_REACH = 0.005
_BANDS = {"over_30": (0.3, 1.0), "10_to_30": (0.1, 0.3), "under_10": (-1.0, 0.1)}
_VOXEL = 0.003


class Pair(NamedTuple):
    """Both clouds lie where they belong."""

    name: str
    source: Cloud
    target: Cloud
    scale: float = 1.0


def run(bench: Bench) -> dict[str, Any]:
    assets = bench.assets(sorted(bench.ycb_masses()) if bench.data else (), BUILT_IN_FOUR)
    sets = {"coloured": functools.partial(coloured_pairs, assets)}
    if bench.data and (bench.data / "bunny").is_dir():
        sets["bunny"] = functools.partial(bunny_pairs, bench.data / "bunny")
    rows = {name: bench.row(f"registration-{name}", functools.partial(_measure, pairs)) for name, pairs in sets.items()}
    tries = [each for row in rows.values() for each in row]
    speedup = sum(each["peer_seconds"] for each in tries) / sum(each["seconds"] for each in tries)
    return {name: summary(row) for name, row in rows.items()} | {"speedup": speedup}


def bunny_pairs(folder: Path) -> Iterator[Pair]:
    poses = json.loads((folder / "T_world_from_scan.json").read_text(encoding="utf-8"))
    scans = {name: read_cloud(folder / name).moved(np.array(pose)) for name, pose in poses.items()}
    return (Pair(f"{a} {b}", scans[a], scans[b]) for a, b in itertools.combinations(scans, 2))


def coloured_pairs(assets: Sequence[Asset], seed: int = 0) -> Iterator[Pair]:
    """Each object is scanned from two sides at right angles, under different lamps. Every other one is rescaled."""
    random = np.random.default_rng(seed)
    for number, asset in enumerate(assets):
        sides = Rotation.random(rng=random).as_matrix()[:2]
        source, target = (range_scan(asset.visual, side, random) for side in sides)
        yield Pair(asset.properties.name, source, target, random.uniform(0.8, 1.25) if number % 2 else 1.0)


def _measure(pairs: functools.partial[Iterator[Pair]]) -> list[dict[str, Any]]:
    random = np.random.default_rng(0)
    return [attempt(pair, random) for pair in pairs()]


def attempt(pair: Pair, random: np.random.Generator) -> dict[str, Any]:
    start = transforms.rigid(pair.scale * Rotation.random(rng=random).as_matrix(), random.uniform(-0.5, 0.5, 3))
    source, points = pair.source.moved(start), pair.source.points

    def error(pose: np.ndarray) -> float:
        return float(np.sqrt(np.square(transforms.apply(pose @ start, points) - points).sum(axis=1).mean()))

    began = time.perf_counter()
    ours = register(source, pair.target)
    between = time.perf_counter()
    theirs = open3d_register(source, pair.target, pair.scale != 1)
    return {
        "name": pair.name,
        "seconds": between - began,
        "peer_seconds": time.perf_counter() - between,
        "overlap": float(np.mean(spatial.KDTree(pair.target.points).query(points)[0] < _OVERLAP_REACH)),
        "accepted": ours.accepted,
        "reason": ours.reason,
        "error": error(np.array(ours.target_from_source)),
        "peer_error": error(theirs),
    }


def open3d_register(source: Cloud, target: Cloud, scales: bool) -> np.ndarray:
    """Follows Open3D's tutorial on global registration. It is given our normals, and told whether to fit a scale."""
    steps, full, sparse, features = open3d.pipelines.registration, [], [], []
    open3d.utility.random.seed(0)
    for cloud in (source, target):
        full.append(open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.points)))
        full[-1].normals = open3d.utility.Vector3dVector(cloud.normals)
        sparse.append(full[-1].voxel_down_sample(_VOXEL).normalize_normals())
        features.append(
            steps.compute_fpfh_feature(sparse[-1], open3d.geometry.KDTreeSearchParamHybrid(5 * _VOXEL, 100))
        )
    checks = [
        steps.CorrespondenceCheckerBasedOnEdgeLength(0.75 if scales else 0.9),
        steps.CorrespondenceCheckerBasedOnDistance(1.5 * _VOXEL),
    ]
    estimate = steps.TransformationEstimationPointToPoint(scales)
    limits = steps.RANSACConvergenceCriteria(100_000, 0.999)
    rough = steps.registration_ransac_based_on_feature_matching(
        *sparse, *features, True, 1.5 * _VOXEL, estimate, 3, checks, limits
    )
    plane = steps.TransformationEstimationPointToPlane()
    return np.array(steps.registration_icp(*full, 0.4 * _VOXEL, rough.transformation, plane).transformation)


def summary(tries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    def counts(some: Sequence[dict[str, Any]]) -> dict[str, int]:
        return {
            "pairs": len(some),
            "right_and_accepted": sum(each["accepted"] and each["error"] <= RIGHT for each in some),
            "right": sum(each["error"] <= RIGHT for each in some),
            "wrong_accepted": sum(each["accepted"] and each["error"] > RIGHT for each in some),
            "peer_right": sum(each["peer_error"] <= RIGHT for each in some),
        }

    bands = {name: [each for each in tries if low < each["overlap"] <= high] for name, (low, high) in _BANDS.items()}
    return {name: counts(some) for name, some in bands.items()} | {
        "median_seconds": float(np.median([each["seconds"] for each in tries])),
        "slowest_seconds": max(each["seconds"] for each in tries),
        "peer_median_seconds": float(np.median([each["peer_seconds"] for each in tries])),
    }
