"""`batch`: jobs go out to the workers, and come back as one table."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from os import PathLike
from typing import Any

import pandas as pd

from gpusampler.backends.cpu.threads import available_threads
from gpusampler.core.checks import whole_number
from gpusampler.core.errors import InputError, note
from gpusampler.run.dask_workers import connected, distributed
from gpusampler.run.interrupts import deferred_signals
from gpusampler.run.jobs.local import local_cluster, visible_gpus
from gpusampler.run.jobs.plan import Job, read_jobs
from gpusampler.run.jobs.task import Row, run_job, stop
from gpusampler.run.loop import POLL_SECONDS

SAVING_SECONDS = 20.0  # how long an interrupted batch waits for its jobs
_RESULTS = (
    *("status", "converged", "r_hat", "ess_bulk", "draws", "seconds", "mean_log_density", "standard_error"),
    *("device", "action", "trace", "error"),
)


def batch(
    jobs: str | PathLike[str] | Mapping[str, Any],
    *,
    scheduler: Any = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Run the fits of a job file, or of a mapping with its content, and give one row a job.

    Finished fits are skipped and others resumed. A failed job has its cause in `error`, and stops no other.
    `scheduler` is a Dask address or client; without one, `workers` processes are started on this machine.
    """
    planned, tell = read_jobs(jobs), note if progress else lambda line: None
    workers = whole_number("workers", workers, 1, 4096)
    if workers and scheduler is not None:
        raise InputError("a scheduler has its own workers: give a scheduler or a number of workers, not both")
    rows: dict[str, Row] = {}
    with ExitStack() as stack:
        if scheduler is None:
            gpus, cores = visible_gpus(device), available_threads()
            most_threads = max(job.threads or 1 for job in planned)
            workers = min(workers or len(gpus) or max(1, cores // most_threads), len(planned))
            client, threads = stack.enter_context(local_cluster(workers, gpus)), max(1, cores // workers)
        else:
            client, threads = stack.enter_context(connected(scheduler)), 1
        tell(f"Jobs: {len(planned)}; workers: {len(client.nthreads()) or 'none yet'}")
        interrupted = stack.enter_context(deferred_signals())
        for job, row in _Dispatch(client, device, threads, interrupted).outcomes(planned):
            rows[job.name] = row
            tell(f"[{len(rows)}/{len(planned)}] {job.name}: {_describe(row)}")
    return _table(planned, rows)


class _Dispatch:
    def __init__(
        self, client: distributed.Client, device: str, threads: int, interrupted: Callable[[], bool]
    ) -> None:
        self._client, self._interrupted = client, interrupted
        self._batch = uuid.uuid4().hex
        self._arguments = (self._batch, device, threads)

    def outcomes(self, jobs: list[Job]) -> Iterator[tuple[Job, Row]]:
        """Dask runs a dead worker's jobs elsewhere, and gives up on all that were present at several deaths.

        Those then run one at a time, since some had only been queued behind the job that kills workers.
        """
        suspects = []
        for job, future in self._finishing(jobs):
            if future.status == "error" and isinstance(future.exception(), distributed.KilledWorker):
                suspects.append(job)
            else:
                yield job, _row(future)
        for suspect in suspects:
            yield from ((job, _row(future)) for job, future in self._finishing([suspect]))

    def _finishing(self, jobs: list[Job]) -> Iterator[tuple[Job, distributed.Future]]:
        pending = {
            self._client.submit(run_job, job, *self._arguments, pure=False, priority=-position): job
            for position, job in enumerate(jobs)
        }
        patience = SAVING_SECONDS
        while pending and patience > 0:
            if self._interrupted():
                patience -= POLL_SECONDS
                with suppress(OSError):
                    if not self._client.run(stop, self._batch, on_error="return"):
                        patience = 0  # there is no worker to wait for
            time.sleep(POLL_SECONDS)
            yield from ((pending.pop(future), future) for future in [x for x in pending if x.done()])


def _row(future: distributed.Future) -> Row:
    try:
        return future.result()
    except distributed.KilledWorker:
        return {"status": "failed", "error": "its worker died at every attempt, perhaps for lack of memory"}
    except distributed.CancelledError:
        return {"status": "failed", "error": "the scheduler cancelled it, or was lost"}
    except Exception as error:  # whatever goes wrong in one job, the others still count
        return {"status": "failed", "error": f"{type(error).__name__}: {error}"}


def _describe(row: Row) -> str:
    text = "already " * (row.get("action") == "skipped") + row["status"]
    text += " without converging" * (row["status"] == "finished")
    if "draws" in row:
        text += f", {row['draws']} draws a chain, {row['seconds']:.1f} s"
    return f"{text}: {row['error']}" if "error" in row else text


def _table(jobs: list[Job], rows: Mapping[str, Row]) -> pd.DataFrame:
    """The job's name and model, the keys in which jobs differ, and the results."""
    keys = pd.DataFrame([{key: _cell(x) for key, x in job.keys.items()} for job in jobs], dtype=object)
    varying = [key for key in keys if keys[key].nunique(dropna=False) > 1 and key not in ("model", "draws")]
    unheard = {"status": "interrupted", "converged": False, "error": ""}
    results = [unheard | {"trace": str(job.trace)} | rows.get(job.name, {}) for job in jobs]
    parts = [
        pd.DataFrame({"job": [job.name for job in jobs], "model": [job.request.model for job in jobs]}),
        keys[varying].convert_dtypes(),
        pd.DataFrame(results, columns=_RESULTS).astype({"draws": "Int64"}),
    ]
    return pd.concat(parts, axis=1).round({"seconds": 1, "ess_bulk": 1, "r_hat": 5})


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return " ".join(map(str, value))
    return value if isinstance(value, int | float) else str(value)
