"""`summary`."""

import json
from typing import Annotated

import typer

from gpusampler.cli.app import FitFile, app


@app.command()
def summary(
    fit: FitFile,
    every_quantity: Annotated[bool, typer.Option("--json", help="Give every quantity, as JSON.")] = False,
) -> None:
    """Show a fit's convergence and main figures, even while it runs."""
    from gpusampler.analysis.summary import as_json, as_text, summary

    table = summary(fit)
    typer.echo(json.dumps(as_json(table), indent=2, allow_nan=False) if every_quantity else as_text(table))
