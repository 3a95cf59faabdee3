"""`aric bench scan`: the paper's Table I in the virtual cell, and policies that are trained on what was scanned."""

import functools
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from aric_benchmarks.bench import BUILT_IN_FOUR, YCB_FOUR, Bench, run_aric
from aric_benchmarks.surfaces import chamfer, observed
from aric_jax.assets.library import load_objects
from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import cell_path
from aric_jax.formats.files import write_text
from aric_jax.formats.scan import ScanFolder
from aric_jax.formats.schema import read_values
from aric_perception.geometry.meshes import Mesh
from aric_perception.inventory.stored import read_things
from aric_perception.inventory.things import Thing
from aric_perception.views import MOST_VIEWS
from aric_robot.operators import Scripted
from aric_robot.scanning.scan import scan
from aric_robot.virtual.client import Staging, VirtualCell

BATCHES = (
    YCB_FOUR,
    ("cracker_box", "apple", "tuna_fish_can", "foam_brick"),
    ("potted_meat_can", "bowl", "lemon", "gelatin_box"),
    ("wood_block", "tomato_soup_can", "strawberry", "rubiks_cube"),
    ("master_chef_can", "sponge", "tennis_ball", "large_marker"),
)
_REPOSINGS = 4
_FIGURES = ("chamfer", "whole_chamfer", "completeness", "true_coverage")
_IN_FRAME = np.cos(np.radians(25))
_SAME_PLACE = 0.04


def run(bench: Bench) -> dict[str, Any]:
    batches = [bench.assets(names, BUILT_IN_FOUR) for names in BATCHES[: len(BATCHES) if bench.data else 1]]
    rows = [batch_row(bench, seed, assets) for seed, assets in enumerate(batches)]
    still = bench.row(
        "scan-still",
        functools.partial(scanned, bench.out / "scans" / "still", batches[0], 0, reposings=0, views=MOST_VIEWS),
    )
    return {
        "table": summary(rows),
        "batches": rows,
        "first_batch": {"re_posed": summary(rows[:1]), "not_re_posed": summary([still])},
        "push_to_goal": bench.row("scan-push_to_goal", functools.partial(push_to_goal, bench, rows[0], batches[0])),
        "scrubbing": bench.row("scan-scrubbing", functools.partial(scrubbing, bench)),
    }


def batch_row(bench: Bench, seed: int, assets: Sequence[Asset]) -> dict[str, Any]:
    return bench.row(
        f"scan-{seed}",
        functools.partial(scanned, bench.out / "scans" / str(seed), assets, seed, reposings=_REPOSINGS, threshold=1),
    )


def summary(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A scan that ends early keeps its last figures."""
    found = [rounds for row in rows for rounds in row["objects"].values() if rounds]
    padded = [rounds + rounds[-1:] * (_REPOSINGS + 1 - len(rounds)) for rounds in found]
    means = {
        key: np.mean([[each[key] for each in rounds[: _REPOSINGS + 1]] for rounds in padded], axis=0).tolist()
        for key in _FIGURES
    }
    worst = max(
        np.diff([each["whole_chamfer"] for each in rounds], prepend=rounds[0]["whole_chamfer"]).max()
        for rounds in found
    )
    return means | {
        "found": len(found),
        "objects": sum(len(row["objects"]) for row in rows),
        "worst_change": float(worst),
    }


def scanned(folder: Path, assets: Sequence[Asset], seed: int, upright: bool = False, **options: Any) -> dict[str, Any]:
    """The scan is given the cell's address, as it would a real one's. The truth is fetched after it has ended."""
    shutil.rmtree(folder, ignore_errors=True)
    with VirtualCell(
        "virtual", Staging(objects=tuple(each.path for each in assets), upright=upright, seed=seed)
    ) as virtual:
        values = read_values(cell_path("virtual"))
        values["robot"]["address"] = virtual.address
        write_text(cell := folder / "cell.yaml", yaml.safe_dump(values, sort_keys=False))
        virtual.call("scatter")
        began = time.perf_counter()
        result = scan(cell, folder / "scan", operator=Scripted(virtual), **options)
        seconds, exposures, struck = time.perf_counter() - began, virtual.exposures(), virtual.record()["struck"]
    return {
        "objects": score(ScanFolder(folder / "scan"), assets, exposures),
        "assets": [str(each["path"]) for each in result.objects],
        "fitted_pushes": [each["fitted_pushes"] for each in result.objects],
        "pushes": result.pushes,
        "seconds": seconds,
        "struck": struck,
    }


def score(
    folder: ScanFolder, assets: Sequence[Asset], exposures: Sequence[dict[str, Any]]
) -> dict[str, list[dict[str, Any]]]:
    """Returns each true object's figures, for each round since it was found."""
    cameras, poses = (np.array([each[key] for each in exposures]) for key in ("camera", "things"))
    ends = np.cumsum([each.views for each in folder.record.rounds])
    rows = {each.properties.name: list[dict[str, Any]]() for each in assets}
    for number, end in enumerate(ends):
        if folder.record.rounds[number].probing:
            break
        things = [each for each in read_things(folder.things(number)) if not each.is_lost]
        for index, asset in enumerate(assets):
            truth, own = Mesh(*asset.visual[:2]), rows[asset.properties.name]
            placed = transforms.apply(poses[end - 1, index], truth.vertices)
            centre = (placed.min(axis=0) + placed.max(axis=0)) / 2
            thing = next((each for each in things if np.linalg.norm(each.sighting.centre - centre) < _SAME_PLACE), None)
            seen_from = transforms.inverse(poses[:end, index]) @ cameras[:end]
            towards = truth.vertices.mean(axis=0) - seen_from[:, :3, 3]
            eyes = seen_from[
                (towards * seen_from[:, :3, 2]).sum(axis=1) > _IN_FRAME * np.linalg.norm(towards, axis=1), :3, 3
            ]
            if thing and thing.table_from_model is not None and thing.news != "unmoved":
                own.append(
                    _figures(thing, transforms.inverse(poses[end - 1, index]) @ thing.table_from_model, truth, eyes)
                )
            elif own:
                own.append(own[-1] | {"news": thing.news if thing else "lost"})
    return rows


def _figures(thing: Thing, truth_from_model: np.ndarray, truth: Mesh, eyes: np.ndarray) -> dict[str, Any]:
    mesh = thing.model.moved(truth_from_model).mesh
    figures = chamfer(mesh, truth, eyes), chamfer(mesh, truth), thing.model.coverage.score, observed(truth, eyes)[1]
    return dict(zip(_FIGURES, figures, strict=True)) | {"news": thing.news}


def _transferred(folder: Path, training: Sequence[str], truth: str) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)
    run_aric("train", f"--workdir={folder / 'run'}", *training)
    result = run_aric(
        "deploy", f"--policy={folder / 'run'}", "--cell=virtual", "--episodes=40", f"--out={folder / 'cell'}", truth
    )
    return {key: result[key] for key in ("success_rate", "episodes", "ci95", "mean_pushes", "mishaps")}


def push_to_goal(bench: Bench, row: dict[str, Any], assets: Sequence[Asset]) -> dict[str, Any]:
    flags = "--config=push_to_goal", "--objects=" + ",".join(row["assets"])
    return _transferred(
        bench.out / "scans" / "push_to_goal", flags, "--objects=" + ",".join(str(each.path) for each in assets)
    )


def scrubbing(bench: Bench) -> dict[str, Any]:
    row = scanned(bench.out / "scans" / "brush", load_objects(["brush"]), 0, upright=True, reposings=1, tip=False)
    flags = "--config=scrubbing", f"--config.task.tool.object={row['assets'][0]}"
    return _transferred(bench.out / "scans" / "scrubbing", flags, "--tool=brush") | {
        "brush": row["objects"]["brush"][-1]
    }
