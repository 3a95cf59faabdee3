"""Any colour camera or stream that OpenCV opens."""

import time
from pathlib import Path

import cv2

from aric_jax.formats.camera import Camera
from aric_robot.drivers.frames import FRAME_TIMEOUT, WARM_UP_FRAMES, fresh
from aric_robot.drivers.interfaces import Shot
from aric_robot.faults import RobotFault


def plugged_in() -> list[str]:
    """Returns Linux's lasting names for its video devices. A camera's further nodes carry only metadata."""
    return sorted(map(str, Path("/dev/v4l/by-id").glob("*-video-index0")))


class OpenCvCamera:
    factory_lens = None

    def __init__(self, camera: Camera, resolution: tuple[int, int] | None):
        if camera.depth:
            raise RobotFault("the opencv driver gives no depth; set `depth: false`")
        source = camera.device or 0
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 10_000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, int(1000 * FRAME_TIMEOUT)]
        # Only the back ends for streams take time limits; the others refuse to open with them.
        self._capture = cv2.VideoCapture(source, cv2.CAP_ANY, limits if "://" in str(source) else [])
        if not self._capture.isOpened():
            raise RobotFault("OpenCV cannot open its `device`")
        if resolution:
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, resolution[0])
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, resolution[1])
        self._capture.set(cv2.CAP_PROP_AUTOFOCUS, 0)  # focusing changes the intrinsics
        for _ in range(WARM_UP_FRAMES):
            self._next()

    def _next(self) -> None:
        if not self._capture.grab():
            raise RobotFault("it gives no frame")

    def read(self) -> Shot:
        fresh(self._next)
        decoded, bgr = self._capture.retrieve()
        if not decoded:
            raise RobotFault("its frame cannot be decoded")
        return Shot(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), None, time.monotonic())

    def close(self) -> None:
        self._capture.release()
