"""Runs a policy head in a batch of environments."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from aric_jax.learn.clues import make_clues
from aric_jax.learn.devices import ONE, ROWS, WHOLE, Devices
from aric_jax.learn.head import Head, Params, Percept
from aric_jax.learn.replay import Entry
from aric_jax.learn.tac import Situation, explore
from aric_jax.sim.engine import Outcome, Stroke
from aric_jax.sim.mapping import each_scene
from aric_jax.tasks import batch
from aric_jax.tasks.env import Plan, PushEnv, Result


class Runner(NamedTuple):
    episodes: batch.Episode
    situation: Situation
    key: jax.Array


RUNNER: Any = Runner(*[ROWS, ROWS, WHOLE])  # type: ignore[arg-type]
"""How a runner lies on the devices."""


class Record(NamedTuple):
    """One step of all environments."""

    entry: Entry
    result: Result
    pushed: jax.Array  # false where the step was a reset
    plan: Plan
    outcome: Outcome


class Rollout:
    """`act`, `simulate` and `advance` make one step. Each is compiled, if it can be."""

    def __init__(self, env: PushEnv, head: Head, environments: int, devices: Devices = ONE):
        self.env, self.head, self.environments, self.devices = env, head, environments, devices
        self.clues = make_clues(env.task, env.pushing)
        self.act = devices.compile(self._act, (WHOLE, RUNNER, WHOLE, ROWS), ROWS)
        self.advance = devices.compile(self._advance, (RUNNER, ROWS, ROWS), (RUNNER, ROWS))
        self.simulate = devices.compile(env.engine.push, (ROWS,), ROWS) if env.engine.traceable else self._on_host
        self._ended = batch.ended(env, environments)
        self._nothing = batch.zeros(jax.eval_shape(jax.vmap(self._situation), self._ended))

    def start(self, key: Any) -> Runner:
        """The first step from here resets every environment."""
        return Runner(self._ended, self._nothing, key)

    def _on_host(self, stroke: Stroke) -> Outcome:
        return self.devices.from_hosts(self.env.engine.push(self.devices.of_host(stroke)))

    def _situation(self, episode: batch.Episode, previous: Percept | None = None) -> Situation:
        percept = self.head.perceive(episode.observation, previous)
        return Situation(percept, self.clues.truth(self.env, episode.state, episode.observation))

    def _act(self, actor: Params, runner: Runner, exploring: jax.Array, active: jax.Array) -> Plan:
        def one(episode: batch.Episode, situation: Situation, noise: jax.Array, active: jax.Array) -> Plan:
            policy = self.head.choices(actor, situation.percept, noise[1:])
            return batch.plan(self.env, episode, jnp.where(exploring, explore(policy, noise[0]), policy.mode), active)

        noise = jax.random.normal(jax.random.fold_in(runner.key, 2**30), (self.environments, self.head.noise_size + 1))
        return jax.vmap(one)(runner.episodes, runner.situation, self.devices.own(noise), active)

    def _advance(self, runner: Runner, plan: Plan, outcome: Outcome) -> tuple[Runner, Record]:
        keys = jax.random.split(runner.key, self.environments + 1)
        episodes, result = batch.advance(self.env, runner.episodes, plan, outcome, self.devices.own(keys[1:]))
        situation = each_scene(self._situation, episodes, runner.situation.percept)
        # A weakly typed output would make the next call compile again.
        episodes, situation = jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), (episodes, situation))
        pushed = ~runner.episodes.done
        entry = Entry(plan.push, result.reward, result.terminated, situation, pushed & ~result.diverged)
        return Runner(episodes, situation, keys[0]), Record(entry, result, pushed, plan, outcome)

    def step(self, actor: Params, runner: Runner, exploring: ArrayLike, active: ArrayLike) -> tuple[Runner, Record]:
        """Environments that are not `active` skip their physics."""
        plan = self.act(actor, runner, exploring, active)
        return self.advance(runner, plan, self.simulate(plan.stroke))

    def explore_on_device(self, actor: Params, runner: Runner) -> tuple[Runner, Record]:
        """A step of one device's share, within a compiled loop."""
        plan = self._act(actor, runner, jnp.array(True), jnp.ones_like(runner.episodes.done))
        return self._advance(runner, plan, self.env.engine.push(plan.stroke))
