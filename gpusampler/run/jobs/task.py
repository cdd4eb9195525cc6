"""One job, as a worker runs it. Running it again is safe: it resumes, or finds the fit finished."""

import warnings
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from gpusampler.analysis.scoring import score
from gpusampler.analysis.summary import summarise_file
from gpusampler.core.errors import InputError, SamplingError, UnconvergedWarning
from gpusampler.run.fitting import fitted, resources
from gpusampler.run.jobs.plan import Job
from gpusampler.run.supervision import Observer
from gpusampler.trace.records import Header, Progress

Row = dict[str, Any]

_stopping: set[str] = set()  # the batches that were told to stop


def stop(batch: str) -> None:
    _stopping.add(batch)


def run_job(job: Job, batch: str, device: str, threads: int) -> Row:
    if batch in _stopping:
        return {"status": "not started"}
    threadpool_limits(1)  # for good: undoing it would reach the worker's other jobs
    row: Row = {}
    try:
        row |= _fit(job, batch, device, job.threads or threads)
        if row["draws"] and batch not in _stopping:
            row |= _worst_figures(job)
            if job.request.holdout:
                row |= _held_out_score(job)
    except (InputError, SamplingError, OSError) as error:
        return {"status": "failed"} | row | {"error": str(error)}
    return row


class _Action(Observer):
    done = "skipped"

    def begin(self, header: Header, progress: Progress, device_note: str) -> None:
        self.done = "resumed" if progress.iterations else "fitted"


def _fit(job: Job, batch: str, device: str, threads: int) -> Row:
    job.trace.parent.mkdir(parents=True, exist_ok=True)
    action = _Action()
    with resources(device, threads, job.max_time, None, action) as (executor, controls):
        controls = replace(controls, interrupted=lambda: batch in _stopping)
        with fitted(
            job.files, job.trace, job.request, job.columns, job.draws, executor, controls, resume=True
        ) as trace:
            progress = trace.progress
    figures = {
        name: getattr(progress, name) for name in ("status", "converged", "draws", "seconds", "device")
    }
    return figures | {"action": action.done}


def _worst_figures(job: Job) -> Row:
    judged = summarise_file(job.trace, threads=1).query("role == 'judged'")
    return {"r_hat": judged["r_hat"].max(), "ess_bulk": judged["ess_bulk"].min()}


def _held_out_score(job: Job) -> Row:
    warnings.filterwarnings("ignore", category=UnconvergedWarning, module=__name__)  # the row says so
    figures = score(job.trace)
    return {name: figures[name] for name in ("mean_log_density", "standard_error")}
