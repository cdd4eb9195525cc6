"""`fit` and `resume`."""

import json
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from gpusampler.cli.app import UNFINISHED, FitFile, app, note
from gpusampler.cli.reading import (
    ColumnOption,
    CovariateOption,
    DistanceOption,
    GroupOption,
    OutcomeOption,
    parse_columns,
)
from gpusampler.core.errors import InputError
from gpusampler.core.settings import Settings

_MODEL, _RUN = "Model", "Running"
_IDENTIFIERS = ("user",)  # options in which 007 is not 7
_MODELS_HELP = (
    "For finishing times: fair, addp, h-addp, interaction, cluster-shifts or gaussian-hdp. "
    "For splits: pacing or forecast. For GPS traces: places."
)

Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where kernels run.", rich_help_panel=_RUN)]
Draws = Annotated[int | None, Option(help="Make exactly this many draws a chain.", rich_help_panel=_RUN)]
UntilConverged = Annotated[
    bool, Option("--until-converged", help="Go on until converged, even if stable.", rich_help_panel=_RUN)
]
MaxTime = Annotated[
    float | None, Option(metavar="SECONDS", help="Save and stop after this long.", rich_help_panel=_RUN)
]
Threads = Annotated[int | None, Option(help="CPU threads; by default, all allowed.", rich_help_panel=_RUN)]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.", rich_help_panel=_RUN)
]


def _of_model(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel=_MODEL)


def _of_run(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel=_RUN)


ModelOption = Annotated[str, _of_model(_MODELS_HELP, "NAME")]
PriorOption = Annotated[list[str] | None, _of_model("Set a prior. Repeatable.", "NAME=VALUE")]
WeightsOption = Annotated[str | None, _of_model("One set of cluster weights, or one a race.", "one|race")]
OptionOption = Annotated[list[str] | None, _of_model("Set a model's option. Repeatable.", "NAME=VALUE")]
NoReference = Annotated[
    bool,
    Option("--no-reference", help="Fit `fair` without the reference as its prior.", rich_help_panel=_MODEL),
]
Holdout = Annotated[float, _of_model("Keep this share back for `score`.", "SHARE")]
Fold = Annotated[int, _of_model("Which of the disjoint hold-out sets, from 0.")]


@app.command()
def fit(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Results or GPS files, or patterns.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FIT.h5", help="The trace to write.")],
    column: ColumnOption = None,
    distance: DistanceOption = None,
    model: ModelOption = Settings.model,
    prior: PriorOption = None,
    weights: WeightsOption = None,
    outcome: OutcomeOption = None,
    covariate: CovariateOption = None,
    group: GroupOption = None,
    option: OptionOption = None,
    no_reference: NoReference = False,
    holdout: Holdout = 0.0,
    fold: Fold = 0,
    device: Device = "auto",
    chains: Annotated[int | None, _of_run("By default 4, or 32 for finishing times on a GPU.")] = None,
    seed: Annotated[int, _of_run("The same seed gives the same draws.")] = Settings.seed,
    draws: Draws = None,
    until_converged: UntilConverged = False,
    max_time: MaxTime = None,
    warmup: Annotated[int | None, _of_run("Tuning iterations; by default, the model's own.")] = None,
    sampler: Annotated[
        str, Option(metavar="full|gibbs", help="gibbs is the plain baseline.", rich_help_panel=_RUN)
    ] = Settings.sampler,
    chains_per_launch: Annotated[int | None, _of_run("Chains that share kernel launches.")] = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    resume: Annotated[bool, _of_run("Continue the trace if it exists.", "--resume")] = False,
    force: Annotated[bool, _of_run("Replace the trace if it exists.", "--force")] = False,
) -> None:
    """Fit a model, until it is converged or stable, unless --draws is given."""
    columns = parse_columns(column)
    priors, options = parse_pairs("--prior", prior or []), parse_pairs("--option", option or [])

    from gpusampler.data.axes import with_axes
    from gpusampler.run.display import Display
    from gpusampler.run.fitting import fitted, resources
    from gpusampler.run.request import Request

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
        reference=not no_reference,
        weights=weights,
    )
    with (
        resources(device, threads, max_time, scheduler, Display()) as (executor, controls),
        fitted(
            files,
            output,
            request,
            with_axes(columns, outcome, covariate, group),
            draws,
            executor,
            replace(controls, until_converged=until_converged),
            resume=resume,
            force=force,
        ),
    ):
        pass
    _conclude(output)


@app.command()
def resume(
    fit: FitFile,
    draws: Annotated[int | None, _of_run("Extend the run to this many draws a chain in all.")] = None,
    until_converged: UntilConverged = False,
    until_stable: Annotated[bool, _of_run("Extend the run until it is stable.", "--until-stable")] = False,
    device: Device = "auto",
    max_time: MaxTime = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Continue a run to its target, or extend it."""
    from gpusampler.run.display import Display
    from gpusampler.run.fitting import resources, resume_trace

    with resources(device, threads, max_time, scheduler, Display()) as (executor, controls):
        resume_trace(fit, draws, until_stable, executor, replace(controls, until_converged=until_converged))
    _conclude(fit)


def _conclude(path: Path) -> None:
    from gpusampler.families.registry import extension
    from gpusampler.trace.file import open_trace
    from gpusampler.trace.records import RELIABLE

    with open_trace(path) as trace:
        model, status = trace.header.settings.model, trace.progress.status
    if status not in RELIABLE:
        note(f"To go on: gpusampler resume {shlex.join([str(path), *extension(model, status)])}")
        raise typer.Exit(UNFINISHED)


def parse_pairs(flag: str, pairs: list[str]) -> dict[str, Any]:
    """NAME=VALUE, where VALUE is a number, true or false, a JSON list, or else text."""
    parsed: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE, not {pair!r}")
        if name in parsed:
            raise InputError(f"{flag} gives {name} twice")
        is_count = text.isdecimal() and str(int(text)) == text
        parsed[name] = text if name in _IDENTIFIERS and not is_count else _parse_value(text)
    return parsed


def _parse_value(text: str) -> Any:
    for parse in (json.loads, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text
