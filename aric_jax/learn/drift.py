"""Estimates how far the image misplaces things, from what the policy's own pushes did.

No calibration is exact. But the robot knows where its fingertips went: an object that moved lies against their path,
and one that did not lies clear of it. A histogram filter weighs a grid of possible errors by that evidence.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.sim import rotations
from aric_jax.sim.mapping import stored
from aric_jax.sim.pusher import Footprint
from aric_jax.tasks.pushing import Observation, Pushing

_STEPS = np.linspace(-0.042, 0.042, 13, dtype=np.float32)
_ERRORS = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)  # seen minus true position
_PRIOR = 0.018  # standard deviations, in metres
_NOISE = 0.004
_MEMORY = 0.9  # the error varies across the table, so old evidence fades
_DEEPEST_LANDING = 0.03
_INSET = 0.01


class Drift(NamedTuple):
    mean: jax.Array  # (2,) seen minus true position
    covariance: jax.Array  # (2, 2)

    def spread(self, cos: jax.Array, sin: jax.Array) -> jax.Array:
        """Returns the standard deviation along a direction."""
        (xx, xy), (_, yy) = self.covariance
        return jnp.sqrt(jnp.maximum(xx * cos * cos + 2 * xy * cos * sin + yy * sin * sin, 0))


def no_evidence() -> jax.Array:
    return jnp.zeros(len(_ERRORS), jnp.float16)


def add_evidence(
    evidence: jax.Array, pushing: Pushing, observation: Observation, outline: jax.Array, moved: jax.Array
) -> jax.Array:
    """Returns each error's log likelihood, given the (points, 2) outline after a push and whether it moved."""
    push, refused, _ = observation.last
    points, errors = stored(
        (rotations.turn(outline - push[:2], -push[2]), rotations.turn(jnp.asarray(_ERRORS), -push[2]))
    )
    ahead, aside = (points[:, i, None] - errors[:, i] for i in range(2))
    footprint, travel = pushing.pusher.footprint, jnp.where(refused, -_DEEPEST_LANDING, pushing.settings.length)
    # Inside a tool's path the distance is zero however deep a point lies, so it is measured from a smaller path.
    inset = min(footprint.half_width, _INSET)
    inner = Footprint(0, footprint.half_width - inset, footprint.radius + inset)
    distance = jnp.sqrt(stored(inner.squared_distance(ahead + inset, aside, travel)).min(axis=0))
    gap = (distance - inner.radius - pushing.view.pixel / 2) / _NOISE

    clear = jax.nn.sigmoid(2 * gap + 2)
    touching = jnp.exp(-(gap**2) / 2) + 0.1 * clear  # an object can also roll or topple away
    # A push that the image itself ruled out says nothing about the image.
    landed = jnp.where(pushing.refuses(observation.image, push), 1, 1 - clear)
    likelihood = jnp.where(refused, landed, jnp.where(moved, touching, clear))
    return (_MEMORY * evidence + jnp.log(likelihood + 0.02)).astype(jnp.float16)


def estimate_drift(evidence: jax.Array) -> Drift:
    belief = jax.nn.softmax(evidence.astype(jnp.float32) - (_ERRORS**2).sum(axis=1) / (2 * _PRIOR**2))
    mean = rotations.compose(belief, jnp.asarray(_ERRORS))
    return Drift(mean, rotations.compose((_ERRORS - mean).T * belief, _ERRORS - mean))
