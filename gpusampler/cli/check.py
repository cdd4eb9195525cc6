"""`check`."""

import json
from typing import Annotated

import typer

from gpusampler.cli.app import app
from gpusampler.cli.fit import (
    Fold,
    Holdout,
    ModelOption,
    NoReference,
    OptionOption,
    PriorOption,
    WeightsOption,
    parse_pairs,
)
from gpusampler.cli.reading import (
    ColumnOption,
    CovariateOption,
    DistanceOption,
    GroupOption,
    OutcomeOption,
    parse_columns,
)
from gpusampler.core.settings import Settings


@app.command()
def check(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Results files or patterns.")],
    column: ColumnOption = None,
    distance: DistanceOption = None,
    outcome: OutcomeOption = None,
    covariate: CovariateOption = None,
    group: GroupOption = None,
    model: ModelOption = Settings.model,
    prior: PriorOption = None,
    weights: WeightsOption = None,
    option: OptionOption = None,
    no_reference: NoReference = False,
    holdout: Holdout = 0.0,
    fold: Fold = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Give the figures as JSON.")] = False,
) -> None:
    """Show which columns are read from results files, and which rows are skipped."""
    from gpusampler.data.checking import describe
    from gpusampler.data.output import write_text
    from gpusampler.run.checking import check

    facts = check(
        files,
        outcome=outcome,
        covariate=covariate,
        group=group,
        columns=parse_columns(column),
        distance=distance,
        model=model,
        priors=parse_pairs("--prior", prior or []) or None,
        weights=weights,
        options=parse_pairs("--option", option or []) or None,
        reference=not no_reference,
        holdout=holdout,
        fold=fold,
    ).to_dict()
    text = json.dumps(facts, indent=2, allow_nan=False) if as_json else describe(facts)
    write_text(f"{text}\n")
