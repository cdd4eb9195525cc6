"""Pacing patterns and forecasts."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gpusampler.reporting.figures.style import (
    INK,
    MARKERS,
    MUTED,
    PALETTE,
    RULE,
    key,
    label,
    legend,
    named_rows,
    new_figure,
    panel_title,
    percent_axis,
    time_axis,
)
from gpusampler.reporting.findings.base import Source
from gpusampler.reporting.findings.splits import SplitFindings

_LABELLED_SHARE = 0.1


def pacing_patterns(fit: Source, *, race: str | None = None) -> Figure:
    """Each main pattern's speed along the course, for runners who all finish in the median time."""
    found = SplitFindings.of(fit, race)
    figure, (axes,) = new_figure("Speed along the course, by pattern", found.converged, 4.3)
    keys = {}
    for (pattern, colour), marker in zip(_colours(found).items(), cycle(MARKERS)):
        rows = found.patterns[found.patterns["pattern"] == pattern]
        look: dict[str, Any] = {"marker": marker, "markersize": 4, "linewidth": 1.8}
        axes.plot(_middles(rows), rows["speed_kmh"], color=colour, **look)
        keys[found.pattern_names[pattern]] = key(colour, **look)
    _distance_axis(axes, found)
    axes.set_ylabel("Speed (km/h)")
    legend(figure, keys)
    return figure


def pattern_shares(fit: Source, *, race: str | None = None) -> Figure:
    """The share of each sex and age band that runs each pattern."""
    found = SplitFindings.of(fit, race)
    shares = found.shares.pivot_table("share", ["sex", "age_band"], "pattern", sort=False)
    sexes = shares.index.get_level_values("sex")
    rows = np.arange(len(shares)) + 0.5 * pd.factorize(sexes)[0]
    figure, (axes,) = new_figure("Who runs each pattern", found.converged, max(3, 1.5 + 0.235 * len(shares)))
    colours = _colours(found)
    for pattern, left in (shares.cumsum(axis=1) - shares).items():
        colour = colours[pattern]
        axes.barh(rows, shares[pattern], 0.82, left, color=colour, edgecolor="white", linewidth=0.6)
        ink = INK if np.dot(colour[:3], [0.3, 0.59, 0.11]) > 0.5 else "white"
        for row, start, share in zip(rows, left, shares[pattern], strict=True):
            if share >= _LABELLED_SHARE:
                axes.text(
                    start + share / 2, row, f"{share:.0%}", ha="center", va="center", size=8.5, color=ink
                )
    named_rows(axes, [label(found.group_name(*group)) for group in shares.index], rows)
    axes.set(xlim=(0, 1), xlabel="Share of the group")
    axes.grid(False)
    percent_axis(axes.xaxis, 1)
    legend(figure, {found.pattern_names[pattern]: Patch(color=colour) for pattern, colour in colours.items()})
    return figure


def course_profile(fit: Source, *, race: str | None = None) -> Figure:
    """The seconds that each segment costs a median runner, beyond the steady slowing of the whole field."""
    found = SplitFindings.of(fit, race)
    rows = found.profile
    figure, (axes,) = new_figure("Time lost and gained, beyond steady slowing", found.converged)
    colours = np.where(rows["hard"], PALETTE[1], RULE)
    lengths = rows["to_km"] - rows["from_km"]
    axes.bar(_middles(rows), rows["extra_s"] / lengths, lengths, color=colours, edgecolor="white")
    axes.axhline(0, color=MUTED, linewidth=1)
    _distance_axis(axes, found)
    axes.set_ylabel("Seconds lost per km")
    legend(figure, {"Hard segment": Patch(color=PALETTE[1]), "Other": Patch(color=RULE)})
    return figure


def forecast_fan(fit: Source) -> Figure:
    """For three of the fit's runners, the forecast of the finish at each mat, with its 90% band."""
    found = SplitFindings.of(fit)
    runners = list(found.fan.groupby("runner", sort=False))
    figure, panels = new_figure(
        "The forecast narrows as the race goes on", found.converged, 4.9, 3, sharex=True
    )
    for (runner, rows), axes in zip(runners, panels, strict=True):
        finish = rows["finish_s"].iloc[0]
        km, low, high = (
            np.append(rows[name], end)
            for name, end in (("km", found.km[-1]), ("low_s", finish), ("high_s", finish))
        )
        axes.fill_between(km, low, high, color=PALETTE[0], alpha=0.17, linewidth=0)
        axes.plot("km", "predicted_s", "o-", data=rows, color=PALETTE[0], linewidth=2, markersize=3.5)
        axes.axhline(finish, color=INK, linewidth=1, linestyle="--")
        panel_title(axes, f"A {runner} runner")
        time_axis(axes.yaxis, 4)
    panels[1].set_ylabel("Finishing time (h:mm:ss)")
    _distance_axis(panels[-1], found)
    actual = key(INK, linewidth=1, linestyle="--")
    legend(figure, {"Forecast, with 90% band": key(PALETTE[0]), "Actual finish": actual})
    return figure


def _colours(found: SplitFindings) -> dict[object, tuple[float, float, float, float]]:
    """From dark to light, so that the patterns' order survives any colour blindness."""
    names = found.pattern_names
    return dict(zip(names, map(colormaps["viridis"], np.linspace(0.02, 0.86, len(names))), strict=True))


def _middles(segments: pd.DataFrame) -> pd.Series:
    return (segments["from_km"] + segments["to_km"]) / 2


def _distance_axis(axes: Axes, found: SplitFindings) -> None:
    axes.set(xlim=(0, found.km[-1]), xlabel="Distance (km)")
