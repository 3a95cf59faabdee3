"""The pushes on which engines are compared: the task's own starts, pushed by the scripted pusher with some noise."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from aric_benchmarks.scripted import straight_push
from aric_jax.formats.asset import Asset
from aric_jax.formats.cell import load_cell
from aric_jax.learn.config import load_config
from aric_jax.sim.mapping import each_scene
from aric_jax.tasks import batch
from aric_jax.tasks.env import Plan, PushEnv


class Workload(NamedTuple):
    episodes: batch.Episode
    plans: Plan


def push_env(assets: Sequence[Asset], physics: str) -> PushEnv:
    return PushEnv(load_config(), load_cell(), assets, physics)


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


def median_error(poses: np.ndarray, reference: np.ndarray) -> float:
    """Returns the median distance along the table, in metres. A simulation that blew up is infinitely far off."""
    return float(np.median(np.nan_to_num(np.linalg.norm(poses[:, :2] - reference[:, :2], axis=1), nan=np.inf)))
