"""The virtual cell's process: its clock, its faults, and the service that is offered beside the robot's ports."""

import asyncio
import dataclasses
import errno
import json
import os
import random
import sys
import threading
import time
import typing
from collections import deque
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from aric_jax.formats import transforms
from aric_jax.formats.errors import InputError, suggestion
from aric_jax.formats.robot import Fault
from aric_jax.formats.skills import RATE
from aric_jax.sim import robot_shapes
from aric_robot.virtual.client import SERVICE_PORT, Staging
from aric_robot.virtual.inside import controller as ur
from aric_robot.virtual.inside.assistant import Assistant
from aric_robot.virtual.inside.cameras import Cameras
from aric_robot.virtual.inside.gripper import Gripper
from aric_robot.virtual.inside.model import TIMESTEP, TOOL
from aric_robot.virtual.inside.truth import displaced, true_cell
from aric_robot.virtual.inside.wire import Reader, Wire, Writer
from aric_robot.virtual.inside.world import World

_TICK = 0.008
_LEAP = 40
"""Steps that each packet from the client buys during a move, unless the hand feels something sooner."""
_FRAME_STEPS, _SERVO_STEPS = 17, 8
_SETTLING_STEPS = 1500
_REAL_TIME_AFTER_FAULT = 3.0
_PUSHING_HEIGHT = 0.06
_OVERCURRENT = 14
_KEPT_EXPOSURES = 2000
_SERVICES = ("frame", "factory_lens", "score", "calibration_error", "inject", "record", "exposures")


class Server:
    def __init__(self, path: Path, staging: Staging):
        self._world = world = World(true_cell(path))
        self._controller, self._gripper, self._cameras = ur.Controller(world), Gripper(world), Cameras(world)
        self._assistant = Assistant(self._controller, self._cameras, staging)
        self._wire = Wire(self._controller, self._gripper, self._on_input)
        self._armed: list[Fault | None] = [world.cell.virtual.fault] if world.cell.virtual.fault else []
        self._exposures: deque[dict[str, Any]] = deque(maxlen=_KEPT_EXPOSURES)
        self._stepped, self._real_time_until, self._pushed = time.monotonic(), 0.0, 0.0

    def _is_low(self) -> bool:
        return bool((self._world.table_from_world @ self._world.tip())[2, 3] < _PUSHING_HEIGHT)

    def _is_steered(self) -> bool:
        return self._controller.is_servoing or (self._controller.freedrive and bool(self._assistant.skill_referee))

    def _may_hurry(self) -> bool:
        if self._world.cell.virtual.real_time or self._is_steered() or self._wire.silent:
            return False
        pushing = bool(self._armed) and self._is_low() and self._is_sliding()
        return time.monotonic() > self._real_time_until and not pushing

    def _is_sliding(self) -> bool:
        return bool(np.linalg.norm(self._world.tip_velocity()[:2]) > 0.015)

    def _advance(self, steps: int) -> int:
        before = self._world.record.travel
        done = self._world.step(self._controller.targets(steps), self._gripper.targets(steps))
        self._controller.advance(done)
        self._gripper.advance()
        self._wire.publish()
        if self._armed and self._is_low() and self._is_sliding():
            self._pushed += self._world.record.travel - before
            if self._pushed > 0.01:
                self._strike(self._armed.pop())
        return done

    def _on_input(self, handshake_moved: bool) -> None:
        if handshake_moved:
            self._wire.publish(measured=False)
        elif (self._controller.is_busy or self._gripper.is_busy) and self._may_hurry():
            self._advance(_LEAP)
            self._stepped = time.monotonic()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            self._controller.check_watchdog()
            self._stepped = max(self._stepped, time.monotonic() - 0.05)
            while (steps := int((time.monotonic() - self._stepped) / TIMESTEP)) > 1:
                # A controller hears a servo's targets between any two states, however late this process is.
                self._stepped += TIMESTEP * self._advance(min(steps, _SERVO_STEPS) if self._is_steered() else steps)
                if self._is_steered() and steps > _SERVO_STEPS:
                    await asyncio.sleep(0.001)
                if self._may_hurry():
                    self._stepped = time.monotonic()

    def _strike(self, fault: Fault | None) -> None:
        world, controller = self._world, self._controller
        world.note(f"fault: {fault}")
        self._real_time_until, self._pushed = time.monotonic() + _REAL_TIME_AFTER_FAULT, 0.0
        match fault:
            case "dropped_socket":
                self._wire.drop()
            case "silent_link":
                self._wire.silent = True
            case "protective_stop":
                controller.safety_stop(ur.PROTECTIVE)
            case "emergency_stop":
                controller.safety_stop(ur.EMERGENCY)
                self._gripper.powered = False
            case "safeguard_stop":
                controller.safety_stop(ur.SAFEGUARD)
                asyncio.get_running_loop().call_later(1, controller.lift_safeguard)
            case "frozen_camera":
                self._cameras.frozen = True
            case "bumped_camera":
                dice, cameras = np.random.default_rng(0), self._cameras.cameras
                cameras |= {name: displaced(camera, 0.005, np.radians(2), dice) for name, camera in cameras.items()}
            case "jam":
                for name in {thing.name for thing in world.things} - {TOOL}:
                    world.pin(name)
            case "gripper_fault":
                self._gripper.values["FLT"] = _OVERCURRENT
            case "dropped_tool":
                self._assistant.take_tool()

    async def inject(self, fault: Fault | None, during_push: bool) -> None:
        if fault is not None and fault not in typing.get_args(Fault):
            raise InputError(f"no fault is called '{fault}'. {suggestion(fault, typing.get_args(Fault))}")
        if during_push:
            self._armed = [fault]
        else:
            self._strike(fault)

    async def frame(self, camera: str) -> tuple[list[float], bytes]:
        """Like a real driver, it waits for an exposure that began after it was asked. A steered arm gets the latest."""
        until = self._world.data.time + (0 if self._is_steered() else self._cameras.delay)
        while self._world.data.time < until:
            if self._may_hurry() and not self._controller.is_busy:
                self._advance(_FRAME_STEPS)
            await asyncio.sleep(0 if self._may_hurry() and not self._controller.is_busy else 0.002)
        if not self._controller.is_busy and not self._world.things_are_moving:
            self._assistant.watch()
        moment, pose, scenery = self._cameras.freeze_scene(camera)
        if self._cameras.cameras[camera].mount == "wrist":
            world = self._world
            things = [
                world.pose(each.name) @ transforms.inverse(each.asset.collision.asset_from_body)
                for each in world.things
            ]
            self._exposures.append(
                {"camera": pose.tolist(), "things": [(world.table_from_world @ each).tolist() for each in things]}
            )
        return await asyncio.to_thread(self._cameras.expose, camera, moment, pose, scenery)

    async def exposures(self) -> list[dict[str, Any]]:
        return list(self._exposures)

    async def factory_lens(self, camera: str) -> Any:
        """Depth cameras know their own lenses. Plain ones do not."""
        intrinsics, distortion = self._cameras.lens(camera)
        return [intrinsics.model_dump(), distortion] if self._cameras.cameras[camera].depth else None

    async def score(self) -> bool:
        if judge := self._assistant.skill_referee:
            for _ in range(judge.task.hold_steps):
                until = self._world.data.time + 1 / RATE
                if not judge.success():
                    return False
                while self._world.data.time < until:
                    self._advance(_FRAME_STEPS)
                    await asyncio.sleep(0.002)
            return judge.success()
        for _ in range(_SETTLING_STEPS // _LEAP):
            if not self._world.things_are_moving:
                break
            self._advance(_LEAP)
            await asyncio.sleep(0)
        return self._assistant.success() and not self._world.things_are_moving

    async def calibration_error(self, camera: str, pose: list[list[float]]) -> list[float]:
        return list(map(float, transforms.separation(self._cameras.cameras[camera].mount_from_camera, np.array(pose))))

    async def record(self) -> dict[str, Any]:
        world = self._world
        return dataclasses.asdict(world.record) | {
            "struck": sorted(world.record.struck),
            "time": world.data.time,
            "moving": world.arm_is_moving,
            "program_running": self._controller.program != ur.STOPPED,
            "finger_width": robot_shapes.opening(self._gripper.angle),
            "holds_tool": world.holds_tool,
        }

    async def _serve(self, reader: Reader, writer: Writer) -> None:
        async for line in reader:
            name, arguments = json.loads(line)
            reply: dict[str, Any]
            data = b""
            try:
                if name not in (*_SERVICES, *Assistant.ACTIONS):
                    raise InputError(f"it cannot '{name}'. {suggestion(name, (*_SERVICES, *Assistant.ACTIONS))}")
                if arguments.get("camera", None) not in (None, *self._cameras.cameras):
                    raise InputError(f"it has no camera '{arguments['camera']}'.")
                result = await getattr(self if name in _SERVICES else self._assistant, name)(**arguments)
                result, data = result if name == "frame" else (result, data)
                reply = {"result": result, "bytes": len(data)}
            except InputError as error:
                reply = {"error": str(error)}
            writer.write(json.dumps(reply).encode() + b"\n" + data)

    async def _listen(self) -> str:
        """UR's ports are fixed, so each cell takes a loopback address of its own."""
        handlers = self._wire.handlers() | {SERVICE_PORT: self._serve}
        for _ in range(20):
            address = ".".join(map(str, [127, *(random.randrange(2, 255) for _ in range(3))]))
            try:
                self._listeners = [await asyncio.start_server(serve, address, port) for port, serve in handlers.items()]
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise InputError(f"it cannot listen on {address}: {error}") from None
            else:
                return address
        raise InputError(f"another program listens on one of the ports {list(handlers)} at every address.")

    async def run(self, news: TextIO) -> None:
        print(json.dumps({"address": await self._listen()}), file=news, flush=True)
        await self._keep_time()


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def _main(path: str) -> None:
    news = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["JAX_PLATFORMS"] = "cpu"
    sys.setswitchinterval(0.001)
    staging = Staging.model_validate_json(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        asyncio.run(Server(Path(path), staging).run(news))
    except InputError as error:
        print(json.dumps({"error": str(error)}), file=news, flush=True)


if __name__ == "__main__":
    _main(sys.argv[1])
