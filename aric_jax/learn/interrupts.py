"""Lets training reach a checkpoint before it is stopped."""

import contextlib
import logging
import signal
import threading
from collections.abc import Iterator

_log = logging.getLogger(__name__)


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
