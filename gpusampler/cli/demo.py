"""`demo`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gpusampler.cli.app import UNFINISHED, app, note
from gpusampler.cli.fit import Device


@app.command()
def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="PAGE.html", help="The results and the fit go beside it.")
    ] = Path("demo.html"),
    device: Device = "auto",
) -> None:
    """Simulate a marathon, fit it and write a report."""
    from gpusampler.run.demo import companions, demo

    fit = demo(output, device=device, progress=True)
    results, trace = companions(output)
    note(f"Wrote {results}, {trace} and {output}. Open {output.expanduser().resolve().as_uri()}")
    note(f"Try next: gpusampler grade {trace} --time 3:45:00 --sex F --age 50")
    if not fit.attrs["converged"]:
        raise typer.Exit(UNFINISHED)
