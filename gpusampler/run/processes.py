"""Child processes for runs whose threads spend their time waiting for the GIL.

A leg depends only on its arguments, so it gives the same draws anywhere. The run goes on in threads while the
children start, and a leg that fails in a child is run again here, where it succeeds or raises its own error.
`multiprocessing` is not used, as it would import the user's script again or fork a threaded process.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import IO, Any

from threadpoolctl import threadpool_limits

from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.core.protocols import Arrays, Backend, Model
from gpusampler.core.settings import Settings
from gpusampler.run.batches import Batch, BatchResult

SETTLING_ITERATIONS = 16  # these load or compile the kernels, which says nothing about the rest
WATCH_SECONDS = 0.75
BUSY_ENOUGH = 0.8  # the share of the allowed cores above which threads alone will do
MOST_INPUT_BYTES = 1 << 25  # each child has a copy; larger fits spend their time in kernels anyway

_LOST = (OSError, EOFError, ValueError, pickle.PickleError)


@dataclass(frozen=True)
class Recipe:
    """What a child needs in order to run any batch."""

    build: Callable[[Arrays, Settings], Model]
    inputs: Arrays
    settings: Settings
    backend: Backend
    warmup: int
    kernel_threads: int


class Children:
    """Lends each leg an idle child, if there is one. One thread always works in this process."""

    def __init__(self, recipe: Recipe, batches: Sequence[Batch], threads: int) -> None:
        self.batches = [_Lent(self, batch) for batch in batches]
        self._recipe, self._threads = recipe, threads
        small = sum(values.nbytes for values in recipe.inputs.values()) <= MOST_INPUT_BYTES
        # Two batches already take turns on a GPU, and kernels of different processes never run together.
        overlapping = recipe.backend.name == "cuda" and len(batches) == 2
        processes = min(threads, len(batches), recipe.backend.most_processes)
        self._wanted = processes - 1 if small and not overlapping else 0
        self._lock = threading.Lock()
        self._first_iteration: int | None = None
        self._watch: tuple[float, float] | None = None
        self._processes: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def advance(
        self, batch: Batch, state: Arrays, iterations: range, pause: Callable[[], None]
    ) -> BatchResult:
        pause()
        with self._lock:
            if self._wanted and self._cores_are_idle(iterations.start):
                self._start((batch.chains, state, iterations[:1]))
        with suppress(Empty, *_LOST):
            child = self._idle.get_nowait()
            leg = _ask(child, (batch.chains, state, iterations))
            self._idle.put(child)
            return leg
        return batch.advance(state, iterations, pause)

    def close(self) -> None:
        with self._lock:
            self._wanted = 0
        for child in self._processes:
            child.kill()
        for child in self._processes:
            with suppress(OSError), child:  # closes the pipes, and waits
                pass

    def _cores_are_idle(self, iteration: int) -> bool:
        if self._first_iteration is None:
            self._first_iteration = iteration
        if iteration < self._first_iteration + SETTLING_ITERATIONS:
            return False
        now = time.monotonic(), time.process_time()
        self._watch = self._watch or now
        elapsed, worked = now[0] - self._watch[0], now[1] - self._watch[1]
        if elapsed < WATCH_SECONDS:
            return False
        self._watch = now
        return worked <= BUSY_ENOUGH * self._threads * elapsed

    def _start(self, rehearsal: object) -> None:
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        count, self._wanted = self._wanted, 0
        with suppress(OSError):
            for _ in range(count):
                child = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=environment,
                )
                self._processes.append(child)
                threading.Thread(target=self._prepare, args=(child, rehearsal), daemon=True).start()

    def _prepare(self, child: "subprocess.Popen[bytes]", rehearsal: object) -> None:
        """A child gets real work only once it has loaded its kernels."""
        with suppress(*_LOST):
            _send(child.stdin, self._recipe)
            _ask(child, rehearsal)
            self._idle.put(child)


@dataclass(frozen=True)
class _Lent:
    children: Children
    batch: Batch

    def advance(self, state: Arrays, iterations: range, pause: Callable[[], None]) -> BatchResult:
        return self.children.advance(self.batch, state, iterations, pause)


def _send(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe is not None
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def _ask(child: "subprocess.Popen[bytes]", request: object) -> Any:
    assert child.stdout is not None
    _send(child.stdin, request)
    return pickle.load(child.stdout)


def serve() -> None:
    """A child's life. It ends at any error, which includes the end of its parent."""
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    recipe: Recipe = pickle.load(requests)
    batches: dict[range, Batch] = {}
    with threadpool_limits(1), kernel_threads(recipe.kernel_threads):
        model = recipe.build(recipe.inputs, recipe.settings)
        while True:
            chains, state, iterations = pickle.load(requests)
            if chains not in batches:
                batches[chains] = Batch(model, recipe.backend, recipe.settings, chains, recipe.warmup)
            _send(replies, batches[chains].advance(state, iterations))
