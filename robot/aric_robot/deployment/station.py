"""A connected robot and its fixed camera, which take turns: the arm pushes, parks, and the camera looks."""

import cv2
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError
from aric_jax.sim.pusher import Tool
from aric_jax.tasks.pushing import Pushing
from aric_robot import parking
from aric_robot.calibration.bump import BumpCheck, TablePicture
from aric_robot.deployment import tool
from aric_robot.deployment.strokes import EDGE_FIRST, Striker
from aric_robot.drivers.camera import Eye
from aric_robot.faults import Mishap, RobotFault
from aric_robot.lab import Lab
from aric_robot.safety.body import Body
from aric_robot.safety.robot import Robot
from aric_robot.sight import Empty, Sight, robot_mask, survey

_SETTLING_FRAMES = 60
_MOTION, _MOVING_SHARE = 14, 2e-4  # grey levels, and the share of the pixels that change by more
_RELEASE = 0.01


class Station:
    def __init__(self, lab: Lab, robot: Robot, eye: Eye, bump_check: BumpCheck):
        self.lab, self.robot, self.eye, self._bump_check = lab, robot, eye, bump_check
        self._empty: Empty | None = None

    def clear_hand(self, close: bool = True) -> np.ndarray:
        """Parks the arm with nothing in its fingers, and returns its joints."""
        robot = self.robot
        if robot.is_holding:
            if not self.lab.operator.confirm("The gripper holds something, and is about to let go of it. May it?"):
                raise RobotFault("the gripper keeps what it holds. Take that out, and start again.")
            robot.grip(min(robot.width + _RELEASE, 0.14))
        park = self._park()
        if not self.eye.camera.depth:
            self.learn_table()
        if close and robot.grip(0).holding:
            raise RobotFault("the fingers cannot close: something is between them.")
        return park

    def prepare(self, pushing: Pushing) -> Striker:
        """Parks the arm, and makes the hand ready to push."""
        robot, pusher = self.robot, pushing.pusher
        park, holds = self.clear_hand(close=not isinstance(pusher, Tool)), EDGE_FIRST
        if isinstance(pusher, Tool):
            self.lab.operator.request(tool.instruction(pusher), "lay_tool")
            holds = [tool.pick_up(robot, pusher, self.look(check_camera=True))]
            park = self._park()
        return Striker(robot.envelope, robot.body, park, pushing, holds)

    def imagine_park(self, body: Body) -> np.ndarray:
        """Returns what `clear_hand` would, and moves nothing."""
        envelope, joints = self.robot.envelope, self.robot.state().joints
        if parking.blocks_view(envelope, self.robot.body, joints):
            raise InputError("the arm hides part of the workspace, and a dry run does not park it. Move it aside.")
        if not self.eye.camera.depth:
            self.learn_table()
        return parking.find_park(envelope, body, envelope.reach(parking.raised(envelope, body, joints), joints))

    def imagine(self, pushing: Pushing) -> Striker:
        """Returns what `prepare` would, and moves nothing."""
        envelope, pusher, cell = self.robot.envelope, pushing.pusher, self.lab.cell
        body, holds = Body(cell, [0]), EDGE_FIRST
        if isinstance(pusher, Tool):
            grasp = tool.plan_grasp(pusher, cell.fingertips.width)
            holds = grasp.holds()[:1]
            body = Body(cell, [grasp.width], grasp.held(pusher, holds[0], envelope.flange_from_tip).shape)
        return Striker(envelope, body, self.imagine_park(body), pushing, holds)

    def _park(self) -> np.ndarray:
        robot = self.robot
        parking.lift(robot)
        park = parking.find_park(robot.envelope, robot.body, robot.state().joints)
        robot.move_joints(park)
        return park

    def learn_table(self) -> None:
        self.lab.operator.request("Clear the table, so that the camera can learn its look.", "clear_table")
        sight = self.look(check_camera=True)
        self._empty = Empty(sight.rgb, sight.robot)

    def look(self, check_camera: bool = False) -> Sight:
        """Waits until nothing moves."""
        cell, previous = self.lab.cell, _coarse(self.eye.read().rgb)
        for _ in range(_SETTLING_FRAMES):
            shot = self.eye.read()
            changed, previous = cv2.absdiff(_coarse(shot.rgb), previous) > _MOTION, _coarse(shot.rgb)
            if changed.mean() < _MOVING_SHARE:
                break
        else:
            raise Mishap(f"something keeps moving in the view of camera '{self.eye.name}'.")
        lens, camera_from_world = cell.top_camera.lens, transforms.inverse(cell.top_camera.mount_from_camera)
        robot = robot_mask(self.robot.body, self.robot.state().joints, camera_from_world, lens, shot.depth)
        sight = survey(shot, cell, self.eye.name, cell.table_from_camera, robot, self._empty)
        if check_camera:
            self._bump_check(
                TablePicture.of(shot.rgb, sight.mask | robot, lens, cell.top_camera.mount_from_camera, cell)
            )
        return sight


def _coarse(rgb: np.ndarray) -> np.ndarray:
    return cv2.pyrDown(rgb)
