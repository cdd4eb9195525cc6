"""`batch`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gpusampler.cli.app import UNFINISHED, app
from gpusampler.core.errors import InputError


@app.command()
def batch(
    jobs: Annotated[Path, typer.Argument(metavar="JOBS.toml", help="A list or grid of fits.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Write the table here, as CSV.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler, not a local cluster.")
    ] = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="Where kernels run.")] = "auto",
    workers: Annotated[int | None, Option(help="Local workers; by default, one a GPU or core.")] = None,
) -> None:
    """Run many fits on Dask. Run again, it skips finished fits and resumes the others."""
    from gpusampler.data.output import check_output, write_table
    from gpusampler.data.sources import expand_sources
    from gpusampler.run.jobs.batch import batch
    from gpusampler.run.jobs.plan import read_jobs
    from gpusampler.trace.records import RELIABLE

    inputs = expand_sources(jobs)
    for file in {file for job in read_jobs(jobs) for file in job.files}:
        with suppress(InputError):  # a missing file fails only its own jobs
            inputs += expand_sources(file)
    check_output(output, inputs)
    table = batch(jobs, scheduler=scheduler, device=device, workers=workers, progress=True)
    write_table(table, output)
    if not table["status"].isin(RELIABLE).all() or table["error"].str.len().any():
        raise typer.Exit(UNFINISHED)
