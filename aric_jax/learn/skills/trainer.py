"""The rounds in which a skill policy is learned. Nothing here touches a file or a clock, or the true success test."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.demos.retarget import USUAL_TOLERANCE, Waypoints
from aric_jax.formats.errors import InputError
from aric_jax.learn.devices import COLUMNS, ONE, WHOLE, Devices
from aric_jax.learn.scores import TRAINING, WEIGHTS, episode_key
from aric_jax.learn.skills import experience
from aric_jax.learn.skills.episodes import Episodes, Row, drivers
from aric_jax.learn.skills.experience import Experience, Steps
from aric_jax.learn.skills.eyes import Felt
from aric_jax.learn.skills.head import SkillCritic
from aric_jax.learn.skills.setting import Setting
from aric_jax.learn.skills.shown import Shown, joined, picked
from aric_jax.learn.skills.sight_training import UPDATES_PER_ROUND, Sight, SightTrainer
from aric_jax.learn.tac import Agent, Metrics, Situation, Tac
from aric_jax.reward import feasibility
from aric_jax.reward.labeller import Labeller, is_done
from aric_jax.reward.model import Knowledge, Moment, RewardModel, labels, truth
from aric_jax.reward.vlm_labeller import VlmLabeller
from aric_jax.sim.looks import Painter, draw_appearance
from aric_jax.sim.mapping import each_scene, in_batches
from aric_jax.sim.randomise import Dice
from aric_jax.sim.windows import Images
from aric_jax.tasks.batch import zeros
from aric_jax.tasks.skill_env import SkillEnv

_NUDGE, _WILD = 0.005, 0.02  # of the teacher's key poses: to find their best place, and to show near misses
_RISE_NUDGE = 3  # times as much
_BLOCK = 512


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


class Report(NamedTuple):
    """Of one round."""

    figures: dict[str, float]
    env_steps: int = 0
    updates: int = 0
    validated: dict[str, Any] | None = None
    """The weights that `figures` has a validation of."""


Round = Callable[[Learning, np.random.Generator], tuple[Learning, Report]]


class SkillTrainer:
    def __init__(self, setting: Setting, env: SkillEnv, shown: Shown, labeller: Labeller, devices: Devices = ONE):
        self._setting, self._env, self._shown, self.labeller = setting, env, shown, labeller
        self._config, self._training = setting.config, setting.config.training
        self.reward, self._sights = RewardModel(self._config.reward, env), SightTrainer(setting, devices)
        self.episodes, tac, self.devices = Episodes(setting, env, self.judge, devices), self._config.tac, devices
        groups = math.gcd(tac.batch_size, tac.actor_batch_size)
        self._tac = Tac(tac, setting.head, SkillCritic(self._training.critic_hidden), devices, groups)
        self._truths = jax.jit(jax.vmap(functools.partial(truth, env)))
        self._update = devices.compile(self._updated, (WHOLE, WHOLE, WHOLE, COLUMNS, COLUMNS, WHOLE, WHOLE), WHOLE)
        self.environments, self._lessons = self._training.environments, cast(Any, None)
        self._retargets = self._training.retargeting_rounds > 0

    def judge(self, student: Any, _: Moment, state: jax.Array) -> jax.Array:
        return self.reward.distilled(student, state)[-1] > 0

    @functools.cached_property
    def painter(self) -> Painter:
        setting = self._setting
        return Painter.of(
            setting.hand, setting.cast, setting.view, self._shown.tables if self._training.recorded_share else ()
        )

    def schedule(self) -> list[tuple[str, Round]]:
        training, sees = self._training, self._training.image or self._training.feasibility
        rounds: list[tuple[str, Round]] = [("exploring", self._explore)]
        rounds += [("reward", functools.partial(self._label, count=self._config.reward.labels // 2))]
        rounds += [("re-targeting", self._retarget)] * training.retargeting_rounds
        rounds += [("reward", functools.partial(self._label, count=self._config.reward.labels // 2))]
        rounds += [("eyes", self._see)] * (-(-training.eye_updates // UPDATES_PER_ROUND) * sees)
        rounds += [
            ("cloning", functools.partial(self._clone, number=number)) for number in range(training.cloning_rounds)
        ]
        return [*rounds, *[("BC-SAC", self._improve)] * training.rl_rounds, ("validating", self._validate)]

    def fresh(self) -> Learning:
        training, seed, moments = self._training, self._config.seed, self._shown.moments
        each_round = training.environments * (self._env.task.control.steps + 1)
        example, weights = picked(moments, 0), jax.jit(self._setting.new_weights)(episode_key(WEIGHTS, seed))
        capacity = self._config.reward.labels + self._config.reward.more_labels * (
            training.rl_rounds + training.cloning_rounds
        )
        known = self.reward.blank(example, capacity)
        percept = np.zeros(jax.tree.leaves(weights["actor"]["params"]["Dense_0"]["kernel"])[0].shape[0], np.float32)
        state, action, no = known.truths[0], np.zeros(7, np.float32), np.zeros((), bool)
        agent = jax.jit(self._tac.init)(episode_key(WEIGHTS, seed, 1), Situation(percept, state), action)
        rows = 2 * sum(len(each.actions) for each in self._shown.episodes) + each_round * (
            training.cloning_rounds + training.rl_rounds
        )
        steps = zeros(Steps(percept, state, action, action, no, no, no, no), rows + 1)
        sight = {name: weights[name] for name in ("eyes", "predictor")}
        pool = zeros(example, len(moments.now.angle) + each_round * (1 + training.retargeting_rounds))
        plan, none = jax.device_get(self.episodes.teacher.waypoints(self._shown.replayed)), np.zeros((), int)
        learning = Learning(
            plan, pool, none, known, sight, self._sights.optimiser.init(sight), agent, Experience(steps, none, none)
        )
        return self._pooled(learning, moments)

    def _pooled(self, learning: Learning, moments: Moment) -> Learning:
        end = learning.pooled + len(moments.now.angle)
        for store, new in zip(jax.tree.leaves(learning.pool), jax.tree.leaves(moments), strict=True):
            store[learning.pooled : end] = new
        return learning._replace(pooled=np.array(end))

    def _logits(self, learning: Learning, moments: Moment) -> np.ndarray:
        return in_batches(
            lambda some: self.reward.distilled(learning.known.student, self._truths(some)), moments, _BLOCK
        )

    def _play(self, learning: Learning, driving: Any, random: np.random.Generator, draws: bool = True) -> Row:
        key = episode_key(TRAINING, self._config.seed, int(random.integers(2**31)))
        judge = learning.known.student if learning.known.labelled else _never_done(learning.known.student)
        return self.episodes.play(self.painter if draws else None, learning.weights, judge, driving, key)

    def _succeeded(self, rows: Row) -> np.ndarray:
        """Asks the labeller of each episode's end. A VLM is too dear for that, so its reward model stands in."""
        last, episodes = np.asarray(rows.valid).sum(axis=0) - 1, np.arange(rows.valid.shape[1])
        ends = np.array([np.maximum(last - self._env.task.hold_steps, 0), last])
        if isinstance(self.labeller, VlmLabeller):
            return np.asarray(rows.done)[ends, episodes].all(axis=0)
        done = is_done(self.labeller, self._env.task, picked(rows.moment.now, (ends.ravel(), np.tile(episodes, 2))))
        return done.reshape(2, -1).all(axis=0) & ~np.asarray(rows.ruined)[last, episodes]

    def _nudged(self, learning: Learning, spreads: np.ndarray, random: np.random.Generator) -> tuple[Row, np.ndarray]:
        count = self._training.environments
        driving = drivers(learning.plan, count, 1.0, random.uniform(0, 0.4, count))
        nudges = random.normal(size=(count, len(learning.plan.key), 4)) * spreads[:, None, None]
        nudges *= [1, 1, 0.4, _RISE_NUDGE]
        np.asarray(driving.plan.key)[..., :3] += nudges[..., :3]
        np.asarray(driving.plan.rise)[:] += nudges[..., 3]
        return self._play(learning, driving, random, draws=False), nudges

    def _explore(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        """Gathers successes and near misses, for the reward model to be taught on."""
        rows, _ = self._nudged(learning, random.uniform(0, _WILD, self._training.environments), random)
        # Without a judge, episodes run to their limit, and most of that is standing still.
        moving = np.abs(np.diff(rows.truth, axis=0, append=rows.truth[-1:])).max(axis=-1) > 0.05
        kept = rows.valid & (
            np.cumsum(np.abs(rows.shown[..., :3]).max(axis=-1) < 0.25, axis=0) < 45
        ) | rows.valid & moving & (random.random(moving.shape) < 0.1)
        return self._pooled(learning, _flat(rows._replace(valid=kept))), Report({}, int(rows.valid.sum()))

    def _retarget(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        """The demonstrations' poses are only as good as the camera. Key poses move to the middle of what works."""
        rows, nudges = self._nudged(learning, np.full(self._training.environments, _NUDGE), random)
        plan, good = learning.plan, self._succeeded(rows)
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
        return self._pooled(learning._replace(plan=plan), _flat(rows)), Report(
            {"teacher/nudged_success": good.mean()}, int(rows.valid.sum())
        )

    def _label(
        self, learning: Learning, random: np.random.Generator, count: int, moments: Moment | None = None
    ) -> tuple[Learning, Report]:
        """Only the leading host asks the labeller: a VLM is dear, and need not answer alike twice."""
        (own,) = random.spawn(1)
        learning, report = self._ask(learning, own, count, moments) if self.devices.leads else (learning, Report({}))
        return learning._replace(known=self.devices.as_led(learning.known)), report

    def _ask(
        self, learning: Learning, random: np.random.Generator, count: int, moments: Moment | None
    ) -> tuple[Learning, Report]:
        """Labels the moments that matter: where the model is unsure, where it pays, and where the fingers act."""
        moments = picked(learning.pool, np.s_[: learning.pooled]) if moments is None else moments
        acting = np.convolve(np.diff(moments.last.closed, append=False), np.ones(11), "same") > 0
        odds = 1 + 2.0 * acting
        if learning.known.labelled:
            beliefs = 1 / (1 + np.exp(-self._logits(learning, moments).clip(-30, 30) / 2))
            doubt = 4 * beliefs * (1 - beliefs)
            odds = 0.3 * odds + 2 * doubt[:, :-1].max(axis=1) + 10 * doubt[:, -1] + beliefs[:, -1]
        if isinstance(self.labeller, VlmLabeller):
            count = min(count, self.labeller.affordable // (1 if learning.known.labelled else 2))
        if not (count := min(count, len(odds))):
            return learning, Report({})
        chosen = picked(moments, random.choice(len(odds), count, replace=False, p=odds / odds.sum()))
        before, first = self._logits(learning, chosen) > 0, int(learning.known.labelled)
        known = self.reward.taught(
            learning.known, chosen, functools.partial(labels, self.labeller, self._env), int(random.integers(2**31))
        )
        agreed = (before == known.labels[first : first + count])[:, -1].mean()
        return learning._replace(known=known), Report(
            {"reward/labels": first + count} | ({"reward/right_on_hard_states": agreed} if first else {})
        )

    def _feasible(self, learning: Learning, moments: Moment) -> np.ndarray:
        return np.asarray(feasibility.targets(self._env.task, jax.nn.sigmoid(self._logits(learning, moments))))

    def _recorded_sights(self, learning: Learning) -> Sight | None:
        if not self._training.recorded_share:
            return None
        pairs = [
            (images, each)
            for images, each in zip(self._shown.images, self._shown.episodes, strict=True)
            if each.aligned
        ]
        felt, moments = joined([each.felt for _, each in pairs]), self._shown.moments
        now = moments.now._replace(hand=felt.hand, angle=felt.angle)
        return jax.device_get(
            self._sights.recorded(joined([images for images, _ in pairs]), now, self._feasible(learning, moments))
        )

    def _see(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        if self._lessons is None:
            pool = picked(learning.pool, np.s_[: learning.pooled]) if self._retargets else self._shown.moments
            self._lessons = pool.now, self._feasible(learning, pool), self._recorded_sights(learning)
        now, feasible, recorded = self._lessons
        sight, state, figures = self._sights.round(
            learning.sight, learning.sight_optimiser, self.painter, now, feasible, recorded, random
        )
        return learning._replace(sight=sight, sight_optimiser=state), Report(
            figures, 0, min(UPDATES_PER_ROUND, self._training.eye_updates)
        )

    def _with_demonstrations(self, learning: Learning) -> Learning:
        """A recorded frame takes the critics' state, and so its reward, from the aligned replay."""
        setting, perceive = self._setting, jax.jit(self._setting.percept)

        @jax.jit
        def draw(painter: Painter, moments: Moment, key: jax.Array) -> Images:
            style = draw_appearance(Dice(key, 128), self._config.randomisation, len(setting.cast.bodies))
            return each_scene(lambda now: painter(now, now.hand, style, key), moments.now)

        def steps(images: Images, felt: Felt, actions: np.ndarray, aligned: Moment | None) -> Steps:
            percepts, memory, count = [], setting.eyes.blank, len(actions)
            for index in range(count):
                percept, memory = perceive(learning.sight["eyes"], *picked((images, felt), index), memory)
                percepts.append(percept)
            truths = (
                in_batches(self._truths, aligned, _BLOCK)
                if aligned
                else np.zeros((count, learning.known.truths.shape[1]))
            )
            continues, yes = (np.arange(count) < count - 1) & (aligned is not None), np.ones(count, bool)
            return Steps(
                np.array(percepts),
                np.asarray(truths),
                actions,
                actions,
                np.asarray(felt.last.closed),
                ~yes,
                continues,
                yes,
            )

        store = learning.experience
        for index, each in enumerate(self._shown.episodes if self._training.recorded_share else ()):
            store = store.added(steps(self._shown.images[index], *each))
        store = store._replace(recorded=store.size)
        for index, (_, actions, aligned) in enumerate(() if self._retargets else self._shown.episodes):
            if aligned:
                images = in_batches(functools.partial(draw, self.painter, key=jax.random.key(index)), aligned, 32)
                store = store.added(steps(images, Felt(*aligned.now[:2], aligned.last), actions, aligned))
        return learning._replace(experience=store)

    def _updated(
        self,
        agent: Agent,
        steps: Steps,
        rewards: jax.Array,
        rows: jax.Array,
        shown: jax.Array,
        improvement: jax.Array,
        key: jax.Array,
    ) -> tuple[Agent, Metrics]:
        def update(agent: Agent, drawn: tuple[jax.Array, ...]) -> tuple[Agent, Metrics]:
            return self._tac.update(
                agent,
                experience.batch(steps, rewards, drawn[0]),
                drawn[2],
                experience.guidance(steps, drawn[1], improvement),
            )

        agent, metrics = jax.lax.scan(update, agent, (rows, shown, jax.random.split(key, len(rows))))
        return agent, jax.tree.map(jnp.mean, metrics)

    def _learn(
        self, learning: Learning, random: np.random.Generator, improvement: float
    ) -> tuple[Learning, dict[str, float]]:
        store, training, size = learning.experience, self._training, self._config.tac.batch_size
        rewards = store.rewards(
            self._env.task, self._config.tac.discount, self.reward.distilled(learning.known.student, store.steps.truth)
        )
        share = training.recorded_share if self._retargets else 0.5 * bool(training.recorded_share)
        rows = store.draw(store.steps.continues, share, (training.updates_per_round, size), random)
        shown = store.draw(store.steps.clonable, share, (training.updates_per_round, 2 * size), random)
        key = random.integers(2**32, size=2, dtype=np.uint32)
        agent, metrics = jax.device_get(
            self._update(learning.agent, store.steps, rewards, rows, shown, np.float32(improvement), key)
        )
        return learning._replace(agent=agent), {
            f"learner/{name}": float(value) for name, value in metrics._asdict().items()
        }

    def _clone(self, learning: Learning, random: np.random.Generator, number: int) -> tuple[Learning, Report]:
        """The teacher drives at first, and then the policy, so that it learns to mend its own mistakes."""
        count, played, figures = self._training.environments, 0, {}
        learning = learning if number else self._with_demonstrations(learning)
        if self._retargets:
            rows = self._play(
                learning,
                drivers(learning.plan, count, float(not number), random.uniform(0, 0.5 if not number else 0.25, count)),
                random,
            )
            learning = learning._replace(experience=learning.experience.added(Steps.of(rows, clonable=True)))
            played, figures = int(rows.valid.sum()), {"exploring/success_rate": self._succeeded(rows).mean()}
        learning, metrics = self._learn(learning, random, improvement=0)
        return learning, Report(figures | metrics, played, self._training.updates_per_round)

    def _judged(self, learning: Learning, rows: Row, calm: np.ndarray) -> Report:
        figures = {"validation/success_rate": self._succeeded(rows)[calm].mean(), "validation/episodes": calm.sum()}
        figures["validation/steps_per_episode"] = rows.valid.sum(axis=0)[calm].mean()
        return Report(figures, int(rows.valid.sum()), 0, learning.weights)

    def _improve(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        """The episodes that do not explore validate the policy, before anything is learned from them."""
        exploring = np.arange(self._training.environments) % 4 == 0
        rows = self._play(learning, drivers(learning.plan, len(exploring), exploring=exploring), random)
        report = self._judged(learning, rows, ~exploring)
        learning = learning._replace(experience=learning.experience.added(Steps.of(rows, self._retargets)))
        learning, labelled = self._label(learning, random, self._config.reward.more_labels, _flat(rows))
        learning, metrics = self._learn(learning, random, self._training.improvement)
        return learning, report._replace(
            figures=report.figures | labelled.figures | metrics, updates=self._training.updates_per_round
        )

    def _validate(self, learning: Learning, random: np.random.Generator) -> tuple[Learning, Report]:
        count = self._training.environments
        return learning, self._judged(
            learning, self._play(learning, drivers(learning.plan, count), random), np.ones(count, bool)
        )


def _flat(rows: Row) -> Moment:
    return jax.tree.map(lambda leaf: np.swapaxes(leaf, 0, 1)[np.asarray(rows.valid).T], rows.moment)


def _never_done(student: Any) -> Any:
    return jax.tree.map(lambda leaf: np.zeros_like(leaf), student)
