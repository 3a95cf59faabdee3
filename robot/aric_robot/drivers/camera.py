"""A camera of a cell, whatever its driver: fresh frames, without distortion."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from types import ModuleType

import cv2
import numpy as np

from aric_jax.formats.camera import Camera
from aric_jax.formats.errors import InputError, require_extra
from aric_robot.drivers.interfaces import CameraDriver, Lens, Shot
from aric_robot.drivers.opencv import OpenCvCamera
from aric_robot.faults import RobotFault
from aric_robot.virtual.client import VirtualCamera

_LIBRARIES = {"realsense": "pyrealsense2", "kinect": "pyk4a"}


def vendor_driver(name: str) -> ModuleType:
    require_extra(name, _LIBRARIES[name])
    try:
        return importlib.import_module(f"aric_robot.drivers.{name}")
    except ImportError as error:
        raise InputError(f"{_LIBRARIES[name]} is installed, but lacks a system library: {error}") from None


def _open_driver(name: str, camera: Camera, robot_address: str | None) -> CameraDriver:
    resolution = camera.resolution or (camera.intrinsics and (camera.intrinsics.w, camera.intrinsics.h)) or None
    match camera.driver:
        case "realsense":
            return vendor_driver("realsense").RealSense(camera, resolution)
        case "kinect":
            return vendor_driver("kinect").Kinect(camera, resolution)
        case "opencv":
            return OpenCvCamera(camera, resolution)
        case "virtual" if robot_address:
            return VirtualCamera(robot_address, name, camera.depth)
        case "virtual":
            raise InputError(f"camera '{name}' is virtual, so robot.address must be too.")
    raise InputError(f"camera '{name}' needs a `driver` in the cell file: realsense, kinect or opencv.")


class Eye:
    def __init__(self, name: str, camera: Camera, robot_address: str | None):
        self.name, self.camera = name, camera
        self._last: Shot | None = None
        with self._blamed():
            self._driver = _open_driver(name, camera, robot_address)
        self.factory_lens = self._driver.factory_lens

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (RobotFault, RuntimeError, OSError) as error:
            raise RobotFault(f"camera '{self.name}': {str(error).rstrip('.')}.") from None

    @property
    def lens(self) -> Lens | None:
        """The cell file's, or else the maker's."""
        own, factory = self.camera.intrinsics, self.factory_lens
        if own is None:
            return factory
        return Lens(own, self.camera.distortion or (factory.distortion if factory else ()))

    def raw(self) -> Shot:
        """Returns a fresh frame as the device gave it."""
        with self._blamed():
            shot, last = self._driver.read(), self._last
            # Sensor noise makes any two true exposures differ.
            if last and (shot.stamp == last.stamp or np.array_equal(shot.rgb, last.rgb)):
                raise RobotFault("it is frozen, and gave the same frame twice")
        self._last = shot
        return shot

    def read(self) -> Shot:
        """Returns a fresh frame that obeys the pinhole model of `lens.intrinsics`."""
        shot, lens = self.raw(), self.lens
        if lens and shot.rgb.shape[:2] != (lens.intrinsics.h, lens.intrinsics.w):
            raise RobotFault(
                f"camera '{self.name}' gives {shot.rgb.shape[1]}x{shot.rgb.shape[0]} frames, but was calibrated at "
                f"{lens.intrinsics.w}x{lens.intrinsics.h}. Calibrate it again."
            )
        return undistorted(shot, lens) if lens else shot

    def close(self) -> None:
        self._driver.close()


@functools.lru_cache(maxsize=8)
def _sources(lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    matrix, size = lens.intrinsics.opencv, (lens.intrinsics.w, lens.intrinsics.h)
    return cv2.initUndistortRectifyMap(matrix, np.array(lens.distortion), None, matrix, size, cv2.CV_32FC1)


def undistorted(shot: Shot, lens: Lens) -> Shot:
    if not any(lens.distortion):
        return shot
    # Blending depths would invent surfaces across edges.
    depth = None if shot.depth is None else cv2.remap(shot.depth, *_sources(lens), cv2.INTER_NEAREST)
    return Shot(cv2.remap(shot.rgb, *_sources(lens), cv2.INTER_LINEAR), depth, shot.stamp)
