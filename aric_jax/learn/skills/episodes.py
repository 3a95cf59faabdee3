"""Plays batches of randomised episodes of a skill task, with a teacher or a policy at the controls."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.demos.retarget import Teacher, Waypoints
from aric_jax.formats.skills import RATE
from aric_jax.learn.devices import COLUMNS, ONE, ROWS, WHOLE, Devices
from aric_jax.learn.skills.eyes import Felt, Memory
from aric_jax.learn.skills.setting import Setting
from aric_jax.reward.model import Moment, truth
from aric_jax.sim import rotations
from aric_jax.sim.grasp_scene import Matter
from aric_jax.sim.hand import ACTIONS, Snapshot
from aric_jax.sim.looks import Appearance, Painter, draw_appearance
from aric_jax.sim.mapping import each_scene, on_all_cores
from aric_jax.sim.randomise import Dice, draw_mass_scales
from aric_jax.tasks.skill_env import Command, SkillEnv, State
from aric_jax.tasks.skill_layout import start_of_hand

_PAD_FRICTION = (0.7, 1.1)
_FALLEN = np.cos(np.radians(60))
_LINGER = 4  # steps for which an episode goes on once its success has held


class Driver(NamedTuple):
    """Who acts in one episode."""

    plan: Waypoints
    teacher: jax.Array  # the share of the teacher's action; the rest is the actor's
    noise: jax.Array  # added to the action
    exploring: jax.Array  # whether the actor samples


class Play(NamedTuple):
    """One episode between two steps."""

    state: State
    style: Appearance
    staleness: jax.Array  # of the image, as a share of a step
    before: Snapshot
    stage: jax.Array
    tremor: jax.Array
    memory: Memory
    streak: jax.Array
    over: jax.Array
    key: jax.Array


class Row(NamedTuple):
    """A moment, and what was done there."""

    moment: Moment
    truth: jax.Array
    percept: jax.Array
    shown: jax.Array  # the teacher's action
    action: jax.Array
    done: jax.Array  # as the judge sees it
    ruined: jax.Array  # the episode has ended in a failure
    valid: jax.Array


Judge = Callable[[Any, Moment, jax.Array], jax.Array]
"""Tells from its weights, a moment and that moment's `truth` whether the task is done."""


class Episodes:
    def __init__(self, setting: Setting, env: SkillEnv, judge: Judge, devices: Devices = ONE):
        self._setting, self._env, self._judge, self.teacher = setting, env, judge, Teacher(env, setting.layout)
        self._start, self._see = jax.jit(jax.vmap(self._started)), jax.jit(self._see_batch)
        self._decide = jax.jit(jax.vmap(self._decided, (None, None, 0, 0, 0)))
        self._devices = devices
        self.fused = devices.compile(self._on_device, (WHOLE, WHOLE, WHOLE, ROWS, ROWS), COLUMNS)

    def _started(self, key: jax.Array) -> Play:
        setting, (dice_key, layout_key, key) = self._setting, jax.random.split(key, 3)
        dice, config = Dice(dice_key, 160), setting.config.randomisation
        frictions = dice.uniform(*config.friction, (2,))
        matter = Matter(
            draw_mass_scales(dice, config, setting.cast.wholes),
            frictions[0],
            frictions[1],
            dice.uniform(*_PAD_FRICTION),
        )
        delay, on_image = dice.uniform(0, config.delay * RATE), dice.uniform(0, 1)
        hand = jnp.asarray(start_of_hand(self._env.task, dice.uniform(-1, 1, (6,))), jnp.float32)
        state = self._env.start(hand, setting.layout.poses(layout_key), matter, delay * (1 - on_image))
        style, zero = draw_appearance(dice, config, len(setting.cast.bodies)), jnp.zeros((), jnp.int32)
        return Play(
            state,
            style,
            delay * on_image,
            self._env.snapshot(state),
            zero,
            jnp.zeros(ACTIONS),
            setting.eyes.blank,
            zero,
            zero > 0,
            key,
        )

    def _see_batch(self, painter: Painter, eyes: Any, plays: Play) -> tuple[jax.Array, Memory]:
        def see(play: Play) -> tuple[jax.Array, Memory]:
            now = self._env.snapshot(play.state)
            late = jax.tree.map(lambda new, old: new + play.staleness * (old - new), now, play.before)
            images = painter(late, now.hand, play.style, play.key)
            return self._setting.percept(eyes, images, Felt(now.hand, now.angle, play.state.command), play.memory)

        def unless_over(play: Play) -> tuple[jax.Array, Memory]:
            nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(see, play))
            return jax.lax.cond(play.over, lambda _: nothing, see, play)

        return each_scene(unless_over, plays)

    def _decided(self, actor: Any, judge: Any, play: Play, driver: Driver, seen: Any) -> tuple[Play, Command, Row]:
        env, (key, noise_key) = self._env, jax.random.split(play.key)
        moment, noise = Moment(env.snapshot(play.state), play.state.command), jax.random.normal(noise_key, (2, ACTIONS))
        shown, stage = self.teacher(driver.plan, play.stage, *moment)
        action, percept, memory = shown, jnp.zeros(1), play.memory
        if seen is not None:
            percept, memory = seen
            policy = self._setting.head.choices(actor, percept, noise[0] * driver.exploring)
            action = driver.teacher * shown + (1 - driver.teacher) * policy.actions[0]
        tremor = 0.7 * play.tremor + 0.7 * noise[1]
        action = (action + driver.noise * tremor * np.array([1, 1, 0.5, 0.7, 0.3, 0.3, 0.8])).clip(-1, 1)
        state = truth(env, moment)
        done = self._judge(judge, moment, state)
        # Nothing was shown of standing an object up again, so a fall that is not the task's end is a failure.
        upright = (rotations.matrix(moment.now.poses[:, 3:])[:, 2] * env.cast.ups).sum(axis=1) > _FALLEN
        ruined = play.state.failed | jnp.any(
            ~upright & (moment.now.poses[:, 2] < env.cast.radii + 0.002) & ~np.array(env.cast.rolls)
        )
        streak = (play.streak + 1) * (done & ~ruined)
        over = play.over | ruined | (streak > env.task.hold_steps + _LINGER)
        row = Row(moment, state, percept, shown, action, done & ~ruined, ruined, ~play.over)
        play = play._replace(
            before=moment.now, stage=stage, tremor=tremor, memory=memory, streak=streak, over=over, key=key
        )
        return play, env.command(play.state, action), row

    def _step(
        self, painter: Painter | None, weights: Any, judge: Any, drivers: Driver, plays: Play
    ) -> tuple[Play, Row]:
        seen = None if painter is None else on_all_cores(self._see, (painter, weights["eyes"]), plays)
        plays, commands, row = self._decide(weights["actor"], judge, plays, drivers, seen)
        return plays._replace(state=self._env.step(plays.state, commands, ~plays.over)), row

    def _on_device(self, painter: Painter | None, weights: Any, judge: Any, drivers: Driver, plays: Play) -> Row:
        step = functools.partial(self._step, painter, weights, judge, drivers)
        return jax.lax.scan(lambda plays, _: step(plays), plays, length=self._env.task.control.steps + 1)[1]

    def play(
        self,
        painter: Painter | None,
        weights: Any,
        judge: Any,
        drivers: Driver,
        key: np.ndarray,
        only: int | None = None,
    ) -> Row:
        """Returns (steps, episodes, ...) rows. Without a painter nothing is drawn, and only the teacher acts.

        On `mjx` and `warp` this is one compiled loop. `only` plays just the first episodes.
        """
        plays = self._start(jax.random.split(jnp.asarray(key), len(drivers.teacher)))
        plays = plays._replace(over=jnp.arange(len(plays.over)) >= (only or len(plays.over)))
        devices, rows = self._devices, list[Row]()
        if self._env.engine.traceable:
            return devices.gathered(self.fused(painter, weights, judge, drivers, plays))
        drivers, plays = jax.device_put(devices.of_host((drivers, plays)))
        while len(rows) <= self._env.task.control.steps and devices.anyone(not np.asarray(plays.over).all())[0]:
            plays, row = self._step(painter, weights, judge, drivers, plays)
            rows.append(row)
        own = jax.tree.map(lambda *leaves: np.stack(leaves), *jax.device_get(rows))
        return devices.gathered(devices.from_hosts(own, COLUMNS))


def drivers(plan: Waypoints, count: int, teacher: Any = 0.0, noise: Any = 0.0, exploring: Any = False) -> Driver:
    """Each value may be one for all, or one for each episode."""
    fields: Any = (np.broadcast_to(np.asarray(each, np.float32), count) for each in (teacher, noise, exploring))
    return Driver(jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], count, axis=0), plan), *fields)


def held_at(rows: Row, hold_steps: int) -> np.ndarray:
    """Returns, for each episode, the step at which it had been done for long enough, or -1."""
    done = np.pad(np.asarray(rows.done & rows.valid), [(hold_steps, 0), (0, 0)])
    held = np.lib.stride_tricks.sliding_window_view(done, hold_steps + 1, axis=0).all(axis=-1)
    return np.where(held.any(axis=0), held.argmax(axis=0), -1)
