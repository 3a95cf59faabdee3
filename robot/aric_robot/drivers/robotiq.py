"""The Robotiq 2F-140, through the socket that its URCap opens on the controller."""

import socket
import time
from collections.abc import Callable

import numpy as np

from aric_jax.sim import robot_shapes
from aric_robot.drivers.interfaces import GripState
from aric_robot.faults import RobotFault

PORT = 63352

_ACTIVE, _MOVING, _GRIPPING = 3, 0, 2
_SPEED = round(np.interp(robot_shapes.GRIP_SPEED, robot_shapes.GRIP_SPEEDS, (0, 255)))
_ANGLES = (robot_shapes.OPEN_ANGLE, robot_shapes.CLOSED_ANGLE)
_FAULTS = {
    8: "it is too hot; let it cool",
    9: "it has lost its link to the controller; check its cable",
    10: "its voltage is too low",
    11: "it is releasing",
    12: "an internal fault",
    13: "its activation failed; is something in the way?",
    14: "it drew too much current",
    15: "it has released",
}
_NOT_YET_ACTIVE = (5, 7)


class Robotiq:
    def __init__(self, address: str, counts: tuple[int, int]):
        """`counts` are what it reports when open and when closed."""
        self._counts = counts
        try:
            self._socket = socket.create_connection((address, PORT), timeout=2)
        except OSError as error:
            raise RobotFault(
                f"no gripper answers at {address}:{PORT} ({error}). Install Robotiq's URCap on the controller."
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _exchange(self, request: str, ending: bytes) -> str:
        reply = b""
        try:
            self._socket.sendall(request.encode() + b"\n")
            while not reply.endswith(ending):
                if not (more := self._socket.recv(64)):
                    raise ConnectionError("it hung up")
                reply += more
        except OSError as error:
            raise RobotFault(f"the gripper does not answer '{request}' ({error}).") from None
        return reply.decode(errors="replace").strip()

    def _get(self, name: str) -> int:
        value = self._exchange(f"GET {name}", b"\n").removeprefix(name).strip()
        if not value.isdigit():
            raise RobotFault(f"the gripper gives '{value}' for {name}. It has no power, as in an emergency stop.")
        return int(value)

    def _set(self, **values: int) -> None:
        self._exchange("SET " + " ".join(f"{name} {value}" for name, value in values.items()), b"ack")

    def _check(self) -> None:
        if (code := self._get("FLT")) and code not in _NOT_YET_ACTIVE:
            raise RobotFault(
                f"the gripper reports fault {code}: {_FAULTS.get(code, 'see its manual')}. Take what it holds, and "
                "activate it again on the pendant."
            )

    def _await(self, what: str, done: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            self._check()
            if time.monotonic() > deadline:
                raise RobotFault(f"the gripper did not finish {what} within {seconds:g} s.")
            time.sleep(0.01)

    def is_active(self) -> bool:
        self._check()
        return self._get("STA") == _ACTIVE

    def settle(self) -> None:
        """Waits for a move that an earlier connection began. OBJ means nothing without GTO."""
        self._await("moving", lambda: not (self.is_active() and self._get("GTO") and self._get("OBJ") == _MOVING), 8)

    def activate(self) -> None:
        self._set(ACT=0, ATR=0)
        self._await("resetting", lambda: self._get("STA") == 0, 5)
        self._set(ACT=1)
        self._await("activating", lambda: self._get("STA") == _ACTIVE, 15)

    def state(self) -> GripState:
        self._check()
        angle = float(np.interp(self._get("POS"), self._counts, _ANGLES))
        return GripState(robot_shapes.opening(angle), self._get("OBJ") == _GRIPPING)

    def start(self, width: float, force: float) -> int:
        position = round(np.interp(robot_shapes.finger_angle(width), _ANGLES[::-1], self._counts[::-1]))
        position = 255 if width == 0 else position
        self._set(POS=position, SPE=_SPEED, FOR=round(np.interp(force, robot_shapes.GRIP_FORCES, (0, 255))), GTO=1)
        return position

    def move(self, width: float, force: float) -> GripState:
        position = self.start(width, force)
        # OBJ describes the previous move until PRE echoes this one.
        self._await("moving", lambda: self._get("PRE") == position and self._get("OBJ") != _MOVING, 8)
        return self.state()

    def close(self) -> None:
        self._socket.close()
