"""What the learner needs of a policy head. Heads vary; the learner does not."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from aric_jax.learn.tsallis import q_log

Params = Any
Percept = Any
"""What a head keeps of an observation. It has no weights in it, so the replay can store it."""


class Choices(NamedTuple):
    """A policy at one observation, as weighted physical actions: all of them, or reparameterised draws."""

    actions: jax.Array  # (choices, action)
    weights: jax.Array  # (choices,) they sum to one
    log_p: jax.Array  # (choices,) log probability, or log density
    mode: jax.Array  # (action,) what to do when not exploring

    def entropy(self, q: float) -> jax.Array:
        return -jnp.sum(self.weights * q_log(self.log_p, q))

    def draw(self, uniform: jax.Array) -> jax.Array:
        """Picks an action by a uniform number in [0, 1)."""
        return self.actions[jnp.sum(jnp.cumsum(self.weights)[:-1] < uniform)]


class Head(Protocol):
    @property
    def noise_size(self) -> int:
        """How many standard normal numbers `choices` takes."""

    def perceive(self, observation: Any, previous: Percept | None) -> Percept:
        """`previous` is the percept of the step before, if any. It is ignored at the start of an episode."""

    def init(self, key: jax.Array, percept: Percept) -> Params: ...

    def choices(self, params: Params, percept: Percept, noise: jax.Array) -> Choices: ...

    def target_entropy(self, q: float) -> jax.Array: ...


class Imitator(Head, Protocol):
    def unlikeness(self, params: Params, percept: Percept, action: jax.Array) -> jax.Array:
        """The cloning loss of one action that was shown."""
