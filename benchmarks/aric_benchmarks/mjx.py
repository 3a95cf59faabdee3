"""`aric bench mjx`: our MJX scenes against stock MJX on the same objects' CoACD parts."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from aric_benchmarks import plain_scene
from aric_benchmarks.bench import Bench
from aric_benchmarks.workload import make_workload, median_error, push_env
from aric_jax.formats.asset import Asset
from aric_jax.sim.engine import Objects, Rod
from aric_jax.sim.mapping import each_scene

_PUSHES = 800
_STOCK_PUSHES = 32  # of each object
_HULL_VERTICES = 32
_STOCK_TIMESTEP = 0.02
_STOCK_SETTLE_SECONDS = 0.2
_STOCK_CONTACTS = 12


def run(bench: Bench) -> dict[str, Any]:
    assets = bench.assets()
    env = push_env(assets, "mjx")
    stroke = make_workload(env, _PUSHES).plans.stroke
    reference = plain_scene.reference_poses(assets, env.pushing.rod, stroke.objects)
    push, rows = jax.jit(env.engine.push), []
    ours = _timed(lambda: push(stroke).pose[:, 0], reference)
    for index, asset in enumerate(assets):
        chosen = np.flatnonzero(stroke.objects.asset[:, 0] == index)[:_STOCK_PUSHES]
        some = jax.tree.map(lambda leaf, chosen=chosen: leaf[chosen], stroke)

        def measure(asset: Asset = asset, some: Any = some, chosen: np.ndarray = chosen) -> dict[str, Any]:
            stock = _timed(functools.partial(_stock_push(asset, env.pushing.rod), some.objects), reference[chosen])
            rate = _timed(lambda: push(some).pose[:, 0], reference[chosen])["pushes_per_second"]
            name, parts = asset.properties.name, len(asset.collision.part_sizes)
            return {
                "name": name,
                "parts": parts,
                "speedup": rate / stock["pushes_per_second"],
                "ours_per_second": rate,
                "stock": stock,
            }

        rows.append(bench.row(f"mjx-{index}", measure))
    stock_rate = len(rows) / sum(1 / row["stock"]["pushes_per_second"] for row in rows)
    our_rate = len(rows) / sum(1 / row["ours_per_second"] for row in rows)
    return {"speedup": our_rate / stock_rate, "ours": ours, "stock_pushes_per_second": stock_rate, "by_object": rows}


def _timed(push: Callable[[], jax.Array], reference: np.ndarray) -> dict[str, float]:
    seconds = []
    for _ in range(3):
        begun = time.perf_counter()
        poses = np.asarray(push())
        seconds.append(time.perf_counter() - begun)
    return {
        "pushes_per_second": len(poses) / min(seconds),
        "compile_seconds": seconds[0] - min(seconds),
        "median_error": median_error(poses, reference),
    }


def _stock_push(asset: Asset, rod: Rod) -> Callable[[Objects], jax.Array]:
    """Stock MJX as its manual advises: small hulls, few solver iterations, and a cap on contacts."""
    spec = plain_scene.plain_spec(asset, rod, _STOCK_TIMESTEP, _HULL_VERTICES)
    spec.option.iterations, spec.option.ls_iterations, spec.option.tolerance = 8, 8, 1e-8
    spec.add_numeric(name="max_contact_points", data=[_STOCK_CONTACTS], size=1)
    source = plain_scene.compile_plain(spec)
    model, blank = mjx.put_model(source, impl="jax"), mjx.make_data(source, impl="jax")
    pushing_steps = round(plain_scene.PUSH_SECONDS / _STOCK_TIMESTEP)

    def one(objects: Objects) -> jax.Array:
        frictions = jnp.concatenate([objects.table_friction, objects.pusher_friction])
        own = model.replace(geom_friction=model.geom_friction.at[:2, 0].set(frictions))

        def step(number: int, motion: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            qpos, qvel, warm = motion
            qpos = qpos.at[0].set(jnp.where(number < pushing_steps, qpos[0], -10))
            after = mjx.step(own, blank.replace(qpos=qpos, qvel=qvel, qacc_warmstart=warm))
            return after.qpos, after.qvel, after.qacc_warmstart

        speed = plain_scene.PUSH_LENGTH / plain_scene.PUSH_SECONDS
        start = blank.qpos.at[1:].set(objects.pose[0]), blank.qvel.at[0].set(speed), blank.qacc_warmstart
        return jax.lax.fori_loop(0, pushing_steps + round(_STOCK_SETTLE_SECONDS / _STOCK_TIMESTEP), step, start)[0][1:]

    return jax.jit(functools.partial(each_scene, one))
