"""The guided step that puts a policy's tool into the hand."""

import logging
from typing import NamedTuple

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError
from aric_jax.sim import robot_shapes
from aric_jax.sim.pusher import Tool
from aric_robot.deployment import tracking
from aric_robot.deployment.planar_pose import GOOD_FIT, Model
from aric_robot.faults import Mishap, Unsafe
from aric_robot.parking import lift, raised
from aric_robot.safety.robot import Held, Robot
from aric_robot.sight import Sight

_DEPTH = 0.022  # how far down the tool the fingertips reach
_LOWEST_TIP = 0.005
_OPENING = 0.04
_WIDTH_ERROR = 0.005
_FORCE = 100.0
_FACE_FIRST = [transforms.rigid(np.diag([sign, -sign, -1])) for sign in (1, -1)]

_log = logging.getLogger(__name__)


class Grasp(NamedTuple):
    """In the stroke's frame, with the tool lying on the table."""

    stroke_from_asset: np.ndarray
    tip: np.ndarray
    width: float
    bounds: robot_shapes.Shape
    centre: np.ndarray

    def held(self, tool: Tool, stroke_from_tip: np.ndarray, flange_from_tip: np.ndarray) -> Held:
        flange_from_stroke = flange_from_tip @ transforms.inverse(stroke_from_tip)
        centre = transforms.apply(flange_from_stroke, self.centre)
        return Held(self.bounds.moved(flange_from_stroke), tool.asset.properties.mass, centre)

    def holds(self) -> list[np.ndarray]:
        return [transforms.rigid(position=self.tip) @ turn for turn in _FACE_FIRST]


def plan_grasp(tool: Tool, finger_width: float) -> Grasp:
    """The fingers close along the push, above the centre of mass. Raises an `InputError` if they cannot."""
    name, collision = tool.asset.properties.name, tool.asset.collision
    stroke_from_body = transforms.rigid(position=(0, 0, -tool.bottom)) @ transforms.from_pose(tool.pose)
    points, centre = transforms.apply(stroke_from_body, collision.points), stroke_from_body[:3, 3]
    under = points[np.abs(points[:, 1] - centre[1]) < finger_width / 2]
    height = max(under[:, 2].max(initial=0) - _DEPTH, _LOWEST_TIP)
    if not len(between := under[under[:, 2] > height + 0.003, 0]):
        raise InputError(f"the tool '{name}' is too flat to pick up from the table, above its centre of mass.")
    if np.ptp(between) > robot_shapes.STROKE - _OPENING / 2 or tool.asset.properties.mass > robot_shapes.GRIP_PAYLOAD:
        raise InputError(
            f"the tool '{name}' is {np.ptp(between):.3f} m thick and weighs {tool.asset.properties.mass:g} kg. "
            f"The gripper takes {robot_shapes.STROKE - _OPENING / 2:g} m and {robot_shapes.GRIP_PAYLOAD:g} kg."
        )
    corners = transforms.apply(stroke_from_body, collision.part_vertices)
    return Grasp(
        stroke_from_asset=stroke_from_body @ transforms.inverse(collision.asset_from_body),
        tip=np.array([(between.min() + between.max()) / 2, centre[1], height]),
        width=float(np.ptp(between)),
        bounds=robot_shapes.box(corners.min(axis=0), corners.max(axis=0)),
        centre=centre,
    )


def instruction(tool: Tool) -> str:
    name, down = tool.asset.properties.name, list(tool.grip.down)
    return (
        f"Lay the tool '{name}' alone in the middle of the workspace, as it will push: its mesh's {down} points down."
    )


def pick_up(robot: Robot, tool: Tool, sight: Sight) -> np.ndarray:
    """Finds the tool in `sight`, grips it where it lies, and lifts it. Returns the hand's `stroke_from_tip`.

    The camera gives its offset along the fingers' faces, the table that in height, and closing centres it between them.
    """
    grasp, envelope, name = plan_grasp(tool, robot.cell.fingertips.width), robot.envelope, tool.asset.properties.name
    model = Model(tool.asset, [grasp.stroke_from_asset])
    matches = [model.matches(sight, blob)[0] for blob in tracking.blobs(sight, sight.mask)]
    if not matches or (match := min(matches, key=lambda each: each.misfit)).misfit > GOOD_FIT:
        size = " x ".join(f"{100 * side:.1f}" for side in np.linalg.norm(grasp.bounds.edges, axis=1))
        raise InputError(f"nothing on the table looks like this policy's tool, '{name}', which lies {size} cm.")
    world_from_stroke = (
        robot.cell.world_from_table @ match.table_from_asset @ transforms.inverse(grasp.stroke_from_asset)
    )
    seen, start = sight.heights(sight.mask, float(grasp.bounds.corners[:, 2].max())), robot.state().joints
    hold = min(grasp.holds(), key=lambda each: abs(envelope.reach(world_from_stroke @ each, start)[5] - start[5]))
    robot.grip(min(grasp.width + _OPENING, robot_shapes.STROKE))
    low = envelope.reach(world_from_stroke @ hold, start)
    if envelope.lands_on(robot.body, low, seen):
        raise Unsafe(f"the open fingers have no room around the tool '{name}'.")
    robot.move_joints(envelope.reach(raised(envelope, robot.body, low), low))
    with robot.grasping():
        if not robot.descend(world_from_stroke @ hold, seen):
            raise Mishap(f"the fingers came down on something, instead of around the tool '{name}'.")
        grip = robot.grip(0, _FORCE)
        if not grip.holding or abs(grip.width - grasp.width) > _WIDTH_ERROR:
            raise Mishap(f"the fingers closed to {1000 * grip.width:.0f} mm; '{name}' is {1000 * grasp.width:.0f} mm.")
        robot.hold(grasp.held(tool, hold, envelope.flange_from_tip))
        lift(robot)
    _log.info(
        "Holding '%s': %.1f mm thick, its underside %.1f mm below the tips",
        name,
        1000 * grip.width,
        1000 * grasp.tip[2],
    )
    return hold
