"""The run loop: batches advance in threads, and come out in blocks. It knows no storage."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.core.protocols import Arrays
from gpusampler.run.batches import BatchResult

BLOCK_SECONDS = 0.5  # about the most work that a stop or a kill can cost
POLL_SECONDS = 0.05  # so that Ctrl-C seems immediate
_BLOCK_BYTES = 1 << 23  # of draws held in memory, however fast they come
_GROWTH = 4  # from one block's length to the next, as a short block times the sampler poorly
_BLOCKS_AHEAD = 2  # so that no thread waits for the slowest batch, the disk or a check


class Advancing(Protocol):
    """A batch of chains, here or on another machine."""

    def advance(self, state: Arrays, iterations: range, pause: Callable[[], None]) -> BatchResult: ...


@dataclass(frozen=True)
class Block:
    """Every batch after the same iterations."""

    iterations: range
    results: list[BatchResult]


def threads_each(threads: int, batches: int) -> int:
    """The threads that one batch's kernels may use."""
    return max(1, threads // batches)


class Loop:
    """Advances batches concurrently. The draws do not depend on the threads or on where blocks end."""

    def __init__(self, batches: Sequence[Advancing], threads: int) -> None:
        self._batches = batches
        self._kernel_threads = threads_each(threads, len(batches))
        self._pool = ThreadPoolExecutor(min(threads, len(batches)), thread_name_prefix="gpusampler")
        self._unpaused = threading.Event()
        self._unpaused.set()
        self._cancelled = False

    def blocks(
        self,
        states: Sequence[Arrays],
        first: int,
        boundary: Callable[[int], int],
        stopped: Callable[[], bool],
    ) -> Iterator[Block]:
        """Run from iteration `first` until `stopped()`.

        No block that starts at iteration i goes past `boundary(i)`, and the run ends where that is below i.
        """
        latest: list[Future[BatchResult]] = [Future() for _ in states]
        for future, state in zip(latest, states, strict=True):
            future.set_result(BatchResult(state, {}))
        pending: deque[tuple[range, list[Future[BatchResult]]]] = deque()
        length, clock = 1, time.monotonic()

        def plan() -> None:
            nonlocal first, latest
            while (
                len(pending) < _BLOCKS_AHEAD and (last := min(first + length - 1, boundary(first))) >= first
            ):
                iterations = range(first, last + 1)
                latest = [
                    self._follow(previous, batch, iterations)
                    for batch, previous in zip(self._batches, latest, strict=True)
                ]
                pending.append((iterations, latest))
                first = last + 1

        plan()
        while pending and not stopped():
            iterations, futures = pending[0]
            if wait(futures, POLL_SECONDS).not_done:
                continue
            pending.popleft()
            results = [future.result() for future in futures]
            seconds, clock = time.monotonic() - clock, time.monotonic()
            size = sum(values.nbytes for result in results for values in result.draws.values())
            share = min(BLOCK_SECONDS / max(seconds, 1e-6), _BLOCK_BYTES / max(size, 1))
            length = max(1, min(int(len(iterations) * share), _GROWTH * length))
            plan()
            yield Block(iterations, results)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold the batches between iterations, to free the cores."""
        self._unpaused.clear()
        try:
            yield
        finally:
            self._unpaused.set()

    def cancel(self) -> None:
        """Drop the work in hand, without waiting for it."""
        self._cancelled = True

    def close(self) -> None:
        self.cancel()
        self._pool.shutdown(cancel_futures=True)

    def _pause(self) -> None:
        self._unpaused.wait()
        if self._cancelled:
            raise CancelledError

    def _follow(
        self, previous: Future[BatchResult], batch: Advancing, iterations: range
    ) -> Future[BatchResult]:
        """The batch's next result. It is queued when the previous one ends, so that no thread waits."""
        result: Future[BatchResult] = Future()

        def advance(ended: Future[BatchResult]) -> None:
            try:
                with kernel_threads(self._kernel_threads):
                    result.set_result(batch.advance(ended.result().state, iterations, self._pause))
            except BaseException as error:
                result.set_exception(error)

        # Naming `previous` here would make a cycle that holds its draws.
        def queue(ended: Future[BatchResult]) -> None:
            with suppress(RuntimeError):  # the loop has been closed
                self._pool.submit(advance, ended)

        previous.add_done_callback(queue)
        return result
