"""BC-SAC: the pushing tasks' learner with a cloning term, on a replay that the demonstrations share."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.learn.devices import COLUMNS, WHOLE, Devices
from aric_jax.learn.skills import experience
from aric_jax.learn.skills.experience import Experience, Steps
from aric_jax.learn.skills.eyes import Felt
from aric_jax.learn.skills.head import SkillCritic
from aric_jax.learn.skills.judging import Judging
from aric_jax.learn.skills.learning import Learning
from aric_jax.learn.skills.setting import Setting
from aric_jax.learn.skills.shown import Episode, Shown, picked
from aric_jax.learn.tac import Agent, Metrics, Situation, Tac
from aric_jax.reward.model import Moment
from aric_jax.sim.hand import ACTIONS
from aric_jax.sim.looks import Painter, draw_appearance
from aric_jax.sim.mapping import each_scene, in_batches
from aric_jax.sim.randomise import Dice
from aric_jax.sim.windows import Images
from aric_jax.tasks.batch import zeros

_SHARE_WITHOUT_TEACHER = 0.5  # of recorded steps in a batch, as in the paper


class BcSac:
    def __init__(self, setting: Setting, judging: Judging, devices: Devices):
        self._setting, self._judging, self._training = setting, judging, setting.config.training
        tac = setting.config.tac
        groups = math.gcd(tac.batch_size, tac.actor_batch_size)
        self._tac = Tac(tac, setting.head, SkillCritic(self._training.critic_hidden), devices, groups)
        self._update = devices.compile(self._updated, (WHOLE, WHOLE, WHOLE, COLUMNS, COLUMNS, WHOLE, WHOLE), WHOLE)
        self._perceive, self._draw = jax.jit(setting.percept), jax.jit(self._drawn)

    def fresh(self, key: Any, example: Situation, rows: int) -> tuple[Agent, Experience]:
        action, no, none = np.zeros(ACTIONS, np.float32), np.zeros((), bool), np.zeros((), int)
        fields: Any = *example, action, action, no, no, no, no
        return jax.jit(self._tac.init)(key, example, action), Experience(zeros(Steps(*fields), rows + 1), none, none)

    def with_demonstrations(self, learning: Learning, shown: Shown, painter: Painter) -> Learning:
        """Adds them as recorded, and, where there is no teacher, as the simulator draws their replays."""
        store = learning.experience
        for index, each in enumerate(shown.episodes if self._training.recorded_share else ()):
            store = store.added(self._steps(learning, shown.images[index], each))
        store = store._replace(recorded=store.size)
        for index, each in enumerate(() if self._training.retargeting_rounds else shown.episodes):
            if replay := each.aligned:
                images = in_batches(functools.partial(self._draw, painter, key=jax.random.key(index)), replay, 32)
                felt = Felt(replay.now.hand, replay.now.angle, replay.last)
                store = store.added(self._steps(learning, images, each._replace(felt=felt)))
        return learning._replace(experience=store)

    def _drawn(self, painter: Painter, moments: Moment, key: jax.Array) -> Images:
        style = draw_appearance(Dice(key, 128), self._setting.config.randomisation, len(self._setting.cast.bodies))
        return each_scene(lambda now: painter(now, now.hand, style, key), moments.now)

    def _steps(self, learning: Learning, images: Images, episode: Episode) -> Steps:
        """A frame takes the critics' state, and so its reward, from the aligned replay, or else is only cloned."""
        (felt, actions, aligned), percepts, memory = episode, [], self._setting.eyes.blank
        for index in range(count := len(actions)):
            percept, memory = self._perceive(learning.sight["eyes"], *picked((images, felt), index), memory)
            percepts.append(percept)
        return Steps(
            percept=np.array(percepts),
            truth=self._judging.truths(aligned) if aligned else np.zeros((count, learning.known.truths.shape[1])),
            action=actions,
            shown=actions,
            was_closed=np.asarray(felt.last.closed),
            ruined=np.zeros(count, bool),
            continues=(np.arange(count) < count - 1) & (aligned is not None),
            clonable=np.ones(count, bool),
        )

    def round(
        self, learning: Learning, random: np.random.Generator, improvement: float
    ) -> tuple[Learning, dict[str, float]]:
        """Relabels the whole replay, and learns from it. With no `improvement`, the actor only clones."""
        store, training, config = learning.experience, self._training, self._setting.config
        logits = self._judging.reward.distilled(learning.known.student, store.steps.truth)
        rewards, share = store.rewards(config.task, config.tac.discount, logits), training.recorded_share
        share = _SHARE_WITHOUT_TEACHER if share and not training.retargeting_rounds else share
        rows = store.draw(store.steps.continues, share, (training.updates_per_round, config.tac.batch_size), random)
        shown = store.draw(store.steps.clonable, share, (training.updates_per_round, 2 * config.tac.batch_size), random)
        key = random.integers(2**32, size=2, dtype=np.uint32)
        agent, metrics = jax.device_get(
            self._update(learning.agent, store.steps, rewards, rows, shown, np.float32(improvement), key)
        )
        figures = {f"learner/{name}": float(value) for name, value in metrics._asdict().items()}
        return learning._replace(agent=agent), figures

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
            rows, shown, key = drawn
            batch, guidance = experience.batch(steps, rewards, rows), experience.guidance(steps, shown, improvement)
            return self._tac.update(agent, batch, key, guidance)

        agent, metrics = jax.lax.scan(update, agent, (rows, shown, jax.random.split(key, len(rows))))
        return agent, jax.tree.map(jnp.mean, metrics)
