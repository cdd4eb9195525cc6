"""`standards`."""

import os
from typing import Annotated, Any

from typer import Option

from gpusampler.cli.app import app
from gpusampler.cli.reading import DistanceOption
from gpusampler.cli.table import Bands, CsvOutput, OptionalFit, Race, write_with_notes


def _of_admitted(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="How many to admit")


def _of_given(help: str, metavar: str) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="A published standard, or your own")


@app.command()
def standards(
    fit: OptionalFit = None,
    top: Annotated[str | None, _of_admitted("The share to admit: 0.1 or 10%, the default.", "SHARE")] = None,
    field_size: Annotated[int | None, _of_admitted("The number to admit, in place of --top.")] = None,
    applicants: Annotated[int | None, _of_admitted("Out of this many; by default, the race's field.")] = None,
    standard: Annotated[
        str | None,
        _of_given("Show what this admits: boston-2026, say, or your times or age factors.", "NAME|FILE"),
    ] = None,
    age_grade: Annotated[float | None, _of_given("The level for age factors.", "PERCENT")] = None,
    edition: Annotated[int | None, _of_given("Of age factors; by default, the latest.", "YEAR")] = None,
    bands: Bands = None,
    round_to: Annotated[
        int | None, Option("--round", metavar="SECONDS", help="By default a minute, or 5 s in short races.")
    ] = None,
    race: Race = None,
    distance: DistanceOption = None,
    output: CsvOutput = None,
) -> None:
    """Give qualifying times that are equally hard for all, or the share that a standard admits."""
    from gpusampler.analysis.standards import standards
    from gpusampler.data.output import check_output

    inputs = [standard] if standard and os.path.isfile(os.path.expanduser(standard)) else []
    check_output(output, inputs)
    table = standards(
        fit,
        top=top,
        field_size=field_size,
        applicants=applicants,
        bands=bands,
        round_to=round_to,
        standard=standard,
        age_grade=age_grade,
        edition=edition,
        race=race,
        distance=distance,
    )
    write_with_notes(table, output, inputs)
