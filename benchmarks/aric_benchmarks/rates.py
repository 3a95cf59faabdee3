"""The rate of each part of training on `mjx`, for a given number of environments, on one device."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from aric_benchmarks import mjx
from aric_benchmarks.workload import clutter_workload, make_workload, push_env, rod_of
from aric_jax.assets.casting import make_cast
from aric_jax.assets.library import load_objects
from aric_jax.formats.cell import load_cell
from aric_jax.learn.config import load_config, make_env
from aric_jax.learn.skills.config import load_skill_config
from aric_jax.learn.skills.experience import Experience, Steps
from aric_jax.learn.trainer import Trainer
from aric_jax.reward import dino
from aric_jax.reward.model import Moment, RewardModel
from aric_jax.sim.engine import Stroke
from aric_jax.sim.grasp_scene import SUBSTEPS, Matter
from aric_jax.sim.mapping import each_scene
from aric_jax.tasks.env import PushEnv
from aric_jax.tasks.skill_env import SkillEnv, State
from aric_jax.tasks.skill_layout import SkillLayout

_OBJECT, _CLUTTER = "banana", ("brick", "can", "l_block", "banana", "mug")
_DISTINCT = 128  # scenes, which larger batches repeat
_GRASP_HEIGHT, _CLOSING_STEPS = 0.015, 12
_REPLAY_STEPS = 100  # of each environment
_LEAST_SECONDS = 0.5

Row = dict[str, float]


def timed(call: Callable[[], Any], **work: float) -> Row:
    """Takes how much of each kind of work one call does. What the first call takes longer counts as compiling."""

    def seconds() -> float:
        begun = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - begun

    first, later = seconds(), [seconds()]
    while sum(later) < _LEAST_SECONDS:
        later.append(seconds())
    usual = float(np.median(later))
    return {f"{name}_per_second": amount / usual for name, amount in work.items()} | {
        "compile_seconds": max(first - usual, 0)
    }


def _repeated(scenes: Any, count: int) -> Any:
    return jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf)[np.arange(count) % len(leaf)], scenes))


def _pushed(env: PushEnv, stroke: Stroke, count: int) -> Row:
    """Counts the steps of the push and of one leg after it. Any more that a scene takes to settle are left out."""
    stroke, push = _repeated(stroke, count), jax.jit(env.engine.push)
    steps = env.config.physics.steps_per_leg * int((stroke.legs + 1).sum())
    return timed(lambda: push(stroke), steps=steps, pushes=count)


class Pushing:
    @functools.cached_property
    def _alone(self) -> tuple[PushEnv, Any]:
        env = push_env(load_objects([_OBJECT]), "mjx")
        return env, make_workload(env, _DISTINCT)

    @functools.cached_property
    def _clutter(self) -> tuple[PushEnv, Stroke]:
        return clutter_workload(load_objects(_CLUTTER), "mjx", _DISTINCT // 4)

    def physics(self, count: int) -> Row:
        return _pushed(self._alone[0], self._alone[1].plans.stroke, count)

    def stock_mjx(self, count: int) -> Row:
        env, workload = self._alone
        objects, push = _repeated(workload.plans.stroke.objects, count), mjx.stock_push(env.assets, rod_of(env))
        return timed(lambda: push(objects), steps=count * mjx.STOCK_STEPS, pushes=count)

    def five_objects(self, count: int) -> Row:
        return _pushed(*self._clutter, count)

    def rendering(self, count: int) -> Row:
        env, workload = self._alone
        states, observe = _repeated(workload.episodes.state, count), jax.jit(functools.partial(each_scene, env.observe))
        return timed(lambda: observe(states), frames=count)

    def training(self, count: int) -> dict[str, Row]:
        """Whole rounds, and then their updates alone, on batches of half as many transitions as environments."""
        size = max(count // 2, 16)
        sizes = {"training.environments": count, "training.replay_size": 16 * count, "tac.batch_size": size}
        config = load_config(overrides=sizes | {"tac.actor_batch_size": size // 4})
        trainer, pushes = Trainer(config, make_env(objects=[_OBJECT], physics="mjx")), list[int]()
        learning, collecting = trainer.fresh(), trainer.start(0)

        def one_round() -> None:
            nonlocal learning, collecting
            learning, collecting, tally = trainer.round(learning, collecting)
            pushes.append(int(tally.counts.pushes))

        def updates() -> Any:
            nonlocal learning
            learning, *rest = trainer.learn(learning, collecting)
            return rest

        rounds, each = timed(one_round, rounds=1), config.training.updates_per_step
        return {
            "end_to_end": rounds | {"pushes_per_second": rounds["rounds_per_second"] * float(np.mean(pushes[1:]))},
            "update": timed(updates, updates=each, samples=each * size),
        }


class Grasping:
    """`lift_banana`. Rates do not depend on what has been learned, so all weights are random."""

    @functools.cached_property
    def _env(self) -> SkillEnv:
        task = load_skill_config("lift_banana").task
        return SkillEnv(task, load_cell(), make_cast(task, load_objects([_OBJECT])), "mjx")

    def _closing(self, count: int) -> State:
        env, hand = self._env, np.eye(6, dtype=np.float32)[2] * _GRASP_HEIGHT
        matter: Any = np.ones(1, np.float32), 0.5, 0.5, 0.9
        state = jax.jit(env.start)(hand, SkillLayout(env.task, env.cast).rests, Matter(*matter))
        state = state._replace(command=state.command._replace(closed=np.True_))
        return _repeated(jax.tree.map(lambda leaf: np.asarray(leaf)[None], state), count)

    def grasping(self, count: int) -> Row:
        """The fingers close on the object."""

        def step(_: int, states: State) -> State:
            return self._env.step(states, states.command, np.ones(count, bool))

        states, close = self._closing(count), jax.jit(functools.partial(jax.lax.fori_loop, 0, _CLOSING_STEPS, step))
        return timed(lambda: close(states), steps=count * _CLOSING_STEPS * SUBSTEPS)

    def reward(self, count: int) -> dict[str, Row]:
        """Drawing, encoding and judging one state of each environment; and relabelling 100 steps of each."""
        config, states = load_skill_config("lift_banana"), self._closing(count)
        model = RewardModel(config.reward, self._env, dino.untrained(config.reward.side, config.reward.layers))
        moments = jax.device_get(Moment(jax.vmap(self._env.snapshot)(states), states.command))
        known, rows = model.blank(jax.tree.map(lambda leaf: leaf[0], moments), 1), count * _REPLAY_STEPS
        truths, actions, no = known.truths.repeat(rows, axis=0), np.zeros((rows, 7), np.float32), np.zeros(rows, bool)
        store = Experience(Steps(no, truths, actions, actions, no, no, no, no), np.array(rows), np.array(0))

        def relabel() -> jax.Array:
            return store.rewards(config.task, config.tac.discount, model.distilled(known.student, truths))

        return {
            "reward_model": timed(lambda: model.logits(known, moments), states=count),
            "relabelling": timed(relabel, steps=rows),
        }
