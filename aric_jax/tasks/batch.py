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
    return Episode(state, env.pushing.first_observation(env.image(state), state.goal), jnp.array(False))


def ended(env: PushEnv, count: int) -> Episode:
    """Returns a batch of episodes that are over, so that the first step resets them."""
    key: Any = jax.ShapeDtypeStruct((2,), jnp.uint32)
    return zeros(jax.eval_shape(functools.partial(start, env), key), count)._replace(done=np.ones(count, bool))


def plan(env: PushEnv, episode: Episode, push: jax.Array, active: jax.Array | bool = True) -> Plan:
    planned = env.plan(episode.state, episode.observation, push)
    legs = jnp.where(active & ~episode.done, planned.stroke.legs, 0)
    return planned._replace(stroke=planned.stroke._replace(legs=legs))


def advance(env: PushEnv, episode: Episode, planned: Plan, outcome: Outcome, key: jax.Array) -> tuple[Episode, Result]:
    """Takes one environment. The result of a step that resets is all zeros."""
    state, result = env.finish(episode.state, planned, outcome)
    state = choose(episode.done, env.reset(key), state)
    result = choose(episode.done, jax.tree.map(jnp.zeros_like, result), result)
    image = env.image(state)
    first = env.pushing.first_observation(image, state.goal)
    following = env.pushing.next_observation(episode.observation, planned.push, image)
    return Episode(state, choose(episode.done, first, following), result.done), result
