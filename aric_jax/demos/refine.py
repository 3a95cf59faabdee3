"""Equation 2 of PRISM: the least change of the estimated poses with which a demonstration replays."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.transform import Rotation

from aric_jax.demos.keys import Key, Track, find_keys
from aric_jax.formats import transforms
from aric_jax.formats.asset import Asset
from aric_jax.reward.labeller import Labeller, is_done
from aric_jax.sim import grasp_scene, robot_shapes, rotations
from aric_jax.sim.fields import make_fields
from aric_jax.sim.hand import Snapshot, to_tip
from aric_jax.tasks.skill_env import Command, SkillEnv, State

POPULATION = 48
ALIGNED = 0.012
"""Section IV-A's threshold: how far the fingertips may be from an object at a key moment."""

_SPREADS = (0.004, 0.008, 0.014, 0.022)
_LEVER = 0.05  # turns angles into lengths
_SAME_REST = np.cos(np.radians(25))
_DEEPEST, _DRIFT, _SAME_WIDTH = 0.002, 0.003, 0.008
_RESTING_STEPS = 3
_MOST_LABELS = 8
_REASONS = (
    "objects penetrate each other or the table",
    "an object does not rest where it is put",
    "the hand hits something",
    "the gripper does not meet the object where the recording's did",
    "the replay does not end with the task done",
)


class Replay(NamedTuple):
    poses: np.ndarray  # (roles, 7) of the body frames at the start
    states: State  # (steps + 1 + hold_steps, ...) aligned with the recording's frames, and then held
    reason: str | None  # why it does not count as replayed


def resting(asset: Asset, table_from_body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the nearest pose in which an object rests on the table, and which way is then down in the asset."""
    axes, turn = asset.collision.asset_from_body[:3, :3], table_from_body[:3, :3]
    down = -axes @ turn[2]
    nearest = max(asset.properties.resting_poses, key=lambda pose: np.dot(pose.down, down))
    if np.dot(nearest.down, down) > _SAME_REST:
        down = np.array(nearest.down)
        turn = Rotation.align_vectors([0, 0, -1], turn @ axes.T @ down)[0].as_matrix() @ turn
    height = np.max(asset.collision.feet @ [*-turn[2], 1])
    return transforms.rigid(turn, (*table_from_body[:2, 3], height)), down


class Refiner:
    def __init__(self, env: SkillEnv, labeller: Labeller):
        self._env, self._labeller, self._fields = env, labeller, make_fields(env.cast.bodies)
        matter = grasp_scene.usual_matter(env.cast)
        self._start = jax.jit(
            jax.vmap(lambda hand, poses, angle: env.start(hand, poses, matter, 0.0, angle), (None, 0, None))
        )
        self._snapshots = jax.jit(jax.vmap(env.engine.layout.snapshot))
        self._penetration = jax.jit(jax.vmap(self._deepest))

    def replay(self, track: Track, poses: np.ndarray) -> Replay:
        """Replays the recorded actions from (roles, 7) poses as they are. Only the outcome is checked."""
        states = self._simulate(track, poses[None])
        reason = _REASONS[2] if states.failed[-1, 0] else None if self._is_done(states, 0) else _REASONS[-1]
        return Replay(poses, _one(states, 0), reason)

    def refine(self, track: Track, estimate: np.ndarray) -> Replay:
        """Sets the objects down, and then slides and turns them on the table, ever further, until all holds."""
        cast, keys, random = self._env.cast, find_keys(self._env.task, track), np.random.default_rng(0)
        rested = [
            resting(asset, pose)[0] for asset, pose in zip(cast.bodies, transforms.from_pose(estimate), strict=False)
        ]
        base = transforms.to_pose(np.array(rested))
        best, change, stage = self._least(track, keys, base, np.zeros((1, len(base), 3)))
        hint = self._hint(track, keys, base)
        for spread in _SPREADS if best.reason else ():
            noise = random.normal(0, spread / 2, (POPULATION, *hint.shape))
            changes = noise + hint * random.uniform(0, 1.5, (POPULATION, len(base), 1)).clip(0, 1)
            tried = self._least(track, keys, base, changes)
            best, change, stage = tried if tried[2] > stage else (best, change, stage)
            if not best.reason:
                shares = random.uniform(0, 1.3, (POPULATION - 1, len(base), 1)).clip(0, 1)
                nearer = change * shares + random.normal(0, 0.001, noise[1:].shape) * shares
                smaller = self._least(track, keys, base, np.concatenate([change[None], nearer]))[0]
                return best if smaller.reason else smaller
        return best

    def _hint(self, track: Track, keys: list[Key], base: np.ndarray) -> np.ndarray:
        """Returns the (roles, 3) change that would put each object's middle under the hand at its key moment."""
        cast, hint = self._env.cast, np.zeros((len(base), 3))
        for step, key in reversed(list(zip(self._env.task.skills, keys, strict=True))):
            role, tip = cast.names.index(step.target or step.object), to_tip(track.hands[key.end])
            points = transforms.apply(transforms.from_pose(base[role]), cast.points[role].T)
            if step.skill == "pick":
                local = transforms.apply(transforms.inverse(tip), points)
                # The nearest slice of the pads' width; a long object need not be held at its middle.
                along = (
                    np.clip(0, *np.sort(np.percentile(local[:, 1], [25, 75])))
                    if np.ptp(local[:, 1]) > 0.1
                    else local[:, 1].mean()
                )
                section = local[np.argsort(np.abs(local[:, 1] - along))[:200], 0]
                hint[role, :2] = -(tip[:2, :2] @ [(section.min() + section.max()) / 2, along])
            else:
                hint[role, :2] = tip[:2, 3] - (points.min(axis=0) + points.max(axis=0))[:2] / 2
        return hint

    def _least(
        self, track: Track, keys: list[Key], base: np.ndarray, changes: np.ndarray
    ) -> tuple[Replay, np.ndarray, int]:
        """Returns the replay that breaks no constraint with the least change, or else one that gets furthest."""
        changes = changes[np.argsort(np.linalg.norm(changes, axis=2).sum(axis=1))]
        poses = np.array(np.broadcast_to(base, (*changes.shape[:2], 7)))
        turns = Rotation.from_rotvec(np.outer(changes[..., 2] / _LEVER, [0, 0, 1]))
        turns = turns * Rotation.from_quat(poses[..., 3:].reshape(-1, 4), scalar_first=True)
        poses[..., :2] += changes[..., :2]
        poses[..., 3:] = turns.as_quat(scalar_first=True).reshape(*poses.shape[:2], 4)
        states = self._simulate(track, poses)
        stages = np.argmin(np.column_stack([*self._constraints(track, keys, states), np.zeros(POPULATION)]), axis=1)
        stages = stages[: len(poses)]
        for index in np.flatnonzero(stages == len(_REASONS) - 1)[
            : POPULATION if self._labeller.name == "geometric" else _MOST_LABELS
        ]:
            if self._is_done(states, index):
                return Replay(poses[index], _one(states, index), None), changes[index], len(_REASONS)
        index = int(stages.argmax())
        return Replay(poses[index], _one(states, index), _REASONS[stages[index]]), changes[index], stages[index]

    def _simulate(self, track: Track, poses: np.ndarray) -> State:
        """Returns (steps, POPULATION, ...) states, of which only as many as there are poses mean anything."""
        active, angle = np.arange(POPULATION) < len(poses), robot_shapes.finger_angle(track.widths[0])
        padded = np.float32(poses[np.arange(POPULATION) % len(poses)])
        states = [self._start(np.float32(track.hands[0]), padded, np.float32(angle))]
        for step in np.minimum(np.arange(len(track.closed) + self._env.task.hold_steps), len(track.closed) - 1):
            command: Any = (
                np.tile(np.float32(track.targets[step]), (POPULATION, 1)),
                np.full(POPULATION, track.closed[step]),
            )
            states.append(self._env.step(states[-1], Command(*command), active))
        return jax.tree.map(lambda *leaves: np.stack(leaves), *jax.device_get(states))

    def _deepest(self, now: Snapshot) -> jax.Array:
        cast = self._env.cast
        roles = range(len(cast.names))
        points = jnp.stack(rotations.place(now.poses, cast.points[..., :512].swapaxes(0, 1)), axis=-1)
        depths = [-points[..., 2].min()]
        for one, other in ((a, b) for a in roles for b in roles if a != b):
            local = rotations.compose(points[one] - now.poses[other, :3], rotations.matrix(now.poses[other, 3:]))
            depths.append(-self._fields.at(jnp.array(other), local)[0].min())
        return jnp.max(jnp.array(depths))

    def _constraints(self, track: Track, keys: list[Key], states: State) -> list[np.ndarray]:
        """Returns whether each scene keeps each constraint but the last, in the order of their reasons."""
        cast, qpos = self._env.cast, states.motion.qpos
        start, rested = (jax.device_get(self._snapshots(qpos[step])) for step in (0, _RESTING_STEPS))
        aligned = np.ones(POPULATION, bool)
        for step, key in zip(self._env.task.skills, keys, strict=True):
            moment = key.end
            now, own = jax.device_get(self._snapshots(qpos[moment])), cast.actors(step)[0]
            # From the fingertips to the middle of the pads.
            line = transforms.apply(to_tip(track.hands[moment]), np.outer([0, -0.015, -0.03], [0, 0, 1]))
            local = transforms.apply(transforms.inverse(transforms.from_pose(now.poses[:, own])), line)
            distance = np.linalg.norm(local[..., None] - cast.points[own], axis=2).min(axis=(1, 2))
            aligned &= distance < ALIGNED + track.widths[moment] / 2
            if step.skill == "pick":
                aligned &= (
                    np.abs([robot_shapes.opening(angle) for angle in now.angle] - track.widths[moment]) < _SAME_WIDTH
                )
        return [
            np.asarray(self._penetration(start)) < _DEEPEST,
            np.linalg.norm(rested.poses[..., :3] - start.poses[..., :3], axis=-1).max(axis=1) < _DRIFT,
            ~np.asarray(states.failed[-1]),
            aligned,
        ]

    def _is_done(self, states: State, index: int) -> bool:
        """The relationship must hold from the recording's end until the hold is over."""
        ends = states.motion.qpos[[-1 - self._env.task.hold_steps, -1], index]
        return bool(is_done(self._labeller, self._env.task, self._snapshots(ends)).all())


def _one(states: State, index: int) -> State:
    return jax.tree.map(lambda leaf: leaf[:, index], states)
