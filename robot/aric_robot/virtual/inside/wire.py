"""The ports of a UR controller, as ur_rtde and a Robotiq client speak to them."""

import asyncio
import contextlib
import struct
from collections.abc import Awaitable, Callable
from typing import Any

from aric_robot.virtual.inside.controller import NORMAL, PROTECTIVE, Controller
from aric_robot.virtual.inside.gripper import Gripper

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter

_VERSION = (5, 11, 1, 0)
_CODES = {
    "DOUBLE": "d",
    "INT32": "i",
    "UINT32": "I",
    "UINT64": "Q",
    "VECTOR3D": "3d",
    "VECTOR6D": "6d",
    "VECTOR6INT32": "6i",
}
_SIX = ("_q", "_qd", "_qdd", "_moment", "_torque", "_wrench", "_inertia", "_output", "_temperatures", "joint_voltage")
_MOST_UNSENT = 2**16


def _type(name: str) -> str:
    if name in ("runtime_state", "robot_status_bits", "safety_status_bits"):
        return "UINT32"
    if name in ("robot_mode", "safety_mode") or "_int_register_" in name:
        return "INT32"
    if name.endswith(_SIX) or "_TCP_" in name or name in ("target_current", "actual_current"):
        return "VECTOR6D"
    others = {"joint_mode": "VECTOR6INT32", "actual_tool_accelerometer": "VECTOR3D", "payload_cog": "VECTOR3D"}
    return "UINT64" if name.endswith("_bits") else others.get(name, "DOUBLE")


class _Recipe:
    def __init__(self, names: bytes):
        self.names = names.decode().strip(",").split(",")
        self.types = [_type(name) for name in self.names]
        self.layout = struct.Struct(">" + "".join(_CODES[kind] for kind in self.types))
        self._blanks = [[0] * int(_CODES[kind][:-1] or 1) for kind in self.types]

    def reply(self, number: int) -> bytes:
        return bytes([number]) + ",".join(self.types).encode()

    def pack(self, values: dict[str, Any]) -> bytes:
        flat: list[Any] = []
        for name, blank in zip(self.names, self._blanks, strict=True):
            flat.extend(blank if name not in values else values[name] if len(blank) > 1 else [values[name]])
        return b"\1" + self.layout.pack(*flat)


def _packet(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">Hc", len(body) + 3, kind) + body


class Wire:
    def __init__(self, controller: Controller, gripper: Gripper, on_input: Callable[[bool], None]):
        """`on_input` is told of each packet of inputs, and whether it moved the handshake on."""
        self._controller, self._gripper, self._on_input = controller, gripper, on_input
        self._streams: dict[Writer, _Recipe] = {}
        self._links: set[Writer] = set()
        self.silent = False

    def handlers(self) -> dict[int, Callable[[Reader, Writer], Awaitable[None]]]:
        ports = {30004: self._rtde, 29999: self._dashboard, 30003: self._script, 63352: self._urcap}
        return {port: self._tracked(serve) for port, serve in ports.items()}

    def _tracked(self, serve: Callable[[Reader, Writer], Awaitable[None]]) -> Callable[..., Awaitable[None]]:
        async def handle(reader: Reader, writer: Writer) -> None:
            self._links.add(writer)
            with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
                await serve(reader, writer)
            self._links.discard(writer)
            self._streams.pop(writer, None)
            writer.close()

        return handle

    def drop(self) -> None:
        self._streams.clear()
        for link in self._links:
            link.transport.abort()

    def publish(self, measured: bool = True) -> None:
        """Sends the state. Without `measured`, only those that wait on the handshake get it."""
        if self.silent or not self._streams:
            return
        values = self._controller.registers() | (self._controller.measurements() if measured else {})
        # The one that answers a state by asking for the next must not be ahead of the other.
        for writer, recipe in sorted(self._streams.items(), key=lambda item: "actual_q" in item[1].names):
            if (measured or "actual_q" not in recipe.names) and writer.transport.get_write_buffer_size() < _MOST_UNSENT:
                writer.write(_packet(b"U", recipe.pack(values)))

    async def _rtde(self, reader: Reader, writer: Writer) -> None:
        outputs, inputs = _Recipe(b"timestamp"), list[_Recipe]()
        while True:
            size, kind = struct.unpack(">Hc", await reader.readexactly(3))
            body, reply = await reader.readexactly(size - 3), b"\1"
            if self.silent:
                continue
            match kind:
                case b"U":
                    recipe = inputs[body[0] - 1]
                    values = dict(zip(recipe.names, recipe.layout.unpack_from(body, 1), strict=False))
                    self._on_input(self._controller.receive(values))
                    continue
                case b"v":
                    reply = struct.pack(">4I", *_VERSION)
                case b"O":
                    outputs = _Recipe(body[8:])
                    reply = outputs.reply(1)
                case b"I":
                    inputs.append(_Recipe(body))
                    reply = inputs[-1].reply(len(inputs))
                case b"S":
                    self._streams[writer] = outputs
                case b"P":
                    self._streams.pop(writer, None)
            writer.write(_packet(kind, reply))

    async def _dashboard(self, reader: Reader, writer: Writer) -> None:
        answers = {
            "polyscopeversion": "URSoftware " + ".".join(map(str, _VERSION)),
            "get serial number": "20200000000",
            "get robot model": "UR5",
            "is in remote control": "true",
            "stop": "Stopped",
            "unlock protective stop": "Protective stop releasing",
        }
        if not self.silent:
            writer.write(b"Connected: Universal Robots Dashboard Server\n")
        async for line in reader:
            if self.silent:
                continue
            question = line.decode().strip().lower()
            if question == "stop":
                self._controller.stop_program("dashboard")
            elif question == "unlock protective stop" and self._controller.safety == PROTECTIVE:
                self._controller.stop_program("unlocked")
                self._controller.safety = NORMAL
            writer.write(answers.get(question, f"could not understand: '{question}'").encode() + b"\n")

    async def _script(self, reader: Reader, _: Writer) -> None:
        async for line in reader:
            if b"NODE_CONTROL_LOOP_ENDS" in line and not self.silent:
                self._controller.start_program()

    async def _urcap(self, reader: Reader, writer: Writer) -> None:
        async for line in reader:
            if not self.silent:
                writer.write(self._gripper.answer(line.decode()).encode())
