"""What a demonstration is steered with: a keyboard or a gamepad, or a virtual cell's script."""

import os
from typing import Literal, NamedTuple, Protocol

import numpy as np

from aric_jax.formats.errors import InputError
from aric_robot.servoing import Sample, Servo
from aric_robot.virtual.client import VirtualCell

HELP = (
    "W A S D: move along the table. R F: up, down. Q E: turn. Arrows: tilt. Shift: slowly. Space: close or open.\n"
    "Enter: keep the episode. Backspace: discard it. Esc: stop.\n"
    "Gamepad: left stick moves, right stick lifts and turns, pad tilts. A: close or open. Start: keep. Back: discard."
)

_KEYS = (("d", "a"), ("w", "s"), ("r", "f"), ("q", "e"), ("left", "right"), ("up", "down"))
_DEAD_ZONE, _SLOWLY = 0.15, 0.3

Verdict = Literal["keep", "discard", "stop"]


class Wish(NamedTuple):
    hand: np.ndarray
    closed: bool
    verdict: Verdict | None = None


class Device(Protocol):
    def poll(self, servo: Servo, sample: Sample) -> Wish: ...

    def begin(self) -> None:
        """Forgets all that was pressed before."""

    def close(self) -> None: ...


class Script:
    def __init__(self, cell: VirtualCell):
        self._cell = cell

    def poll(self, servo: Servo, sample: Sample) -> Wish:
        if (wish := self._cell.call("demonstrate")) is None:
            return Wish(servo.target, servo.closed, "keep" if self._cell.score() else "discard")
        return Wish(servo.to_hand(np.array(wish[0])), wish[1])

    def begin(self) -> None:
        pass

    def close(self) -> None:
        pass


class Window:
    """Shows the scene camera. The hand moves only while a key is down in it, or a stick is pushed."""

    def __init__(self) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame
        from pygame._sdl2 import controller

        self._pygame, self._controller = pygame, controller
        try:
            pygame.display.init()
            if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
                raise pygame.error("no display")
            controller.init()
        except pygame.error as error:
            raise InputError(f"this --operator takes its keys from a window, and none can be opened: {error}") from None
        pygame.display.set_caption("aric record")
        pygame.display.set_mode((640, 480))
        self._pads: list[object] = []
        self._down: set[str] = set()
        self._sticks, self._closed = np.zeros(6), False

    def begin(self) -> None:
        self._events()
        self._down, self._sticks, self._closed = set(), np.zeros(6), False

    def _events(self) -> list[str]:
        """Returns the names of what has just been pressed."""
        pygame, pressed = self._pygame, []
        buttons = {"A": "space", "START": "return", "BACK": "backspace"}
        buttons |= {f"DPAD_{name.upper()}": name for name in ("left", "right", "up", "down")}
        names = {getattr(pygame, f"CONTROLLER_BUTTON_{button}"): key for button, key in buttons.items()}
        for event in pygame.event.get():
            is_key = event.type in (pygame.KEYDOWN, pygame.KEYUP)
            if is_key or event.type in (pygame.CONTROLLERBUTTONDOWN, pygame.CONTROLLERBUTTONUP):
                name = pygame.key.name(event.key) if is_key else names.get(event.button, "")
                self._down.discard(name)
                if event.type in (pygame.KEYDOWN, pygame.CONTROLLERBUTTONDOWN):
                    self._down.add(name)
                    pressed.append(name)
            elif event.type == pygame.CONTROLLERAXISMOTION:
                self._sticks[event.axis] = event.value / 32768
            elif event.type == pygame.CONTROLLERDEVICEADDED:
                self._pads.append(self._controller.Controller(event.device_index))
            elif event.type in (pygame.WINDOWFOCUSLOST, pygame.CONTROLLERDEVICEREMOVED):
                self._down, self._sticks = set(), np.zeros(6)
            elif event.type == pygame.QUIT:
                pressed.append("escape")
        return pressed

    def poll(self, servo: Servo, sample: Sample) -> Wish:
        pygame, pressed = self._pygame, self._events()
        if screen := pygame.display.get_surface():
            picture = pygame.surfarray.make_surface(sample.shot.rgb.swapaxes(0, 1))
            screen.blit(pygame.transform.scale(picture, picture.get_rect().fit(screen.get_rect()).size), (0, 0))
            pygame.display.flip()
        self._closed ^= pressed.count("space") % 2 == 1
        sticks = np.sign(self._sticks) * (np.abs(self._sticks) - _DEAD_ZONE).clip(0) / (1 - _DEAD_ZONE)
        rates = np.array([(more in self._down) - (less in self._down) for more, less in _KEYS], float)
        rates[:4] += sticks[[0, 1, 3, 2]] * [1, -1, -1, -1]
        # Right and forwards are as the camera sees them.
        right = servo.lab.cell.table_from_scene[:2, 0]
        rates[:2] = rates[:2] @ np.array([right, [-right[1], right[0]]]) / np.linalg.norm(right)
        rates *= _SLOWLY if self._down & {"left shift", "right shift"} else 1
        verdicts: dict[str, Verdict] = {"escape": "stop", "backspace": "discard", "return": "keep"}
        verdict = next((word for key, word in verdicts.items() if key in pressed), None)
        return Wish(servo.target + rates.clip(-1, 1) * servo.hand.scale, self._closed, verdict)

    def close(self) -> None:
        self._pygame.quit()
