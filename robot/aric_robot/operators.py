"""The person beside the cell, and the script that stands in for one in a virtual cell."""

import sys
from typing import Any, Protocol

import numpy as np

from aric_jax.formats.errors import InputError
from aric_robot.faults import RobotFault
from aric_robot.virtual.client import VirtualCell


class Operator(Protocol):
    def confirm(self, question: str) -> bool: ...

    def request(self, instruction: str, action: str, **details: Any) -> None:
        """Returns once the instruction has been carried out. A script acts on `action` and `details` instead."""

    def point(self, question: str, flag: str, picture: np.ndarray, camera: str) -> np.ndarray:
        """Returns the column and row of what the operator means, in a camera's picture. `flag` is the way without."""


class Console:
    """Asks on standard error, and reads standard input. No answer means no."""

    def confirm(self, question: str) -> bool:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def request(self, instruction: str, action: str, **details: Any) -> None:
        print(f"{instruction} Then step back, and press Enter. ", end="", file=sys.stderr, flush=True)
        if not sys.stdin.readline():
            raise RobotFault("standard input has ended, so nobody is there to ask.")

    def point(self, question: str, flag: str, picture: np.ndarray, camera: str) -> np.ndarray:
        import matplotlib.pyplot as plt  # slow to load

        figure = plt.figure(camera)
        try:
            if figure.canvas.required_interactive_framework is None:
                raise InputError(f"there is no screen on which to click. Pass {flag}.")
            plt.imshow(picture)
            plt.title(question)
            plt.axis("off")
            if not (clicks := figure.ginput(timeout=0)):
                raise RobotFault("the window was closed without a click.")
            return np.array(clicks[0])
        finally:
            plt.close(figure)


class Scripted:
    def __init__(self, cell: VirtualCell):
        self._cell = cell

    def confirm(self, question: str) -> bool:
        return True

    def request(self, instruction: str, action: str, **details: Any) -> None:
        self._cell.call(action, **details)

    def point(self, question: str, flag: str, picture: np.ndarray, camera: str) -> np.ndarray:
        return np.array(self._cell.call("point", at=flag.split("=")[0].lstrip("-"), camera=camera))
