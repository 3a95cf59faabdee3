"""The UR5e through ur_rtde, which runs in a child process because it can crash or hang when a link is lost."""

import contextlib
import json
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, cast

import numpy as np

from aric_jax.formats import transforms
from aric_robot.drivers.interfaces import ArmState, Guard
from aric_robot.faults import Mishap, RobotFault

_DASHBOARD_PORT, _RTDE_PORT = 29999, 30004
_CONNECT_SECONDS, _REPLY_SECONDS = 10.0, 2.0
_PATH_STEP = 0.05  # rad between the joints that the child is given


def ask_dashboard(address: str, *questions: str) -> list[str]:
    with socket.create_connection((address, _DASHBOARD_PORT), timeout=1) as link, link.makefile("rw") as lines:
        lines.readline()
        print(*questions, sep="\n", file=lines, flush=True)
        return [lines.readline().strip() for _ in questions]


class UrArm:
    def __init__(self, address: str):
        self._address, self._in_control = address, False
        try:
            socket.create_connection((address, _RTDE_PORT), timeout=3).close()
        except OSError as error:
            raise RobotFault(
                f"no UR controller answers at {address} ({error}). Check robot.address and the cable, and that RTDE "
                "is enabled under Settings, Security, Services."
            ) from None
        # In a session of its own, Ctrl-C does not reach it before it has stopped the arm.
        self._child = subprocess.Popen(
            [sys.executable, "-m", "aric_robot.drivers.ur_process", address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._requests = cast(IO[str], self._child.stdin)
        self._replies: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._patience = _CONNECT_SECONDS
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with cast(IO[str], self._child.stdout) as lines:
            for line in lines:
                self._replies.put(json.loads(line))
        self._replies.put({"fault": "ur_rtde has ended, as it may when the connection is dropped", "kind": "link"})

    def _ask(self, do: str, meanwhile: Callable[[], None] = lambda: None, **arguments: Any) -> Any:
        with contextlib.suppress(BrokenPipeError):  # the child has left, and its last reply says why
            print(json.dumps({"do": do, **arguments}, allow_nan=False), file=self._requests, flush=True)
        while True:
            try:
                reply = self._replies.get(timeout=self._patience)
            except queue.Empty:
                raise RobotFault(f"robot at {self._address}: the controller has gone silent.") from None
            self._patience = _REPLY_SECONDS
            if "fault" in reply:
                kind = Mishap if reply["kind"] == "force" else RobotFault
                raise kind(f"robot at {self._address}: {reply['fault']}{'.' * reply['fault'][-1:].isalnum()}")
            if "result" in reply:
                return reply["result"]
            if self._replies.empty():
                meanwhile()

    def state(self) -> ArmState:
        time, joints, pose, force = self._ask("state")
        return ArmState(time, np.array(joints), transforms.from_vector(pose), np.array(force))

    def check_ready(self) -> None:
        """Raises a `RobotFault` unless the arm is powered and no program is running."""
        self._ask("readiness")

    def take_control(self, hand_length: float) -> None:
        self._patience = _CONNECT_SECONDS
        self._ask("take_control", hand_length=hand_length)
        self._in_control = True

    def set_payload(self, mass: float, centre: np.ndarray) -> None:
        # ur_rtde takes a centre of all zeros to mean the previous one.
        self._ask("set_payload", mass=mass, centre=(centre + 1e-9).tolist())

    def zero_force(self) -> None:
        self._ask("zero_force")

    def move(self, target: np.ndarray, speed: float, guard: Guard, meanwhile: Callable[[], None]) -> bool:
        straight = target.ndim == 2
        values = (transforms.to_vector(target) if straight else target).tolist()
        return bool(self._ask("move", meanwhile, straight=straight, target=values, speed=speed, guard=_plain(guard)))

    def servo(self, joints: np.ndarray, seconds: float, guard: Guard) -> None:
        self._ask("servo", joints=joints.tolist(), seconds=seconds, guard=_plain(guard))

    def let_go(self, free: bool) -> None:
        self._ask("let_go", free=free)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._requests.close()
        try:
            self._child.wait(_REPLY_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        if self._in_control:
            self._in_control = False
            # A safeguard stop only pauses the program, which would carry on once the safeguard is reset.
            with contextlib.suppress(OSError):
                ask_dashboard(self._address, "stop")


def _plain(guard: Guard) -> dict[str, Any]:
    travelled = np.cumsum(np.linalg.norm(np.diff(guard.path, axis=0, prepend=guard.path[:1]), axis=1))
    kept = np.unique(travelled // _PATH_STEP, return_index=True)[1]
    return guard._asdict() | {"path": guard.path[[*kept, -1]].tolist()}
