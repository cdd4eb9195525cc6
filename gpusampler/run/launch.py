"""Starting a run in a new trace, or taking one up again."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from gpusampler.core.errors import InputError
from gpusampler.core.family import Prepared
from gpusampler.core.protocols import Arrays, Model, Role
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.families.registry import family_of
from gpusampler.run.batches import batches_of
from gpusampler.run.executor import Executor, Work
from gpusampler.run.interrupts import deferred_signals
from gpusampler.run.request import differences
from gpusampler.run.supervision import Controls, Run
from gpusampler.trace.file import Trace, open_trace, refusing_damage
from gpusampler.trace.records import Header, Progress
from gpusampler.trace.storage import Disk, Memory
from gpusampler.trace.writer import Writer


def build_model(inputs: Arrays, settings: Settings) -> Model:
    """Built with one BLAS thread, since their number can change the last bit of a result."""
    family = family_of(settings.model)
    with threadpool_limits(1):
        return family.build(inputs, settings)


def require_judgeable(settings: Settings, target: int | None) -> None:
    if settings.chains == 1 and target is None:
        raise InputError(
            f"one chain cannot show convergence: use 2 or more chains, or give {option('draws')}"
        )


def require_same_settings(trace: Trace, path: object, settings: Settings) -> None:
    if changes := differences(trace.header.settings, settings):
        raise InputError(f"cannot resume {path}, as {'; '.join(changes)}: {_start_again()}")


def require_same_inputs(trace: Trace, path: object, inputs: Arrays) -> None:
    stored = trace.inputs()
    # A later release may add inputs. The run goes on with its own.
    if stored.keys() - inputs.keys() or not all(_equal(stored[name], inputs[name]) for name in stored):
        raise InputError(f"cannot resume {path}, as the data have changed: {_start_again()}")


def _start_again() -> str:
    return f"to start again, delete it or fit with {option('force', True)}"


def _equal(stored: np.ndarray, given: np.ndarray) -> bool:
    return np.array_equal(stored, given, equal_nan=stored.dtype.kind == "f" == np.asarray(given).dtype.kind)


@contextmanager
def start(
    storage: Disk | Memory,
    prepared: Prepared,
    settings: Settings,
    target: int | None,
    executor: Executor,
    controls: Controls,
) -> Iterator[Trace]:
    """Run a new fit, and give its trace."""
    require_judgeable(settings, target)
    inputs = {name: np.asarray(values) for name, values in prepared.inputs.items()}
    model = build_model(inputs, settings)
    warmup = model.warmup if settings.warmup is None else settings.warmup
    header = Header(
        settings=settings,
        warmup=warmup,
        reading=prepared.reading,
        coords=model.coords,
        variables=model.variables,
        provenance=_provenance(model, settings, prepared),
    )
    progress = Progress(target=target, until_converged=controls.until_converged, device=executor.device)
    with closing(Writer(storage, header, inputs, progress)) as writer:
        with _catching_signals(controls) as controls:
            writer.create()
            states: list[Arrays] = [{} for _ in batches_of(settings)]
            _run(writer, progress, Work(model, inputs, settings, warmup), states, executor, controls)
        yield writer.trace


def _provenance(model: Model, settings: Settings, prepared: Prepared) -> dict[str, str]:
    priors = family_of(settings.model).priors
    with threadpool_limits(1):  # as in `build_model`, for the priors that follow the data
        facts = {"priors": priors(model) if priors else {}, **prepared.provenance}
    return {"gpusampler_version": version("gpusampler")} | {name: json.dumps(x) for name, x in facts.items()}


def carry_on(disk: Disk, target: int | None, executor: Executor, controls: Controls) -> Progress:
    """Take the run in a trace on to `target`."""
    with open_trace(disk.path) as trace, refusing_damage(disk.path):
        header, progress, commits = trace.header, trace.progress, trace.commits
        inputs, states = trace.inputs(), trace.states()
    if target is not None and target < progress.draws:
        raise InputError(f"{disk} already has {progress.draws} draws a chain, which is more than {target}")
    require_judgeable(header.settings, target)
    done = progress.converged or (progress.status == "stable" and not controls.until_converged)
    if (done and target in (None, progress.draws)) or (
        progress.status == "finished" and target == progress.draws
    ):
        controls.observer.update(header, progress, None)
        return progress
    model = build_model(inputs, header.settings)
    if not _can_extend(header, model):
        raise InputError(f"cannot resume {disk}: another version of gpusampler made it, with other variables")
    with closing(Writer(disk, header, inputs, progress)) as writer, _catching_signals(controls) as controls:
        writer.reopen(commits)
        progress = replace(
            progress, target=target, until_converged=controls.until_converged, device=executor.device
        )
        work = Work(model, inputs, header.settings, header.warmup)
        _run(writer, progress, work, states, executor, controls)
    return writer.progress


def _can_extend(header: Header, model: Model) -> bool:
    """The trace may have statistics of a move that the sampler no longer makes. Their new draws are NaN."""
    stored, recorded = _outline(header), _outline(model)
    retired = (header.variables[name].role is Role.STATISTIC for name in stored.keys() - recorded.keys())
    return all(retired) and all(stored.get(name) == outline for name, outline in recorded.items())


def _outline(model: Model | Header) -> dict[str, object]:
    return {
        name: (variable.every, [(dim, len(model.coords.get(dim, ()))) for dim in variable.dims])
        for name, variable in model.variables.items()
    }


@contextmanager
def _catching_signals(controls: Controls) -> Iterator[Controls]:
    if controls.interrupted is not None:
        yield controls
    else:
        with deferred_signals() as interrupted:
            yield replace(controls, interrupted=interrupted)


def _run(
    writer: Writer,
    progress: Progress,
    work: Work,
    states: list[Arrays],
    executor: Executor,
    controls: Controls,
) -> None:
    with threadpool_limits(1), executor.loop(work, controls.threads) as loop:
        Run(writer, progress, controls, work.model).complete(loop, states)
