"""Threads for CPU kernels, which release the GIL."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")

_threads: ContextVar[int] = ContextVar("kernel_threads", default=1)


def available_threads() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def kernel_threads(count: int) -> Iterator[None]:
    """Let kernels that this thread calls use `count` threads."""
    token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(available_threads(), thread_name_prefix="kernel")


def run_split(work: Callable[[int, int], Result], parts: int) -> list[Result]:
    """Call `work(first, stop)` on ranges that cover range(parts), one range a thread.

    Where each part writes an output of its own, the result does not depend on the number of threads.
    """
    threads = max(1, min(_threads.get(), parts))
    edges = [parts * index // threads for index in range(threads + 1)]
    others = [_pool(os.getpid()).submit(work, edges[index], edges[index + 1]) for index in range(1, threads)]
    return [work(edges[0], edges[1]), *(other.result() for other in others)]
