"""The one way to move a robot."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt

from aric_jax.formats import transforms
from aric_jax.formats.cell import Cell
from aric_jax.sim import kinematics, robot_shapes
from aric_robot.drivers.interfaces import Arm, ArmState, Gripper, GripState, Guard
from aric_robot.drivers.robotiq import Robotiq
from aric_robot.drivers.ur import UrArm
from aric_robot.faults import Mishap, RobotFault, Unsafe
from aric_robot.operators import Operator
from aric_robot.safety.body import Body
from aric_robot.safety.envelope import Envelope, Path, rigid_target
from aric_robot.safety.heights import Clearing, Heights

SLOW_MOVES, SLOW_SHARE = 8, 0.3
"""The first moves of a connection run at this share of their speed."""
OLDEST_IMAGE = 60.0
"""Seconds between seeing the table and coming down on it."""

_APPROACH = 0.03  # the last of a descent, above anything near, is slow
_NEAR = 0.05
_MODEL_ERROR = 0.01  # between a calibrated UR5e and the published one
_ARRIVED = 0.003
_SLIP = 0.004


class Held(NamedTuple):
    """A tool, in the flange's frame."""

    shape: robot_shapes.Shape
    mass: float
    centre: np.ndarray


class Robot:
    """An arm and a gripper behind the cell's limits. The first fault or exception stops the arm, and ends this object.

    Poses are `world_from_tip`: the closed fingertips, with the flange's axes.
    """

    def __init__(self, cell: Cell, arm: Arm, gripper: Gripper, operator: Operator, held: Held | None = None):
        self.cell, self.held, self.profile = cell, held, cell.limits.pushing
        self.meanwhile: Callable[[], None] = lambda: None
        """Called now and then during a move."""
        self._arm, self._gripper, self._operator = arm, gripper, operator
        self._stopped: BaseException | None = None
        self._in_control, self._zeroed, self._moves = False, False, 0
        self._servo_target: np.ndarray | None = None
        self._squeezing: bool | None = None  # None while the fingers are known to stand still
        self._bodies: dict[float, Body] = {}
        with self._stopping():
            self._grip = gripper.state()
            self.state()

    @classmethod
    def connect(cls, cell: Cell, address: str, operator: Operator, held: Held | None = None) -> Self:
        """Nothing moves, and no program starts, until the first motion is asked for and the operator agrees."""
        with contextlib.ExitStack() as stack:
            arm = stack.enter_context(contextlib.closing(UrArm(address)))
            gripper = stack.enter_context(contextlib.closing(Robotiq(address, cell.robot.gripper_counts)))
            gripper.settle()
            robot = cls(cell, arm, gripper, operator, held)
            stack.pop_all()
        return robot

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop(RobotFault("it was closed."))

    def _stop(self, cause: BaseException) -> None:
        if self._stopped is None:
            self._stopped = cause
            self._arm.close()
            self._gripper.close()

    @contextlib.contextmanager
    def _stopping(self) -> Iterator[None]:
        if self._stopped is not None:
            raise RobotFault(f"the robot has been stopped, and does not move again by itself: {self._stopped}")
        try:
            yield
        except BaseException as error:
            self._stop(error)
            raise

    @functools.cached_property
    def envelope(self) -> Envelope:
        return Envelope(self.cell)

    @property
    def width(self) -> float:
        return self._grip.width

    @property
    def is_holding(self) -> bool:
        return self._grip.holding

    @property
    def body(self) -> Body:
        if self._squeezing is not None:
            return self._swept
        if self.width not in self._bodies:
            self._bodies = {self.width: Body(self.cell, [self.width], self.held.shape if self.held else None)}
        return self._bodies[self.width]

    @functools.cached_property
    def _swept(self) -> Body:
        return Body(self.cell, np.linspace(0, robot_shapes.STROKE, 6).tolist())

    @contextlib.contextmanager
    def grasping(self) -> Iterator[None]:
        """Outside this block, the stricter profile for pushing holds."""
        previous, self.profile = self.profile, self.cell.limits.grasping
        try:
            yield
        finally:
            self.profile = previous

    @contextlib.contextmanager
    def viewing(self, clearing: Clearing | None) -> Iterator[None]:
        """In this block the hand may tilt further, to aim a camera. It stays above the objects."""
        previous, self.envelope = self.envelope, self.envelope.viewing(clearing)
        try:
            yield
        finally:
            self.envelope = previous

    def state(self) -> ArmState:
        with self._stopping():
            state = self._arm.state()
            nominal = kinematics.forward(state.joints) @ transforms.rigid(position=(0, 0, self.cell.robot.hand_length))
            if not self._in_control:
                return state._replace(world_from_tip=nominal)
            if not (error := transforms.separation(nominal, state.world_from_tip)[0]) < _MODEL_ERROR:
                raise RobotFault(f"the controller puts the hand {error:.3f} m from where a UR5e's would be. Is it one?")
            return state

    def _take_control(self, purpose: str) -> None:
        if self._in_control:
            return
        if not self._operator.confirm(f"{purpose} Is the cell clear, and the emergency stop in your hand?"):
            raise RobotFault("nothing was moved, because that was not confirmed.")
        self._arm.take_control(self.cell.robot.hand_length)
        self._in_control = True
        self._set_payload()

    def _set_payload(self) -> None:
        mass, centre = self.cell.robot.payload.mass, np.array(self.cell.robot.payload.centre)
        if self.held:
            mass, centre = mass + self.held.mass, (mass * centre + self.held.mass * self.held.centre)
            centre /= mass
        self._arm.set_payload(mass, centre)

    def _begin(self) -> ArmState:
        self.envelope.check_hand_is_known()
        self._take_control("The robot is about to move.")
        self._activate()
        self._check_grip()
        return self.state()

    def _check_grip(self) -> None:
        now = self._gripper.state()
        if self._squeezing is not None:
            self._grip = now
        slipped = abs(now.width - self.width) > _SLIP
        if self.held and (slipped or not now.holding):
            raise Mishap("the tool has been dropped, or has slipped in the fingers.")
        if slipped:
            raise RobotFault(f"the fingers have moved by themselves, from {self.width:.3f} to {now.width:.3f} m.")

    def move_joints(self, joints: npt.ArrayLike) -> None:
        with self._stopping():
            state = self._begin()
            path = self.envelope.swing(self.body, self.profile, state.joints, joints)
            speed = self.profile.speed if path.among_objects else self.cell.limits.travel_speed
            self._run(state, path, path.end, min(self.cell.limits.joint_speed, speed / max(path.lever, 0.01)), speed)

    def move_straight(self, world_from_tip: npt.ArrayLike, speed: float | None = None) -> None:
        """In the pushing profile, only `descend` may take the hand down among the objects."""
        with self._stopping():
            state = self._begin()
            path = self.envelope.line(self.body, self.profile, state.joints, world_from_tip)
            if path.descends and self.profile is self.cell.limits.pushing:
                raise Unsafe("the hand would come down among the objects without looking.")
            self._straight(state, path, np.asarray(world_from_tip), speed)

    def descend(self, world_from_tip: npt.ArrayLike, seen: Heights) -> bool:
        """Goes straight down where `seen` shows nothing. Returns False if it touched something, and stopped there."""
        with self._stopping():
            state = self._begin()
            path = self.envelope.line(self.body, self.profile, state.joints, world_from_tip)
            target, start = np.asarray(world_from_tip), state.world_from_tip
            travel = (self.envelope.table_from_world @ (target - start))[:3, 3]
            if np.hypot(*travel[:2]) > _MODEL_ERROR or transforms.separation(start, target)[1] > 0.02:
                raise Unsafe("a descent must go straight down.")
            if (age := time.monotonic() - seen.seen_at) > OLDEST_IMAGE:
                raise Unsafe(f"the last image of the table is {age:.0f} s old.")
            if self.envelope.lands_on(self.body, path.end, seen):
                raise Unsafe("the hand would come down on an object.")
            # The calibration may be off, so whatever stands near the hand could be under it.
            skin = self.body.skin.placed(self.envelope.table_from_world @ kinematics.link_frames(path.end))[::8]
            around = skin + _NEAR / 2 * np.insert(np.indices((5, 5)).reshape(2, -1).T - 2, 2, 0, axis=1)[:, None]
            slow = _APPROACH + max(float((seen.at(around) - around[..., 2].clip(0)).max()), 0)
            if slow < -travel[2] - _APPROACH:
                above = transforms.rigid(position=slow * self.cell.world_from_table[:3, 2]) @ target
                if not self._straight(state, path, above, None, touch=True):
                    return False
                state = self.state()
            return self._straight(state, path, target, self.cell.limits.touch_speed, touch=True)

    def _straight(
        self, state: ArmState, path: Path, target: np.ndarray, wished: float | None, touch: bool = False
    ) -> bool:
        limits = self.cell.limits
        limit = self.profile.speed if path.among_objects else limits.travel_speed
        if wished is not None and not wished > 0:
            raise Unsafe("a speed must be positive.")
        tips = self.envelope.tip(path.joints)
        along = np.maximum(*transforms.separation(tips[1:], tips[:-1]))  # the controller counts radians as metres
        turning = (np.abs(np.diff(path.joints, axis=0)).max(axis=1) / (along + 1e-9)).max()
        speed = min(wished or limit, limit, limits.joint_speed / max(turning, 1e-3))
        arrived = self._run(state, path, target, speed, limit, limits.touch_force if touch else None)
        if arrived and (miss := transforms.separation(self.state().world_from_tip, target)[0]) > _ARRIVED:
            raise RobotFault(f"the hand stopped {miss:.3f} m short of its target.")
        return arrived

    def _run(
        self, state: ArmState, path: Path, target: np.ndarray, speed: float, limit: float, touch: float | None = None
    ) -> bool:
        def meanwhile() -> None:
            self._check_grip()
            self.meanwhile()

        share = SLOW_SHARE if self._moves < SLOW_MOVES else 1
        self._moves, self._servo_target = self._moves + 1, None
        arrived = self._arm.move(target, speed * share, self._guard(state, path, limit, touch), meanwhile)
        self._check_grip()
        return arrived

    def _guard(self, state: ArmState, path: Path, speed: float, touch: float | None = None) -> Guard:
        force = self.profile.force
        if self._servo_target is None and self.envelope.hand_height(self.body, state.joints) > self.cell.tallest_object:
            self._arm.zero_force()
            self._zeroed = True
        elif not self._zeroed and self._moves <= 1 and not path.descends:
            # It may start jammed, and must be able to back away.
            force = max(force, float(np.linalg.norm(state.force)) + self.cell.limits.touch_force)
        return Guard(force, 1.5 * speed + 0.05, path.joints, touch)

    def servo(self, world_from_tip: npt.ArrayLike, seconds: float) -> np.ndarray:
        """Glides towards a pose over `seconds`, and returns at once with the pose that it will reach.

        The step is shortened to the profile's limits. A step that breaks any other limit is a fault.
        """
        with self._stopping():
            state = self._begin()
            return self._glide(state, self._servo_path(state, rigid_target(world_from_tip), seconds), seconds)

    def _servo_path(self, state: ArmState, wish: np.ndarray, seconds: float) -> Path:
        if self.profile is not self.cell.limits.grasping or not 0.01 <= seconds <= 1:
            raise Unsafe("servoing needs the grasping profile, and steps of 0.01 to 1 s.")
        start = state.joints if self._servo_target is None else self._servo_target
        begin, share = self.envelope.tip(start), SLOW_SHARE if self._moves < SLOW_MOVES else 1
        distance, angle = transforms.separation(begin, wish)
        most = 0.99 * min(self.profile.step, share * self.profile.speed * seconds)
        turn = share * self.cell.limits.joint_speed * seconds
        part = min(1, most / (distance + 1e-9), turn / (angle + 1e-9))
        path = self.envelope.line(self.body, self.profile, start, transforms.between(begin, wish, np.array([part]))[0])
        end = start + (path.end - start) * min(1, turn / (np.abs(path.end - start).max() + 1e-9))
        # The arm glides through its joints, from wherever it has got to.
        return self.envelope.swing(self.body, self.profile, start, end, poses=3)

    def _glide(self, state: ArmState, path: Path, seconds: float) -> np.ndarray:
        behind = np.linspace(state.joints, path.joints[0], 4)
        self._moves += 1
        guard = self._guard(state, path._replace(joints=np.vstack([behind, path.joints])), self.profile.speed)
        self._arm.servo(path.end, seconds, guard)
        self._servo_target = path.end
        return self.envelope.tip(path.end)

    def follow(self, world_from_tip: npt.ArrayLike, seconds: float) -> np.ndarray | None:
        """Like `servo`, but a step that would break a limit is not taken, and gives None."""
        with self._stopping():
            wish, state = rigid_target(world_from_tip), self._begin()
            try:
                path = self._servo_path(state, wish, seconds)
            except Unsafe:
                return None
            return self._glide(state, path, seconds)

    def feel(self) -> GripState:
        with self._stopping():
            self._check_grip()
            return self._grip

    def squeeze(self, closed: bool, force: float) -> bool:
        """Starts to close or to open the fingers, unless there is no room for that, and returns which they now do.

        Until the next `grip`, motions are checked for fingers at any opening.
        """
        with self._stopping():
            if closed != self._squeezing:
                state = self._begin()
                try:
                    for joints in [state.joints, *([] if self._servo_target is None else [self._servo_target])]:
                        self.envelope.check_pose(self._swept, joints)
                except Unsafe:
                    return bool(self._squeezing)
                self.hold(None)
                self._gripper.start(0 if closed else robot_shapes.STROKE, force)
                self._squeezing = closed
            return closed

    def set_down(self) -> None:
        """Lowers what the fingers hold, slowly, until it touches something or they are just above the table."""
        with self._stopping():
            state = self._begin()
            drop = self.envelope.hand_height(self._swept, state.joints) - self.cell.limits.table_clearance - 0.002
            if drop > 0.001:
                target = transforms.rigid(position=-drop * self.cell.world_from_table[:3, 2]) @ state.world_from_tip
                path = self.envelope.line(self.body, self.profile, state.joints, target)
                self._straight(state, path, target, self.cell.limits.touch_speed, touch=True)

    def grip(self, width: float, force: float = 40.0) -> GripState:
        """Moves the fingers. Any tool counts as released."""
        with self._stopping():
            if not 0 <= width <= robot_shapes.STROKE or not np.isfinite(force):
                raise Unsafe(f"the fingers open from 0 to {robot_shapes.STROKE} m, with a finite force.")
            self._take_control("The robot is about to move.")
            self._activate()
            self._sweep(self._gripper.state().width, width)
            self._grip, self._squeezing = self._gripper.move(width, force), None
            self.hold(None)
            return self._grip

    def _activate(self) -> None:
        if not self._gripper.is_active():
            self._sweep(0, robot_shapes.STROKE)
            if not self._operator.confirm("The gripper must be activated. It opens and closes fully. Is it empty?"):
                raise RobotFault("the gripper was not activated, because that was not confirmed.")
            self._gripper.activate()
            self._grip = self._gripper.state()

    def _sweep(self, start: float, end: float) -> None:
        """Closing lengthens the fingers, and opening widens them."""
        swept = Body(self.cell, np.linspace(start, end, 8).tolist())
        for joints in [self.state().joints, *([] if self._servo_target is None else [self._servo_target])]:
            if self.cell.knows_table:
                self.envelope.check_pose(swept, joints)
            elif not self._operator.confirm("The fingers are about to move. Is there 10 cm of room around them?"):
                raise RobotFault("the fingers were not moved, because that was not confirmed.")

    def hold(self, held: Held | None) -> None:
        """Counts what the fingers have closed on as part of the robot, and in its payload."""
        with self._stopping():
            if held and (not self._grip.holding or not 0 < held.mass <= robot_shapes.GRIP_PAYLOAD):
                raise Mishap(f"the fingers hold nothing, or more than {robot_shapes.GRIP_PAYLOAD} kg.")
            changed, self.held, self._bodies = held is not self.held, held, {}
            if changed:
                self._set_payload()

    @contextlib.contextmanager
    def hand_guided(self) -> Iterator[None]:
        """Lets a person move the arm."""
        with self._stopping():
            mass = self.cell.robot.payload.mass
            self._take_control(f"The arm is about to go limp. It drifts unless its payload really is {mass:g} kg.")
            self._arm.let_go(True)
            self._servo_target = None
            yield
            self._arm.let_go(False)
