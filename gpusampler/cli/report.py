"""`report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpusampler.cli.app import FitFile, app, note
from gpusampler.cli.table import Race


@app.command()
def report(
    fit: FitFile,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE.html", help="The page to write.")],
    race: Race = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="Stands above the headline.")] = None,
) -> None:
    """Write a fit's results and diagnostics as one page that works offline."""
    from gpusampler.reporting.page import report

    report(fit, output, race=race, title=title)
    note(f"Wrote {output}")
