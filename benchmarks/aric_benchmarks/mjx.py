"""`aric bench mjx`: our MJX scenes against stock MJX on the same objects' CoACD parts, alone and in clutter."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from aric_benchmarks import plain_scene
from aric_benchmarks.bench import Bench
from aric_benchmarks.workload import clutter_workload, make_workload, median_error, push_env, rod_of
from aric_jax.formats.asset import Asset
from aric_jax.sim.engine import Objects, Stroke
from aric_jax.sim.mapping import each_scene
from aric_jax.sim.pusher import Rod
from aric_jax.tasks.env import PushEnv

_PUSHES, _CLUTTER_PUSHES = 800, 160
_STOCK_PUSHES = 32
_HULL_VERTICES = 32
_STOCK_TIMESTEP = 0.02
_STOCK_SETTLE_SECONDS = 0.2
STOCK_STEPS = round((plain_scene.PUSH_SECONDS + _STOCK_SETTLE_SECONDS) / _STOCK_TIMESTEP)
_STOCK_CONTACTS = 12  # for each object
# Stock MJX compiles a collider for every pair of parts, so the three with which it is compared have few.
_CLUTTER = {
    "ycb": ("sugar_box", "gelatin_box", "banana", "mustard_bottle", "mug"),
    "built in": ("brick", "can", "l_block", "banana", "mug"),
}


def run(bench: Bench) -> dict[str, Any]:
    assets = bench.assets()
    env = push_env(assets, "mjx")
    stroke = make_workload(env, _PUSHES).plans.stroke
    push = jax.jit(env.engine.push)
    ours = bench.row("mjx-ours", lambda: _ours(env, push, stroke))
    rows = []
    for index, asset in enumerate(assets):
        some = _select(stroke, np.flatnonzero(stroke.objects.asset[:, 0] == index)[:_STOCK_PUSHES])
        rows.append(
            {"name": asset.properties.name} | bench.row(f"mjx-{index}", functools.partial(_race, env, push, some))
        )
    seconds = {side: sum(1 / row[side]["pushes_per_second"] for row in rows) for side in ("ours", "stock")}
    crowd = bench.assets(_CLUTTER["ycb"], _CLUTTER["built in"])
    return {
        "speedup": seconds["stock"] / seconds["ours"],
        "ours": ours,
        "by_object": rows,
        "three_objects": bench.row("mjx-three", lambda: _race(*_clutter(crowd[:3], _STOCK_PUSHES))),
        "five_objects": bench.row("mjx-five", lambda: _ours(*_clutter(crowd, _CLUTTER_PUSHES))),
    }


def _select(stroke: Stroke, rows: np.ndarray) -> Stroke:
    return jax.tree.map(lambda leaf: leaf[rows], stroke)


def _clutter(assets: Sequence[Asset], count: int) -> tuple[PushEnv, Callable[[Stroke], Any], Stroke]:
    env, stroke = clutter_workload(assets, "mjx", count)
    return env, jax.jit(env.engine.push), stroke


def _ours(env: PushEnv, push: Callable[[Stroke], Any], stroke: Stroke) -> dict[str, float]:
    return _timed(lambda: push(stroke).pose, plain_scene.reference_poses(env.assets, rod_of(env), stroke.objects))


def _race(env: PushEnv, push: Callable[[Stroke], Any], stroke: Stroke) -> dict[str, Any]:
    """Takes strokes whose scenes all hold the same objects."""
    reference = plain_scene.reference_poses(env.assets, rod_of(env), stroke.objects)
    theirs = stock_push([env.assets[index] for index in np.asarray(stroke.objects.asset[0])], rod_of(env))
    stock, ours = _timed(lambda: theirs(stroke.objects), reference), _timed(lambda: push(stroke).pose, reference)
    return {"speedup": ours["pushes_per_second"] / stock["pushes_per_second"], "ours": ours, "stock": stock}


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


def stock_push(assets: Sequence[Asset], rod: Rod) -> Callable[[Objects], jax.Array]:
    """Stock MJX as its manual advises: small hulls, few solver iterations, and a cap on contacts."""
    spec = plain_scene.plain_spec(assets, rod, _STOCK_TIMESTEP, _HULL_VERTICES)
    spec.option.iterations, spec.option.ls_iterations, spec.option.tolerance = 8, 8, 1e-8
    spec.add_numeric(name="max_contact_points", data=[_STOCK_CONTACTS * len(assets)], size=1)
    source = plain_scene.compile_plain(spec)
    model, blank = mjx.put_model(source, impl="jax"), mjx.make_data(source, impl="jax")
    pushing_steps = round(plain_scene.PUSH_SECONDS / _STOCK_TIMESTEP)

    def one(objects: Objects) -> jax.Array:
        frictions = jnp.full(source.ngeom, objects.pusher_friction[0]).at[0].set(objects.table_friction[0])
        own = model.replace(geom_friction=model.geom_friction.at[:, 0].set(frictions))

        def step(number: int, motion: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            qpos, qvel, warm = motion
            qpos = qpos.at[0].set(jnp.where(number < pushing_steps, qpos[0], -10))
            after = mjx.step(own, blank.replace(qpos=qpos, qvel=qvel, qacc_warmstart=warm))
            return after.qpos, after.qvel, after.qacc_warmstart

        speed = plain_scene.PUSH_LENGTH / plain_scene.PUSH_SECONDS
        start = blank.qpos.at[1:].set(objects.pose.ravel()), blank.qvel.at[0].set(speed), blank.qacc_warmstart
        return jax.lax.fori_loop(0, STOCK_STEPS, step, start)[0][1:].reshape(-1, 7)

    return jax.jit(functools.partial(each_scene, one))
