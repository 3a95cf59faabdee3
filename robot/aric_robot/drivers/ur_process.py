"""The child process that holds the ur_rtde connection. It watches every motion at the controller's rate.

Requests and replies are lines of JSON. The end of standard input is the order to stop, so a parent that is killed gives
it too. After any fault this process leaves, and the controller's watchdog stops what it could not.
"""

import contextlib
import itertools
import json
import math
import os
import queue
import sys
import threading
import time
from typing import Any, NoReturn, TextIO

import rtde_control
import rtde_receive

WATCHDOG_HERTZ = 10.0
STALE_MOVING, STALE_IDLE = 0.2, 1.0  # seconds without a new state

_VARIABLES = [
    "timestamp",
    "actual_q",
    "actual_qd",
    "actual_TCP_pose",
    "actual_TCP_speed",
    "actual_TCP_force",
    "robot_mode",
    "runtime_state",
    "safety_status_bits",
]
_STOPS = {
    0b11100000: "an emergency stop is pressed",
    0b100: "the arm made a protective stop. Clear the cause, and unlock it on the pendant",
    0b10000: "a safeguard stop is active",
    0b11100001000: "the controller's safety system has stopped the arm. See the pendant",
}
_RUNNING, _PLAYING = 7, 2
_LINE_ACCELERATION, _JOINT_ACCELERATION, _BRAKING = 1.2, 2.0, 3.0
_STILL = 0.005  # rad/s
_OFF_PATH = 0.15  # rad
_RINGING, _SPIKE = 0.007, 1.6
_STALLED = 5.0  # s
_PERIOD = 0.002
_LONGEST_GAP, _CATCHING_UP = 0.02, 0.3
_HEARTBEAT = 0.05


class _Fault(Exception):
    def __init__(self, message: str, kind: str = "device"):
        super().__init__(message)
        self.kind = kind


class _Link:
    def __init__(self, address: str, replies: TextIO):
        self._address, self._replies = address, replies
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._abandoned = threading.Event()
        self._control: Any = None
        self._guard: dict[str, Any] | None = None
        self._glide: tuple[list[float], list[float], float, float] | None = None
        self._strained = math.inf  # since when the force has been over its limit
        self._stamp = self._heard = self._fed = self._told = self._glided = 0.0

    def serve(self) -> NoReturn:
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._receive = rtde_receive.RTDEReceiveInterface(self._address, variables=_VARIABLES)
            self._heard = time.monotonic()
            while True:
                self._cycle()
                with contextlib.suppress(queue.Empty):
                    request = self._requests.get(timeout=0 if self._glide else 0.01)
                    self._tell(result=getattr(self, request.pop("do"))(**request))
        except Exception as error:
            kind = error.kind if isinstance(error, _Fault) else "device"
            with contextlib.suppress(Exception):
                if kind != "link":
                    self._brake()
            with contextlib.suppress(OSError):
                self._tell(fault=str(error), kind=kind)
        # ur_rtde's destructors wait, and its own thread would try to reconnect.
        os._exit(0)

    def _listen(self) -> None:
        for line in sys.stdin:
            self._requests.put(json.loads(line))
        self._abandoned.set()
        time.sleep(1.5)
        os._exit(1)

    def _tell(self, **reply: Any) -> None:
        print(json.dumps(reply), file=self._replies, flush=True)
        self._told = time.monotonic()

    def _cycle(self) -> None:
        """Waits for the next state, checks it, and feeds the watchdog."""
        if self._abandoned.is_set():
            raise _Fault("stopped")
        self._next_state()
        bits = self._receive.getSafetyStatusBits()
        for mask, message in _STOPS.items():
            if bits & mask:
                raise _Fault(message)
        if self._control and self._receive.getRuntimeState() != _PLAYING:
            raise _Fault("the controller's program has stopped: at the pendant, by its watchdog, or on an error")
        if self._guard:
            self._watch(self._guard)
        self._feed()
        if time.monotonic() - self._told > _HEARTBEAT and self._guard and not self._glide:
            self._tell(moving=True)

    def _next_state(self) -> None:
        # After a lost link the getters return old values without complaint.
        while (stamp := self._receive.getTimestamp()) == self._stamp:
            if not self._receive.isConnected():
                raise _Fault("the connection to the controller was dropped", "link")
            if time.monotonic() - self._heard > (STALE_MOVING if self._guard else STALE_IDLE):
                raise _Fault("the controller has gone silent", "link")
            if time.monotonic() - self._fed > 0.02:
                self._feed()
            time.sleep(0.0003)
        self._stamp, self._heard = stamp, time.monotonic()

    def _feed(self) -> None:
        self._fed = time.monotonic()
        if self._control and not self._control.isConnected():
            raise _Fault("the connection to the controller was dropped", "link")
        if self._glide:
            self._control.servoJ(self._glide_target(), 0.0, 0.0, _PERIOD, 0.03, 600)
        elif self._control:
            self._control.kickWatchdog()

    def _glide_target(self) -> list[float]:
        if not self._glide:
            return list(self._receive.getActualQ())
        start, end, began, seconds = self._glide
        # After a pause of this process the glide goes on from where it was, and does not leap.
        began += max(self._stamp - self._glided - _LONGEST_GAP, 0)
        self._glide, self._glided = (start, end, began, seconds), self._stamp
        share = min((self._stamp - began) / seconds, 1)
        return [a + share * (b - a) for a, b in zip(start, end, strict=True)]

    def _watch(self, guard: dict[str, Any]) -> None:
        receive = self._receive
        force, speed = math.hypot(*receive.getActualTCPForce()[:3]), math.hypot(*receive.getActualTCPSpeed()[:3])
        # The first touch of a heavy object rings for a moment.
        self._strained = math.inf if force <= guard["force"] else min(self._strained, self._stamp)
        if self._stamp - self._strained > _RINGING or not force <= _SPIKE * guard["force"]:
            raise _Fault(
                f"the hand met {force:.0f} N, over the limit of {guard['force']:.0f} N. Is it jammed?", "force"
            )
        if not speed <= guard["speed"]:
            raise _Fault(f"the hand reached {speed:.2f} m/s, which is faster than it was told to go")
        if not min(map(math.dist, guard["path"], itertools.repeat(receive.getActualQ()))) <= _OFF_PATH:
            raise _Fault("the arm left the path that had been checked")

    def _is_still(self) -> bool:
        return max(map(abs, self._receive.getActualQd())) < _STILL

    def _brake(self) -> None:
        if not self._control or not self._control.isProgramRunning():
            return
        self._end_glide()
        # A blocking stop would starve the watchdog.
        self._control.stopL(_BRAKING, True)
        deadline = time.monotonic() + 1
        while not self._is_still() and time.monotonic() < deadline:
            self._next_state()
            self._feed()
        self._control.stopScript()

    def _end_glide(self) -> None:
        if self._glide:
            self._glide = self._guard = None
            self._control.servoStop(10.0)

    def _command(self, name: str, *arguments: Any) -> None:
        self._end_glide()
        if getattr(self._control, name)(*arguments) is False:
            self._cycle()
            self._cycle()
            raise _Fault(f"the controller refused {name}")

    def state(self) -> list[Any]:
        receive = self._receive
        self._stamp = receive.getTimestamp()  # this one was measured before the request came
        self._cycle()
        return [self._stamp, receive.getActualQ(), receive.getActualTCPPose(), receive.getActualTCPForce()[:3]]

    def readiness(self) -> None:
        if self._receive.getRobotMode() != _RUNNING:
            raise _Fault("the arm is not powered, or its brakes are on. Start it on the pendant")
        if self._receive.getRuntimeState() == _PLAYING:
            raise _Fault("another program is running on the controller. Stop it on the pendant")

    def take_control(self, hand_length: float) -> None:
        self.readiness()
        # Without FLAG_UPLOAD_SCRIPT, ur_rtde cannot start its script again when it reconnects by itself.
        interface = rtde_control.RTDEControlInterface
        control = interface(self._address, flags=interface.FLAG_NO_WAIT)
        control.reuploadScript()
        deadline = time.monotonic() + 5
        while not control.isProgramRunning() or self._receive.getRuntimeState() != _PLAYING:
            if time.monotonic() > deadline:
                raise _Fault("the controller did not start ur_rtde's script. Is it in Remote Control mode?")
            time.sleep(0.005)
        self._control, self._heard = control, time.monotonic()
        self._command("setWatchdog", WATCHDOG_HERTZ)
        self._command("setTcp", [0, 0, hand_length, 0, 0, 0])

    def set_payload(self, mass: float, centre: list[float]) -> None:
        self._command("setPayload", mass, centre)

    def zero_force(self) -> None:
        self._command("zeroFtSensor")

    def let_go(self, free: bool) -> None:
        self._command("teachMode" if free else "endTeachMode")

    def move(self, straight: bool, target: list[float], speed: float, guard: dict[str, Any]) -> bool:
        call, acceleration = ("moveL", _LINE_ACCELERATION) if straight else ("moveJ", _JOINT_ACCELERATION)
        arrived = self._run(guard, call, target, speed, acceleration, True)
        if not arrived:
            self._run(guard | {"touch": None}, "stopL", _BRAKING, True)
        self._guard = None
        return arrived

    def _run(self, guard: dict[str, Any], *command: Any) -> bool:
        """Runs an asynchronous operation until the arm is still. Returns False at a touch."""
        before = self._control.getAsyncOperationProgressEx().operationId()
        self._command(*command)
        self._guard, progressed = guard, self._stamp
        while True:
            self._cycle()
            if guard["touch"] is not None and self._receive.getActualTCPForce()[2] > guard["touch"]:
                return False
            status = self._control.getAsyncOperationProgressEx()
            if status.operationId() != before and not status.isAsyncOperationRunning():
                self._cycle()  # the two connections may be a state apart
                if self._is_still():
                    return True
            elif not self._is_still():
                progressed = self._stamp
            if self._stamp - progressed > _STALLED:
                raise _Fault("the arm does not finish its move. Is the pendant's speed slider at zero?")

    def servo(self, joints: list[float], seconds: float, guard: dict[str, Any]) -> None:
        start = self._glide_target()
        left = self._glide[2] + self._glide[3] - self._stamp if self._glide else 0
        seconds += max(left - _CATCHING_UP * seconds, 0)
        self._glide, self._glided, self._guard = (start, joints, self._stamp, seconds), self._stamp, guard


if __name__ == "__main__":
    _replies = os.fdopen(os.dup(1), "w")
    # ur_rtde prints advice about real-time kernels, and the story of its attempts to reconnect.
    for _stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), _stream)
    _Link(sys.argv[1], _replies).serve()
