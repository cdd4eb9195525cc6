"""`compare`."""

from typing import Annotated

from typer import Argument, Option

from gpusampler.cli.app import app
from gpusampler.cli.reading import ColumnOption, parse_columns
from gpusampler.cli.table import CsvOutput, write_with_notes


@app.command()
def compare(
    paths: Annotated[
        list[str],
        Argument(metavar="A.h5 B.h5 ... [FILE...]", help="Fits of the same data, and any results to score."),
    ],
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="holdout or loo; by default, holdout if the fits kept rows back."),
    ] = None,
    draws: Annotated[int | None, Option(help="For loo: the draws to use; by default 400.")] = None,
    max_rows: Annotated[int | None, Option(help="For loo: take a random sample of so many rows.")] = None,
    column: ColumnOption = None,
    output: CsvOutput = None,
) -> None:
    """Rank fits by how well they predict rows that they have not seen."""
    from gpusampler.analysis.comparison import compare
    from gpusampler.data.output import check_output
    from gpusampler.trace.file import is_meant_as_trace

    fits = list(filter(is_meant_as_trace, paths))
    files = [path for path in paths if path not in fits]
    check_output(output, files)
    table = compare(
        fits,
        sources=files or None,
        method=method,
        draws=draws,
        max_rows=max_rows,
        columns=parse_columns(column),
    )
    write_with_notes(table, output, files)
