"""`arrivals`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusampler.cli.app import FitFile, app
from gpusampler.cli.race_day import CLOCK_HELP, CourseOption, WaveOption, parse_times
from gpusampler.cli.reading import ColumnOption, parse_columns
from gpusampler.cli.table import write_with_notes
from gpusampler.core.errors import InputError

_PICTURES = (".png", ".svg")


@app.command()
def arrivals(
    fit: FitFile,
    files: Annotated[list[str], Argument(metavar="FILE...", help="The field, with its splits so far.")],
    clock: Annotated[str, Option(metavar="H:MM:SS", help=CLOCK_HELP)],
    mat: Annotated[
        str, Option(metavar="CHECKPOINT", help="A mat, or any distance, such as 20mi.")
    ] = "finish",
    every: Annotated[float, Option(metavar="MINUTES", help="The length of an interval.")] = 5,
    wave: WaveOption = None,
    course: CourseOption = None,
    column: ColumnOption = None,
    figure: Annotated[Path | None, Option(metavar="FILE.png", help="Also draw it, as PNG or SVG.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the CSV here.")] = None,
) -> None:
    """Count the runners who will reach the finish, or a mat, in each few minutes."""
    from gpusampler.analysis.arrivals import arrivals
    from gpusampler.data.output import check_output, write_bytes

    if figure and figure.suffix.lower() not in _PICTURES:
        raise InputError(f"--figure writes {' or '.join(_PICTURES)}, not {figure.name}")
    if output and output.suffix.lower() in _PICTURES:
        raise InputError(f"-o writes the table: draw it with --figure {output}")
    check_output(output, files)
    check_output(figure, files)
    waves = parse_times("--wave", "2=0:25:00", wave)
    table = arrivals(
        fit,
        files,
        clock=clock,
        mat=mat,
        every=every,
        waves=waves,
        course=course,
        columns=parse_columns(column),
    )
    write_with_notes(table, output, files)
    if figure:
        from gpusampler.reporting.figures.race_day import arrival_counts, as_picture

        write_bytes([as_picture(arrival_counts(table), figure.suffix[1:].lower())], figure, inputs=files)
