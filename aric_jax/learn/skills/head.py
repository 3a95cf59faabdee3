"""The actor and the critics of a skill task."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from aric_jax.learn.direct_head import squashed_gaussian
from aric_jax.learn.head import Choices, Params
from aric_jax.learn.networks import Mlp
from aric_jax.learn.tsallis import q_log
from aric_jax.sim.hand import ACTIONS

_NARROW = -1.8  # under a softplus: the spread of exploration at the start
_LOG_DENSITY = 1.0  # for each dimension
_SLACK = 1.15  # lets a full action be reached before the squashing saturates


@dataclasses.dataclass(frozen=True)
class SkillHead:
    """A squashed Gaussian over the hand's actions, from what `Eyes` make of an observation."""

    hidden: tuple[int, ...]
    noise_size = ACTIONS

    def perceive(self, observation: jax.Array, previous: jax.Array | None) -> jax.Array:
        return observation

    def init(self, key: jax.Array, percept: jax.Array) -> Params:
        return Mlp(self.hidden, 2 * ACTIONS).init(key, percept)

    def _outputs(self, params: Params, percept: jax.Array) -> jax.Array:
        return jnp.asarray(Mlp(self.hidden, 2 * ACTIONS).apply(params, percept)).at[ACTIONS:].add(_NARROW)

    def mode(self, params: Params, percept: jax.Array) -> jax.Array:
        return (_SLACK * jnp.tanh(self._outputs(params, percept)[:ACTIONS])).clip(-1, 1)

    def choices(self, params: Params, percept: jax.Array, noise: jax.Array) -> Choices:
        policy = squashed_gaussian(self._outputs(params, percept), noise, _SLACK)
        return policy._replace(actions=policy.actions.clip(-1, 1), mode=policy.mode.clip(-1, 1))

    def unlikeness(self, params: Params, percept: jax.Array, action: jax.Array) -> jax.Array:
        raw = self._outputs(params, percept)
        moving = optax.huber_loss(_SLACK * jnp.tanh(raw[:6]), action[:6], delta=0.2).sum() / 0.2
        gripping = optax.sigmoid_binary_cross_entropy(2 * raw[6], action[6] > 0)
        return moving + gripping + 0.01 * (raw[ACTIONS:] - _NARROW) @ (raw[ACTIONS:] - _NARROW)

    def target_entropy(self, q: float) -> jax.Array:
        return -q_log(_LOG_DENSITY * ACTIONS, q)


@dataclasses.dataclass(frozen=True)
class SkillCritic:
    hidden: tuple[int, ...]

    def _features(self, truth: jax.Array, actions: jax.Array) -> jax.Array:
        return jnp.hstack([jnp.broadcast_to(truth, (len(actions), len(truth))), actions])

    def init(self, key: jax.Array, truth: Any, actions: jax.Array) -> Params:
        return [Mlp(self.hidden, 1).init(own, self._features(truth, actions)) for own in jax.random.split(key)]

    def apply(self, params: Params, truth: Any, actions: jax.Array) -> jax.Array:
        return jnp.stack(
            [jnp.asarray(Mlp(self.hidden, 1).apply(own, self._features(truth, actions)))[:, 0] for own in params]
        )
