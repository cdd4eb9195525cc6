"""`demo`: the whole way from results to a report, on a simulated marathon."""

import os
from pathlib import Path

import xarray as xr

from gpusampler.core.errors import InputError
from gpusampler.data.output import check_output, write_bytes
from gpusampler.data.simulate import simulate_results
from gpusampler.reporting.page import report
from gpusampler.run.fitting import fit

RUNNERS, RACES = 30_000, 3


def demo(
    output: str | os.PathLike[str] = "demo.html", *, device: str = "auto", progress: bool = False
) -> xr.DataTree:
    """Write the page `output`, with the results and the trace beside it under its name, and return the fit.

    A second run takes up the first one's trace. Other results or traces of those names are never replaced.
    """
    check_output(output)
    results, trace = companions(output)
    table = simulate_results(RUNNERS, races=RACES).to_csv(index=False, lineterminator="\n").encode()
    if not results.is_file() or not results.stat().st_size:
        write_bytes([table], results)
    elif results.read_bytes() != table:
        raise InputError(f"{results} exists and is not the demo's: give the page another name with -o")
    tree = fit(results, trace, device=device, resume=True, progress=progress)
    report(tree, output, title=f"A simulated marathon · {RUNNERS:,} finishers in {RACES} races")
    return tree


def companions(page: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The paths of the demo's results and trace."""
    page = Path(page).expanduser()
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o names the page, so it must end in .html, unlike {page}")
    return page.with_suffix(".csv"), page.with_suffix(".h5")
