"""`grade`."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

from gpusampler.cli.app import app, note
from gpusampler.cli.reading import ColumnOption, DistanceOption, parse_columns
from gpusampler.cli.table import CsvOutput, write_with_notes


def _of_other_axes(help: str) -> Any:
    return Option(help=help, metavar="COLUMN|VALUE", rich_help_panel="For a fit of other quantities")


def _of_runner(help: str, metavar: str) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="One runner, in place of a file")


def _of_reference(help: str, metavar: str) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="The reference runner")


@app.command()
def grade(
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="[FIT.h5] [FILE...]", help="A trace, else the reference is used; and results or patterns."
        ),
    ] = None,
    distance: DistanceOption = None,
    race: Annotated[
        str | None, Option(metavar="NAME", help="The fitted race or course that the times were run in.")
    ] = None,
    in_race: Annotated[
        str | None, Option(metavar="NAME", help="Also give the same effort in this race.")
    ] = None,
    column: ColumnOption = None,
    output: CsvOutput = None,
    time: Annotated[str | None, _of_runner("The finishing time.", "H:MM:SS")] = None,
    sex: Annotated[str | None, _of_runner("The runner's sex.", "M|F|X")] = None,
    age: Annotated[str | None, _of_runner("An age, or a band such as 45-49.", "AGE")] = None,
    standard: Annotated[
        str | None,
        _of_runner("Give the margin against this; for a marathon, by default boston.", "NAME|FILE"),
    ] = None,
    outcome: Annotated[str | None, _of_other_axes("The file's column, or the one row's value.")] = None,
    covariate: Annotated[str | None, _of_other_axes("Likewise.")] = None,
    group: Annotated[list[str] | None, _of_other_axes("Likewise, once for each of the fit's groups.")] = None,
    reference_sex: Annotated[str | None, _of_reference("By default M.", "M|F|X")] = None,
    reference_age: Annotated[str | None, _of_reference("By default 28.", "AGE")] = None,
    reference_group: Annotated[
        list[str] | None, _of_reference("By default the largest. Repeatable.", "LABEL")
    ] = None,
    reference_covariate: Annotated[str | None, _of_reference("By default the median.", "VALUE")] = None,
) -> None:
    """Give each runner's percentile, graded time and rank across sexes and ages.

    A percentile is relative to the field of the runner's own race, and low is fast. In a terminal, one
    runner gets the answer in words. A fit of an --outcome gives centiles and z-scores.
    """
    from gpusampler.analysis.grading import fit_and_sources, grade_in_blocks
    from gpusampler.data.output import check_output
    from gpusampler.reporting.sentence import runner_sentences

    fit, files = fit_and_sources(paths[0], paths[1:] or None) if paths else (None, None)
    inputs = (paths or [])[fit is not None :]
    check_output(output, inputs)
    graded = grade_in_blocks(
        fit,
        files,
        time=time,
        sex=sex,
        age=age,
        outcome=outcome,
        covariate=covariate,
        group=group or None,
        distance=distance,
        race=race,
        in_race=in_race,
        reference_sex=reference_sex,
        reference_age=reference_age,
        reference_group=reference_group or None,
        reference_covariate=reference_covariate,
        standard=standard,
        columns=parse_columns(column),
    )
    if files or output or outcome or not sys.stdout.isatty():
        return write_with_notes(graded, output, inputs)
    print("\n".join(runner_sentences(graded.whole())))
    for line in graded.attrs["notes"]:
        if not line.startswith(("Graded times are", "A percentile is")):  # the sentences have said that
            note(line)
