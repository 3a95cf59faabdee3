"""The rounds in which a skill policy is learned. Nothing here touches a file or a clock, or the true success test."""

import functools
from typing import Any, cast

import jax
import numpy as np

from aric_jax.demos.retarget import USUAL_TOLERANCE
from aric_jax.formats.errors import InputError
from aric_jax.learn.devices import ONE, Devices
from aric_jax.learn.scores import TRAINING, WEIGHTS, episode_key
from aric_jax.learn.skills.bc_sac import BcSac
from aric_jax.learn.skills.episodes import Episodes, Row, drivers
from aric_jax.learn.skills.experience import Steps
from aric_jax.learn.skills.judging import Judging
from aric_jax.learn.skills.learning import Learning, Report, Round
from aric_jax.learn.skills.setting import Setting
from aric_jax.learn.skills.shown import Shown, joined, picked
from aric_jax.learn.skills.sight_training import UPDATES_PER_ROUND, Sight, SightTrainer
from aric_jax.learn.tac import Situation
from aric_jax.reward.labeller import Labeller
from aric_jax.reward.model import Moment
from aric_jax.sim.looks import Painter
from aric_jax.tasks.batch import zeros
from aric_jax.tasks.skill_env import SkillEnv

_NUDGE, _WILD = 0.005, 0.02  # of the teacher's key poses: to find their best place, and to show near misses
_RISE_NUDGE = 3  # times as much
_IDLE_STEPS = 45  # that are kept of an episode which has no judge to end it


class SkillTrainer:
    def __init__(self, setting: Setting, env: SkillEnv, shown: Shown, labeller: Labeller, devices: Devices = ONE):
        self._setting, self._shown, self.devices = setting, shown, devices
        self._config, self._training = setting.config, setting.config.training
        self.judging = Judging(self._config.reward, env, labeller, devices)
        self._sights, self._learner = SightTrainer(setting, devices), BcSac(setting, self.judging, devices)
        self.episodes = Episodes(setting, env, self.judging.is_done, devices)
        self.environments, self._lessons = self._training.environments, cast(Any, None)
        self._retargets = self._training.retargeting_rounds > 0

    @functools.cached_property
    def painter(self) -> Painter:
        setting, tables = self._setting, self._shown.tables if self._training.recorded_share else ()
        return Painter.of(setting.hand, setting.cast, setting.view, tables)

    def schedule(self) -> list[tuple[str, Round]]:
        training, sees = self._training, self._training.image or self._training.feasibility
        return [
            ("exploring", self._explore),
            ("reward", self._label),
            *[("re-targeting", self._retarget)] * training.retargeting_rounds,
            ("reward", self._label),
            *[("eyes", self._see)] * (-(-training.eye_updates // UPDATES_PER_ROUND) * sees),
            *[("cloning", functools.partial(self._clone, first=not each)) for each in range(training.cloning_rounds)],
            *[("BC-SAC", self._improve)] * training.rl_rounds,
            ("validating", self._validate),
        ]

    def fresh(self) -> Learning:
        config, training, moments = self._config, self._training, self._shown.moments
        each_round = training.environments * (config.task.control.steps + 1)
        played = training.cloning_rounds + training.rl_rounds
        example, weights = picked(moments, 0), jax.jit(self._setting.new_weights)(episode_key(WEIGHTS, config.seed))
        known = self.judging.reward.blank(example, config.reward.labels + config.reward.more_labels * played)
        percept: Any = np.zeros(len(weights["actor"]["params"]["Dense_0"]["kernel"]), np.float32)
        rows = 2 * sum(len(each.actions) for each in self._shown.episodes) + each_round * played
        agent, experience = self._learner.fresh(
            episode_key(WEIGHTS, config.seed, 1), Situation(percept, known.truths[0]), rows
        )
        sight = {name: weights[name] for name in ("eyes", "predictor")}
        pool = zeros(example, len(moments.now.angle) + each_round * (1 + training.retargeting_rounds))
        plan, optimiser = self.episodes.teacher.waypoints(self._shown.replayed), self._sights.optimiser.init(sight)
        empty = Learning(jax.device_get(plan), pool, np.zeros((), int), known, sight, optimiser, agent, experience)
        return empty.with_moments(moments)

    def _play(self, learning: Learning, driving: Any, random: np.random.Generator, draws: bool = True) -> Row:
        key, judge = episode_key(TRAINING, self._config.seed, int(random.integers(2**31))), learning.known.student
        judge = judge if learning.known.labelled else jax.tree.map(np.zeros_like, judge)  # which never says done
        return self.episodes.play(self.painter if draws else None, learning.weights, judge, driving, key)

    def _nudged(self, learning: Learning, spreads: np.ndarray, random: np.random.Generator) -> tuple[Row, np.ndarray]:
        count = self.environments
        driving = drivers(learning.plan, count, 1.0, random.uniform(0, 0.4, count))
        nudges = random.normal(size=(count, len(learning.plan.key), 4)) * spreads[:, None, None]
        nudges *= [1, 1, 0.4, _RISE_NUDGE]
        np.asarray(driving.plan.key)[..., :3] += nudges[..., :3]
        np.asarray(driving.plan.rise)[:] += nudges[..., 3]
        return self._play(learning, driving, random, draws=False), nudges

    def _explore(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        """Gathers successes and near misses, for the reward model to be taught on."""
        rows, _ = self._nudged(learning, random.uniform(0, _WILD, self.environments), random)
        moving = np.abs(np.diff(rows.truth, axis=0, append=rows.truth[-1:])).max(axis=-1) > 0.05
        idled = np.cumsum(np.abs(rows.shown[..., :3]).max(axis=-1) < 0.25, axis=0)
        kept = rows.valid & ((idled < _IDLE_STEPS) | moving & (random.random(moving.shape) < 0.1))
        return learning.with_moments(_flat(rows._replace(valid=kept))), Report({}, int(rows.valid.sum()))

    def _retarget(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        """The demonstrations' poses are only as good as the camera. Key poses move to the middle of what works."""
        rows, nudges = self._nudged(learning, np.full(self.environments, _NUDGE), random)
        plan, good = learning.plan, self.judging.succeeded(rows)
        if not good.any():
            raise InputError(
                f"re-targeted to {len(good)} new scenes, the demonstrations never do the task. Watch the scene's "
                "replay.mp4, and check the roles' regions. Each skill must end in a straight approach."
            )
        if good.sum() > 4:
            key, shift = np.array(plan.key), 1.5 * (nudges[good].mean(axis=0) - nudges.mean(axis=0))
            key[:, :3] += shift[:, :3]
            narrowing = nudges[good, :, :2].var(axis=0).mean(axis=1) / nudges[..., :2].var(axis=0).mean(axis=1)
            tolerance = np.float32(USUAL_TOLERANCE * ((narrowing - 0.2) / 0.7).clip(0.3, 1))
            fields: Any = {"key": key, "rise": np.float32(plan.rise + shift[:, 3]), "tolerance": tolerance}
            plan = plan._replace(**fields)
        report = Report({"teacher/nudged_success": good.mean()}, int(rows.valid.sum()))
        return learning._replace(plan=plan).with_moments(_flat(rows)), report

    def _label(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        known, figures = self.judging.taught(learning.known, learning.moments, self._config.reward.labels // 2, random)
        return learning._replace(known=known), Report(figures)

    def _recorded_sights(self, learning: Learning) -> Sight | None:
        if not self._training.recorded_share:
            return None
        shown, moments = self._shown, self._shown.moments
        pairs = [(images, each.felt) for images, each in zip(shown.images, shown.episodes, strict=True) if each.aligned]
        images, felt = joined(pairs)
        now = moments.now._replace(hand=felt.hand, angle=felt.angle)
        return jax.device_get(self._sights.recorded(images, now, self.judging.feasible(learning.known, moments)))

    def _see(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        if self._lessons is None:
            pool = learning.moments if self._retargets else self._shown.moments
            self._lessons = pool.now, self.judging.feasible(learning.known, pool), self._recorded_sights(learning)
        now, feasible, recorded = self._lessons
        sight, state, figures = self._sights.round(
            learning.sight, learning.sight_optimiser, self.painter, now, feasible, recorded, random
        )
        report = Report(figures, updates=min(UPDATES_PER_ROUND, self._training.eye_updates))
        return learning._replace(sight=sight, sight_optimiser=state), report

    def _clone(self, learning: Learning, random: np.random.Generator, first: bool) -> tuple[Learning, Report]:
        """The teacher drives at first, and then the policy, so that it learns to mend its own mistakes."""
        count, played, figures = self.environments, 0, {}
        if first:
            learning = self._learner.with_demonstrations(learning, self._shown, self.painter)
        if self._retargets:
            noise = random.uniform(0, 0.5 if first else 0.25, count)
            rows = self._play(learning, drivers(learning.plan, count, float(first), noise), random)
            learning = learning._replace(experience=learning.experience.added(Steps.of(rows, clonable=True)))
            played, figures = int(rows.valid.sum()), {"exploring/success_rate": self.judging.succeeded(rows).mean()}
        learning, metrics = self._learner.round(learning, random, improvement=0)
        return learning, Report(figures | metrics, played, self._training.updates_per_round)

    def _judged(self, learning: Learning, rows: Row, calm: np.ndarray) -> Report:
        figures = {
            "validation/success_rate": self.judging.succeeded(rows)[calm].mean(),
            "validation/episodes": calm.sum(),
            "validation/steps_per_episode": rows.valid.sum(axis=0)[calm].mean(),
        }
        return Report(figures, int(rows.valid.sum()), validated=learning.weights)

    def _improve(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        """The episodes that do not explore validate the policy, before anything is learned from them."""
        exploring = np.arange(self.environments) % 4 == 0
        rows = self._play(learning, drivers(learning.plan, self.environments, exploring=exploring), random)
        report = self._judged(learning, rows, ~exploring)
        known, labelled = self.judging.taught(learning.known, _flat(rows), self._config.reward.more_labels, random)
        learning = learning._replace(known=known, experience=learning.experience.added(Steps.of(rows, self._retargets)))
        learning, metrics = self._learner.round(learning, random, self._training.improvement)
        figures = report.figures | labelled | metrics
        return learning, report._replace(figures=figures, updates=self._training.updates_per_round)

    def _validate(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        rows = self._play(learning, drivers(learning.plan, self.environments), random)
        return learning, self._judged(learning, rows, np.ones(self.environments, bool))


def _flat(rows: Row) -> Moment:
    return jax.tree.map(lambda leaf: np.swapaxes(leaf, 0, 1)[np.asarray(rows.valid).T], rows.moment)
