"""`aric bench pose`: 6D poses beside Open3D's FPFH and ICP, and retrieval from a library."""

import functools
import itertools
import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import open3d
from scipy import spatial

from aric_benchmarks.bench import Bench
from aric_benchmarks.photographs import scattered
from aric_benchmarks.registration import open3d_register
from aric_jax.assets.library import BUILT_IN
from aric_jax.formats import rgbd, transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import load_cell
from aric_perception.clouds import Cloud
from aric_perception.geometry.meshes import Mesh
from aric_perception.pose import tabletop
from aric_perception.pose.estimate import estimate
from aric_perception.pose.frame import pose
from aric_perception.pose.model import Model
from aric_perception.pose.patch import Patch
from aric_perception.segmentation.sam import Sam
from aric_perception.views import View
from aric_robot.drivers.interfaces import Lens
from aric_robot.virtual.raytracer import RayTracer, Solid, patterned_floor
from aric_robot.virtual.sensor import LIGHT, Sensor

CORRECT = 0.005

_VIEWS, _CLUTTER, _LEAST_VISIBLE = 100, 5, 0.3
_LAYOUTS, _RETRIEVAL_ROUNDS = 5, 2


def run(bench: Bench) -> dict[str, Any]:
    assets = bench.assets(sorted(bench.ycb_masses()) if bench.data else (), BUILT_IN)
    views = bench.row("pose-clutter", lambda: [in_clutter(assets, seed) for seed in range(_VIEWS)])
    rounds = [
        bench.row(f"retrieval-{seed}", functools.partial(retrieval, assets, seed)) for seed in range(_RETRIEVAL_ROUNDS)
    ]
    tries, clutter = [each for own in rounds for each in own], summary(views)
    result = {
        "clutter": clutter,
        "speedup": clutter["open3d"]["median_seconds"] / clutter["ours"]["median_seconds"],
        "retrieval": {
            "tries": len(tries),
            "right": float(np.mean([each["found"] == each["name"] for each in tries])),
            "missed": [each for each in tries if each["found"] != each["name"]],
            "guessed_when_absent": float(np.mean([each["without"] is not None for each in tries])),
        },
    }
    return result | ({"real_frame": bench.row("pose-real", functools.partial(real_frame, bench))} if bench.data else {})


def summary(views: Sequence[dict[str, Any]]) -> dict[str, Any]:
    def of(who: str) -> dict[str, float]:
        errors, seconds = np.array([[each[who]["add_s"], each[who]["seconds"]] for each in views]).T
        return {
            "correct": float(np.mean(errors <= CORRECT)),
            "median_add_s": float(np.median(errors)),
            "median_seconds": float(np.median(seconds)),
            "most_seconds": float(seconds.max()),
        }

    return {"views": len(views), "median_visible": float(np.median([each["visible"] for each in views]))} | {
        who: of(who) for who in ("ours", "open3d")
    }


def add_s(asset: Asset, found: np.ndarray, truth: np.ndarray) -> float:
    """The mean distance from each vertex at the true pose to the nearest at the found one."""
    vertices = (
        asset.visual.vertices if len(asset.visual.vertices) > 5000 else Mesh(*asset.visual[:2]).sample(20_000).points
    )
    return float(np.mean(spatial.KDTree(transforms.apply(found, vertices)).query(transforms.apply(truth, vertices))[0]))


def _both(asset: Asset, view: View, mask: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """Both are given the same mask, and neither knows of the table."""

    def peer() -> np.ndarray:
        assert view.depth is not None
        where = np.argwhere(mask & (view.depth > 0))
        points = view.lens.rays(where[:, ::-1]) * view.depth[*where.T][:, None]
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamHybrid(0.008, 100))
        cloud.orient_normals_towards_camera_location()
        seen = Cloud(points, np.asarray(cloud.normals), np.zeros_like(points))
        return np.linalg.inv(open3d_register(seen, Mesh(*asset.visual[:2]).sample(30_000), scales=False))

    found = {}
    for who, method in {
        "ours": lambda: estimate(Model(asset), Patch(view, mask)).camera_from_object,
        "open3d": peer,
    }.items():
        began, answer = time.perf_counter(), method()
        found[who] = {"seconds": time.perf_counter() - began, "add_s": add_s(asset, answer, truth)}
    return found


def real_frame(bench: Bench) -> dict[str, Any]:
    assert bench.data
    folder, rows = bench.data / "ycbv", {}
    files = folder / "color.png", folder / "depth.png", folder / "camera.json"
    camera = rgbd.read_camera(files[2])
    view = View(
        rgbd.read_image(files[0], camera.intrinsics, "RGB"),
        camera.intrinsics,
        np.eye(4),
        rgbd.read_depth(files[1], camera),
    )
    for name, truth in json.loads((folder / "camera_from_object.json").read_bytes()).items():
        (asset,), mask = bench.assets([name]), rgbd.read_image(folder / f"mask_{name}.png", view.lens, "L") > 0
        rows[name] = _both(asset, view, mask, np.array(truth))
        began, unaided = time.perf_counter(), np.array(pose(asset.path, *files).camera_from_object)
        rows[name]["ours_without_mask"] = {
            "seconds": time.perf_counter() - began,
            "add_s": add_s(asset, unaided, np.array(truth)),
        }
    return rows


def table_view(assets: Sequence[Asset], seed: int) -> tuple[View, np.ndarray, list[np.ndarray], np.ndarray]:
    """Returns a frame of the virtual cell's scene camera, its true labels and poses, and how much of each shows."""
    cell, meshes = load_cell(), scattered(assets, seed)
    lens, camera = cell.cameras[cell.scene_name].lens, cell.table_from_scene
    tracer = RayTracer(Lens(lens, ()), patterned_floor(seed % 4), LIGHT)
    solids = [(Solid(mesh), np.eye(4)) for mesh in meshes]
    picture, sensor = tracer(camera, solids), Sensor(np.random.default_rng(seed))
    shown = np.bincount(picture.solid.ravel(), minlength=len(assets) + 1)[1:]
    visible = shown / [max(np.count_nonzero(tracer(camera, [each]).solid), 1) for each in solids]
    fits = (
        np.linalg.lstsq(np.insert(a.visual.vertices, 3, 1, 1), m.vertices)[0].T
        for a, m in zip(assets, meshes, strict=True)
    )
    poses = [transforms.inverse(camera) @ np.vstack([fit, [0, 0, 0, 1]]) for fit in fits]
    return (
        View(sensor.rgb(picture), lens, camera, sensor.millimetres(picture) * np.float32(0.001)),
        picture.solid,
        poses,
        visible,
    )


def in_clutter(assets: Sequence[Asset], seed: int) -> dict[str, Any]:
    """Each object takes its turn in the middle of a heap. A few heaps are tried for one that partly hides it."""
    random, target = np.random.default_rng(seed), assets[seed % len(assets)]
    for attempt in itertools.count():
        others = [assets[index] for index in random.permutation(len(assets)) if assets[index] is not target]
        view, labels, poses, visible = table_view([target, *others[: _CLUTTER - 1]], int(random.integers(2**31)))
        if _LEAST_VISIBLE <= visible[0] <= (0.85 if attempt < _LAYOUTS else 1):
            break
    return {"name": target.properties.name, "visible": visible[0]} | _both(target, view, labels == 1, poses[0])


def retrieval(assets: Sequence[Asset], seed: int) -> list[dict[str, Any]]:
    """Each object stands beside one other, and no mask is given. `without` is what it is taken for if it is absent."""
    random, sam, library, rows = np.random.default_rng([seed, 1]), Sam(), list(map(Model, assets)), []
    for index, asset in enumerate(assets):
        visible = np.zeros(1)
        while visible[0] < 2 * _LEAST_VISIBLE:
            other = assets[(index + int(random.integers(1, len(assets)))) % len(assets)]
            view, labels, _, visible = table_view([asset, other], int(random.integers(2**31)))
        found = tabletop.find_objects(sam, view, np.zeros(labels.shape, bool), np.full(2, 0.4), library)
        own = max(found, key=lambda each: np.count_nonzero(each.mask & (labels == 1)))
        rest = [model for model in library if model.asset is not asset]
        second = tabletop.Found(own.mask, own.place, *tabletop.match(Patch(view, own.mask), rest))
        names = [each.model.name if each.is_good and each.model else None for each in (own, second)]
        rows.append({"name": asset.properties.name, "found": names[0], "without": names[1]})
        rows[-1] |= {"said": own.description(), "said_without": second.description()}
    return rows
