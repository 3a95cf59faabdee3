"""The ARIC paper's head: a squashed Gaussian over (x, y, theta), straight from the image."""

import dataclasses
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from aric_jax.formats.schema import Count, Section
from aric_jax.learn.head import Choices, Params
from aric_jax.learn.networks import Mlp, PatchEncoder
from aric_jax.learn.tsallis import q_log
from aric_jax.tasks.pushing import Observation, Pushing


class DirectConfig(Section):
    kind: Literal["direct"] = "direct"
    hidden: tuple[Count, ...] = (256, 256)


class _Network(nn.Module):
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, observation: Observation) -> jax.Array:
        push = observation.last.push
        positions = jnp.concatenate([observation.goal, push[:2]]) / 0.1
        heading = jnp.array([jnp.cos(push[2]), jnp.sin(push[2])])
        inputs = [PatchEncoder()(observation.image / 255), positions, heading]
        return Mlp(self.hidden, 6)(jnp.concatenate(inputs))


def squashed_gaussian(parameters: jax.Array, noise: jax.Array, bounds: jax.typing.ArrayLike) -> Choices:
    """Returns one reparameterised draw within plus or minus `bounds`, with its density on the unit cube."""
    from brax.training import distribution  # loading Brax takes seconds, and only this head needs it

    family: Any = distribution.NormalTanhDistribution(event_size=len(noise))
    normal = family.create_dist(parameters)
    raw = normal.loc + normal.scale * noise
    action = family.postprocess(raw) * bounds
    return Choices(action[None], jnp.ones(1), family.log_prob(parameters, raw)[None], family.mode(parameters) * bounds)


@dataclasses.dataclass(frozen=True)
class DirectHead:
    config: DirectConfig
    pushing: Pushing
    noise_size = 3

    def perceive(self, observation: Observation, previous: Observation | None) -> Observation:
        return observation

    def init(self, key: jax.Array, percept: Observation) -> Params:
        return _Network(self.config.hidden).init(key, percept)

    def choices(self, params: Params, percept: Observation, noise: jax.Array) -> Choices:
        parameters = jnp.asarray(_Network(self.config.hidden).apply(params, percept))
        return squashed_gaussian(parameters, noise, self.pushing.bounds)

    def target_entropy(self, q: float) -> jax.Array:
        """SAC's rule, a log density of one for each dimension, carried over to any q."""
        return -q_log(float(self.noise_size), q)
