"""Decides whether a path is allowed. It touches no device, so planners may ask it anything."""

import copy
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell
from aric_jax.formats.errors import InputError
from aric_jax.formats.robot import Box, Profile
from aric_jax.sim import kinematics, robot_shapes
from aric_robot.faults import Unsafe
from aric_robot.safety.body import HAND, Balls, Body
from aric_robot.safety.heights import Clearing, Heights

STEP = 0.01
"""No part of the robot moves further than this between two checked poses. Keep-out boxes are this much larger."""

_MARGIN_AROUND_WORKSPACE = 0.2
_BOX_MARGIN, _BOX_HEIGHT = 0.4, 1.0
_MOUNT_RADIUS = 0.25
_FOREARM = 3
_JUMP = 0.25  # rad between neighbouring poses of a straight path
_LARGEST_LINE_TURN = 1.0
_SLACK = 5e-4  # how far a measured start may lie from where it was sent


class Path(NamedTuple):
    joints: np.ndarray  # (steps, 6)
    among_objects: bool  # whether the hand is ever below the cell's tallest object
    descends: bool  # whether it goes down while it is there
    lever: float  # the most that any part moves, for each radian of the fastest joint

    @property
    def end(self) -> np.ndarray:
        return self.joints[-1]


def default_box(cell: Cell) -> Box:
    centre, half = np.array(cell.workspace.centre), np.array(cell.workspace.size) / 2
    low, high = np.minimum(centre - half, 0) - _BOX_MARGIN, np.maximum(centre + half, 0) + _BOX_MARGIN
    floor, roof = min(cell.table.height, 0) - 0.2, max(cell.table.height, 0) + _BOX_HEIGHT
    return Box(low=np.append(low, floor).round(3).tolist(), high=np.append(high, roof).round(3).tolist())


def _finite(values: npt.ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise Unsafe(f"a target must be {'x'.join(map(str, shape))} finite numbers.")
    return array


def rigid_target(values: npt.ArrayLike) -> np.ndarray:
    pose = _finite(values, (4, 4))
    if np.abs(pose).max() > 10 or not np.allclose(transforms.inverse(pose) @ pose, np.eye(4), atol=1e-5):
        raise Unsafe("a target must be a rigid pose, in metres.")
    if np.linalg.det(pose) < 0:
        raise Unsafe("a target must not be a mirrored pose.")
    return pose


class Envelope:
    def __init__(self, cell: Cell):
        if not cell.knows_table:
            raise InputError("the cell file has no table.height, so no motion can be checked. Run `aric calibrate`.")
        self.cell, self.limits = cell, cell.limits
        self.table_from_world = transforms.inverse(cell.world_from_table)
        self.flange_from_tip = transforms.rigid(position=(0, 0, cell.robot.hand_length))
        self._is_viewing = False
        self._clearing: Clearing | None = None
        self._box = cell.limits.box or default_box(cell)
        self._keep_out = [(f"the keep-out box '{box.name}'", box.low, box.high) for box in cell.keep_out]
        for name, camera in cell.cameras.items():
            if camera.world_from_camera:
                corners = robot_shapes.housing(camera).corners
                self._keep_out.append((f"camera '{name}'", corners.min(axis=0), corners.max(axis=0)))

    def viewing(self, clearing: Clearing | None) -> "Envelope":
        """Returns the limits for aiming a wrist camera: the hand tilts further, and may enter the clearing."""
        envelope = copy.copy(self)
        envelope._is_viewing, envelope._clearing = True, clearing
        return envelope

    def check_hand_is_known(self) -> None:
        for name, camera in self.cell.cameras.items():
            if camera.mount == "wrist" and not camera.flange_from_camera and not self.cell.robot.attachments:
                raise InputError(
                    f"where camera '{name}' sits on the wrist is unknown, so it could hit something. Calibrate it, or "
                    "put a box around it in robot.attachments."
                )

    def tip(self, joints: np.ndarray) -> np.ndarray:
        """Returns `world_from_tip`."""
        return kinematics.forward(joints) @ self.flange_from_tip

    def reach(self, world_from_tip: np.ndarray, like: np.ndarray) -> np.ndarray:
        """Returns the joints nearest to `like`, and within their limits if a whole turn helps."""
        joints = kinematics.solve(rigid_target(world_from_tip) @ transforms.inverse(self.flange_from_tip), like)
        if np.isnan(joints).any():
            raise Unsafe(f"{world_from_tip[:3, 3].round(3).tolist()} is out of the arm's reach.")
        turns = (joints < self.limits.lowest_joints).astype(int) - (joints > self.limits.highest_joints)
        return joints + 2 * np.pi * turns

    def swing(self, body: Body, profile: Profile, start: np.ndarray, end: npt.ArrayLike, poses: int = 9) -> Path:
        """Returns the path of a joint move, or raises `Unsafe`. More than `poses` are checked where they lie apart."""
        end = _finite(end, (6,))
        self._check_joints(end)
        path = self._check(body, profile, self._densely(body, np.linspace(start, end, poses)))
        if path.among_objects and profile is self.limits.pushing:
            raise Unsafe("a joint move would take the hand below the cell's tallest_object.")
        return path

    def line(self, body: Body, profile: Profile, start: np.ndarray, world_from_tip: npt.ArrayLike) -> Path:
        """Returns the path of a straight move, or raises `Unsafe`."""
        begin, end = self.tip(start), rigid_target(world_from_tip)
        self.reach(end, start)
        distance, angle = transforms.separation(begin, end)
        if angle > _LARGEST_LINE_TURN:
            raise Unsafe(f"a straight move may turn the hand by {_LARGEST_LINE_TURN:g} rad, not {angle:.2f}.")
        tips = transforms.between(begin, end, np.linspace(0, 1, int((distance + 0.4 * angle) / STEP) + 2))
        joints = kinematics.follow(tips @ transforms.inverse(self.flange_from_tip), start)
        if not np.abs(np.diff(joints, axis=0, prepend=start[None])).max() < _JUMP:
            raise Unsafe("the straight path leaves the arm's reach, or passes a singularity.")
        return self._check(body, profile, self._densely(body, joints))

    def check_pose(self, body: Body, joints: np.ndarray) -> None:
        """Raises `Unsafe` if the robot may not stand there."""
        self._check_joints(joints)
        self._check_room(body, kinematics.link_frames(joints[None]), may_escape=False)

    def lands_on(self, body: Body, joints: np.ndarray, seen: Heights) -> bool:
        """Whether the robot, coming straight down to these joints, would meet something that was seen."""
        return bool(seen.buries(body.skin.placed(self.table_from_world @ kinematics.link_frames(joints))).any())

    def hand_height(self, body: Body, joints: np.ndarray) -> np.ndarray:
        """Returns how far above the table the hand, or what it holds, reaches down."""
        hand = body.corners.only(body.corners.link == HAND)
        return (hand.placed(self.table_from_world @ kinematics.link_frames(joints))[..., 2] - hand.radius).min(axis=-1)

    def _densely(self, body: Body, joints: np.ndarray) -> np.ndarray:
        pieces = int(_moves(body, kinematics.link_frames(joints)).max() * 1.2 / STEP) + 1
        shares = np.arange((len(joints) - 1) * pieces + 1) / pieces
        return np.column_stack([np.interp(shares, np.arange(len(joints)), column) for column in joints.T])

    def _check(self, body: Body, profile: Profile, joints: np.ndarray) -> Path:
        frames = kinematics.link_frames(joints)
        self._check_joints(joints)
        self._check_room(body, frames, may_escape=True)
        tips = self.table_from_world @ frames[:, HAND] @ self.flange_from_tip
        tilt = np.arccos(np.clip(-tips[:, 2, 2], -1, 1))
        most_tilt = self.limits.viewing_tilt if self._is_viewing else profile.tilt
        if tilt.max() > max(most_tilt, tilt[0]) + 0.005:
            raise Unsafe(f"the hand would tilt by {tilt.max():.2f} rad, over the limit of {most_tilt:g}.")

        height = self.hand_height(body, joints)
        low = (height < self.cell.tallest_object) & (not self._is_viewing)
        descends = bool(np.any(low & (height < np.maximum.accumulate(height) - 2 * _SLACK)))
        if low.any():
            sideways = np.linalg.norm(tips[:, :2, 3] - tips[0, :2, 3], axis=1).max()
            if sideways > profile.step:
                raise Unsafe(f"a step of {sideways:.3f} m among the objects is over the limit of {profile.step:g} m.")
            beyond = (np.abs(tips[:, :2, 3]) - np.divide(self.cell.workspace.size, 2)).max(axis=1)
            if (descends or sideways > 4 * _SLACK) and beyond[low].max() > _MARGIN_AROUND_WORKSPACE:
                raise Unsafe(f"the hand would be near the table {beyond[low].max():.2f} m outside the workspace.")
        turning = np.abs(np.diff(joints, axis=0)).max(axis=1)
        return Path(joints, bool(low.any()), descends, float((_moves(body, frames) / (turning + 1e-9)).max()))

    def _check_clear(self, cover: Balls, points: np.ndarray) -> None:
        centres = transforms.apply(self.table_from_world, points.reshape(-1, 3)).reshape(points.shape)
        low = (centres[..., 2] - cover.radius < self.cell.tallest_object) & (cover.link >= _FOREARM)
        radii = np.broadcast_to(cover.radius, low.shape)[low]
        if low.any() and not (self._clearing and self._clearing.holds(centres[low], radii).all()):
            raise Unsafe("the arm would be below the cell's tallest_object, where the camera has not seen it clear.")

    def _check_joints(self, joints: np.ndarray) -> None:
        outside = np.atleast_2d((joints < self.limits.lowest_joints) | (joints > self.limits.highest_joints))
        if outside.any():
            raise Unsafe(f"joint {outside.any(axis=0).argmax() + 1} would pass its limit.")

    def _check_room(self, body: Body, frames: np.ndarray, may_escape: bool) -> None:
        corners = body.corners.only(body.corners.link >= 2)
        points = corners.placed(frames)
        room = np.minimum(points - self._box.low, self._box.high - points).min(axis=-1) - corners.radius
        _require(room, corners, "would be outside limits.box")

        above = transforms.apply(self.table_from_world, points.reshape(-1, 3))[:, 2].reshape(room.shape)
        # The base may stand on a plate of its own, above or below the table.
        near_base = np.linalg.norm(points[..., :2], axis=-1) < _MOUNT_RADIUS
        above = np.where(near_base, np.minimum(points[..., 2], np.where(corners.link == 2, np.inf, above)), above)
        room = above - corners.radius - self.limits.table_clearance
        if may_escape and room[-1].min() >= 0:
            room = room - np.minimum(room[0] - 1e-4, 0)
        _require(room, corners, "would come too close to the table")

        cover = body.cover.only(body.cover.link >= 1)
        points = cover.placed(frames)
        if self._is_viewing:
            self._check_clear(cover, points)
        nearest, furthest = points.min(axis=(0, 1)) - 0.1, points.max(axis=(0, 1)) + 0.1
        for name, low, high in self._keep_out:
            if np.all(nearest < high) and np.all(furthest > low):
                distance = np.linalg.norm(points - np.clip(points, low, high), axis=-1)
                _require(distance - cover.radius - STEP, cover, f"would come too close to {name}")
        for link, shapes in enumerate(robot_shapes.ARM[:4]):
            far = cover.link >= min(link + 3, HAND)
            local = transforms.inverse(frames[:, link])
            local = points[:, far] @ local[:, :3, :3].swapaxes(1, 2) + local[:, None, :3, 3]
            for shape in shapes:
                offset, (axis,) = local - shape.corners[0], shape.edges
                offset -= np.clip(offset @ axis / (axis @ axis), 0, 1)[..., None] * axis
                distance = np.sqrt(np.einsum("...i,...i", offset, offset))
                _require(distance - shape.radius - cover.radius[far], cover.only(far), "would hit the arm itself")


def _moves(body: Body, frames: np.ndarray) -> np.ndarray:
    """Returns the furthest that any corner moves in each step."""
    return np.linalg.norm(np.diff(body.corners.placed(frames), axis=0), axis=-1).max(axis=1)


def _require(room: np.ndarray, balls: Balls, otherwise: str) -> None:
    if not room.min() >= 0:
        raise Unsafe(f"the {balls.part[room.min(axis=0).argmin()]} {otherwise}.")
