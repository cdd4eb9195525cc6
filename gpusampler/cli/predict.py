"""`predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusampler.cli.app import FitFile, app, note
from gpusampler.cli.reading import ColumnOption, parse_columns
from gpusampler.core.errors import InputError

_ONE = "One runner, without a file"


@app.command()
def predict(
    fit: FitFile,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="Runners with their splits so far.")
    ] = None,
    at: Annotated[str | None, Option(metavar="CHECKPOINT", help="Use no split after this one.")] = None,
    target: Annotated[str | None, Option(metavar="H:MM:SS", help="Add the chance of beating this.")] = None,
    arrivals: Annotated[
        bool | None, Option(help="Forecast the later mats too; the default for one runner.")
    ] = None,
    course: Annotated[str | None, Option(metavar="NAME", help="Which of the fit's courses is run.")] = None,
    split: Annotated[
        list[str] | None,
        Option(metavar="CHECKPOINT=H:MM:SS", help="Time since the start. Repeatable.", rich_help_panel=_ONE),
    ] = None,
    age: Annotated[int | None, Option(help="In years.", rich_help_panel=_ONE)] = None,
    sex: Annotated[str | None, Option(metavar="M|F|X", rich_help_panel=_ONE)] = None,
    column: ColumnOption = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the CSV here.")] = None,
) -> None:
    """Forecast the finish from the splits so far, assuming that the runner finishes."""
    from gpusampler.analysis.prediction import predict
    from gpusampler.data.output import check_output, write_table

    check_output(output, files or ())
    table = predict(
        fit,
        files or None,
        at=at,
        splits=_parse_splits(split or []),
        age=age,
        sex=sex,
        course=course,
        target=target,
        arrivals=arrivals,
        columns=parse_columns(column),
    )
    for line in table.attrs["notes"]:
        note(line)
    write_table(table, output, inputs=files or ())


def _parse_splits(pairs: list[str]) -> dict[str, str]:
    splits: dict[str, str] = {}
    for pair in pairs:
        mat, _, time = (part.strip() for part in pair.partition("="))
        if not (mat and time):
            raise InputError(f"--split takes CHECKPOINT=TIME, such as half=1:45:00, not {pair!r}")
        if splits.setdefault(mat, time) != time:
            raise InputError(f"the split at {mat} is given twice")
    return splits
