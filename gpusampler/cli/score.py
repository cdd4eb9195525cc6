"""`score`."""

import json
from typing import Annotated

import typer

from gpusampler.cli.app import FitFile, app, note
from gpusampler.cli.reading import ColumnOption, parse_columns


@app.command()
def score(
    fit: FitFile,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE...]", help="By default, the rows that the fit held out."),
    ] = None,
    column: ColumnOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Give the figures as JSON.")] = False,
) -> None:
    """Give the mean log density of rows that the fit has not seen. Higher is better."""
    from gpusampler.analysis.scoring import as_text, score
    from gpusampler.data.output import write_bytes

    facts = score(fit, files or None, columns=parse_columns(column))
    for line in facts.attrs["notes"]:
        note(line)
    text = json.dumps(facts.to_dict(), indent=2, allow_nan=False) if as_json else as_text(facts)
    write_bytes([f"{text}\n".encode(errors="replace")])
