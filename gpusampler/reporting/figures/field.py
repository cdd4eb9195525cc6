"""The shape of a field: its densities and its clusters."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gpusampler.core.errors import InputError
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.reporting.figures.sexes import age_title, colour_of
from gpusampler.reporting.figures.style import (
    FAINT,
    MUTED,
    PALETTE,
    RULE,
    key,
    label,
    legend,
    named_rows,
    new_figure,
    time_axis,
)
from gpusampler.reporting.findings.base import Source
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import proper

_FEWEST_RUNNERS = 30  # a histogram of fewer is only spikes
_FINE_RUNNERS = 5000  # fewer get wider bars
_MOST_ROWS = 30
_WHOLE_AREA = 900  # square points, for a cluster that holds every runner
_SHOWN_WEIGHT = 0.002


def densities(
    fit: Source, sex: str | None = None, *, race: str | None = None, bands: str | Sequence[str] | None = None
) -> Figure:
    """The fitted density of one sex's times over their histogram, a row a band. `bands` are as in `table`."""
    found = FinishFindings.of(fit, race)
    sex = found.sexes[0] if sex is None else sex
    table = found.densities if bands is None else found.densities_in(choose_bands(found.posterior, bands))
    table = table[(table["sex"] == sex) & (table["runners"] > 0)]
    if table.empty:
        raise InputError(f"no runner of {sex!r} is in these bands: the fit has {', '.join(found.sexes)}")
    table = table[table["runners"] >= min(_FEWEST_RUNNERS, table["runners"].max())]
    groups, colour = list(table.groupby("band", sort=False)), colour_of(found, sex)
    title = f"Finishing times: {label(found.people(sex))}"
    figure, (axes,) = new_figure(title, found.converged, max(3, 1.3 + 0.42 * len(groups)))
    tallest = 1.08 * table["density"].max()
    for row, (_, group) in enumerate(groups):
        seconds = group["time_s"].to_numpy()
        edges = np.append(seconds, 2 * seconds[-1] - seconds[-2]) - (seconds[1] - seconds[0]) / 2
        line, low, high, observed = row - group[["density", "low", "high", "observed"]].to_numpy().T / tallest
        runners = group["runners"].iloc[0]
        starts = np.arange(0, len(seconds), np.clip(round(_FINE_RUNNERS / runners) ** 0.5, 1, 8).astype(int))
        bars = np.add.reduceat(observed, starts) / np.diff(starts, append=len(seconds))
        edges = edges[np.append(starts, -1)]
        axes.stairs(np.maximum(bars, row - 1.15), edges, baseline=row, fill=True, color=RULE, alpha=0.75)
        axes.fill_between(seconds, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(seconds, line, color=colour, linewidth=1.6)
        count = f"{runners:,} runners"
        axes.text(
            1, row - 0.55, count, transform=axes.get_yaxis_transform(), ha="right", size=8.5, color=MUTED
        )
    named_rows(axes, [label(found.tidy(band)) for band, _ in groups], np.arange(len(groups)) - 0.3)
    axes.set(ylim=(len(groups) - 0.95, -1.15), xlabel="Finishing time (h:mm:ss)", xmargin=0)
    axes.set_ylabel(age_title(found) if found.age_axis else "Share of runners")
    axes.grid(False, axis="y")
    axes.grid(axis="x", color=FAINT)
    time_axis(axes.xaxis, 7)
    legend(figure, {"Results": Patch(color=RULE), "Model, with 90% band": key(colour)})
    return figure


def cluster_weights(fit: Source, *, race: str | None = None) -> Figure:
    """A row a race and a disc a cluster, at the reference runner's mean time, with its weight as area.

    `gaussian-hdp` has a row a group. Of more than 30 rows, an even selection is drawn.
    """
    found = FinishFindings.of(fit, race)
    table = found.cluster_weights
    names = table["weight_set"].unique()
    names = names[:: -(-len(names) // _MOST_ROWS)]
    table = table[table["weight_set"].isin(names) & (table["weight"] >= _SHOWN_WEIGHT)]
    by = {"one": "", "race": " by race", "group": " by group"}[found.posterior.model.form.weights]
    pitch = 0.3 if len(names) > 6 else 0.55
    figure, (axes,) = new_figure(
        f"Clusters of runners{by}", found.converged, max(2.2, 1.4 + pitch * len(names))
    )
    rows = table["weight_set"].map({name: row for row, name in enumerate(names)})
    area = _WHOLE_AREA * (1 if len(names) > 6 else 2)
    axes.scatter(table["mean_s"], rows, area * table["weight"], PALETTE[0], alpha=0.7, edgecolors="white")
    named_rows(axes, [label(proper(name) if by == " by race" else name, 22) for name in names])
    axes.margins(x=0.06)
    time_axis(axes.xaxis, 6)
    whose = f" for {label(found.reference, 30)}" * (by != " by group")
    axes.set_xlabel(f"Mean time{whose} (h:mm:ss)")
    samples = {"1% of runners": 0.01, "5%": 0.05, "10%": 0.1}
    look = {"marker": "o", "alpha": 0.7, "markeredgecolor": "white"}
    legend(
        figure, {name: key(PALETTE[0], markersize=np.sqrt(area * x), **look) for name, x in samples.items()}
    )
    return figure
