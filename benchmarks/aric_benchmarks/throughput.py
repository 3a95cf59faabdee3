"""`aric bench throughput`: rendered pushes a second, against `mujoco.batch` with OpenGL at the same push accuracy.

Each side gets one process on every core, since an OpenGL context serves only one thread.
"""

import functools
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aric_benchmarks import opengl_peer, plain_scene
from aric_benchmarks.bench import Bench
from aric_benchmarks.workload import Workload, make_workload, median_error, push_env, rod_of
from aric_jax.assets.library import load_objects
from aric_jax.formats.errors import InputError
from aric_jax.tasks import batch
from aric_jax.tasks.env import PushEnv

_ACCURACY_PUSHES = 2000
_BATCH = 512
_SECONDS = 8.0
_PEER_TIMESTEPS = [
    plain_scene.PUSH_SECONDS / steps for steps in (32, 40, 48, 56, 64, 72, 80, 92, 108, 128, 160, 200, 400)
]


def run(bench: Bench) -> dict[str, Any]:
    if not hasattr(os, "sched_setaffinity"):
        raise InputError("this benchmark pins processes to cores, which needs Linux.")
    assets = bench.assets()
    env = push_env(assets, "native")
    stroke = make_workload(env, _ACCURACY_PUSHES).plans.stroke
    reference = plain_scene.reference_poses(assets, rod_of(env), stroke.objects)
    our_error = median_error(np.asarray(env.engine.push(stroke).pose), reference)
    for timestep in _PEER_TIMESTEPS:
        poses = plain_scene.plain_poses(assets, rod_of(env), stroke.objects, timestep, opengl_peer.SETTLE_SECONDS)
        if (peer_error := median_error(poses, reference)) <= our_error:
            break
    paths = [asset.path for asset in assets]
    peer, ours = _rate_on_all_cores(paths, timestep), _rate_on_all_cores(paths, None)
    return {
        "speedup": ours / peer,
        "ours": {"pushes_per_second": ours, "median_error": our_error, "timestep": env.config.physics.timestep},
        "peer": {"pushes_per_second": peer, "median_error": peer_error, "timestep": timestep},
    }


def _rate_on_all_cores(objects: list[Path], peer_timestep: float | None) -> float:
    cores, context = sorted(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cores), context) as pool:
        return sum(pool.map(functools.partial(_rate, objects, peer_timestep, manager.Barrier(len(cores))), cores))


def _rate(objects: list[Path], peer_timestep: float | None, ready: Any, core: int) -> float:
    os.sched_setaffinity(0, {core})
    os.environ["LP_NUM_THREADS"] = "0"  # handing frames this small to other threads only slows Mesa down
    env = push_env(load_objects(objects), "native")
    work = make_workload(env, _BATCH, seed=1 + core)
    if peer_timestep is None:
        run_batch = _ours(env, work)
    else:
        run_batch = opengl_peer.OpenGlPeer(
            env.assets, rod_of(env), work.plans.stroke.objects, peer_timestep, env.config.view.size
        ).run
    if run_batch().any(axis=(1, 2, 3)).mean() < 0.95:
        raise RuntimeError("the frames are blank")
    ready.wait(timeout=300)
    begun, pushes = time.perf_counter(), 0
    while time.perf_counter() - begun < _SECONDS:
        pushes += len(run_batch())
    return pushes / (time.perf_counter() - begun)


def _ours(env: PushEnv, work: Workload) -> Callable[[], np.ndarray]:
    """The whole step of training: the refusal rule, physics, reward, rendering and the top view."""
    plan = jax.jit(jax.vmap(functools.partial(batch.plan, env)))
    advance = jax.jit(functools.partial(batch.advance, env))
    episodes, pushes, keys = jax.device_put(
        (work.episodes, work.plans.push, jax.random.split(jax.random.PRNGKey(0), _BATCH))
    )

    def run_batch() -> np.ndarray:
        plans = plan(episodes, pushes)
        return np.asarray(advance(episodes, plans, env.engine.push(plans.stroke), keys)[0].observation.image)

    return run_batch
