"""What a depth camera makes of a perfect picture: blur, noise, and holes at edges."""

import functools

import cv2
import numpy as np

from aric_robot.virtual.raytracer import Picture

LIGHT = np.array([-0.3, 0.25, 1.0])

_COLOUR_NOISE, _DEPTH_NOISE = 2.0, 0.0015
_EDGE, _HOLE_SHARE = 0.015, 0.6
_DEPTH_RANGE = (0.07, 4.0)


class Sensor:
    def __init__(self, random: np.random.Generator):
        self._random = random
        self._noise = functools.cache(lambda size: random.standard_normal(4 * size, np.float32))

    def _normal(self, *shape: int) -> np.ndarray:
        """Drawing anew for each frame would take longer than tracing it."""
        size = int(np.prod(shape))
        return self._noise(shape[0] * shape[1])[self._random.integers(shape[0] * shape[1]) :][:size].reshape(shape)

    def rgb(self, picture: Picture) -> np.ndarray:
        blurred = cv2.GaussianBlur(picture.rgb, (3, 3), 0.55)
        return cv2.addWeighted(blurred, 1, self._normal(*blurred.shape), _COLOUR_NOISE, 0, dtype=cv2.CV_8U)

    def millimetres(self, picture: Picture) -> np.ndarray:
        jump = cv2.morphologyEx(picture.depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        holes = (jump > _EDGE) & (np.abs(self._normal(*jump.shape)) < 1.4 * _HOLE_SHARE)
        holes |= (picture.depth < _DEPTH_RANGE[0]) | (picture.depth > _DEPTH_RANGE[1])
        depth = np.where(holes, 0, picture.depth + _DEPTH_NOISE * self._normal(*jump.shape))
        return (1000 * depth + 0.5).astype(np.uint16)
