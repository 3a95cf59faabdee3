"""Twin critics that score physical pushes from simulator state. The actor never sees that state."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from aric_jax.learn import lanes
from aric_jax.learn.clues.goal import GoalClues
from aric_jax.learn.head import Params
from aric_jax.learn.networks import Mlp


@dataclasses.dataclass(frozen=True)
class PushCritic:
    hidden: tuple[int, ...]
    clues: GoalClues

    def init(self, key: jax.Array, truth: Any, actions: jax.Array) -> Params:
        features = lanes.as_features(self.clues.appraise(truth, actions))
        return [Mlp(self.hidden, 1).init(own, features) for own in jax.random.split(key)]

    def apply(self, params: Params, truth: Any, actions: jax.Array) -> jax.Array:
        features = lanes.as_features(self.clues.appraise(truth, actions))
        return jnp.stack([jnp.asarray(Mlp(self.hidden, 1).apply(own, features))[:, 0] for own in params])
