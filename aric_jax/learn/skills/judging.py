"""All that a skill run knows of success: a labeller, and the reward model that it teaches."""

import functools
from typing import Any

import jax
import numpy as np

from aric_jax.learn.devices import Devices
from aric_jax.learn.skills.episodes import Row
from aric_jax.learn.skills.shown import picked
from aric_jax.reward import feasibility
from aric_jax.reward.labeller import Labeller, is_done
from aric_jax.reward.model import Knowledge, Moment, RewardConfig, RewardModel, labels, truth
from aric_jax.reward.vlm_labeller import VlmLabeller
from aric_jax.sim.mapping import in_batches
from aric_jax.tasks.skill_env import SkillEnv

_BLOCK = 512
_ACTING_STEPS = 11  # around a closing or an opening


class Judging:
    def __init__(self, config: RewardConfig, env: SkillEnv, labeller: Labeller, devices: Devices):
        self.reward, self.labeller = RewardModel(config, env), labeller
        self._env, self._devices, self._truths = env, devices, jax.jit(jax.vmap(functools.partial(truth, env)))

    def is_done(self, student: Any, _: Moment, state: jax.Array) -> jax.Array:
        """The judge of episodes as they are played."""
        return self.reward.distilled(student, state)[-1] > 0

    def truths(self, moments: Moment) -> np.ndarray:
        return in_batches(self._truths, moments, _BLOCK)

    def _logits(self, known: Knowledge, moments: Moment) -> np.ndarray:
        return in_batches(lambda some: self.reward.distilled(known.student, self._truths(some)), moments, _BLOCK)

    def feasible(self, known: Knowledge, moments: Moment) -> np.ndarray:
        """Returns what the feasibility predictor should say."""
        return np.asarray(feasibility.targets(self._env.task, jax.nn.sigmoid(self._logits(known, moments))))

    def succeeded(self, rows: Row) -> np.ndarray:
        """Asks the labeller of each episode's end. A VLM is too dear for that, so its reward model stands in."""
        last, episodes = np.asarray(rows.valid).sum(axis=0) - 1, np.arange(rows.valid.shape[1])
        ends = np.array([np.maximum(last - self._env.task.hold_steps, 0), last])
        if isinstance(self.labeller, VlmLabeller):
            return np.asarray(rows.done)[ends, episodes].all(axis=0)
        done = is_done(self.labeller, self._env.task, picked(rows.moment.now, (ends.ravel(), np.tile(episodes, 2))))
        return done.reshape(2, -1).all(axis=0) & ~np.asarray(rows.ruined)[last, episodes]

    def taught(
        self, known: Knowledge, moments: Moment, count: int, random: np.random.Generator
    ) -> tuple[Knowledge, dict[str, float]]:
        """Labels `count` moments. Only the leading host asks: a VLM is dear, and need not answer alike twice."""
        (own,) = random.spawn(1)
        known, figures = self._asked(known, moments, count, own) if self._devices.leads else (known, {})
        return self._devices.as_led(known), figures

    def _odds(self, known: Knowledge, moments: Moment) -> np.ndarray:
        """The moments that matter are those where the model is unsure, where it pays, and where the fingers act."""
        odds = 1 + 2.0 * (np.convolve(np.diff(moments.last.closed, append=False), np.ones(_ACTING_STEPS), "same") > 0)
        if known.labelled:
            beliefs = 1 / (1 + np.exp(-self._logits(known, moments).clip(-30, 30) / 2))
            doubt = 4 * beliefs * (1 - beliefs)
            odds = 0.3 * odds + 2 * doubt[:, :-1].max(axis=1) + 10 * doubt[:, -1] + beliefs[:, -1]
        return odds / odds.sum()

    def _asked(
        self, known: Knowledge, moments: Moment, count: int, random: np.random.Generator
    ) -> tuple[Knowledge, dict[str, float]]:
        odds, first = self._odds(known, moments), int(known.labelled)
        if isinstance(self.labeller, VlmLabeller):
            count = min(count, self.labeller.affordable // (1 if first else 2))
        if not (count := min(count, len(odds))):
            return known, {}
        chosen = picked(moments, random.choice(len(odds), count, replace=False, p=odds))
        before, ask = self._logits(known, chosen) > 0, functools.partial(labels, self.labeller, self._env)
        known = self.reward.taught(known, chosen, ask, int(random.integers(2**31)))
        agreed = (before == known.labels[first : first + count])[:, -1].mean()
        return known, {"reward/labels": first + count} | ({"reward/right_on_hard_states": agreed} if first else {})
