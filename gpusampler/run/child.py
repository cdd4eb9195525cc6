"""The start of a child process. This imports little, so that the child is soon deaf to Ctrl-C."""

import os
import pickle
import signal
import threading
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

_pickled = b""


def begin(lifeline: Connection, pickled: bytes) -> None:
    """The parent holds the other end of `lifeline`, which closes however it dies."""
    global _pickled
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal signals all; the parent saves, then ends us
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()
    _pickled = pickled


def call(*arguments: Any) -> Any:
    """Call the object that this child was given."""
    return _resident()(*arguments)


@cache
def _resident() -> Any:
    return pickle.loads(_pickled)


def _end_with(lifeline: Connection) -> None:
    try:
        lifeline.poll(None)
    finally:
        os._exit(1)
