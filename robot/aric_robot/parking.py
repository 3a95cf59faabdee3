"""Where the arm waits while a fixed camera looks at the table."""

import contextlib
import itertools

import numpy as np
from scipy import spatial

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError
from aric_jax.sim import kinematics
from aric_robot.faults import Unsafe
from aric_robot.safety.body import Body
from aric_robot.safety.envelope import Envelope
from aric_robot.safety.robot import Robot
from aric_robot.sight import ROBOT_MARGIN

HOVER = 0.04
"""How far above the cell's tallest object the hand travels."""

_MARGIN = 0.06  # of table around the workspace that must be in sight too
_INWARD = (0, 0.03, 0.06, 0.09, 0.12)  # shares of the distance from the base


def blocks_view(envelope: Envelope, body: Body, joints: np.ndarray) -> bool:
    cell = envelope.cell
    signs, half = np.array(list(itertools.product((-1, 1), repeat=2))), np.divide(cell.workspace.size, 2)
    room = np.vstack([np.insert(signs * (half + _MARGIN), 2, 0, 1), np.insert(signs * half, 2, cell.tallest_object, 1)])
    sides = spatial.ConvexHull(np.vstack([room, cell.table_from_camera[:3, 3]])).equations
    centres = body.cover.placed(envelope.table_from_world @ kinematics.link_frames(joints))
    return bool(np.any((centres @ sides[:, :3].T + sides[:, 3]).max(axis=1) < body.cover.radius + ROBOT_MARGIN))


def raised(envelope: Envelope, body: Body, joints: np.ndarray) -> np.ndarray:
    """Returns the `world_from_tip` straight above or below, at which the hand travels."""
    rise = envelope.cell.tallest_object + HOVER - envelope.hand_height(body, joints)
    return transforms.rigid(position=rise * envelope.cell.world_from_table[:3, 2]) @ envelope.tip(joints)


def _upright(envelope: Envelope, body: Body, place: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Returns the joints that hold the hand upright over a place in the world, with the last joint as in `like`."""
    height = envelope.cell.table.height + envelope.cell.tallest_object + HOVER
    joints = envelope.reach(transforms.rigid(np.diag([1, -1, -1]), (*place, height)), like)
    joints[5] = np.clip(like[5], -np.pi, np.pi)
    return envelope.reach(raised(envelope, body, joints), joints)


def find_park(envelope: Envelope, body: Body, start: np.ndarray) -> np.ndarray:
    """Returns the cell's park, or else one that is near the workspace and can be reached from it and from `start`."""
    cell = envelope.cell
    if cell.robot.park:
        if blocks_view(envelope, body, np.array(cell.robot.park)):
            raise InputError(f"at robot.park, the arm hides part of the workspace from camera '{cell.top_name}'.")
        return np.array(cell.robot.park)
    try:
        centre = _upright(envelope, body, np.array(cell.workspace.centre), start)
        envelope.check_pose(body, centre)
    except Unsafe as error:
        raise InputError(f"the hand cannot travel above the workspace's centre at tallest_object: {error}") from None
    bearing = np.arctan2(*cell.workspace.centre[::-1])
    side = 1 if np.sin(np.arctan2(*kinematics.forward(start)[1::-1, 3]) - bearing) > 0 else -1
    cause = "it is always in the camera's view."
    for sign, turn, radius in itertools.product((side, -side), np.arange(0.5, 2, 0.12), (0.45, 0.37, 0.55)):
        try:
            angle = bearing + sign * turn
            joints = _upright(envelope, body, radius * np.array([np.cos(angle), np.sin(angle)]), centre)
            if not blocks_view(envelope, body, joints):
                for origin in (centre, start):
                    envelope.swing(body, cell.limits.pushing, origin, joints)
                return joints
        except Unsafe as error:
            cause = str(error)
    raise Unsafe(
        f"the arm cannot be parked: {cause} Guide it by hand to above the workspace, fingers down, or set robot.park."
    )


def way_up(envelope: Envelope, body: Body, joints: np.ndarray) -> np.ndarray:
    """Returns `raised` or, at the edge of the arm's reach, the nearest pose towards the base that it can rise to."""
    above = raised(envelope, body, joints)
    for share in _INWARD:
        pose = transforms.rigid(position=(*-share * above[:2, 3], 0)) @ above
        with contextlib.suppress(Unsafe):
            envelope.line(body, envelope.cell.limits.grasping, joints, pose)
            return pose
    return above


def lift(robot: Robot) -> None:
    """Takes the hand up, if it is among the objects."""
    joints = robot.state().joints
    if robot.envelope.hand_height(robot.body, joints) < robot.cell.tallest_object + HOVER / 2:
        robot.move_straight(way_up(robot.envelope, robot.body, joints))
