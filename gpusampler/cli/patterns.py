"""`patterns`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusampler.cli.app import FitFile, app, note
from gpusampler.cli.reading import ColumnOption, parse_columns


@app.command()
def patterns(
    fit: FitFile,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="Finishers, to give each a pattern.")
    ] = None,
    by: Annotated[
        str | None,
        Option(
            metavar="segment|group|course|runner",
            help="Each pattern's speeds (the default), shares by sex and age, the hard parts, or runners.",
        ),
    ] = None,
    finish: Annotated[
        str | None, Option(metavar="H:MM:SS", help="Give speeds for this time; by default, the median.")
    ] = None,
    column: ColumnOption = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the CSV here.")] = None,
) -> None:
    """Show the main pacing patterns of a pacing fit, who runs them, and where the course is hard."""
    from gpusampler.analysis.patterns import patterns
    from gpusampler.data.output import check_output, write_table

    check_output(output, files or ())
    table = patterns(fit, files or None, by=by, finish=finish, columns=parse_columns(column))
    for line in table.attrs.get("notes", ()):
        note(line)
    write_table(table, output, inputs=files or ())
