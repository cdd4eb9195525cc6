"""`predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusampler.cli.app import FitFile, app
from gpusampler.cli.race_day import CLOCK_HELP, CourseOption, WaveOption, parse_times
from gpusampler.cli.reading import ColumnOption, parse_columns
from gpusampler.cli.table import write_with_notes

_ONE = "One runner, without a file"


@app.command()
def predict(
    fit: FitFile,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="Runners with their splits so far.")
    ] = None,
    at: Annotated[
        str | None, Option(metavar="CHECKPOINT", help="Use no time after this one, nor the finish.")
    ] = None,
    clock: Annotated[str | None, Option(metavar="H:MM:SS", help=CLOCK_HELP)] = None,
    wave: WaveOption = None,
    target: Annotated[str | None, Option(metavar="H:MM:SS", help="Add the chance of beating this.")] = None,
    arrivals: Annotated[
        bool | None, Option(help="Forecast the later mats too; the default for one runner.")
    ] = None,
    course: CourseOption = None,
    split: Annotated[
        list[str] | None,
        Option(
            metavar="DISTANCE=H:MM:SS", help="The time at any distance. Repeatable.", rich_help_panel=_ONE
        ),
    ] = None,
    age: Annotated[int | None, Option(help="In years.", rich_help_panel=_ONE)] = None,
    sex: Annotated[str | None, Option(metavar="M|F|X", rich_help_panel=_ONE)] = None,
    column: ColumnOption = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the CSV here.")] = None,
) -> None:
    """Forecast the finish from the splits so far, assuming that the runner finishes."""
    from gpusampler.analysis.prediction import predict
    from gpusampler.data.output import check_output

    check_output(output, files or ())
    table = predict(
        fit,
        files or None,
        at=at,
        clock=clock,
        waves=parse_times("--wave", "2=0:25:00", wave),
        splits=parse_times("--split", "half=1:45:00", split),
        age=age,
        sex=sex,
        course=course,
        target=target,
        arrivals=arrivals,
        columns=parse_columns(column),
    )
    write_with_notes(table, output, files or ())
