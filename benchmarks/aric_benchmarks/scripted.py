"""A scripted straight pusher: the yardstick that a learned policy must beat."""

import dataclasses

import jax
import jax.numpy as jnp

from aric_jax.learn.head import Choices
from aric_jax.sim import rotations
from aric_jax.sim.top_view import foreground
from aric_jax.tasks.pushing import Observation, Pushing


def straight_push(pushing: Pushing, observation: Observation, run_up: jax.typing.ArrayLike) -> jax.Array:
    """Pushes through the centre of the image towards the goal, from far enough back to stop there."""
    centre = pushing.centre(observation.image)
    to_goal = observation.goal - centre
    angle = jnp.arctan2(to_goal[1], to_goal[0])
    ahead, aside = rotations.turn(pushing.view.positions().T - centre, -angle).T
    in_lane = foreground(observation.image) & (jnp.abs(aside) < pushing.keep_away)
    edge = jnp.min(jnp.where(in_lane, ahead, 0))
    back = jnp.maximum(
        pushing.keep_away + run_up, pushing.settings.length + pushing.pusher.footprint.radius - jnp.linalg.norm(to_goal)
    )
    start = centre + rotations.turn(jnp.array([edge - back, 0]), angle)
    return jnp.clip(jnp.append(start, angle), -pushing.bounds, pushing.bounds)


@dataclasses.dataclass(frozen=True)
class ScriptedHead:
    """Lets the product's evaluation run the script. Its one "weight" is the run-up."""

    pushing: Pushing
    noise_size = 0

    def perceive(self, observation: Observation, previous: Observation | None) -> Observation:
        return observation

    def init(self, key: jax.Array, percept: Observation) -> jax.Array:
        return jnp.float32(0.01)

    def choices(self, params: jax.Array, percept: Observation, noise: jax.Array) -> Choices:
        push = straight_push(self.pushing, percept, params)
        return Choices(push[None], jnp.ones(1), jnp.zeros(1), push)

    def target_entropy(self, q: float) -> jax.Array:
        return jnp.float32(0)
