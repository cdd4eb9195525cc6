"""For a command that looks at the same results in several ways, and should read them only once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Value = TypeVar("Value")

_kept: ContextVar[dict[Hashable, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def reading_once() -> Iterator[None]:
    """Within this, `once` remembers."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def once(key: Hashable, read: Callable[[], Value]) -> Value:
    if (kept := _kept.get()) is None:
        return read()
    if key not in kept:
        kept[key] = read()
    return kept[key]
