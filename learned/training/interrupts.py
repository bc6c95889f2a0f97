"""Deferring Ctrl-C until the training state is consistent."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first SIGINT sets instead of raising. A second SIGINT goes to the previous handler.

    Outside the main thread, or if SIGINT is ignored, the event is never set.
    """
    interrupted = threading.Event()
    previous_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous_handler):
        yield interrupted
        return

    def handle_interrupt(signal_number: int, frame: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous_handler)

    signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)
