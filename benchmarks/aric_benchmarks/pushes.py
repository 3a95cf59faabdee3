"""`aric bench pushes`: how well real pushes are predicted, with no fit and after a fit to 50 others."""

import csv
import dataclasses
import functools
import time
from pathlib import Path
from typing import Any

import numpy as np

from aric_benchmarks.bench import Bench
from aric_jax.assets.importer import import_mesh
from aric_jax.formats.asset import load_asset
from aric_jax.formats.errors import InputError
from aric_jax.formats.push_log import read_push_log
from aric_jax.sysid.fit import fit_pushes
from aric_jax.sysid.replay import DEFAULT_PUSHER_SPEED, Replayer, errors, stored_values

_FITTED_ON = 50
_ROD_RADIUS = 0.00475


def run(bench: Bench) -> dict[str, Any]:
    logs = sorted(bench.data.glob("pushes/*_*.csv")) if bench.data else []
    if not logs:
        raise InputError("--data must name a folder that holds pushes/SHAPE.stl and pushes/SHAPE_SURFACE.csv.")
    rows = [
        bench.row(f"pushes-{log.stem}", functools.partial(_measure, bench, log, seed)) for seed, log in enumerate(logs)
    ]
    counts = [row["tested"] for row in rows]
    pooled = {key: float(np.average([row[key] for row in rows], weights=counts)) for key in rows[0] if "error" in key}
    return {
        **pooled,
        "tested": sum(counts),
        "slowest_fit_seconds": max(row["fit_seconds"] for row in rows),
        "logs": rows,
    }


def _measure(bench: Bench, path: Path, seed: int) -> dict[str, Any]:
    shape = path.stem.split("_")[0]
    if not (folder := bench.out / "objects" / shape).exists():
        with path.with_name("masses.csv").open() as file:
            masses = {row["name"]: float(row["mass_kg"]) for row in csv.DictReader(file)}
        import_mesh(path.with_name(f"{shape}.stl"), folder, masses[shape])
    asset, log = load_asset(folder), read_push_log(path)
    order = np.random.default_rng(seed).permutation(len(log.before))
    known, unseen = log.select(order[:_FITTED_ON]), log.select(order[_FITTED_ON:])
    assert known.after is not None and unseen.after is not None

    begun = time.perf_counter()
    fit = fit_pushes(Replayer(asset, _ROD_RADIUS, DEFAULT_PUSHER_SPEED, "native", on_pads=True), known, known.after)
    row = {"name": path.stem, "tested": len(unseen.before), "fit_seconds": time.perf_counter() - begun}
    fitted = dataclasses.replace(asset, properties=asset.properties.model_copy(update={"fit": fit}))
    for prefix, candidate in (("", fitted), ("unfitted_", asset)):
        replayer = Replayer(candidate, _ROD_RADIUS, DEFAULT_PUSHER_SPEED, "native", on_pads=None)
        position, rotation = errors(replayer(unseen, stored_values(candidate))[0], unseen.after)
        row |= {f"{prefix}position_error": position.mean(), f"{prefix}rotation_error": rotation.mean()}
    return row | {"pusher_friction": fit.pusher_friction.value, "support": fit.support.value}
