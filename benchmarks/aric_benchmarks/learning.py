"""`aric bench learning`: the time to 90% success, against Stable-Baselines3's pixel SAC and Brax's SAC from state."""

import functools
import importlib.util
import multiprocessing
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from aric_benchmarks import sac_peers
from aric_benchmarks.bench import Bench, run_aric
from aric_jax.formats.errors import InputError
from aric_jax.learn.checkpoints import Checkpoints, Progress

_STEPS = 18_000
_PATIENCE = 20


def run(bench: Bench) -> dict[str, Any]:
    if importlib.util.find_spec("stable_baselines3") is None:
        raise InputError('this benchmark needs an extra. In a clone of aric, run: pip install ".[bench]"')
    seeds = [bench.row(f"learning-{seed}", functools.partial(_ours, bench, seed)) for seed in range(3)]
    ours = statistics.median(row["seconds"] for row in seeds)
    peers = {
        name: bench.row(f"learning-{name}", functools.partial(_peer, bench, name, _PATIENCE * ours))
        for name in sac_peers.PEERS
    }
    best = min(peers.values(), key=lambda row: row["seconds"])
    return {
        "speedup": best["seconds"] / ours,
        "is_lower_bound": not best["reached"],
        "seconds": ours,
        "seeds": seeds,
        **peers,
    }


def _ours(bench: Bench, seed: int) -> dict[str, Any]:
    workdir = bench.out / "runs" / f"learning-{seed}"
    shutil.rmtree(workdir, ignore_errors=True)
    flags = f"--workdir={workdir}", bench.objects_flag(), f"--seed={seed}", f"--config.training.steps={_STEPS}"
    run_aric("train", "--config=push_to_goal", *flags)
    restored = Checkpoints(workdir / "checkpoints", Progress).restore()
    for validation in restored[1].validations if restored else ():
        if validation.success_rate >= sac_peers.TARGET:
            return validation.model_dump()
    raise InputError(f"our learner did not reach {sac_peers.TARGET:.0%} in {_STEPS} pushes on these objects.")


def _peer(bench: Bench, name: str, budget: float) -> dict[str, Any]:
    """A new process, so that the peer too pays for starting and compiling."""
    objects = [asset.path for asset in bench.assets()]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(sac_peers.race, name, objects, time.time(), budget).result()
