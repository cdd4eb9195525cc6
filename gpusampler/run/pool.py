"""Chains on this machine: in threads, and in child processes too if the threads mostly wait for the GIL.

The children are loky's, since `multiprocessing` would run the user's script again or fork a threaded process.
"""

import multiprocessing
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.core.protocols import Arrays, Backend, Model
from gpusampler.core.settings import Settings
from gpusampler.families.registry import family_of
from gpusampler.run import child
from gpusampler.run.batches import Batch, BatchResult, batches_of
from gpusampler.run.executor import Work
from gpusampler.run.loop import Loop, threads_each

SETTLING_ITERATIONS = 16  # these load or compile the kernels, which says nothing about the rest
WATCH_SECONDS = 0.75  # longer than a block, so that a commit or a check does not decide
BUSY_ENOUGH = 0.8  # of the allowed cores; above it, a child could gain at most a quarter
MOST_INPUT_BYTES = 1 << 25  # each child has a copy; larger fits spend their time in kernels anyway


@dataclass(frozen=True)
class LocalExecutor:
    backend: Backend

    @property
    def device(self) -> str:
        return self.backend.name

    @contextmanager
    def loop(self, work: Work, threads: int) -> Iterator[Loop]:
        pool = Pool(work, self.backend, threads)
        batches = [
            _Pooled(pool, Batch(work.model, self.backend, work.settings, chains, work.warmup))
            for chains in batches_of(work.settings)
        ]
        # The children end first, so that the loop does not wait for them.
        with closing(Loop(batches, threads)) as loop, closing(pool):
            yield loop


class CoreWatch:
    """Tells whether this process leaves its cores idle."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._first_iteration: int | None = None
        self._since: tuple[float, float] | None = None

    def idle(self, iteration: int) -> bool:
        if self._first_iteration is None:
            self._first_iteration = iteration
        if iteration < self._first_iteration + SETTLING_ITERATIONS:
            return False
        now = time.monotonic(), time.process_time()
        self._since = self._since or now
        elapsed, worked = now[0] - self._since[0], now[1] - self._since[1]
        if elapsed < WATCH_SECONDS:
            return False
        self._since = now
        return worked <= BUSY_ENOUGH * self._cores * elapsed


def children_wanted(work: Work, backend: Backend, threads: int) -> int:
    """One thread always works in this process."""
    batches = len(batches_of(work.settings))
    large = sum(values.nbytes for values in work.inputs.values()) > MOST_INPUT_BYTES
    # Two batches already take turns on a GPU, and kernels of different processes never run together.
    overlapping = backend.name == "cuda" and batches == 2
    if large or overlapping or multiprocessing.current_process().daemon:  # a daemon may have no children
        return 0
    return min(threads, batches, backend.most_processes) - 1


class _Child(NamedTuple):
    executor: Any  # of one process, so that we know when it has loaded, and its death harms no other
    rehearsal: Future[BatchResult]


class Pool:
    """Gives a stretch of iterations to an idle child if there is one, and otherwise runs it here.

    What fails in a child is run again here. It then raises its own error, or the child's is a warning.
    """

    def __init__(self, work: Work, backend: Backend, threads: int) -> None:
        each = threads_each(threads, len(batches_of(work.settings)))
        build = family_of(work.settings.model).build
        self._runner = _Runner(build, work.inputs, work.settings, work.warmup, backend, each)
        self._wanted, self._watch = children_wanted(work, backend, threads), CoreWatch(threads)
        self._idle: SimpleQueue[_Child] = SimpleQueue()
        self._lock, self._cleanup, self._closed = threading.Lock(), ExitStack(), False

    def advance(
        self, batch: Batch, state: Arrays, iterations: range, pause: Callable[[], None]
    ) -> BatchResult:
        pause()
        failure = None
        try:
            with self._lock:
                if self._wanted and self._watch.idle(iterations.start):
                    self._start(batch.chains, state, iterations[:1])
            idle = self._idle.get_nowait()
            idle.rehearsal.result()
            result = idle.executor.submit(child.call, batch.chains, state, iterations).result()
            self._idle.put(idle)
            return result
        except Empty:
            pass
        except Exception as error:
            failure = " ".join(f"{type(error).__name__}: {error}".split())
        result = batch.advance(state, iterations, pause)
        if failure and not self._closed:
            message = f"a child process failed, and the run goes on without it ({failure})"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return result

    def close(self) -> None:
        with self._lock:
            self._wanted, self._closed = 0, True
        self._cleanup.close()

    def _start(self, *rehearsal: object) -> None:
        """A child is idle only once a rehearsal has loaded its kernels. The run goes on meanwhile."""
        import loky  # here, as most runs are over too soon to need it

        count, self._wanted = self._wanted, 0
        lifeline, _ = map(self._cleanup.enter_context, multiprocessing.Pipe(duplex=False))
        given = lifeline, pickle.dumps(self._runner, pickle.HIGHEST_PROTOCOL)
        for _ in range(count):
            executor = loky.ProcessPoolExecutor(
                1,
                context=loky.backend.get_context("loky"),
                initializer=child.begin,
                initargs=given,
                env={"PYTHONSAFEPATH": "1"},  # or a file in the user's folder could pass for a module
            )
            self._cleanup.callback(executor.shutdown, kill_workers=True)
            executor.submit(child.call, *rehearsal).add_done_callback(
                lambda done, executor=executor: self._idle.put(_Child(executor, done))
            )


@dataclass(frozen=True)
class _Pooled:
    pool: Pool
    batch: Batch

    def advance(self, state: Arrays, iterations: range, pause: Callable[[], None]) -> BatchResult:
        return self.pool.advance(self.batch, state, iterations, pause)


@dataclass
class _Runner:
    """Runs any batch of a fit, in a child."""

    build: Callable[[Arrays, Settings], Model]
    inputs: Arrays
    settings: Settings
    warmup: int
    backend: Backend
    threads: int
    batches: dict[range, Batch] = field(default_factory=dict)

    @cached_property
    def model(self) -> Model:
        threadpool_limits(1)  # for the child's life
        return self.build(self.inputs, self.settings)

    def __call__(self, chains: range, state: Arrays, iterations: range) -> BatchResult:
        if chains not in self.batches:
            self.batches[chains] = Batch(self.model, self.backend, self.settings, chains, self.warmup)
        with kernel_threads(self.threads):
            return self.batches[chains].advance(state, iterations)
