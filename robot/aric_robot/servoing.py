"""A robot under Cartesian control at a steady rate, and its scene camera: for recording, and for policies."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import jax
import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.skills import RATE, SkillTask
from aric_jax.sim import robot_shapes
from aric_jax.sim.hand import Hand, to_hand, to_tip
from aric_jax.tasks.skill_layout import start_of_hand
from aric_robot import parking
from aric_robot.calibration.bump import BumpCheck, TablePicture
from aric_robot.drivers.camera import Eye
from aric_robot.drivers.interfaces import Shot
from aric_robot.faults import Mishap, RobotFault
from aric_robot.lab import Lab
from aric_robot.safety.robot import Robot
from aric_robot.sight import Sight, robot_mask, survey

_PERIOD = 1 / RATE
_EMPTY = 0.003
_EARLY, _LATE = 0.012, 0.025


class Sample(NamedTuple):
    shot: Shot
    hand: np.ndarray  # (6,) measured
    width: float
    joints: np.ndarray
    world_from_tip: np.ndarray


class Servo:
    def __init__(self, lab: Lab, robot: Robot, eye: Eye, task: SkillTask, bump_check: BumpCheck):
        self.lab, self.robot, self._eye, self._task, self._bump_check = lab, robot, eye, task, bump_check
        self.hand, self._world_from_table = Hand(lab.cell, task.control), lab.cell.world_from_table
        self.target, self.closed = np.zeros(6), False
        """What was last sent."""
        self.steps = self.missed = self.refused = 0
        self._advanced = jax.jit(self.hand.advanced)
        self._advanced(np.zeros(6, np.float32), np.zeros(7, np.float32))

    def to_hand(self, world_from_tip: np.ndarray) -> np.ndarray:
        hand = to_hand(transforms.inverse(self._world_from_table) @ world_from_tip)
        hand[3] += 2 * np.pi * np.round((self.target[3] - hand[3]) / (2 * np.pi))
        return hand

    def to_world(self, hand: np.ndarray) -> np.ndarray:
        return self._world_from_table @ to_tip(np.asarray(hand, float))

    def drawn_start(self, random: np.random.Generator) -> np.ndarray:
        return np.asarray(start_of_hand(self._task, random.uniform(-1, 1, 6)))

    def look(self) -> Sight:
        """Also checks that the camera is where it was calibrated."""
        cell, shot, camera = self.lab.cell, self._eye.read(), self._eye.camera
        pose, joints = camera.mount_from_camera, self.robot.state().joints
        robot = robot_mask(self.robot.body, joints, transforms.inverse(pose), camera.lens, shot.depth)
        sight = survey(shot, cell, self._eye.name, cell.table_from_scene, robot)
        self._bump_check(TablePicture.of(shot.rgb, sight.mask | robot, camera.lens, pose, cell))
        return sight

    def withdraw(self) -> None:
        """Sets down what the fingers hold, opens them, and takes the hand up."""
        robot, width = self.robot, -1.0
        # Fingers that are still closing may be about to hold something.
        while abs(width - (width := robot.feel().width)) > _EMPTY / 2:
            time.sleep(_PERIOD)
        with robot.grasping():
            if robot.is_holding or (self.closed and width > _EMPTY):
                if not self.steps and not self.lab.operator.confirm(
                    "The gripper holds something. May it set that down?"
                ):
                    raise RobotFault("the gripper keeps what it holds. Take that out, and start again.")
                robot.set_down()
                robot.grip(robot_shapes.STROKE)
            parking.lift(robot)
            robot.grip(robot_shapes.STROKE)

    def begin(self, start: np.ndarray, instruction: str, episode: int) -> None:
        """Has the objects laid out, and brings the open hand to its start."""
        robot, pose = self.robot, self.to_world(start)
        self.withdraw()
        joints = robot.envelope.reach(pose, self.hand.home)
        above = parking.raised(robot.envelope, robot.body, joints)
        robot.move_joints(robot.envelope.reach(above, joints))
        self.lab.operator.request(instruction, "lay_out", episode=episode)
        sight = self.look()
        if pose[2, 3] >= above[2, 3]:
            robot.move_straight(pose)
        else:
            with robot.grasping():
                if not robot.descend(pose, sight.heights(sight.mask, self.lab.cell.tallest_object)):
                    raise Mishap("the hand touched something on the way to its start.")
        self.target, self.closed = np.array(start, float), False

    def ticks(self) -> Iterator[Sample]:
        """Yields a sample each period of the controller's clock. One that comes late counts as a missed deadline."""
        due, reading = None, 0.0

        def read(start: float) -> tuple[Shot, float]:
            time.sleep(max(start - time.monotonic(), 0))
            began = time.monotonic()
            return self._eye.read(), time.monotonic() - began

        with ThreadPoolExecutor(1) as camera:
            wake = time.monotonic()
            frame = camera.submit(read, wake)
            while True:
                shot, took = frame.result()
                time.sleep(max(wake - time.monotonic(), 0))
                state = self.robot.state()
                while due is not None and state.time < due - _EARLY:
                    state = self.robot.state()
                is_late = due is not None and state.time > due + _LATE
                due = (state.time if due is None or is_late else due) + _PERIOD
                self.steps, self.missed = self.steps + 1, self.missed + is_late
                # The next frame is asked for so that it arrives just in time.
                wake, reading = time.monotonic() + due - state.time - _EARLY, max(took, 0.9 * reading)
                frame = camera.submit(read, wake - reading)
                hand, width = self.to_hand(state.world_from_tip), self.robot.feel().width
                yield Sample(shot, hand, width, state.joints, state.world_from_tip)

    def act(self, action: np.ndarray) -> None:
        """Takes an action as the simulator does."""
        self.send(np.asarray(self._advanced(np.float32(self.target), np.float32(action))), bool(action[6] > 0))

    def steer(self, wish: np.ndarray, closed: bool) -> None:
        """Goes as far towards a hand as one action can."""
        change = (wish - self.target) / self.hand.scale
        self.act(np.r_[change[:3] / max(np.abs(change[:3]).max(), 1), change[3:], 2 * closed - 1])

    def send(self, target: np.ndarray, closed: bool) -> None:
        """The safety layer may shorten the step, or hold the hand still."""
        with self.robot.grasping():
            self.closed = self.robot.squeeze(closed, self._task.control.grip_force)
            sent = self.robot.follow(self.to_world(target), _PERIOD)
        self.refused += sent is None
        self.target = self.target if sent is None else self.to_hand(sent)


def draw_plan(sight: Sight, task: SkillTask) -> np.ndarray:
    """Draws the box in which the hand starts, and the roles' regions, on the scene camera's frame."""
    picture, square = sight.rgb.copy(), np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])

    def outline(points: np.ndarray, label: str, colour: tuple[int, int, int]) -> None:
        pixels = sight.pixels(points).astype(np.int32)
        cv2.polylines(picture, [pixels], True, colour, 2, cv2.LINE_AA)
        cv2.putText(
            picture, label, (pixels[0] + [6, -8]).tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 2, cv2.LINE_AA
        )

    for level, label in ((-1, "hand"), (1, "")):
        corners = np.array([start_of_hand(task, np.r_[corner, level, 0, 0, 0]) for corner in square])
        outline(corners[:, :3], label, (200, 40, 30))
    for name, role in task.roles.items():
        if role.centre:
            outline(role.centre + square * role.spread, name, (20, 60, 220))
    return picture
