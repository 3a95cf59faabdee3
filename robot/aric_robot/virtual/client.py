"""Starts a virtual cell, and uses what it offers besides the robot's own protocols."""

import json
import socket
import subprocess
import sys
from pathlib import Path
from typing import IO, Any, Self, cast

import numpy as np

from aric_jax.formats.camera import Intrinsics
from aric_jax.formats.cell import cell_path
from aric_jax.formats.errors import InputError
from aric_jax.formats.files import PathLike
from aric_jax.formats.robot import Fault
from aric_jax.formats.schema import Section
from aric_jax.formats.skills import SkillTask
from aric_robot.drivers.interfaces import Lens, Shot
from aric_robot.faults import RobotFault

SERVICE_PORT = 30100


class Staging(Section):
    """What the scripted operator has at hand. Objects are asset folders."""

    task: dict[str, Any] | None = None
    """An `EnvConfig`. It says how episodes are laid out and scored."""
    skills: SkillTask | None = None
    """A task of skills, in place of `task`. `objects` are then its roles'."""
    task_file: Path | None = None
    objects: tuple[Path, ...] = ()
    others: tuple[Path, ...] = ()
    """These stand on the table too, and have no part in the task."""
    tool: Path | None = None
    upright: bool = False
    """Without a task, whether the objects are put down with their z axes up, or in any way."""
    seed: int = 0


class _Service:
    """A request is a line of JSON. So is its reply, which `bytes` more may follow."""

    def __init__(self, address: str):
        self._socket = socket.create_connection((address, SERVICE_PORT), timeout=60)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def call(self, name: str, **arguments: Any) -> tuple[Any, bytes]:
        self._socket.sendall(json.dumps([name, arguments]).encode() + b"\n")
        if not (line := self._replies.readline()):
            raise RobotFault("the virtual cell has ended.")
        reply = json.loads(line)
        if "error" in reply:
            raise InputError(f"the virtual cell: {reply['error']}")
        return reply["result"], self._replies.read(reply["bytes"])

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


class VirtualCell:
    """The cell of a cell file, simulated in another process on a loopback address. It ends when this one does."""

    def __init__(self, cell: PathLike = "virtual", staging: Staging | None = None):
        self._process = subprocess.Popen(
            [sys.executable, "-m", "aric_robot.virtual.inside.server", cell_path(cell)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._lifeline, self._news = cast(IO[str], self._process.stdin), cast(IO[str], self._process.stdout)
        print((staging or Staging()).model_dump_json(), file=self._lifeline, flush=True)
        self._address: str | None = None
        self._service: _Service | None = None

    @property
    def address(self) -> str:
        """Waits until the cell is up."""
        if self._address is None:
            news = json.loads(self._news.readline() or '{"error": "it ended as it started"}')
            if "error" in news:
                raise InputError(f"the virtual cell: {news['error']}")
            self._address = str(news["address"])
        return self._address

    def call(self, name: str, **arguments: Any) -> Any:
        """Asks the scripted operator for one of the things that `Operator.request` names."""
        self._service = self._service or _Service(self.address)
        return self._service.call(name, **arguments)[0]

    def score(self) -> bool:
        """Whether the episode is a success now, by the task's true test, and has not failed on the way."""
        return bool(self.call("score"))

    def calibration_error(self, camera: str, mount_from_camera: np.ndarray) -> tuple[float, float]:
        """Returns how far, in metres and radians, a camera is from where it is believed to be."""
        distance, angle = self.call("calibration_error", camera=camera, pose=mount_from_camera.tolist())
        return distance, angle

    def inject(self, fault: Fault | None, during_push: bool = False) -> None:
        """Strikes now, or in the middle of the next push, which then runs in real time. None only marks the moment."""
        self.call("inject", fault=fault, during_push=during_push)

    def record(self) -> dict[str, Any]:
        """Returns what the cell itself has seen the robot do."""
        return dict(self.call("record"))

    def exposures(self) -> list[dict[str, Any]]:
        """For scoring: the true poses of the `camera` and the `things`, in the table frame, at each wrist frame."""
        return list(self.call("exposures"))

    def close(self) -> None:
        if self._service:
            self._service.close()
        self._process.kill()
        self._process.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class VirtualCamera:
    def __init__(self, address: str, name: str, depth: bool):
        self._service, self._name, self._depth = _Service(address), name, depth
        lens = self._service.call("factory_lens", camera=name)[0]
        self.factory_lens = lens and Lens(Intrinsics(**lens[0]), tuple(lens[1]))

    def read(self) -> Shot:
        (stamp, height, width), data = self._service.call("frame", camera=self._name)
        rgb = np.frombuffer(data, np.uint8, 3 * height * width).reshape(height, width, 3)
        if not self._depth:
            return Shot(rgb, None, stamp)
        if len(data) == rgb.size:
            raise RobotFault("it gives no depth; set `depth: false`")
        millimetres = np.frombuffer(data, np.uint16, offset=rgb.size).reshape(height, width)
        return Shot(rgb, millimetres * np.float32(0.001), stamp)

    def close(self) -> None:
        self._service.close()
