"""What the rounds of a skill run hand to each other."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from aric_jax.demos.retarget import Waypoints
from aric_jax.learn.skills.experience import Experience
from aric_jax.learn.skills.shown import picked
from aric_jax.learn.tac import Agent
from aric_jax.reward.model import Knowledge, Moment


class Learning(NamedTuple):
    """What a checkpoint must hold for training to go on."""

    plan: Waypoints
    pool: Moment  # simulated moments, episode by episode: for labels, and for the eyes
    pooled: np.ndarray
    known: Knowledge
    sight: dict[str, Any]  # the weights of the eyes and of the predictor
    sight_optimiser: Any
    agent: Agent
    experience: Experience

    @property
    def weights(self) -> dict[str, Any]:
        return jax.device_get(self.sight | {"actor": self.agent.averaged_actor})

    @property
    def moments(self) -> Moment:
        """The part of the pool that is filled."""
        return picked(self.pool, np.s_[: self.pooled])

    def with_moments(self, moments: Moment) -> "Learning":
        end = self.pooled + len(moments.now.angle)
        for store, new in zip(jax.tree.leaves(self.pool), jax.tree.leaves(moments), strict=True):
            store[self.pooled : end] = new
        return self._replace(pooled=np.array(end))


class Report(NamedTuple):
    """Of one round."""

    figures: dict[str, float]
    env_steps: int = 0
    updates: int = 0
    validated: dict[str, Any] | None = None
    """The weights that `figures` has a validation of."""


Round = Callable[[Learning, np.random.Generator], tuple[Learning, Report]]
