"""The years of a course, compared."""

import numpy as np
from matplotlib.figure import Figure

from gpusampler.core.errors import InputError
from gpusampler.reporting.figures.style import PALETTE, RULE, label, named_rows, new_figure
from gpusampler.reporting.findings.base import Source
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import proper


def slower_years(fit: Source, *, race: str | None = None, time: str | float | None = None) -> Figure:
    """How much slower each year was than its course's usual, for a finish in `time` or else the median.

    A comparison between courses also reflects who enters, so the figure is of one course.
    """
    found = FinishFindings.of(fit, race)
    if len(found.years.indices) < 2:
        raise InputError(f"the fit has only one year of {found.name}, so there is nothing to compare")
    table = found.slower_years(time)
    title = f"Each year against the usual, for a finish in {table['usual_time'].iloc[0]}"
    figure, (axes,) = new_figure(title, found.converged, max(2.2, 1.4 + 0.28 * len(table)))
    rows, colours = np.arange(len(table)), np.where(table["slower_min"] > 0, PALETTE[1], PALETTE[0]).tolist()
    axes.axvline(0, color=RULE, linewidth=1)
    axes.hlines(rows, table["low"], table["high"], color=colours, alpha=0.35, linewidth=5)
    axes.scatter(table["slower_min"], rows, color=colours, zorder=3)
    named_rows(axes, [label(proper(name), 22) for name in table["race"]])
    axes.set_xlabel("Minutes slower than the usual year")
    return figure
