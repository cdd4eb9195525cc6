"""One fit's batches of chains, spread over Dask workers."""

import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from gpusampler.backends.select import select_backend
from gpusampler.core.errors import InputError, SamplingError
from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.run.batches import Batch, BatchResult, batches_of
from gpusampler.run.executor import Work
from gpusampler.run.launch import build_model
from gpusampler.run.loop import POLL_SECONDS, Loop
from gpusampler.run.supervision import Controls

try:
    import dask as dask
    import distributed
except ModuleNotFoundError as error:
    raise InputError("this needs Dask: install gpusampler with its `dask` extra") from error

CONNECT_SECONDS = 10  # a live scheduler answers at once, and Dask would wait 30 s for a mistyped address

_resident: dict[str, dict[range, Batch]] = {}  # on a worker: the batches that it has run, by fit


@contextmanager
def connected(scheduler: "str | distributed.Client") -> Iterator[distributed.Client]:
    """A client for an address. A client that is given stays open."""
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield client


@dataclass(frozen=True)
class _Task:
    """All that a worker needs, besides the inputs, to run any batch of a fit."""

    fit: str
    settings: Settings
    warmup: int
    device: str


class DaskExecutor:
    """Chains on a cluster. All workers use the device that the first one chooses."""

    def __init__(self, client: distributed.Client, device: str, controls: Controls) -> None:
        self._client, self._observer = client, controls.observer
        if not client.nthreads():
            self._observer.remark("Waiting for a Dask worker")
        try:
            self.device, reason = client.submit(_choose_device, device, pure=False).result(controls.max_time)
        except TimeoutError:
            raise SamplingError(f"no Dask worker was free within {controls.max_time:g} s") from None
        except (ImportError, RuntimeError) as error:  # the scheduler's, when it cannot load a task
            raise InputError(f"the Dask scheduler and workers all need this gpusampler: {error}") from error
        self.reason = f"on Dask workers: {reason}"

    @contextmanager
    def loop(self, work: Work, threads: int) -> Iterator[Loop]:
        settings = work.settings
        task = _Task(uuid.uuid4().hex, settings, work.warmup, self.device)
        used, workers = len(batches_of(settings)), len(self._client.nthreads())
        if used < min(workers, settings.chains):
            self._observer.remark(
                f"Using {used} of {workers} workers: a lower {option('chains_per_launch')} uses more"
            )
        # Submitted, not scattered, so that the scheduler can supply them again when a worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared: distributed.Future = self._client.submit(dict, work.inputs, key=f"inputs-{task.fit}")
        batches = [
            _RemoteBatch(self._client, task, shared, chains, position)
            for position, chains in enumerate(batches_of(settings))
        ]
        try:
            with closing(Loop(batches, len(batches))) as loop:  # each thread only waits for its worker
                yield loop
        finally:
            with suppress(OSError):
                self._client.run(_forget, task.fit, on_error="ignore")


@dataclass(frozen=True)
class _RemoteBatch:
    """The state travels with every task, so a dead worker takes nothing with it."""

    client: distributed.Client
    task: _Task
    inputs: distributed.Future
    chains: range
    position: int

    def advance(self, state: Arrays, iterations: range, pause: Callable[[], None]) -> BatchResult:
        pause()
        try:
            # Keeping a batch on one worker spreads the load, and keeps the data on that worker's GPU.
            workers = sorted(self.client.nthreads())
            home = [workers[self.position % len(workers)]] if workers else None
            arguments = (self.task, self.inputs, self.chains, BatchResult(state, {}), iterations)
            future = self.client.submit(
                _advance, *arguments, pure=False, workers=home, allow_other_workers=bool(home)
            )
            while True:
                with suppress(TimeoutError):
                    return future.result(10 * POLL_SECONDS)
                pause()
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
            pause()
            raise SamplingError(f"the Dask cluster failed: {error}") from error


def _choose_device(device: str) -> tuple[str, str]:
    backend, reason = select_backend(device)
    return backend.name, reason


def _advance(
    task: _Task, inputs: Any, chains: range, previous: BatchResult, iterations: range
) -> BatchResult:
    batches = _resident.setdefault(task.fit, {})
    if chains not in batches:
        backend, _ = select_backend(task.device)
        batches[chains] = Batch(
            build_model(inputs, task.settings), backend, task.settings, chains, task.warmup
        )
        threadpool_limits(1)  # for good: undoing it would reach the worker's other threads
    return batches[chains].advance(previous.state, iterations)


def _forget(fit: str) -> None:
    _resident.pop(fit, None)
