"""`standards`."""

import os
from typing import Annotated

from typer import Option

from gpusampler.cli.app import app
from gpusampler.cli.reading import DistanceOption
from gpusampler.cli.table import Bands, CsvOutput, OptionalFit, Race, write_with_notes


@app.command()
def standards(
    fit: OptionalFit = None,
    top: Annotated[
        str | None, Option(metavar="SHARE", help="The share to admit: 0.1 or 10%, the default.")
    ] = None,
    field_size: Annotated[int | None, Option(help="The number to admit, in place of --top.")] = None,
    applicants: Annotated[int | None, Option(help="Out of this many; by default, the race's field.")] = None,
    bands: Bands = None,
    round_to: Annotated[
        int | None, Option("--round", metavar="SECONDS", help="By default a minute, or 5 s in short races.")
    ] = None,
    standard: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE", help="Show what this admits: boston-2026, say, or your times or age factors."
        ),
    ] = None,
    age_grade: Annotated[float | None, Option(metavar="PERCENT", help="The level for age factors.")] = None,
    edition: Annotated[
        int | None, Option(metavar="YEAR", help="Of age factors; by default, the latest.")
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
