"""A skill task as pure functions of one scene, on either side of one batched call to the engine. It has no reward."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.formats.cell import Cell
from aric_jax.formats.skills import RATE, SkillTask
from aric_jax.sim import robot_shapes
from aric_jax.sim.cast import Cast
from aric_jax.sim.engines import make_grasp_engine
from aric_jax.sim.grasp_scene import FINGER_RATE, Answer, Matter, Motion, Order
from aric_jax.sim.hand import Hand, Snapshot


class Command(NamedTuple):
    target: jax.Array  # (6,) where the hand is to be at the end of the step
    closed: jax.Array


class State(NamedTuple):
    motion: Motion
    matter: Matter
    delay: jax.Array  # of commands, as a share of a step
    command: Command  # the last
    failed: jax.Array  # the hand has met more force than the cell allows, or the simulation has blown up


class SkillEnv:
    def __init__(self, task: SkillTask, cell: Cell, cast: Cast, physics: str = "auto"):
        self.task, self.cell, self.cast, self.hand = task, cell, cast, Hand(cell, task.control)
        self.engine = make_grasp_engine(physics, self.hand, cast)
        self._orders, self._finish = jax.jit(jax.vmap(self.order)), jax.jit(jax.vmap(self.finish))
        self._simulate = jax.jit(self.engine.step) if self.engine.traceable else self.engine.step

    def start(
        self,
        hand: jax.Array,
        poses: jax.Array,
        matter: Matter,
        delay: jax.typing.ArrayLike = 0.0,
        angle: jax.typing.ArrayLike = robot_shapes.OPEN_ANGLE,
    ) -> State:
        motion, no = self.engine.layout.at_rest(hand, angle, poses), jnp.array(False)
        return State(motion, matter, jnp.asarray(delay, jnp.float32), Command(jnp.asarray(hand), no), no)

    def snapshot(self, state: State) -> Snapshot:
        return self.engine.layout.snapshot(state.motion.qpos)

    def command(self, state: State, action: jax.Array) -> Command:
        return Command(self.hand.advanced(state.command.target, action), action[6] > 0)

    def order(self, state: State, command: Command, active: jax.Array) -> Order:
        new, old = (jnp.append(each.target, 1 - 2 * each.closed) for each in (command, state.command))
        late = new + state.delay * (old - new)
        ctrl = jnp.append((late[:6] - state.motion.act) * RATE, late[6] * FINGER_RATE)
        return Order(state.motion, state.matter, ctrl, active & ~state.failed)

    def finish(self, state: State, command: Command, order: Order, answer: Answer) -> State:
        failed = state.failed | answer.diverged | (answer.force > self.cell.limits.grasping.force)
        moved = order.active & ~answer.diverged
        motion = jax.tree.map(lambda new, old: jnp.where(moved, new, old), answer.motion, state.motion)
        return state._replace(motion=motion, command=command, failed=failed)

    def step(self, states: State, commands: Command, active: jax.Array | np.ndarray) -> State:
        """Takes a batch. It can be compiled whole if the engine is `traceable`."""
        orders = self._orders(states, commands, active)
        return self._finish(states, commands, orders, self._simulate(orders))
