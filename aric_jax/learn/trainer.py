"""Collects experience and learns from it. Nothing here touches a file or a clock."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.learn.config import RunConfig
from aric_jax.learn.critic import PushCritic
from aric_jax.learn.devices import COLUMNS, ONE, ROWS, WHOLE, Devices
from aric_jax.learn.replay import Entry, Replay
from aric_jax.learn.rollout import RUNNER, Rollout, Runner
from aric_jax.learn.scores import TRAINING, WEIGHTS, episode_key
from aric_jax.learn.tac import Agent, Metrics, Tac
from aric_jax.tasks.batch import zeros
from aric_jax.tasks.env import PushEnv, Result

STEPS_PER_ROUND = 4
"""Steps of all environments between two visits to the host."""


class Learning(NamedTuple):
    """What a checkpoint must hold for training to go on."""

    agent: Agent
    replay: Replay


class Collecting(NamedTuple):
    runner: Runner
    entry: Entry
    """The latest step. The learner takes it while the next is simulated."""


_LEARNING: Any = Learning(WHOLE, Replay(COLUMNS, WHOLE))  # type: ignore[arg-type]
_COLLECTING: Any = Collecting(RUNNER, ROWS)  # type: ignore[arg-type]


class Counts(NamedTuple):
    pushes: jax.Array
    episodes: jax.Array
    successes: jax.Array
    refused: jax.Array
    diverged: jax.Array
    terms: dict[str, jax.Array]


class Tally(NamedTuple):
    """Sums over steps."""

    counts: Counts
    updates: jax.Array
    metrics: Metrics


class Trainer:
    """On `mjx` and `warp` a round is one compiled loop. On `native`, Python calls the same compiled parts."""

    def __init__(self, config: RunConfig, env: PushEnv, devices: Devices = ONE):
        self.config, self.env, self.devices = config, env, devices
        count = config.training.environments
        self.rollout = Rollout(env, config.make_head(env.pushing), count, devices)
        # Batches are drawn evenly from groups of environments, so that no transition has to leave its device.
        groups = math.gcd(count, config.tac.batch_size, config.tac.actor_batch_size)
        critic = PushCritic(config.training.critic_hidden, self.rollout.clues)
        self._tac, both = Tac(config.tac, self.rollout.head, critic, devices, groups), (_LEARNING, _COLLECTING)
        self.learn = devices.compile(self._learn_from, both, (_LEARNING, WHOLE, WHOLE), donate_argnums=0)
        self.fused = devices.compile(self._round_on_device, both, (*both, WHOLE), donate_argnums=0)
        self._everyone = np.ones(count, bool)
        situation, no = self.rollout.start(episode_key(TRAINING, 0)).situation, ~self._everyone
        fields: Any = np.zeros((count, 3), np.float32), np.zeros(count, np.float32), no, situation, no
        self._no_entry = Entry(*fields)

    def blank(self) -> Learning:
        """Returns zeros of the right shapes."""
        training = self.config.training
        written: Any = np.int32(0)
        replay = Replay(zeros(self._no_entry, max(training.replay_size // training.environments, 4)), written)
        return Learning(zeros(jax.eval_shape(self._new_agent, episode_key(WEIGHTS, 0))), replay)

    def fresh(self) -> Learning:
        return self.blank()._replace(agent=jax.jit(self._new_agent)(episode_key(WEIGHTS, self.config.seed)))

    def _new_agent(self, key: jax.Array) -> Agent:
        example = jax.tree.map(lambda leaf: jnp.asarray(leaf[0]), self._no_entry)
        return self._tac.init(key, example.after, example.action)

    def start(self, steps_done: int) -> Collecting:
        return Collecting(self.rollout.start(episode_key(TRAINING, self.config.seed, steps_done)), self._no_entry)

    def round(self, learning: Learning, collecting: Collecting) -> tuple[Learning, Collecting, Tally]:
        """Takes `STEPS_PER_ROUND` steps. `learning` is used up."""
        run = self.fused if self.env.engine.traceable else self._round_on_host
        learning, collecting, tallies = run(learning, collecting)
        return learning, collecting, jax.tree.map(lambda leaf: leaf.sum(axis=0), jax.device_get(tallies))

    def _round_on_host(self, learning: Learning, collecting: Collecting) -> tuple[Learning, Collecting, Tally]:
        tallies = []
        with ThreadPoolExecutor(1) as learner:
            for _ in range(STEPS_PER_ROUND):
                # Learning overwrites the weights, so the actor runs on a copy.
                actor = jax.tree.map(np.array, learning.agent.weights.actor)
                learned = learner.submit(
                    lambda *inputs: jax.block_until_ready(self.learn(*inputs)), learning, collecting
                )
                runner, record = self.rollout.step(actor, collecting.runner, np.True_, self._everyone)
                collecting, (learning, updates, metrics) = Collecting(runner, record.entry), learned.result()
                # Hosts must exchange things in the same order, so this waits for the learner.
                counts = _count(*self.devices.gathered((record.result, record.pushed)))
                tallies.append(Tally(counts, updates, metrics))
        return learning, collecting, jax.tree.map(lambda *leaves: np.stack(leaves), *tallies)

    def _round_on_device(self, learning: Learning, collecting: Collecting) -> tuple[Learning, Collecting, Tally]:
        def step(carry: tuple[Learning, Collecting], _: None) -> tuple[tuple[Learning, Collecting], Tally]:
            learning, collecting = carry
            runner, record = self.rollout.explore_on_device(learning.agent.weights.actor, collecting.runner)
            learning, updates, metrics = self._learn_from(learning, collecting)
            counts = self.devices.sum(_count(record.result, record.pushed))
            return (learning, Collecting(runner, record.entry)), Tally(counts, updates, metrics)

        (learning, collecting), tallies = jax.lax.scan(step, (learning, collecting), length=STEPS_PER_ROUND)
        return learning, collecting, tallies

    def _learn_from(self, learning: Learning, collecting: Collecting) -> tuple[Learning, jax.Array, Metrics]:
        replay, updates = learning.replay.add(collecting.entry), self.config.training.updates_per_step
        keys = jax.random.split(jax.random.fold_in(collecting.runner.key, 2**30 + 1), updates + 1)
        devices, groups = self.devices, self._tac.groups
        chances = jax.random.uniform(keys[-1], (updates, self.config.tac.batch_size // groups, groups))
        places = replay.draw(devices.own(chances, axis=2)).reshape(updates, -1)

        def update(index: int, carry: tuple[Agent, Metrics]) -> tuple[Agent, Metrics]:
            agent, metrics = self._tac.update(carry[0], replay.batch(places[index]), keys[index])
            return agent, jax.tree.map(jnp.add, carry[1], metrics)

        count = jnp.where(devices.least(replay.size(groups // devices.count)) > 0, updates, 0)
        agent, metrics = jax.lax.fori_loop(
            0, count, update, (learning.agent, Metrics(*jnp.zeros(len(Metrics._fields))))
        )
        return Learning(agent, replay), count, metrics


def _count(result: Result, pushed: jax.Array) -> Counts:
    counts = Counts(pushed, result.done, result.success, result.refused, result.diverged, result.terms)
    return jax.tree.map(lambda leaf: leaf.sum(), counts)
