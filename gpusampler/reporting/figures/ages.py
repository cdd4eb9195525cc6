"""Curves of age, or of a covariate."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpusampler.core.errors import InputError
from gpusampler.reporting.figures.sexes import age_axis, by_sex, name_of, sex_keys
from gpusampler.reporting.figures.style import (
    PALETTE,
    RULE,
    banded_line,
    key,
    label,
    legend,
    named_rows,
    new_figure,
    panel_title,
    time_axis,
)
from gpusampler.reporting.findings.base import Source
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import proper

_LEAST_CLUSTER = 0.005


def age_curves(fit: Source, *, race: str | None = None) -> Figure:
    """Minutes behind the reference runner by sex and age, with 90% bands. With no ages, one point a group."""
    found = FinishFindings.of(fit, race)
    return _minutes(found, found.shifts, "shift_min", f"Time behind {label(found.reference, 60)}")


def sex_gap(fit: Source, *, race: str | None = None) -> Figure:
    """Minutes behind men of the same age, with 90% bands."""
    found = FinishFindings.of(fit, race)
    same = f" of the same {label(found.age_column)}" * bool(found.age_axis)
    return _minutes(
        found, found.sex_gap, "gap_min", f"Time behind {label(found.people(found.reference_sex))}{same}"
    )


def course_curves(fit: Source) -> Figure:
    """The age curves of the largest courses of a `fair` fit, a panel a sex."""
    found = _with_ages(fit, None)
    posterior, sexes = found.posterior, found.sexes[:2]
    sizes = np.bincount(posterior.inputs["race_course"], posterior.race_sizes)
    title = f"Time behind {label(found.reference, 60)}, by course"
    figure, panels = new_figure(title, found.converged, 3.9, 1, len(sexes), sharey=True, sharex=True)
    keys = {}
    for course, colour in zip(np.argsort(-sizes, kind="stable"), PALETTE, strict=False):
        races = posterior.course(course)
        shifts = found.trimmed(found.shifts_in(races), races)
        for sex, axes in zip(sexes, panels, strict=True):
            axes.plot("age", "shift_min", data=shifts[shifts["sex"] == sex], color=colour, linewidth=1.8)
        keys[label(proper(posterior.course_names[course]))] = key(colour)
    for sex, axes in zip(sexes, panels, strict=True):
        age_axis(axes, found)
        axes.locator_params("x", nbins=4)
        panel_title(axes, name_of(found, sex))
    panels[0].set_ylabel("Minutes")
    legend(figure, keys)
    return figure


def cluster_curves(fit: Source, *, race: str | None = None) -> Figure:
    """Each main cluster's mean time by age, a panel a sex. Heavier lines are larger clusters."""
    found = _with_ages(fit, race)
    weights, sexes = found.cluster_weights.groupby("cluster")["weight"].mean(), found.sexes[:2]
    title = f"Each cluster's time by {label(found.age_column)}"
    figure, panels = new_figure(title, found.converged, 3.9, 1, len(sexes), sharey=True)
    for (sex, rows, colour), axes in zip(
        by_sex(found, found.trimmed(found.cluster_curves)), panels, strict=False
    ):
        for cluster, weight in weights[weights >= _LEAST_CLUSTER].items():
            curve = rows[rows["cluster"] == cluster]
            axes.fill_between("age", "low_s", "high_s", data=curve, color=colour, alpha=0.1, linewidth=0)
            axes.plot("age", "mean_s", data=curve, color=colour, linewidth=0.5 + 4 * np.sqrt(weight))
        age_axis(axes, found)
        axes.locator_params("x", nbins=4)
        panel_title(axes, name_of(found, sex))
    time_axis(panels[0].yaxis, 7)
    panels[0].set_ylabel("Mean finishing time (h:mm:ss)")
    return figure


def _with_ages(fit: Source, race: str | None) -> FinishFindings:
    found = FinishFindings.of(fit, race)
    if not found.age_axis:
        raise InputError("this fit has no ages and no covariate")
    return found


def _minutes(found: FinishFindings, table: pd.DataFrame, column: str, title: str) -> Figure:
    if not found.age_axis:
        figure, (axes,) = new_figure(title, found.converged, 1.3 + 0.28 * len(table))
        _points(axes, found, table.sort_values(column), column)
        return figure
    figure, (axes,) = new_figure(title, found.converged)
    axes.axhline(0, color=RULE, linewidth=1)
    for _, rows, colour in by_sex(found, found.trimmed(table)):
        banded_line(axes, rows["age"], rows[[column, "low", "high"]], colour)
    age_axis(axes, found)
    axes.set_ylabel("Minutes")
    if found.sex_axis:
        legend(figure, sex_keys(found, table))
    return figure


def _points(axes: Axes, found: FinishFindings, table: pd.DataFrame, column: str) -> None:
    rows = np.arange(len(table))
    axes.axvline(0, color=RULE, linewidth=1)
    axes.hlines(rows, table["low"], table["high"], color=PALETTE[0], alpha=0.35, linewidth=5)
    axes.plot(table[column], rows, "o", color=PALETTE[0])
    named_rows(axes, [name_of(found, sex) for sex in table["sex"]])
    axes.set_xlabel("Minutes")
