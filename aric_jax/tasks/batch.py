"""Steps many environments at once.

An environment whose episode has ended spends its next step on a reset, and ignores that step's push. Its final
observation is thus seen, as bootstrapping needs, and yet every step renders only once.
"""

import functools
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.sim.engine import Outcome
from aric_jax.sim.mapping import each_scene
from aric_jax.tasks.env import Plan, PushEnv, Result, State
from aric_jax.tasks.pushing import Observation

T = TypeVar("T")


class Episode(NamedTuple):
    state: State
    observation: Observation
    done: jax.Array


def choose(condition: jax.Array, if_true: T, if_false: T) -> T:
    return jax.tree.map(functools.partial(jnp.where, condition), if_true, if_false)


def zeros(shapes: T, *batch: int) -> T:
    """Returns NumPy zeros for a tree of `jax.eval_shape` results, which costs no compilation."""
    return jax.tree.map(lambda leaf: np.zeros((*batch, *leaf.shape), leaf.dtype), shapes)


def start(env: PushEnv, key: jax.Array) -> Episode:
    state = env.reset(key)
    return Episode(state, env.observe(state), jnp.array(False))


def ended(env: PushEnv, count: int) -> Episode:
    """Returns a batch of episodes that are over, so that the first step resets them."""
    key: Any = jax.ShapeDtypeStruct((2,), jnp.uint32)
    shapes = jax.eval_shape(functools.partial(start, env), key)
    blank = zeros(shapes, count)
    blank.state.objects.mass[:], blank.done[:] = 1, True
    return blank


def plan(env: PushEnv, episode: Episode, push: jax.Array, active: jax.Array | bool = True) -> Plan:
    planned = env.plan(episode.state, episode.observation, push)
    legs = jnp.where(active & ~episode.done, planned.stroke.legs, 0)
    return planned._replace(stroke=planned.stroke._replace(legs=legs))


def advance(env: PushEnv, episodes: Episode, plans: Plan, outcomes: Outcome, keys: jax.Array) -> tuple[Episode, Result]:
    """Takes a batch. The result of a step that resets is all zeros."""

    def settle(episode: Episode, planned: Plan, outcome: Outcome, key: jax.Array) -> tuple[State, Result]:
        state, result = env.finish(episode.state, planned, outcome)
        return choose(episode.done, (env.reset(key), jax.tree.map(jnp.zeros_like, result)), (state, result))

    states, results = jax.vmap(settle)(episodes, plans, outcomes, keys)
    return Episode(states, each_scene(env.observe, states), results.done), results
