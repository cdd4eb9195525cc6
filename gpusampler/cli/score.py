"""`score`."""

import json
from typing import Annotated

import typer

from gpusampler.cli.app import FitFile, app, note
from gpusampler.cli.reading import ColumnOption, parse_columns
from gpusampler.cli.table import CsvOutput, write_with_notes
from gpusampler.core.errors import InputError


@app.command()
def score(
    fit: FitFile,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE...]", help="By default, the rows that the fit held out."),
    ] = None,
    column: ColumnOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Give the figures as JSON.")] = False,
    by: Annotated[str | None, typer.Option(metavar="row", help="Give each row's value, as a table.")] = None,
    output: CsvOutput = None,
) -> None:
    """Give the mean log density of rows that the fit has not seen. Higher is better."""
    from gpusampler.analysis.scoring import as_text, score
    from gpusampler.data.output import check_output, write_text

    if by is not None:
        if as_json:
            raise InputError("--by row gives a table, so leave out --json")
        check_output(output, files or ())
        write_with_notes(score(fit, files or None, by=by, columns=parse_columns(column)), output, files or ())
        return
    if output:
        raise InputError("-o is for the table of --by row")
    facts = score(fit, files or None, columns=parse_columns(column))
    for line in facts.attrs["notes"]:
        note(line)
    text = json.dumps(facts.to_dict(), indent=2, allow_nan=False) if as_json else as_text(facts)
    write_text(f"{text}\n")
