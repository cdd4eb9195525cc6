"""`table`, and what the commands that read a finishing-time fit share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gpusampler.cli.app import app, note
from gpusampler.cli.reading import DistanceOption

if TYPE_CHECKING:
    import pandas as pd

    from gpusampler.data.output import LongTable

OptionalFit = Annotated[
    Path | None, Argument(metavar="[FIT.h5]", help="A trace written by `fit`; by default, the reference.")
]
CsvOutput = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE.csv", help="Write here, not to standard output.")
]
Race = Annotated[
    str | None,
    Option(metavar="NAME", help="A fitted race, or a course with its years pooled: nyc-2010, nyc."),
]
Bands = Annotated[str | None, Option(metavar="18-39,40-59,60+", help="Age bands, or their starts, or each.")]


def write_with_notes(
    table: "pd.DataFrame | LongTable", output: Path | None, inputs: Sequence[str] = ()
) -> None:
    from gpusampler.data.output import write_table

    for line in table.attrs.get("notes", ()):
        note(line)
    write_table(table, output, inputs=inputs)


@app.command()
def table(
    fit: OptionalFit = None,
    of: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="shifts (the default for times), centiles (for an outcome), sex-gap, peak-ages, clusters, "
            "cluster-curves, densities, fairness or races.",
        ),
    ] = None,
    race: Race = None,
    bands: Bands = None,
    time: Annotated[
        str | None,
        Option(metavar="H:MM:SS", help="For races: the usual year's finish; by default, the median."),
    ] = None,
    centiles: Annotated[str | None, Option(metavar="3,50,97", help="For centiles: which.")] = None,
    at: Annotated[str | None, Option(metavar="1,2,5", help="For centiles: the ages or covariates.")] = None,
    distance: DistanceOption = None,
    output: CsvOutput = None,
) -> None:
    """Give the minutes that each sex and age trails men of 28, or another of a fit's results."""
    from gpusampler.analysis.tables.table import table
    from gpusampler.data.output import check_output

    check_output(output)
    found = table(fit, of, race=race, bands=bands, time=time, centiles=centiles, at=at, distance=distance)
    write_with_notes(found, output)
