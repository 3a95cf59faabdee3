"""What a UR controller does with the commands of ur_rtde's script."""

import collections
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from aric_jax.formats import transforms
from aric_jax.sim import kinematics
from aric_robot.virtual.inside.model import TIMESTEP
from aric_robot.virtual.inside.truth import COMMAND_DELAY
from aric_robot.virtual.inside.world import World

STOPPED, PLAYING, PAUSED = 1, 2, 4
NORMAL, PROTECTIVE, SAFEGUARD, EMERGENCY = 1, 1 << 2 | 1 << 10, 1 << 4 | 1 << 10, 3 << 6 | 1 << 10

_READY, _DONE = 1, 2
_SERVO_JOINTS = 11
_DELAY_STEPS = round(COMMAND_DELAY / TIMESTEP)
_HARD_STOP = 0.08  # seconds
_PROTECTIVE_FORCE = 150.0
_FORCE_NOISE, _FORCE_BIAS = 0.3, 2.0


def _trapezoid(length: float, speed: float, acceleration: float) -> np.ndarray:
    """Returns the share of the way at each step."""
    speed = min(speed, np.sqrt(length * acceleration))
    duration = length / speed + speed / acceleration
    times = np.arange(0, duration + TIMESTEP, TIMESTEP)
    covered = np.cumsum(np.clip(acceleration * np.minimum(times, duration - times), 1e-12, speed))
    return covered / covered[-1]


def _along(path: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(places, np.arange(len(path)), column) for column in path.T])


class Controller:
    def __init__(self, world: World):
        self.world, self.inputs = world, collections.defaultdict[str, Any](float)
        self.program, self.safety, self.freedrive = STOPPED, NORMAL, False
        self._plan = world.data.qpos[None, :6].copy()  # the joint targets from now on
        self._servo: collections.deque[tuple[float, np.ndarray]] = collections.deque()
        self._handshake, self._executed, self._operation, self._running, self._blocking = 0, False, 0, False, False
        self._watchdog: float | None = None
        self._fed, self._overdue = 0.0, 0
        self._last_move: Callable[[], None] | None = None
        self._random = np.random.default_rng(world.cell.virtual.seed)
        self._flange_from_tcp, self._payload = np.eye(4), world.cell.robot.payload.mass
        self._bias = self._random.normal(0, _FORCE_BIAS, 3)

    @property
    def is_busy(self) -> bool:
        return len(self._plan) > 1 or self.world.arm_is_moving

    @property
    def is_servoing(self) -> bool:
        return bool(self._servo)

    def start_program(self) -> None:
        self.world.note("script uploaded")
        if self.safety == NORMAL:
            self.program, self._handshake, self._executed, self._watchdog = PLAYING, _READY, False, None

    def stop_program(self, why: str) -> None:
        if self.program != STOPPED:
            self.world.note(f"program stopped: {why}")
            self.program, self._watchdog, self.freedrive = STOPPED, None, False
            self._brake(_HARD_STOP, delay=0)

    def safety_stop(self, bits: int) -> None:
        self.safety = bits
        self._brake(_HARD_STOP, delay=0)
        if bits != PROTECTIVE and self.program == PLAYING:
            self.program = PAUSED

    def lift_safeguard(self) -> None:
        """A paused program carries on with its move."""
        self.safety = NORMAL
        if self.program == PAUSED:
            self.program, self._fed = PLAYING, time.monotonic()
            if self._last_move:
                self._last_move()

    def guide(self, joints: np.ndarray, seconds: float = 0) -> None:
        if seconds:
            self._plan = np.linspace(self._plan[0], joints, round(seconds / TIMESTEP))
        else:
            self._plan = joints[None]
            self.world.place_arm(joints)

    def receive(self, registers: dict[str, Any]) -> bool:
        """Takes a packet of inputs, and returns whether the handshake moved on."""
        self.inputs.update(registers)
        self._fed, self._overdue, before = time.monotonic(), 0, self._handshake
        if self.program != PLAYING or self.safety != NORMAL:
            return False
        if (command := self.inputs["input_int_register_0"]) == 0:
            self._handshake, self._executed = _READY, False
        elif command == _SERVO_JOINTS or not self._executed:
            values = np.array([self.inputs[f"input_double_register_{index}"] for index in range(11)])
            self._execute(command, values, asynchronous=self.inputs["input_int_register_1"] == 1)
            if command != _SERVO_JOINTS:
                self._handshake, self._executed = _READY if self._blocking else _DONE, True
        return self._handshake != before

    def _execute(self, command: int, values: np.ndarray, asynchronous: bool) -> None:
        if command in (1, 3, 33, 34):
            self._blocking, self._running = not asynchronous, asynchronous
            self._operation = (self._operation + asynchronous) % 128
        match command:
            case 1 | 3:
                self._last_move = lambda: self._move(command == 3, values[:6], values[6], values[7])
                self._last_move()
            case 8:
                self._bias = -self.world.force(self._payload)
            case 11:
                if not self._servo:
                    self.world.note("servo")
                self._servo.append((self.world.data.time + COMMAND_DELAY, values[:6]))
            case 16 | 33 | 34:
                self._blocking |= command == 16
                self._brake(float(np.linalg.norm(self.world.tip_velocity())) / values[0], _DELAY_STEPS)
            case 17:
                self._payload = values[0]
                self.world.note(f"payload {values[0]:.3f}")
            case 18 | 19:
                self.freedrive = command == 18
            case 29:
                self._flange_from_tcp = transforms.from_vector(values[:6])
            case 35:
                self._watchdog = 1 / values[0]
            case 255:
                self.stop_program("asked to")
            case _:
                self.stop_program(f"command {command} is not emulated")

    def _move(self, straight: bool, target: np.ndarray, speed: float, acceleration: float) -> None:
        self.world.note("move")
        start = self._plan[0]
        path, length = np.array([start, target]), np.abs(target - start).max()
        if straight and np.isfinite(target).all():
            begin, end = kinematics.forward(start) @ self._flange_from_tcp, transforms.from_vector(target)
            length = max(transforms.separation(begin, end))
            poses = transforms.between(begin, end, np.linspace(0, 1, int(length / 0.003) + 2))
            path = kinematics.follow(poses @ transforms.inverse(self._flange_from_tcp), start)
        if not np.isfinite(path).all():
            self.stop_program("the target has no solution")
            return
        shares = _trapezoid(max(length, 1e-6), speed, acceleration)
        self._plan = _along(path, np.pad(shares, (_DELAY_STEPS + 1, 0)) * (len(path) - 1))

    def _brake(self, seconds: float, delay: int) -> None:
        """Slows to a halt along the path that the arm is on."""
        self._servo.clear()
        rates = np.concatenate([[0], np.ones(delay), np.linspace(1, 0, int(seconds / TIMESTEP) + 2)])
        self._plan = _along(self._plan, np.cumsum(rates))

    def targets(self, steps: int) -> np.ndarray:
        """Returns the joint targets for now and for the next steps."""
        if self._servo:
            while len(self._servo) > 1 and self._servo[1][0] <= self.world.data.time:
                self._servo.popleft()
            lookahead = self.inputs["input_double_register_9"]
            left = np.exp(-np.arange(steps + 1) * TIMESTEP / lookahead)[:, None]
            self._plan = self._servo[0][1] + left * (self._plan[0] - self._servo[0][1])
        return self._plan[np.minimum(np.arange(steps + 1), len(self._plan) - 1)]

    def advance(self, steps: int) -> None:
        self._plan = self._plan[min(steps, len(self._plan) - 1) :]
        if len(self._plan) == 1:
            self._handshake = _DONE if self._blocking else self._handshake
            self._running = self._blocking = False
        if self.safety == NORMAL and np.linalg.norm(self.world.force(self._payload)) > _PROTECTIVE_FORCE:
            self.world.note("protective stop")
            self.safety_stop(PROTECTIVE)

    def check_watchdog(self) -> None:
        if self._watchdog and self.program == PLAYING and time.monotonic() - self._fed > self._watchdog:
            # If this process was the one that paused, packets are waiting, and are read before the next check.
            self._overdue += 1
            if self._overdue > 2:
                self.stop_program("watchdog")

    def registers(self) -> dict[str, Any]:
        return {
            "timestamp": self.world.data.time,
            "robot_mode": 7,
            "runtime_state": self.program,
            "robot_status_bits": 1 | (self.program == PLAYING) << 1,
            "safety_status_bits": self.safety,
            "output_int_register_0": self._handshake,
            "output_int_register_2": self._operation << 24 | self._running << 15,
        }

    def measurements(self) -> dict[str, Any]:
        world, none = self.world, np.zeros(3)
        force = world.force(self._payload) + self._bias + self._random.normal(0, _FORCE_NOISE, 3)
        return {
            "actual_q": world.data.qpos[:6],
            "actual_qd": world.data.qvel[:6],
            "actual_TCP_pose": transforms.to_vector(world.pose("link6") @ self._flange_from_tcp),
            "actual_TCP_speed": [*world.tip_velocity(), *none],
            "actual_TCP_force": [*force, *none],
        }
