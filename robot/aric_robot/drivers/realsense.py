"""Intel RealSense cameras, through pyrealsense2."""

import numpy as np
import pyrealsense2 as rs

from aric_jax.formats.camera import Camera, Intrinsics
from aric_robot.drivers.frames import FRAME_TIMEOUT, WARM_UP_FRAMES, fresh
from aric_robot.drivers.interfaces import Lens, Shot
from aric_robot.faults import RobotFault

_RESOLUTION, _RATE = (640, 480), 30
_FISHEYES = (rs.distortion.ftheta, rs.distortion.kannala_brandt4)


def plugged_in() -> dict[str, str]:
    """Returns each camera's model by its serial number."""
    devices = rs.context().query_devices()
    return {device.get_info(rs.camera_info.serial_number): device.get_info(rs.camera_info.name) for device in devices}


class RealSense:
    def __init__(self, camera: Camera, resolution: tuple[int, int] | None):
        config, serials = rs.config(), list(plugged_in())
        matches = [serial for serial in serials if camera.device is None or serial == str(camera.device)]
        if len(matches) != 1:
            raise RobotFault(f"`device` must be one serial number, in quotes, of those plugged in: {serials}")
        config.enable_device(matches[0])
        config.enable_stream(rs.stream.color, *(resolution or _RESOLUTION), rs.format.rgb8, _RATE)
        if camera.depth:
            config.enable_stream(rs.stream.depth, rs.format.z16)
        self._pipeline, self._align = rs.pipeline(), rs.align(rs.stream.color) if camera.depth else None
        lens = self._pipeline.start(config).get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics()
        # librealsense projects by the forward formula for all three of its Brown-Conrady models, the "inverse" one too.
        matrix = np.array([[lens.fx, 0, lens.ppx], [0, lens.fy, lens.ppy], [0, 0, 1]])
        intrinsics = Intrinsics.from_opencv(matrix, lens.width, lens.height)
        self.factory_lens = None if lens.model in _FISHEYES else Lens(intrinsics, tuple(lens.coeffs))
        for _ in range(WARM_UP_FRAMES):
            self._next()

    def _next(self) -> rs.composite_frame:
        return self._pipeline.wait_for_frames(int(1000 * FRAME_TIMEOUT))

    def read(self) -> Shot:
        frames, depth = fresh(self._next), None
        if self._align:
            frames = self._align.process(frames)
            counts = frames.get_depth_frame()
            depth = np.asarray(counts.get_data(), np.float32) * np.float32(counts.get_units())
        colour = frames.get_color_frame()
        return Shot(np.array(colour.get_data()), depth, colour.get_timestamp() / 1000)

    def close(self) -> None:
        self._pipeline.stop()
