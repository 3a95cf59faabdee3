"""Draws the goal and a planned push on a camera's frame."""

import cv2
import numpy as np

from aric_jax.sim.pusher import Footprint
from aric_robot.deployment.views import Look

_GOAL = (40, 230, 90)
_PUSH = (30, 140, 255)
_REFUSED = (255, 60, 50)
_TARGET = (255, 255, 255)
_WORKSPACE = (235, 235, 235)
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


class Canvas:
    def __init__(self, look: Look, workspace: np.ndarray, goal_outline: np.ndarray):
        self._sight, self._goal, self._workspace = look.sight, goal_outline, _SQUARE * workspace / 2
        self._contours = cv2.findContours(look.target.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]

    def _line(self, image: np.ndarray, points: np.ndarray, colour: tuple[int, ...], width: int, closed: bool) -> None:
        pixels = np.round(16 * self._sight.pixels(points)).astype(np.int32)
        for shade, extra in (((20, 20, 20), 2), (colour, 0)):
            cv2.polylines(image, [pixels], closed, shade, width + extra * (width > 1), cv2.LINE_AA, 4)

    def frame(self, rgb: np.ndarray, caption: str) -> np.ndarray:
        image = rgb.copy()
        if len(self._goal):
            self._line(image, self._goal, _GOAL, 2, closed=True)
        image[:30] //= 3
        cv2.putText(image, caption, (10, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
        return image

    def look(self, caption: str) -> np.ndarray:
        image = self.frame(self._sight.rgb, caption)
        self._line(image, self._workspace, _WORKSPACE, 1, closed=True)
        cv2.drawContours(image, self._contours, -1, _TARGET, 1, cv2.LINE_AA)
        return image

    def plan(self, caption: str, push: np.ndarray, footprint: Footprint, length: float, refused: bool) -> np.ndarray:
        def placed(points: np.ndarray) -> np.ndarray:
            turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * push[2])
            return np.column_stack([turned.real, turned.imag]) + push[:2]

        image, colour = self.look(caption), _REFUSED if refused else _PUSH
        half = np.array([footprint.behind / 2, footprint.half_width]) + footprint.radius
        arrow = np.array([[0, 0], [length, 0], [length - 0.015, 0.009], [length, 0], [length - 0.015, -0.009]])
        self._line(image, placed(_SQUARE * half - [footprint.behind / 2, 0]), colour, 2, closed=True)
        self._line(image, placed(arrow), colour, 2, closed=False)
        return image
