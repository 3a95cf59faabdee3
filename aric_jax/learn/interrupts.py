"""Signals to stop: none is lost, and training reaches a checkpoint first."""

import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

_AGAIN_SECONDS = 0.05

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def signals_kept() -> Iterator[None]:
    """Sends a signal again if its exception was dropped, as Python does in JAX's callback of the garbage collector."""
    previous = sys.unraisablehook

    def dropped(event: Any) -> None:
        if not isinstance(event.exc_value, KeyboardInterrupt | SystemExit):
            return previous(event)
        number = signal.SIGINT if isinstance(event.exc_value, KeyboardInterrupt) else signal.SIGTERM
        threading.Timer(_AGAIN_SECONDS, os.kill, (os.getpid(), number)).start()

    sys.unraisablehook = dropped
    try:
        yield
    finally:
        sys.unraisablehook = previous


@contextlib.contextmanager
def signals_held() -> Iterator[threading.Event]:
    """Holds back the first SIGTERM or SIGINT until the block ends, and tells the block of it."""
    interrupted, held = threading.Event(), []
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()

    def hold(number: int, _: object) -> None:
        held.append(number)
        interrupted.set()

    previous = {number: signal.signal(number, hold) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if held:
        _log.warning("Stopped with a checkpoint. Run the same command again to resume.")
        signal.raise_signal(held[0])
