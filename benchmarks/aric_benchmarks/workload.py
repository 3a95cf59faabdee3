"""The pushes on which engines are compared: the task's own starts, pushed by the scripted pusher with some noise."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from aric_benchmarks.scripted import straight_push
from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import load_cell
from aric_jax.learn.config import load_config
from aric_jax.sim.engine import Stroke
from aric_jax.sim.mapping import each_scene
from aric_jax.sim.pusher import Rod
from aric_jax.tasks import batch
from aric_jax.tasks.env import Plan, PushEnv, Setup


class Workload(NamedTuple):
    episodes: batch.Episode
    plans: Plan


def push_env(assets: Sequence[Asset], physics: str) -> PushEnv:
    """Bases bear at their corners, as they do in the peers and in the reference."""
    return PushEnv(load_config(overrides={"physics.even_support": False}), Setup(load_cell(), list(assets)), physics)


def rod_of(env: PushEnv) -> Rod:
    return cast(Rod, env.pushing.pusher)


def make_workload(env: PushEnv, count: int, seed: int = 0) -> Workload:
    """Returns `count` pushes, every one of which moves its object: misses would flatter an engine that skips them."""

    def one(key: jax.Array) -> Workload:
        episode = batch.start(env, key)
        push = straight_push(env.pushing, episode.observation, run_up=0.005)
        push += jax.random.normal(jax.random.fold_in(key, 1), (3,)) * np.array([0.005, 0.005, 0.15])
        return Workload(episode, batch.plan(env, episode, push))

    drawn = jax.device_get(
        jax.jit(lambda keys: each_scene(one, keys))(jax.random.split(jax.random.PRNGKey(seed), 3 * count))
    )
    touching = np.flatnonzero(drawn.plans.stroke.legs >= 3)[:count]
    return jax.tree.map(lambda leaf: leaf[touching], drawn)


def clutter_workload(assets: Sequence[Asset], physics: str, count: int) -> tuple[PushEnv, Stroke]:
    """Returns starts of `repose` that hold every object, and pushes of the target at a neighbour."""
    exact = {"randomisation.camera_shift": 0, "randomisation.camera_turn": 0, "randomisation.mass_scale": [1, 1]}
    config = load_config("repose", exact | {"physics.even_support": False, "task.most_objects": len(assets)})
    env = PushEnv(config, Setup(load_cell(), list(assets)), physics)

    def one(key: jax.Array) -> Stroke:
        episode = batch.start(env, key)
        objects = episode.state.objects
        (x, y, _), centre = env.surface_points(objects), objects.pose[0, :2]
        towards = (objects.pose[1, :2] - centre) / jnp.linalg.norm(objects.pose[1, :2] - centre)
        edge = jnp.min((x[0] - centre[0]) * towards[0] + (y[0] - centre[1]) * towards[1])
        push = jnp.append(centre + (edge - 0.022) * towards, jnp.arctan2(towards[1], towards[0]))
        stroke = batch.plan(env, episode, push).stroke
        ordered = jax.tree.map(lambda field: field[jnp.argsort(objects.asset)], stroke.objects)
        same = {
            name: jnp.full(len(assets), getattr(ordered, name)[0]) for name in ("table_friction", "pusher_friction")
        }
        return stroke._replace(objects=ordered._replace(**same))

    drawn = jax.device_get(
        jax.jit(lambda keys: each_scene(one, keys))(jax.random.split(jax.random.PRNGKey(0), 40 * count))
    )
    usable = np.flatnonzero((drawn.legs >= 3) & (drawn.objects.asset >= 0).all(axis=1))[:count]
    return env, jax.tree.map(lambda leaf: leaf[usable], drawn)


def median_error(poses: np.ndarray, reference: np.ndarray) -> float:
    """A scene's error is that of its worst object, along the table. A blow-up counts as a metre."""
    distances = np.linalg.norm(poses[..., :2] - reference[..., :2], axis=-1)
    return float(np.median(np.nan_to_num(distances, nan=1, posinf=1).max(axis=1)))
