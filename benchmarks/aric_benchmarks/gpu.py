"""`aric bench gpu`: how the `mjx` path runs on the device at hand, within eight minutes."""

import functools
import resource
import shutil
import time
from collections.abc import Callable
from typing import Any

import jax
import psutil

from aric_benchmarks import rates
from aric_benchmarks.bench import Bench, megabytes, run_aric
from aric_jax.learn.checkpoints import Checkpoints, Progress

_ON_ACCELERATOR, _ON_CPU = (1024, 16_384, 4096), (32, 128)
_SOLVED, _SOLVING_SECONDS = 0.98, 100
_LAST_START = 400  # seconds, after which no row is begun


def run(bench: Bench) -> dict[str, Any]:
    started = psutil.Process().create_time()
    # These come first, as JAX keeps most of a GPU's memory once this process has used it.
    result = {"push_to_goal": bench.row("gpu-push_to_goal", functools.partial(_solve_pushing, bench))}
    if (bench.out / "skill_scenes" / "lift_banana-5").is_dir():
        result["lift_banana"] = bench.row("gpu-lift_banana", functools.partial(_solve_grasping, bench))
    sizes = _ON_CPU if jax.default_backend() == "cpu" else _ON_ACCELERATOR
    found, left_out = sweep(bench, sizes, deadline=started + _LAST_START)
    ours, stock = (
        max((row["pushes_per_second"] for row in found.get(name, ()) if "pushes_per_second" in row), default=None)
        for name in ("physics", "stock_mjx")
    )
    return result | {
        "speedup": ours / stock if ours and stock else None,
        "device": jax.devices()[0].device_kind,
        "rates": found,
        "left_out": left_out + ["lift_banana"] * ("lift_banana" not in result),
        "wall_seconds": time.time() - started,
    }


def sweep(bench: Bench, sizes: tuple[int, ...], deadline: float) -> tuple[dict[str, list[rates.Row]], list[str]]:
    """Returns each part's rows, and the names of those for which no time was left."""
    pushing, grasping = rates.Pushing(), rates.Grasping()
    parts: list[Callable[[int], Any]] = [pushing.physics, pushing.stock_mjx, pushing.rendering, pushing.training]
    parts += [grasping.reward, pushing.five_objects, grasping.grasping]
    found, left_out = dict[str, list[rates.Row]](), []
    for count in sizes:
        for part in parts:
            name = f"gpu-{part.__name__}-{count}"
            if time.time() > deadline and not bench.row_path(name).exists():
                left_out.append(name.removeprefix("gpu-"))
                continue
            for kind, row in bench.row(name, functools.partial(_measured, part, count)).items():
                found.setdefault(kind, []).append({"environments": count} | row)
    return {kind: sorted(rows, key=lambda row: row["environments"]) for kind, rows in found.items()}, left_out


def _measured(part: Callable[[int], Any], count: int) -> dict[str, Any]:
    """Memory is the most that the device, or on a CPU the process, has held so far."""
    try:
        result = part(count)
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return {part.__name__: {"out_of_memory": True}}
    held = jax.devices()[0].memory_stats()
    peak = round(held["peak_bytes_in_use"] / 2**20) if held else megabytes(resource.getrusage(resource.RUSAGE_SELF))
    rows = {part.__name__: result} if "compile_seconds" in result else result
    return {kind: row | {"peak_megabytes": peak} for kind, row in rows.items()}


def _trained(bench: Bench, task: str, *flags: str) -> dict[str, Any]:
    shutil.rmtree(workdir := bench.out / "runs" / f"gpu-{task}", ignore_errors=True)
    limit = f"--max_seconds={_SOLVING_SECONDS}"
    return run_aric("train", f"--config={task}", f"--workdir={workdir}", "--physics=mjx", limit, *flags)


def _solve_pushing(bench: Bench) -> dict[str, Any]:
    """The time is that of the first validation at 98%, from the start of the process."""
    summary = _trained(bench, "push_to_goal", bench.objects_flag())
    restored = Checkpoints(bench.out / "runs" / "gpu-push_to_goal" / "checkpoints", Progress).restore()
    solved = [each.seconds for each in (restored[1].validations if restored else ()) if each.success_rate >= _SOLVED]
    return summary | {"seconds_to_solve": min(solved, default=None)}


def _solve_grasping(bench: Bench) -> dict[str, Any]:
    return _trained(bench, "lift_banana", f"--scene={bench.out / 'skill_scenes' / 'lift_banana-5'}")
