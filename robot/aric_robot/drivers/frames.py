"""Gets a fresh frame out of a camera library that queues old ones."""

import time
from collections.abc import Callable
from typing import TypeVar

from aric_robot.faults import RobotFault

WARM_UP_FRAMES = 30
"""Auto-exposure settles over these."""
FRAME_TIMEOUT = 3.0

_LATENCY = 0.12  # from exposure to delivery, at most
_WAITED = 0.003

Frame = TypeVar("Frame")


def fresh(next_frame: Callable[[], Frame]) -> Frame:
    """Returns the first frame that had to be waited for, and so was in no queue, once a camera's latency has passed."""
    start = time.monotonic()
    while (asked := time.monotonic()) < start + FRAME_TIMEOUT:
        frame, now = next_frame(), time.monotonic()
        if now - asked > _WAITED and now - start > _LATENCY:
            return frame
    raise RobotFault("it only ever gives queued frames, so their age is unknown")
