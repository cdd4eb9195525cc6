"""Ctrl-C and SIGTERM as a request to save and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Give a function that tells whether a stop was asked for.

    SIGTERM is delivered again on leaving, since it is meant for the whole program and not for one fit.
    """
    received: set[int] = set()
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not None:  # None is a handler that Python could not put back
                previous[number] = signal.signal(number, lambda number, _: received.add(number))
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if signal.SIGTERM in received:
        signal.raise_signal(signal.SIGTERM)
