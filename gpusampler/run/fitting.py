"""`fit` and `resume`."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gpusampler.backends.cpu.threads import available_threads
from gpusampler.backends.select import select_backend
from gpusampler.core.checks import whole_number
from gpusampler.core.errors import InputError, UnconvergedWarning
from gpusampler.core.family import Prepared
from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.data.axes import Groups, with_axes
from gpusampler.data.checksums import checksums
from gpusampler.data.gps_checking import recognising_fixes
from gpusampler.data.sources import Source, expand_sources
from gpusampler.families.registry import family_of
from gpusampler.run import launch
from gpusampler.run.display import Display
from gpusampler.run.executor import Executor
from gpusampler.run.pool import LocalExecutor
from gpusampler.run.request import Request, thread_count, time_limit
from gpusampler.run.supervision import Controls, Observer
from gpusampler.trace.file import Trace, is_trace, open_trace
from gpusampler.trace.reading import to_tree
from gpusampler.trace.records import RELIABLE, Progress
from gpusampler.trace.storage import Memory, locked

if TYPE_CHECKING:
    from xarray import DataTree

Output = str | PathLike[str]


def fit(
    sources: Source | Sequence[Source],
    output: Output | None = None,
    *,
    outcome: str | None = None,
    covariate: str | None = None,
    group: Groups = None,
    model: str = Settings.model,
    weights: str | None = None,
    device: str = "auto",
    chains: int | None = None,
    seed: int = Settings.seed,
    draws: int | None = None,
    until_converged: bool = False,
    max_time: float | None = None,
    warmup: int | None = None,
    sampler: str = Settings.sampler,
    holdout: float = 0.0,
    fold: int = 0,
    priors: Mapping[str, float] | None = None,
    options: Mapping[str, Any] | None = None,
    columns: Mapping[str, Any] | None = None,
    distance: str | float | None = None,
    reference: bool = True,
    chains_per_launch: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    resume: bool = False,
    force: bool = False,
    progress: bool = False,
) -> "DataTree":
    """Fit a model to files, patterns or DataFrames, until it converges or for exactly `draws` draws a chain.

    `outcome` names a column of any measured quantity, in the place of finishing times. `covariate` names one
    in the place of age, and `group` one or several in the place of sex.
    `pacing`, `forecast` and `places` also end once they are stable, unless `until_converged` is set.
    The trace is streamed to `output`, or kept in memory if there is none. Ctrl-C, or the end of `max_time`
    seconds, returns what was drawn: `attrs["converged"]` and `attrs["status"]` say how the run ended.
    `resume` continues `output` if it exists, and `force` replaces it. `scheduler`, a Dask address or client,
    spreads the chains over its workers. The other options are those of `gpusampler fit`.
    """
    request = Request(
        model=model,
        seed=seed,
        chains=chains,
        chains_per_launch=chains_per_launch,
        warmup=warmup,
        sampler=sampler,
        holdout=holdout,
        fold=fold,
        priors=priors,
        options=options,
        distance=distance,
        reference=reference,
        weights=weights,
    )
    with (
        resources(device, threads, max_time, scheduler, _observer(progress)) as (executor, controls),
        fitted(
            sources,
            output,
            request,
            with_axes(columns, outcome, covariate, group),
            draws,
            executor,
            replace(controls, until_converged=until_converged),
            resume=resume,
            force=force,
        ) as trace,
    ):
        return _tree(trace)


def resume(
    path: Output,
    *,
    draws: int | None = None,
    until_converged: bool = False,
    until_stable: bool = False,
    device: str = "auto",
    max_time: float | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
) -> "DataTree":
    """Continue a run to its own target, or extend it: to `draws` a chain, or until a rule is met."""
    with resources(device, threads, max_time, scheduler, _observer(progress)) as (executor, controls):
        resume_trace(path, draws, until_stable, executor, replace(controls, until_converged=until_converged))
    with open_trace(path) as trace:
        return _tree(trace)


def sample(
    inputs: Arrays,
    settings: Settings,
    *,
    device: str = "auto",
    rows: int = 0,
    draws: int | None = None,
    max_time: float | None = None,
    threads: int | None = None,
) -> "DataTree":
    """Run prepared inputs in memory, with no file and no signal handlers."""
    with resources(device, threads, max_time, None, Observer()) as (executor, controls):
        executor, controls = _decided(executor, controls, settings, rows)
        controls = replace(controls, interrupted=lambda: False)
        target = whole_number("draws", draws, 1)
        with launch.start(Memory(), Prepared(inputs), settings, target, executor, controls) as trace:
            return _tree(trace)


@contextmanager
def resources(
    device: str, threads: int | None, max_time: float | None, scheduler: Any, observer: Observer
) -> Iterator[tuple[Executor | None, Controls]]:
    """Where a run takes place, and for how long. There is no executor yet if `auto` must see the data."""
    threads = thread_count(threads) or available_threads()
    controls = Controls(threads=threads, max_time=time_limit(max_time), observer=observer)
    with ExitStack() as stack:
        stack.callback(observer.close)
        if scheduler is None:
            yield (None, controls) if device == "auto" else _local(device, controls)
        else:
            from gpusampler.run.dask_workers import DaskExecutor, connected

            executor = DaskExecutor(stack.enter_context(connected(scheduler)), device, controls)
            yield executor, replace(controls, device_note=f"Device: {executor.device}; {executor.reason}")


def _local(device: str, controls: Controls, reason: str = "") -> tuple[Executor, Controls]:
    backend, own_reason = select_backend(device)
    note = f"Device: {backend.name}; {reason or own_reason}"
    return LocalExecutor(backend), replace(controls, device_note=note)


def _decided(
    executor: Executor | None, controls: Controls, settings: Settings, rows: int, begun_on: str = "cpu"
) -> tuple[Executor, Controls]:
    """`auto` looks for a GPU only where one would pay, or where the run was begun on one.

    `settings` are those that the CPU would run. More chains than its usual count as more rows.
    """
    if executor:
        return executor, controls
    family = family_of(settings.model)
    work = rows * max(1, settings.chains / family.batching("cpu", None, rows).chains)
    if begun_on != "cuda" and work < family.gpu_rows(settings.model):
        return _local("cpu", controls, f"{rows:,} rows are too few for a GPU to pay")
    return _local("auto", controls)


def _decided_by_trace(
    trace: Trace, executor: Executor | None, controls: Controls
) -> tuple[Executor, Controls]:
    rows = trace.header.reading.get("used", 0)
    return _decided(executor, controls, trace.header.settings, rows, trace.progress.device)


@contextmanager
def fitted(
    sources: Source | Sequence[Source],
    output: Output | None,
    request: Request,
    columns: Mapping[str, str] | None,
    draws: int | None,
    executor: Executor | None,
    controls: Controls,
    *,
    resume: bool = False,
    force: bool = False,
) -> Iterator[Trace]:
    """Make or continue a fit, and give its trace with the draws still unread."""
    prepare, target = family_of(request.model).prepare, whole_number("draws", draws, 1)
    _require_one_goal(draws, controls.until_converged)
    if prepare is None:
        raise InputError(f"model {request.model} reads no files: fit it with its estimator in Python")
    if resume and (force or output is None):
        raise InputError("resume needs an output file, and cannot be combined with force")
    with ExitStack() as stack:
        disk = None if output is None else stack.enter_context(locked(output))
        existing = disk if disk and disk.path.exists() and disk.path.stat().st_size else None
        if existing and any(
            isinstance(x, Path) and x.samefile(existing.path) for x in expand_sources(sources)
        ):
            raise InputError(f"{output} is an input: choose another output file")
        if existing and not resume and not is_trace(existing.path):
            raise InputError(f"{output} exists and is not a trace: choose another output file, or delete it")
        if existing and not (resume or force):
            raise InputError(
                f"{output} exists: use {option('resume', True)} to continue it, or {option('force', True)} "
                "to replace it"
            )
        if existing and resume:
            with open_trace(existing.path) as trace:
                executor, controls = _decided_by_trace(trace, executor, controls)
                settings = request.settings(executor.device, trace.header.settings)
                launch.require_same_settings(trace, output, settings)
                launch.require_same_inputs(trace, output, prepare(sources, settings, columns or {}).inputs)
            launch.carry_on(existing, target, executor, controls)
            yield stack.enter_context(open_trace(existing.path))
        else:
            settings = request.settings(executor.device if executor else "cpu")
            launch.require_judgeable(settings, target)
            with (
                nullcontext() if family_of(request.model).reads_fixes else recognising_fixes(sources, columns)
            ):
                prepared = prepare(sources, settings, columns or {})
            prepared = replace(prepared, provenance=_provenance(sources, columns or {}))
            rows = prepared.reading.get("used", 0)
            executor, controls = _decided(executor, controls, request.settings("cpu", rows=rows), rows)
            settings = request.settings(executor.device, rows=rows)
            yield stack.enter_context(
                launch.start(disk or Memory(), prepared, settings, target, executor, controls)
            )


def resume_trace(
    path: Output, draws: int | None, until_stable: bool, executor: Executor | None, controls: Controls
) -> Progress:
    _require_one_goal(draws, controls.until_converged, until_stable)
    with open_trace(path):  # a bad path is told as such, before a lock is made beside it
        pass
    with locked(path) as disk:
        with open_trace(path) as trace:
            model, progress = trace.header.settings.model, trace.progress
            executor, controls = _decided_by_trace(trace, executor, controls)
        if until_stable and not family_of(model).answer_errors:
            raise InputError(f"model {model} has no rule for stable: use {option('until_converged', True)}")
        target = whole_number("draws", draws, 1)
        if not (target or until_stable or controls.until_converged):
            target, controls = progress.target, replace(controls, until_converged=progress.until_converged)
        return launch.carry_on(disk, target, executor, controls)


def _provenance(sources: Source | Sequence[Source], columns: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {
        field: {str(value): str(means) for value, means in column.items()}
        if isinstance(column, Mapping)
        else str(column)
        for field, column in columns.items()
        if not isinstance(column, pd.DataFrame)
    }
    return {"inputs": checksums(sources), "columns": chosen}


def _require_one_goal(draws: int | None, *rules: bool) -> None:
    if (draws is not None) + sum(rules) > 1:
        raise InputError("give a number of draws or one rule to run until, not both")


def _observer(progress: bool) -> Observer:
    if not progress:
        return Observer()
    return Display()


def _tree(trace: Trace) -> "DataTree":
    if (status := trace.progress.status) not in (*RELIABLE, "finished"):
        message = f"The fit stopped before its target ({status}) and has not converged."
        warnings.warn(message, UnconvergedWarning, stacklevel=3)
    return to_tree(trace)
