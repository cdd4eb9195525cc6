"""Time and peak memory of the command `fit`, against runners, clusters, chains, races and threads.

    python experiments/scaling.py OUTPUT [--only runners ...]

Each fit makes 200 draws a chain of a simulated field: by default `addp`, 4 chains and 250,000 runners. The
races use `h-addp`, and the clusters are raised through α's prior. `grade` is timed with the runners. OUTPUT
gets scaling.csv and scaling.png.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from measuring import measure

import gpusampler
from gpusampler.backends.cpu.threads import available_threads
from gpusampler.data.simulate import simulate_results
from gpusampler.reporting.figures.style import PALETTE

AXES = {
    "runners": [10**3, 10**4, 10**5, 250_000, 10**6, 2_500_000, 10**7],
    "clusters": [0.3, 3, 10, 30],
    "chains": [2, 4, 8, 16, 32],
    "races": [2, 6, 20, 60],
    "threads": [2**power for power in range(available_threads().bit_length())],
}


def points(axis: str, folder: Path) -> Iterator[dict[str, Any]]:
    data, trace = folder / "results.csv", folder / "fit.h5"
    for value in AXES[axis]:
        given = {"runners": 250_000, "races": 1, axis: value}
        simulate_results(given["runners"], races=given["races"]).to_csv(data, index=False)
        options = {
            "clusters": ["--prior", f"alpha_shape={1000 * value}", "--prior", "alpha_rate=1000"],
            "chains": ["--chains", value],
            "threads": ["--threads", value],
        }.get(axis, [])
        model = "h-addp" if axis == "races" else "addp"
        timed = measure("fit", data, "-o", trace, "--force", "--model", model, "--draws", 200, *options)
        size = round(gpusampler.summary(trace).at["clusters", "mean"]) if axis == "clusters" else value
        yield {"axis": axis, "size": size, "command": "fit", **timed}
        if axis == "runners":
            yield {"axis": axis, "size": size, "command": "grade", **measure("grade", trace, data)}


def plot(table: pd.DataFrame) -> Figure:
    groups = table.groupby("axis", sort=False)
    figure = Figure((2.3 * len(groups), 4.6), layout="constrained")
    panels = figure.subplots(2, len(groups), sharex="col", sharey="row", squeeze=False)
    for (axis, rows), column in zip(groups, panels.T, strict=True):
        for axes, figures in zip(column, ("seconds", "peak MiB"), strict=True):
            for (command, own), colour in zip(rows.groupby("command"), PALETTE, strict=False):
                axes.loglog(own["size"], own[figures], "o-", color=colour, label=command)
            axes.set(xlabel=axis, ylabel=figures)
            if axis != "runners":
                axes.set_xticks(rows["size"], rows["size"])
                axes.set_xticks([], minor=True)
            axes.grid(alpha=0.3)
            axes.label_outer()
    panels[0, 0].legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", choices=AXES, default=list(AXES))
    arguments, rows = parser.parse_args(), []
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for row in (row for axis in arguments.only for row in points(axis, Path(folder))):
            print(row, flush=True)
            rows.append(row)
    pd.DataFrame(rows).to_csv(arguments.output / "scaling.csv", index=False)
    plot(pd.DataFrame(rows)).savefig(arguments.output / "scaling.png", dpi=100)


if __name__ == "__main__":
    main()
