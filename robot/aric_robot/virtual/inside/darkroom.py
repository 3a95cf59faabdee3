"""Traces the cell's pictures in a process of its own. Embree holds the lock that the controller needs."""

import functools
import os
import pickle
import subprocess
import sys
import threading
from typing import IO, cast

import cv2
import numpy as np

from aric_jax.formats.textured_mesh import TexturedMesh
from aric_robot.drivers.interfaces import Lens
from aric_robot.virtual.raytracer import RayTracer, Solid, patterned_floor
from aric_robot.virtual.sensor import LIGHT, Sensor

# Idle BLAS threads spin, and glibc would map each large array anew.
_STEADY = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TOP_PAD_": str(2**26)}

Scenery = list[tuple[int, np.ndarray]]
"""The numbers of solids, each with its pose in the table frame."""


class Darkroom:
    """It ends when this process does, which closes its pipe."""

    def __init__(self, seed: int):
        command, pipe = [sys.executable, "-m", __name__, str(seed)], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | _STEADY, pipesize=2**20)
        self._meshes: list[tuple[TexturedMesh, float]] = []
        self._sent, self._lock = 0, threading.Lock()

    def solid(self, mesh: TexturedMesh, gloss: float = 0.15) -> int:
        self._meshes.append((mesh, gloss))
        return len(self._meshes) - 1

    def expose(self, lens: Lens, camera: np.ndarray, scenery: Scenery, depth: bool) -> bytes:
        """Returns the colours, and after them the depths in millimetres."""
        with self._lock:
            new, requests = self._meshes[self._sent :], cast(IO[bytes], self._process.stdin)
            self._sent += len(new)
            pickle.dump((new, lens, camera, scenery, depth), requests)
            requests.flush()
            return cast(IO[bytes], self._process.stdout).read(lens.intrinsics.w * lens.intrinsics.h * (3 + 2 * depth))


def _serve(seed: int) -> None:
    cv2.setNumThreads(1)
    floor, sensor, solids = patterned_floor(seed), Sensor(np.random.default_rng(seed)), list[Solid]()
    tracer = functools.cache(lambda lens: RayTracer(lens, floor, LIGHT))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        new, lens, camera, scenery, depth = pickle.load(sys.stdin.buffer)
        solids += [Solid(*each) for each in new]
        picture = tracer(lens)(camera, [(solids[number], pose) for number, pose in scenery])
        sys.stdout.buffer.write(
            sensor.rgb(picture).tobytes() + (sensor.millimetres(picture).tobytes() if depth else b"")
        )
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        _serve(int(sys.argv[1]))
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):  # the cell ended in mid-frame
        os._exit(0)
