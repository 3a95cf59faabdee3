"""Tsallis Actor-Critic (Lee et al., 2019) with twin critics and an automatic temperature. q = 1 gives SAC."""

import dataclasses
import math
from typing import Annotated, Any, NamedTuple, Protocol, cast

import jax
import jax.numpy as jnp
import optax
import pydantic

from aric_jax.formats.schema import Count, Positive, Section
from aric_jax.learn.devices import ONE, Devices
from aric_jax.learn.head import Choices, Head, Imitator, Params, Percept

Rate = Annotated[float, pydantic.Field(gt=0, le=1)]


class TacConfig(Section):
    entropic_index: Annotated[float, pydantic.Field(gt=0, le=5)] = 1.2
    """q. Above 1, the policy drops poor actions sooner than SAC's does."""
    discount: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.9
    learning_rate: Positive = 2e-3
    temperature_learning_rate: Positive = 1e-2
    initial_temperature: Positive = 0.05
    target_rate: Rate = 0.03
    """How fast the target critics follow the critics."""
    averaging_rate: Rate = 0.01
    """How fast the averaged actor, which is the one that is validated and exported, follows the actor."""
    batch_size: Count = 128
    actor_batch_size: Count = 32
    """The actor learns from every choice at each observation, so it needs only the start of the batch."""


class Critic(Protocol):
    def init(self, key: jax.Array, truth: Any, actions: jax.Array) -> Params: ...

    def apply(self, params: Params, truth: Any, actions: jax.Array) -> Any:
        """Returns the (critics, choices) values of (choices, action) physical actions in one state."""


class Situation(NamedTuple):
    percept: Percept  # for the actor
    truth: Any  # for the critics alone


class Batch(NamedTuple):
    before: Situation
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array  # false at a time-out, which therefore bootstraps
    after: Situation


class Guidance(NamedTuple):
    """Makes it BC-SAC (Lu et al., 2023)."""

    percept: Percept  # a batch
    action: jax.Array  # what was shown at each
    improvement: jax.Array  # the weight of value and entropy beside cloning; at 0 the critics only watch


class Weights(NamedTuple):
    actor: Params
    critic: Params
    log_temperature: jax.Array


class Agent(NamedTuple):
    weights: Weights
    target_critic: Params
    averaged_actor: Params
    optimiser: Any


class Metrics(NamedTuple):
    critic_loss: jax.Array
    value: jax.Array
    entropy: jax.Array
    temperature: jax.Array


@dataclasses.dataclass(frozen=True)
class Tac:
    config: TacConfig
    head: Head
    critic: Critic
    devices: Devices = ONE
    groups: int = 1
    """A batch's rows come from this many groups in turn. Each device has its share of the groups."""

    def init(self, key: jax.Array, example: Situation, action: jax.Array) -> Agent:
        actor_key, critic_key = jax.random.split(key)
        actor = self.head.init(actor_key, example.percept)
        critic = self.critic.init(critic_key, example.truth, action[None])
        weights = Weights(actor, critic, jnp.float32(math.log(self.config.initial_temperature)))
        return Agent(weights, critic, actor, optax.scale_by_adam().init(weights))

    def update(
        self, agent: Agent, batch: Batch, key: jax.Array, guidance: Guidance | None = None
    ) -> tuple[Agent, Metrics]:
        config = self.config
        gradient, metrics = jax.grad(self.loss, has_aux=True)(agent.weights, agent.target_critic, batch, key, guidance)
        gradient, metrics = self.devices.mean((gradient, metrics))
        direction, optimiser = optax.scale_by_adam().update(gradient, agent.optimiser)
        rates = Weights(config.learning_rate, config.learning_rate, config.temperature_learning_rate)  # type: ignore[arg-type]
        weights = jax.tree.map(
            lambda rate, old, step: optax.tree.add_scale(old, -rate, step), rates, agent.weights, direction
        )
        target = optax.incremental_update(weights.critic, agent.target_critic, config.target_rate)
        averaged = optax.incremental_update(weights.actor, agent.averaged_actor, config.averaging_rate)
        return Agent(weights, target, averaged, optimiser), metrics

    def loss(
        self, weights: Weights, target_critic: Params, batch: Batch, key: jax.Array, guidance: Guidance | None = None
    ) -> tuple[jax.Array, Metrics]:
        """The sum of the three losses. Each reaches only its own weights."""
        fixed = jax.lax.stop_gradient(weights)
        temperature = jnp.exp(fixed.log_temperature)
        size, actor_size = len(batch.reward), min(self.config.actor_batch_size // self.devices.count, len(batch.reward))
        turns, width = (size + actor_size) * self.devices.count // self.groups, self.head.noise_size + 1
        noise = self.devices.own(jax.random.normal(key, (turns, self.groups, width)), axis=1).reshape(-1, width)

        soft_value = jax.vmap(self.sampled_soft_value, (None, None, None, 0, 0))
        following = soft_value(fixed.actor, target_critic, temperature, batch.after, noise[:size])
        target = batch.reward + self.config.discount * jnp.where(batch.terminated, 0, following)
        values = jax.vmap(self.critic.apply, (None, 0, 0))(weights.critic, batch.before.truth, batch.action[:, None])
        critic_loss = jnp.mean((values[..., 0] - target[:, None]) ** 2)

        head_of_batch = jax.tree.map(lambda leaf: leaf[:actor_size], batch.before)
        expect = jax.vmap(self.value_and_entropy, (None, None, 0, 0))
        value, entropy = map(jnp.mean, expect(weights.actor, fixed.critic, head_of_batch, noise[size:]))
        actor_loss = -(value + temperature * entropy)
        if guidance is not None:
            unlike = jax.vmap(cast(Imitator, self.head).unlikeness, (None, 0, 0))
            actor_loss = guidance.improvement * actor_loss + unlike(weights.actor, *guidance[:2]).mean()

        surplus = jax.lax.stop_gradient(entropy) - self.head.target_entropy(self.config.entropic_index)
        temperature_loss = weights.log_temperature * surplus * (guidance is None or guidance.improvement > 0)
        return critic_loss + actor_loss + temperature_loss, Metrics(critic_loss, value, entropy, temperature)

    def sampled_soft_value(
        self, actor: Params, critic: Params, temperature: jax.Array, situation: Situation, noise: jax.Array
    ) -> jax.Array:
        """V(s) = E[Q(s, a)] + temperature * S_q, estimated from one action."""
        policy = self.head.choices(actor, situation.percept, noise[1:])
        value = self.critic.apply(critic, situation.truth, explore(policy, noise[0])[None]).min()
        return value + temperature * policy.entropy(self.config.entropic_index)

    def value_and_entropy(
        self, actor: Params, critic: Params, situation: Situation, noise: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        policy = self.head.choices(actor, situation.percept, noise[1:])
        values = self.critic.apply(critic, situation.truth, policy.actions).min(axis=0)
        return jnp.sum(policy.weights * values), policy.entropy(self.config.entropic_index)


def explore(policy: Choices, normal: jax.Array) -> jax.Array:
    """Draws an action by one standard normal number."""
    return policy.draw(jax.scipy.special.ndtr(normal))
