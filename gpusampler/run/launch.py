"""Starting a run in a new trace, or taking one up again."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from gpusampler.core.errors import InputError
from gpusampler.core.family import Prepared
from gpusampler.core.protocols import Arrays, Backend, Model
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.families.registry import family_of
from gpusampler.run.batches import Batch, batches_of
from gpusampler.run.interrupts import deferred_signals
from gpusampler.run.loop import Loop, threads_each
from gpusampler.run.processes import Children, Recipe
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
    if stored.keys() != inputs.keys() or not all(_equal(stored[name], inputs[name]) for name in stored):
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
    backend: Backend,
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
    )
    progress = Progress(target=target, until_converged=controls.until_converged, device=backend.name)
    with closing(Writer(storage, header, inputs, progress)) as writer:
        with _catching_signals(controls) as controls:
            writer.create()
            _run(writer, progress, model, inputs, [{} for _ in batches_of(settings)], backend, controls)
        yield writer.trace


def carry_on(disk: Disk, target: int | None, backend: Backend, controls: Controls) -> Progress:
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
    if _outline(model) != _outline(header):
        raise InputError(f"cannot resume {disk}: another version of gpusampler made it, with other variables")
    with closing(Writer(disk, header, inputs, progress)) as writer, _catching_signals(controls) as controls:
        writer.reopen(commits)
        _run(
            writer,
            replace(progress, target=target, until_converged=controls.until_converged, device=backend.name),
            model,
            inputs,
            states,
            backend,
            controls,
        )
    return writer.progress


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
    model: Model,
    inputs: Arrays,
    states: list[Arrays],
    backend: Backend,
    controls: Controls,
) -> None:
    header = writer.trace.header
    with threadpool_limits(1), _loop(header, model, inputs, backend, controls) as loop:
        Run(writer, progress, controls, model).complete(loop, states)


@contextmanager
def _loop(
    header: Header, model: Model, inputs: Arrays, backend: Backend, controls: Controls
) -> Iterator[Loop]:
    settings, warmup, threads = header.settings, header.warmup, controls.threads
    if controls.workers is not None:
        # Each thread only waits for its worker.
        with controls.workers.batches(inputs, settings, warmup) as far, closing(Loop(far, len(far))) as loop:
            yield loop
        return
    batches = [Batch(model, backend, settings, chains, warmup) for chains in batches_of(settings)]
    build = family_of(settings.model).build
    recipe = Recipe(build, inputs, settings, backend, warmup, threads_each(threads, len(batches)))
    children = Children(recipe, batches, threads)
    # The children end first, so that the loop does not wait for their legs.
    with closing(Loop(children.batches, threads)) as loop, closing(children):
        yield loop
