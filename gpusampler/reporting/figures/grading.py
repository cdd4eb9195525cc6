"""Entry standards, and the fairness of the grading."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gpusampler.analysis.tables.fairness import TOPS
from gpusampler.core.errors import InputError
from gpusampler.reporting.figures.sexes import age_axis, age_title, by_sex, name_of, sex_keys
from gpusampler.reporting.figures.style import (
    FAINT,
    MARKERS,
    MUTED,
    PALETTE,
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
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import proper

_DASHED = (0, (3, 1.6))
_FEWEST_RUNNERS = 50
_Z_90 = 1.645


def standard_times(fit: Source, standard: str | None = None, *, race: str | None = None) -> Figure:
    """Equally hard qualifying times: beside a standard that admits as many, or else for the top 10%."""
    found = FinishFindings.of(fit, race)
    top = found.top_like(standard)
    equal = found.equal_standard(top, standard)
    title = f"Times that admit the top {top:.0%} of every group"
    if not found.age_axis:
        figure, (axes,) = new_figure(title, found.converged, 1.3 + 0.28 * len(equal))
        equal = equal.sort_values("time_s")
        axes.plot(equal["time_s"], np.arange(len(equal)), "o", color=MUTED)
        named_rows(axes, [name_of(found, sex) for sex in equal["sex"]])
        time_axis(axes.xaxis)
        axes.set_xlabel("Qualifying time (h:mm:ss)")
        return figure
    figure, (axes,) = new_figure(title, found.converged, 4.2)
    keys = sex_keys(found, equal) if found.sex_axis else {}
    for _, rows, colour in by_sex(found, equal):
        axes.plot(*_steps(found, rows, "time_s"), color=colour, linewidth=2.2)
    if standard is not None:
        for _, rows, colour in by_sex(found, found.standard(standard)):
            axes.plot(*_steps(found, rows, "time_s"), color=colour, linewidth=1.3, linestyle=_DASHED)
        keys[f"{label(proper(standard))} standard"] = key(MUTED, linewidth=1.3, linestyle=_DASHED)
    age_axis(axes, found)
    time_axis(axes.yaxis, 7)
    axes.set_ylabel("Qualifying time (h:mm:ss)")
    if keys:
        legend(figure, keys)
    return figure


def standard_shares(
    fit: Source, standards: Sequence[str] | None = None, *, race: str | None = None
) -> Figure:
    """The share of each sex and age that each standard admits. By default, the latest published ones."""
    found = FinishFindings.of(fit, race)
    if not (names := standards or found.published):
        raise InputError("no published standard suits this fit: name one, or a file of your own")
    height = max(3, 1.2 + 1.0 * len(names))
    title = "Share of runners that each standard admits"
    figure, panels = new_figure(title, found.converged, height, len(names), sharex=True)
    for name, axes in zip(names, panels, strict=True):
        axes.axhline(found.admitted(name), color=MUTED, linewidth=1, linestyle=_DASHED)
        for _, rows, colour in by_sex(found, found.standard(name)):
            ages, low = _steps(found, rows, "share_low")
            axes.fill_between(ages, low, _steps(found, rows, "share_high")[1], color=colour, alpha=0.15, lw=0)
            axes.plot(*_steps(found, rows, "share"), color=colour, linewidth=1.8)
        panel_title(axes, label(proper(name)))
        percent_axis(axes.yaxis, 1, 3)
        axes.set_ylim(0)
    age_axis(panels[-1], found)
    whole = {"Whole field": key(MUTED, linewidth=1, linestyle=_DASHED)}
    legend(figure, sex_keys(found, found.standard(names[0])) | whole)
    return figure


def fairness(fit: Source, *, race: str | None = None) -> Figure:
    """Each group's share of the top 1%, 10% and half after grading, and the range of chance."""
    found = FinishFindings.of(fit, race)
    table = found.fairness
    table = table[table["runners"] >= min(_FEWEST_RUNNERS, table["runners"].median())]
    if found.age_axis:
        series = list(by_sex(found, table))
        bands = sorted(table["band"].unique(), key=found.band_order)
    else:
        series, bands = [("", table.assign(band=table["sex"]), PALETTE[0])], list(table["sex"])
    height = max(2.6, 1.7 + len(bands) * (0.1 + 0.12 * len(series)))
    title = "Share of each group graded into the top"
    figure, panels = new_figure(title, found.converged, height, 1, len(TOPS), sharey=True)
    keys = {}
    for index, (sex, rows, colour) in enumerate(series):
        place = rows["band"].map(bands.index) + 0.7 * ((index + 0.5) / len(series) - 0.5)
        for top, axes in zip(TOPS, panels, strict=True):
            chance = _Z_90 * np.sqrt(top * (100 - top) / rows["runners"])
            axes.hlines(
                place, np.maximum(top - chance, 0), top + chance, color=colour, alpha=0.22, linewidth=6
            )
            axes.plot(rows[f"top_{top}"], place, MARKERS[index], color=colour, markersize=4.5, clip_on=False)
        keys[name_of(found, sex) if sex else "Group"] = key(colour, marker=MARKERS[index], markersize=5)
    for top, axes in zip(TOPS, panels, strict=True):
        axes.axvline(top, color=MUTED, linewidth=1, zorder=1)
        axes.grid(False, axis="y")
        axes.hlines(np.arange(1, len(bands)) - 0.5, 0, 1, FAINT, lw=0.8, transform=axes.get_yaxis_transform())
        panel_title(axes, f"Top {top}%")
        percent_axis(axes.xaxis, most=2)
        axes.margins(x=0.1)
    named_rows(panels[0], [label(found.tidy(band)) for band in bands])
    panels[0].set_ylabel(age_title(found) if found.age_axis else "")
    legend(figure, keys | {"Range of chance": key(MUTED, alpha=0.25, linewidth=6, solid_capstyle="butt")})
    return figure


def _steps(found: FinishFindings, rows: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """A column that is constant within each band, as a line."""
    ages = found.shifts["age"][found.shifts["sex"] == rows["sex"].iloc[0]]
    ends = np.column_stack([rows["age_low"], rows["age_high"].fillna(np.inf)]).clip(ages.min(), ages.max())
    ends[:, 1] += found.age_axis == "age"
    return ends.ravel(), rows[column].to_numpy(float).repeat(2)
