"""`check`."""

import json
from typing import Annotated

import typer

from gpusampler.cli.app import app
from gpusampler.cli.reading import ColumnOption, DistanceOption, parse_columns


@app.command()
def check(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Results files or patterns.")],
    column: ColumnOption = None,
    distance: DistanceOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Give the figures as JSON.")] = False,
) -> None:
    """Show which columns are read from results files, and which rows are skipped."""
    from gpusampler.data.checking import check, describe
    from gpusampler.data.output import write_bytes

    facts = check(files, columns=parse_columns(column), distance=distance).to_dict()
    text = json.dumps(facts, indent=2, allow_nan=False) if as_json else describe(facts)
    write_bytes([f"{text}\n".encode(errors="replace")])
