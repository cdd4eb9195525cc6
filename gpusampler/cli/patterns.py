"""`patterns`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusampler.cli.app import FitFile, app
from gpusampler.cli.reading import ColumnOption, parse_columns
from gpusampler.cli.table import write_with_notes


@app.command()
def patterns(
    fit: FitFile,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="Finishers, to give each a pattern.")
    ] = None,
    by: Annotated[
        str | None,
        Option(
            metavar="segment|km|mile|group|course|runner",
            help="Each pattern's speeds (the default), a plan for each km or mile, shares by sex and age, "
            "the hard parts, or runners.",
        ),
    ] = None,
    finish: Annotated[
        str | None, Option(metavar="H:MM:SS", help="Plan for this time; by default, the median.")
    ] = None,
    unit: Annotated[str | None, Option(metavar="km|mi", help="Give a plan's paces in this unit.")] = None,
    column: ColumnOption = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the CSV here.")] = None,
) -> None:
    """Show the main pacing patterns of a pacing fit, who runs them, and where the course is hard."""
    from gpusampler.analysis.patterns import patterns
    from gpusampler.data.output import check_output

    check_output(output, files or ())
    table = patterns(fit, files or None, by=by, finish=finish, unit=unit, columns=parse_columns(column))
    write_with_notes(table, output, files or ())
