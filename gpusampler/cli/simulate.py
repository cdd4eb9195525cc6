"""`simulate`."""

from typing import Annotated

from typer import Option

from gpusampler.cli.app import FitFile, app
from gpusampler.cli.table import CsvOutput, write_with_notes


@app.command()
def simulate(
    fit: FitFile,
    rows: Annotated[int | None, Option(help="The field's size; by default, that of the fitted one.")] = None,
    seed: Annotated[int, Option(help="Another seed gives another field.")] = 0,
    output: CsvOutput = None,
) -> None:
    """Draw a field from the fit's posterior predictive distribution. `fit` can read it."""
    from gpusampler.analysis.simulation import simulate
    from gpusampler.data.output import check_output

    check_output(output)
    write_with_notes(simulate(fit, rows=rows, seed=seed), output)
