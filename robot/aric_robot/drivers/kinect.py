"""The Azure Kinect, through pyk4a."""

from typing import Any

import numpy as np
import pyk4a

from aric_jax.formats.camera import Camera, Intrinsics
from aric_robot.drivers.frames import FRAME_TIMEOUT, WARM_UP_FRAMES, fresh
from aric_robot.drivers.interfaces import Lens, Shot
from aric_robot.faults import RobotFault

_RESOLUTIONS = {
    (1280, 720): "RES_720P",
    (1920, 1080): "RES_1080P",
    (2560, 1440): "RES_1440P",
    (2048, 1536): "RES_1536P",
}


def plugged_in() -> dict[str, int]:
    """Returns each camera's index by its serial number. One that is in use cannot be asked, and is left out."""
    found = {}
    for index in range(pyk4a.connected_device_count()):
        device = pyk4a.PyK4A(device_id=index)
        try:
            device.open()
        except pyk4a.K4AException:
            continue
        found[device.serial] = index
        device.close()
    return found


class Kinect:
    def __init__(self, camera: Camera, resolution: tuple[int, int] | None):
        size, serials = resolution or (1280, 720), plugged_in()
        if size not in _RESOLUTIONS:
            raise RobotFault(f"its resolution must be one of {list(_RESOLUTIONS)}")
        matches = [index for serial, index in serials.items() if camera.device is None or serial == str(camera.device)]
        if len(matches) != 1:
            raise RobotFault(f"`device` must be one serial number, in quotes, of those that are free: {list(serials)}")
        # The narrow mode is the more exact, but sees nothing within 0.5 m. The wide one sees from 0.25 m.
        mode = "OFF" if not camera.depth else "NFOV_UNBINNED" if camera.mount == "fixed" else "WFOV_2X2BINNED"
        config = pyk4a.Config(
            color_resolution=pyk4a.ColorResolution[_RESOLUTIONS[size]],
            color_format=pyk4a.ImageFormat.COLOR_BGRA32,
            depth_mode=pyk4a.DepthMode[mode],
            synchronized_images_only=camera.depth,
        )
        self._device, self._depth = pyk4a.PyK4A(config, device_id=matches[0]), camera.depth
        self._device.start()
        calibration, colour = self._device.calibration, pyk4a.CalibrationType.COLOR
        intrinsics = Intrinsics.from_opencv(calibration.get_camera_matrix(colour), *size)
        self.factory_lens = Lens(intrinsics, tuple(calibration.get_distortion_coefficients(colour).tolist()))
        for _ in range(WARM_UP_FRAMES):
            self._next()

    def _next(self) -> Any:
        try:
            return self._device.get_capture(int(1000 * FRAME_TIMEOUT))
        except (pyk4a.K4AException, pyk4a.K4ATimeoutException) as error:
            raise RobotFault(f"it gives no frame ({error!r})") from None

    def read(self) -> Shot:
        capture = fresh(self._next)
        depth = capture.transformed_depth * np.float32(0.001) if self._depth else None
        return Shot(np.ascontiguousarray(capture.color[..., 2::-1]), depth, capture.color_timestamp_usec / 1e6)

    def close(self) -> None:
        self._device.stop()
