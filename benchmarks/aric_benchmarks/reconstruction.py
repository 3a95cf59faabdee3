"""`aric bench reconstruction`: meshes and masks against the truth, beside the visual hull and Open3D's TSDF."""

import functools
import itertools
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import open3d
import trimesh
from PIL import Image
from scipy import ndimage

from aric_benchmarks import photographs
from aric_benchmarks.bench import Bench, run_aric
from aric_benchmarks.photographs import Staged
from aric_benchmarks.surfaces import cavity_depths, chamfer, observed
from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.capture import read_capture
from aric_perception.clouds import unit
from aric_perception.completeness import PRESETS, completeness
from aric_perception.geometry import shape
from aric_perception.geometry.meshes import Mesh
from aric_perception.scene import prepare
from aric_perception.segmentation.objects import find_objects, numbers, silhouettes
from aric_perception.segmentation.sam import Sam
from aric_perception.views import View, load_views

TEN = (
    *("bowl", "mug", "banana", "mustard_bottle", "sugar_box"),
    *("apple", "tomato_soup_can", "potted_meat_can", "foam_brick", "rubiks_cube"),
)
_CAVITIES = ("bowl", "mug")
_SCENES = 6
_CAN_CLICK = "--clicks=405,285"
_TSDF_VOXEL = 0.0015
_FOUND = 0.5


def run(bench: Bench) -> dict[str, Any]:
    singles = {
        asset.properties.name: bench.row(
            f"reconstruction-{asset.properties.name}", functools.partial(_single, bench, asset, seed)
        )
        for seed, asset in enumerate(bench.assets(TEN))
    }
    keys = ("chamfer", "hull_chamfer", "tsdf_chamfer", "seconds")
    result: dict[str, Any] = {key: float(np.mean([row[key] for row in singles.values()])) for key in keys}
    result["objects"] = singles
    if bench.data and (can := bench.data / "watering_can").is_dir():
        for name, flags in {"given_masks": (), "sam_masks": (_CAN_CLICK,)}.items():
            result[f"watering_can_{name}"] = bench.row(
                f"reconstruction-can-{name}", functools.partial(_real, bench, can, name, *flags)
            )
    assets = bench.assets(sorted(bench.ycb_masses()) if bench.data else ())
    result["completeness"] = bench.row("completeness", functools.partial(_completeness, assets))
    order = np.random.default_rng(0).permutation(len(assets))
    groups = order[: min(4 * _SCENES, len(assets) // 4 * 4)].reshape(-1, 4)
    rows = [
        bench.row(f"segmentation-{seed}", functools.partial(_scene, bench, [assets[i] for i in group], seed))
        for seed, group in enumerate(groups)
    ]
    overlaps = np.array([each for row in rows for each in row["iou"].values()])
    result["scenes"] = {
        "found": float(np.mean(overlaps > _FOUND)),
        "iou": float(overlaps[overlaps > _FOUND].mean()),
        **{key: sum(row[key] for row in rows) for key in ("swapped", "spurious")},
        "rows": rows,
    }
    return result


def _mesh(path: Path) -> Mesh:
    loaded = trimesh.load_mesh(path, process=False)
    return Mesh(np.asarray(loaded.vertices), np.asarray(loaded.faces))


def _reconstructed(capture: Path, out: Path, truth: Mesh, eyes: np.ndarray, *flags: str) -> tuple[dict[str, Any], Mesh]:
    """Scores the first object that the command finds, and the visual hull of the same masks."""
    shutil.rmtree(out, ignore_errors=True)
    began = time.perf_counter()
    result = run_aric("reconstruct", f"--capture={capture}", f"--out={out}", *flags)
    whole, first = time.perf_counter() - began, result["objects"][0]
    mesh, scene = _mesh(Path(first["cloud"]).with_name("mesh.ply")), prepare(read_capture(capture))
    outline = shape.outline(scene.views, silhouettes(_labels(out), 1), scene.floor)
    vertices, faces = outline.hull.surface()
    hull = Mesh(transforms.apply(np.linalg.inv(scene.scene_from_capture), vertices), faces)
    return {
        "chamfer": chamfer(mesh, truth, eyes),
        "hull_chamfer": chamfer(hull, truth, eyes),
        "objects": len(result["objects"]),
        "completeness": first["completeness"],
        "true_coverage": observed(truth, eyes)[1],
        "seconds": first["seconds"],
        "whole_seconds": whole,
        "peak_megabytes": result["peak_megabytes"],
    }, mesh


def _labels(out: Path) -> list[np.ndarray]:
    return [np.asarray(Image.open(path)) for path in sorted((out / "masks").glob("*.png"))]


def _single(bench: Bench, asset: Asset, seed: int) -> dict[str, Any]:
    """aric is given colour alone. The TSDF, which needs it, is also given a depth camera's images."""
    folder, meshes = bench.out / "reconstruction" / asset.properties.name, [photographs.standing(asset)]
    staged = photographs.photograph(folder / "capture", meshes, seed)
    row, mesh = _reconstructed(staged.folder, folder / "out", staged.meshes[0], staged.eyes)
    with_depth = photographs.photograph(folder / "with_depth", meshes, seed, layers=["depth"])
    views = load_views(read_capture(with_depth.folder))
    began = time.perf_counter()
    fused = open3d_tsdf(views, [ndimage.binary_erosion(image == 1, iterations=2) for image in _labels(folder / "out")])
    row |= {"tsdf_seconds": time.perf_counter() - began, "tsdf_chamfer": chamfer(fused, staged.meshes[0], staged.eyes)}
    if asset.properties.name in _CAVITIES:
        row["cavity"], row["true_cavity"] = cavity_depths(mesh, staged.meshes[0])
    return row


def open3d_tsdf(views: Sequence[View], masks: Sequence[np.ndarray]) -> Mesh:
    core = open3d.core
    grid = open3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), (core.float32,) * 2, (1, 1), _TSDF_VOXEL, 16, 5000)
    for view, mask in zip(views, masks, strict=True):
        depth = open3d.t.geometry.Image(core.Tensor((np.asarray(view.depth) * mask).astype(np.float32)))
        frame = depth, core.Tensor(view.lens.opencv), core.Tensor(transforms.inverse(view.world_from_camera))
        settings = {"depth_scale": 1.0, "trunc_voxel_multiplier": 3.0}
        if mask.any():
            grid.integrate(grid.compute_unique_block_coordinates(*frame, **settings), *frame, **settings)
    mesh = grid.extract_triangle_mesh(weight_threshold=2.0)
    return Mesh(mesh.vertex.positions.numpy().astype(float), mesh.triangle.indices.numpy())


def _real(bench: Bench, folder: Path, name: str, *flags: str) -> dict[str, Any]:
    eyes = np.array([photo.world_from_camera[:3, 3] for photo in read_capture(folder).photos])
    return _reconstructed(folder, bench.out / "reconstruction" / name, _mesh(folder / "truth.ply"), eyes, *flags)[0]


def _completeness(assets: Sequence[Asset]) -> dict[str, Any]:
    """How well each preset tracks the share of the true surface that 1 to 32 random views see."""
    random, shares, scores = np.random.default_rng(0), [], {name: list[float]() for name in PRESETS}
    for asset, count in itertools.product(assets, (1, 2, 4, 8, 32)):
        mesh = Mesh(*photographs.standing(asset)[:2])
        eyes = random.normal(size=(count, 3))
        eyes[:, 2] = np.abs(eyes[:, 2]) * random.choice([1, 1, 1, -1], count, True) ** random.integers(2)
        cloud, share = observed(mesh, eyes := mesh.vertices.mean(axis=0) + 0.4 * unit(eyes))
        shares.append(share)
        for name, constants in PRESETS.items():
            scores[name].append(completeness(cloud, eyes, constants).score)
    return {
        name: {"correlation": np.corrcoef(own, shares)[0, 1], "error": np.abs(np.subtract(own, shares)).mean()}
        for name, own in scores.items()
    }


def _scene(bench: Bench, assets: Sequence[Asset], seed: int) -> dict[str, Any]:
    staged = photographs.photograph(bench.out / "scenes" / str(seed), photographs.scattered(assets, seed), seed)
    scene, sam = prepare(read_capture(staged.folder)), Sam()
    began = time.perf_counter()
    labels = np.array(find_objects(sam, scene.views, scene.floor))
    return {"seconds": time.perf_counter() - began} | score_masks(
        labels, staged, [each.properties.name for each in assets]
    )


def score_masks(labels: np.ndarray, staged: Staged, names: Sequence[str]) -> dict[str, Any]:
    """An object's IoU is the mean over its views. A swap is a view in which its mask lies mostly on another object."""
    shared = np.array(
        [
            np.bincount((256 * truth.astype(int) + ours).ravel(), minlength=256**2)
            for truth, ours in zip(staged.labels, labels, strict=True)
        ]
    )
    shared, found = shared.reshape(-1, 256, 256)[:, : len(names) + 1], numbers(list(labels))
    true_areas, areas, overlaps, swapped, matched = shared.sum(axis=2), shared.sum(axis=1), {}, 0, set()
    for number, name in enumerate(names, start=1):
        ours, shown = max(found, key=lambda each: shared[:, number, each].sum(), default=254), true_areas[:, number] > 0
        both = shared[shown, number, ours]
        overlaps[name] = float(np.mean(both / (true_areas[shown, number] + areas[shown, ours] - both)))
        if overlaps[name] > _FOUND:
            matched.add(ours)
            swapped += int(np.sum(~np.isin(shared[:, :, ours].argmax(axis=1), (0, number))))
    return {"iou": overlaps, "swapped": swapped, "spurious": len(set(found) - matched)}
