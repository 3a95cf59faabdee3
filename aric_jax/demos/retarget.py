"""Re-targets demonstrations to any poses of the objects, which the paper does not.

Each skill's demonstrations are reduced to two waypoints in the frame of the object that it concerns: the key pose, and
where the straight approach to that begins. Following them gives an action for any state, near a demonstration or not.
It reads the simulator's state, so it can only teach.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from aric_jax.demos.keys import find_keys
from aric_jax.demos.scene import Demonstration
from aric_jax.formats.skills import SkillTask
from aric_jax.sim import robot_shapes, rotations
from aric_jax.sim.hand import Snapshot
from aric_jax.tasks.skill_env import Command, SkillEnv
from aric_jax.tasks.skill_layout import SkillLayout

_CORRIDOR, _LAST_STRETCH = 0.02, 0.025
_STRAIGHT_DOWN = np.cos(np.radians(25))
_GAIN, _LEVER = 0.55, 0.025
_THERE, _NEAR, _LOST = 0.005, 0.012, 0.035
_ASTRAY, _STRIDE = 0.02, 0.022
_CAREFUL_STRIDE = 0.009  # of an insertion: a late image of a quick one misplaces the tip by more than its clearance
USUAL_TOLERANCE = 0.009


class Waypoints(NamedTuple):
    """A row for each skill. Of a skill that releases, positions are the held object's; otherwise the hand's."""

    key: jax.Array  # (6,) from the anchor: the target, or else the object
    approach: jax.Array  # (3,) from the key pose back to where the approach begins
    rise: jax.Array  # how far the hand goes up afterwards, before anything else
    width: jax.Array  # of the fingers at the key pose
    tolerance: jax.Array  # how far aside the approach may be


def _wrapped(angle: jax.Array) -> jax.Array:
    """The gripper is the same after half a turn."""
    return (angle + np.pi / 2) % np.pi - np.pi / 2


def _straight(path: np.ndarray) -> np.ndarray:
    """Returns how far a path of (n, 3) points goes straight from its start."""
    away = path - path[0]
    lengths = np.linalg.norm(away, axis=1)
    way = away[np.argmax(lengths > min(_LAST_STRETCH, 0.99 * lengths.max()))]
    way = way / (np.linalg.norm(way) + 1e-9)
    way = np.eye(3)[2] if way[2] > _STRAIGHT_DOWN else way
    inside = np.linalg.norm(away - np.outer(away @ way, way), axis=1) < _CORRIDOR
    return way * (away @ way)[: np.argmin(np.append(inside, False))].max()


class Teacher:
    def __init__(self, env: SkillEnv, layout: SkillLayout):
        self._task: SkillTask = env.task
        self._hand, self._cast, self._layout = env.hand, env.cast, layout

    def _frame(self, index: int, now: Snapshot) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns the anchor's position and yaw, and the position that the skill's waypoints are of."""
        step = self._task.skills[index]
        anchor = self._cast.names.index(step.target or step.object)
        subject = now.poses[self._cast.names.index(step.object), :3] if step.releases else now.hand[:3]
        yaw = jnp.zeros(()) if self._layout.is_round[anchor] else _wrapped(self._layout.yaws(now.poses)[anchor])
        return now.poses[anchor, :3], yaw, subject

    def waypoints(self, shown: Sequence[Demonstration]) -> Waypoints:
        """Takes the medians over demonstrations that replayed."""
        found = []
        for each in shown:
            keys, hands, rows = find_keys(self._task, each.track), each.simulated_hands, []
            for index, key in enumerate(keys):
                moment = key.end
                origin, yaw, subject = jax.device_get(self._frame(index, each.moments(moment)))
                turns = np.r_[_wrapped(hands[moment, 3] - yaw), hands[moment, 4:]]
                offset, approach = subject - origin, _straight(hands[key.start :: -1, :3])
                offset[:2], approach[:2] = (
                    rotations.turn(jnp.asarray(vector[:2]), -yaw) for vector in (offset, approach)
                )
                until = keys[index + 1].start if index + 1 < len(keys) else len(hands)
                rise = _straight(hands[key.end : until + 1, :3])[2]
                rows.append(np.r_[offset, turns, approach, rise, robot_shapes.opening(each.simulated_angles[moment])])
            found.append(rows)
        median = jnp.float32(np.median(found, axis=0))
        return Waypoints(
            median[:, :6], median[:, 6:9], median[:, 9], median[:, 10], jnp.full(len(median), USUAL_TOLERANCE)
        )

    def __call__(self, plan: Waypoints, stage: jax.Array, now: Snapshot, last: Command) -> tuple[jax.Array, jax.Array]:
        """Returns the action, and the number of the skill that it belongs to. An episode starts at stage 0."""
        goals, closed, stages = (
            jnp.stack(each)
            for each in zip(*(self._follow(plan, index, now, last) for index in range(len(plan.key))), strict=True)
        )
        stage = stages[stage]
        change = _GAIN * (goals[stage] - last.target) / self._hand.scale
        shift = change[:3] / jnp.maximum(jnp.abs(change[:3]).max(), 1)
        return jnp.concatenate([shift, change[3:].clip(-1, 1), 2.0 * closed[stage, None] - 1]), stage

    def _holds(self, plan: Waypoints, pick: int, now: Snapshot, last: Command) -> jax.Array:
        origin = self._frame(pick, now)[0]
        width = robot_shapes.width_of(now.angle)
        near = jnp.linalg.norm(now.hand[:3] - origin) < jnp.linalg.norm(plan.key[pick, :3]) + _LOST
        return last.closed & (width > plan.width[pick] / 2) & (width < 1.1 * plan.width[pick] + 0.003) & near

    def _follow(
        self, plan: Waypoints, index: int, now: Snapshot, last: Command
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns where the hand should go if this is the stage, whether to close, and the stage that really holds."""
        step, (origin, yaw, subject) = self._task.skills[index], self._frame(index, now)
        key, approach, rise, width, tolerance = (field[index] for field in plan)
        key_position, approach = (vector[:3].at[:2].set(rotations.turn(vector[:2], yaw)) for vector in (key, approach))
        error, turns = origin + key_position - subject, key[3:].at[0].add(yaw)
        way, is_last = approach / (jnp.linalg.norm(approach) + 1e-9), index + 1 == len(plan.key)
        along = -(error * way).sum()
        aside = jnp.linalg.norm(error + along * way) + _LEVER * jnp.abs(turns - now.hand[3:]).max()
        # The nearer the hand is to the line of approach, the faster it goes along it. It backs out only when far off:
        # a policy that cannot see as finely as the tolerance would otherwise learn to hover.
        share = jnp.clip((2.5 * tolerance - aside) / (1.7 * tolerance), 0, 1)
        astray, length = jnp.clip((aside - _ASTRAY) / _NEAR, 0, 1), jnp.linalg.norm(approach)
        level = jnp.minimum(along, length) - share * jnp.minimum(
            along, _CAREFUL_STRIDE if step.skill == "insert" else _STRIDE
        )
        move, up = error + (level + astray * (length - level)) * way, jnp.array([0, 0, 1.0])

        def goal(move: jax.Array) -> jax.Array:
            return jnp.concatenate([now.hand[:3] + move, turns])

        if step.skill == "press":
            return goal(move), width < robot_shapes.STROKE / 2, jnp.array(index)
        if step.skill == "pick":
            holds = self._holds(plan, index, now, last)
            closing = (
                last.closed & (aside < 2 * _NEAR) & (along < _NEAR) & (robot_shapes.width_of(now.angle) > width / 2)
            )
            blocked = robot_shapes.width_of(now.angle) < jnp.minimum(width + 0.03, 0.13)
            # Fingers that are not yet open must not come down.
            move = jnp.where(closing, error, jnp.where(blocked, error + approach, move))
            lifted = jnp.concatenate(
                [
                    now.hand[:2],
                    (self._layout.rests[self._cast.names.index(step.object), 2] + key[2] + rise)[None],
                    now.hand[3:],
                ]
            )
            close = holds | closing | ((aside < jnp.maximum(_NEAR, 1.8 * tolerance)) & (along < _THERE) & ~blocked)
            return jnp.where(holds, lifted, goal(move)), close, index + (holds & (not is_last))
        holds, there = self._holds(plan, index - 1, now, last), aside < _LOST
        # It is lifted clear before it is carried.
        rest = self._layout.rests[self._cast.names.index(step.object), 2]
        clear = jnp.clip(0.8 * jnp.minimum(plan.rise[index - 1], subject[2] + move[2] - rest), 0.005)
        carried = jnp.where(there, 1, jnp.clip(2 * (subject[2] - rest) / clear - 1, 0, 1))
        move = jnp.where(
            there, move, jnp.append(carried * move[:2] / jnp.maximum(jnp.abs(move[:2]).max() / 0.03, 1), move[2])
        )
        released = ~last.closed & there & (along < 2 * _NEAR)
        pick = plan.key[index - 1]
        above = origin[2] + key[2] + pick[2] + rise - now.hand[2]
        is_open = robot_shapes.width_of(now.angle) > jnp.minimum(plan.width[index - 1] + 0.025, 0.135)
        retreat = now.hand + jnp.append(up * above * is_open, jnp.zeros(3))
        following = jnp.where(released, index + ((above < _THERE) & (not is_last)), index - ~holds)
        return (
            jnp.where(released, retreat, goal(move)),
            ~released & ~((aside < jnp.maximum(_NEAR, 1.8 * tolerance)) & (along < 0.6 * _THERE)),
            following,
        )
