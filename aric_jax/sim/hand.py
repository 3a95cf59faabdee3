"""The hand under Cartesian control: its coordinates, what an action does to them, and where that puts the arm.

A hand is (x, y, z, yaw, pitch, roll): the closed fingertips in the table frame, and turns about z, the new y and the
newest x, from pointing straight down and closing along x. An action is a change of each, from -1 to 1, and a seventh
number that closes the fingers when it is positive.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell
from aric_jax.formats.skills import Control
from aric_jax.sim import kinematics, robot_shapes, rotations

ACTIONS = 7
DOWN = transforms.turned("x", np.pi)

_AROUND_WORKSPACE = 0.06
_MOST_PITCH = 1.4  # at a quarter turn, yaw and roll would be the same


class Snapshot(NamedTuple):
    """All that can be seen of one moment."""

    hand: jax.Array  # (6,)
    angle: jax.Array  # of the fingers
    poses: jax.Array  # (bodies, 7) of the cast's body frames


def to_hand(table_from_tip: np.ndarray) -> np.ndarray:
    angles = Rotation.from_matrix((table_from_tip @ DOWN)[..., :3, :3]).as_euler("ZYX")
    return np.concatenate([table_from_tip[..., :3, 3], angles], axis=-1)


def to_tip(hand: np.ndarray) -> np.ndarray:
    """Returns `table_from_tip`."""
    return transforms.rigid(Rotation.from_euler("ZYX", hand[..., 3:]).as_matrix(), hand[..., :3]) @ DOWN


def tip_pose(hand: jax.Array) -> jax.Array:
    """The same as a (7,) pose."""
    turns = (rotations.about(axis, angle) for axis, angle in zip((2, 1, 0, 0), (*hand[3:], np.pi), strict=True))
    return jnp.concatenate([hand[:3], functools.reduce(rotations.multiply, turns)])


class Hand:
    def __init__(self, cell: Cell, control: Control):
        self.cell, self.control = cell, control
        self.scale = np.repeat([control.shift, control.turn], 3).astype(np.float32)
        half, tilt = np.divide(cell.workspace.size, 2) + _AROUND_WORKSPACE, cell.limits.grasping.tilt
        ceiling = max(cell.tallest_object, control.start_height) + control.start_spread
        self.high = np.array([*half, ceiling, 1.5 * np.pi, min(tilt, _MOST_PITCH), tilt], np.float32)
        self.low = -self.high
        self.low[2] = cell.limits.table_clearance + 0.001
        self._finger = robot_shapes.finger(cell)
        self._world_from_table = cell.world_from_table
        home = kinematics.TOOL_DOWN + np.eye(6)[0] * (np.arctan2(*cell.workspace.centre[::-1]) + np.pi / 2)
        above = cell.world_from_table @ to_tip(np.array([0, 0, control.start_height, 0, 0, 0]))
        self.home = kinematics.solve(above @ transforms.rigid(position=(0, 0, -cell.robot.hand_length)), home)
        """The joints at the middle of the starts. The arm keeps its elbow and its wrist on these sides."""

    @property
    def elbow_guess(self) -> np.ndarray:
        """Where the elbow is at the start, in the table frame."""
        return (transforms.inverse(self._world_from_table) @ kinematics.link_frames(self.home)[2])[:3, 3]

    def advanced(self, target: ArrayLike, action: jax.Array) -> jax.Array:
        """Returns the next target. A step beyond the arm's reach or its limits is not taken."""
        wish = jnp.clip(target + jnp.clip(action[:6], -1, 1) * self.scale, self.low, self.high)
        wish = wish.at[2].max(self.low[2] + self.sag(wish))
        joints, limits = self.joints(wish), self.cell.limits
        within = jnp.all((joints >= np.array(limits.lowest_joints)) & (joints <= np.array(limits.highest_joints)))
        upright = jnp.cos(wish[4]) * jnp.cos(wish[5]) >= np.cos(limits.grasping.tilt)
        return jnp.where(within & upright & (wish[2] <= self.high[2]), wish, target)

    def sag(self, hand: jax.Array) -> jax.Array:
        """How far below the closed fingertips a tilted hand reaches, at any opening."""
        shapes = [shape for width in np.linspace(0, robot_shapes.STROKE, 8) for shape in self._finger.at(width)]
        shapes = [*robot_shapes.both_sides(shapes), *robot_shapes.palm(self.cell)]
        corners = np.vstack([shape.corners for shape in shapes]) - [0, 0, self.cell.robot.hand_length]
        radii = np.concatenate([np.full(len(shape.corners), shape.radius) for shape in shapes])
        return jnp.max(radii - rotations.place(tip_pose(hand.at[2].set(0)), corners.T)[2]).clip(0)

    def flange(self, hand: jax.Array) -> jax.Array:
        return rotations.chain(tip_pose(hand), jnp.array([0, 0, -self.cell.robot.hand_length, 1, 0, 0, 0]))

    def joints(self, hand: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            flange = jnp.asarray(self._world_from_table) @ rotations.to_matrix(self.flange(hand))
            return kinematics.solve(flange, self.home)

    def finger_poses(self, hand: jax.Array, angle: jax.Array) -> jax.Array:
        """Returns the (5, 7) poses of the flange, and then of the bars and the tip of each finger."""
        flange, poses = self.flange(hand), []
        reach = robot_shapes.FINGER_LINK * jnp.array([jnp.sin(angle), 0, jnp.cos(angle)])
        for side in range(2):
            pivot = transforms.turned("z", side * np.pi) @ transforms.rigid(position=self._finger.pivot)
            base = rotations.chain(flange, jnp.asarray(transforms.to_pose(pivot)))
            poses.append(rotations.chain(base, jnp.concatenate([jnp.zeros(3), rotations.about(1, angle)])))
            poses.append(rotations.chain(base, jnp.concatenate([reach, jnp.array([1, 0, 0, 0])])))
        return jnp.stack([flange, *poses])

    def arm_poses(self, hand: jax.Array) -> jax.Array:
        """Returns the (6, 7) poses of the base and the first five links."""
        joints = jnp.nan_to_num(self.joints(hand))
        poses = [jnp.asarray(transforms.to_pose(transforms.inverse(self._world_from_table)))]
        for index in range(5):
            turn = jnp.concatenate([jnp.zeros(3), rotations.about(2, joints[index])])
            offset = jnp.asarray(transforms.to_pose(kinematics.link(index, 0.0)))
            poses.append(rotations.chain(poses[-1], rotations.chain(turn, offset)))
        return jnp.stack(poses)

    def pad_points(self, hand: jax.Array, angle: jax.Array) -> jax.Array:
        """Returns (n, 3) points on the two gripping faces."""
        low, high = self._finger.pad.corners[[0, 7]]
        face = np.stack(np.meshgrid(low[0], np.linspace(low[1], high[1], 5), np.linspace(low[2], high[2], 9)))
        placed = rotations.place(self.finger_poses(hand, angle)[2::2], face.reshape(3, -1))
        return jnp.stack([part.ravel() for part in placed], axis=1)
