"""A race in progress."""

import io

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter

from gpusampler.data.encoders import AUTHOR
from gpusampler.reporting.figures.style import MUTED, PALETTE, key, legend, new_figure, time_axis

_BAND_OPACITY = 0.2
_SHOWN = 0.999  # of the runners; the last few would take half of the axis


def arrival_counts(table: pd.DataFrame) -> Figure:
    """A table of `arrivals`, as steps with their 90% band."""
    mat = table.attrs.get("mat", "finish")
    place = {"finish": "the finish", "half": "halfway"}.get(mat, mat)
    figure, (axes,) = new_figure(f"Runners still to reach {place}", "fit_converged" not in table)
    if table.empty:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "Nobody is still to come", ha="center", color=MUTED)
        return figure
    edges, colour = np.append(table["from_s"], table["to_s"].iloc[-1]), PALETTE[0]
    axes.stairs(table["high"], edges, baseline=table["low"], fill=True, color=colour, alpha=_BAND_OPACITY)
    axes.stairs(table["expected"], edges, baseline=None, color=colour, linewidth=1.8)
    time_axis(axes.xaxis)
    shown = 1 + np.searchsorted(table["expected"].cumsum(), _SHOWN * table["expected"].sum())
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.set(
        xlim=edges[[0, shown]],
        ylim=0,
        xlabel="Clock",
        ylabel=f"Runners in {(edges[1] - edges[0]) / 60:g} min",
    )
    legend(figure, {"Expected": key(colour), "90% interval": Patch(color=colour, alpha=_BAND_OPACITY)})
    return figure


def as_picture(figure: Figure, kind: str) -> bytes:
    """As "png" or "svg", signed so that a later run may replace it."""
    picture = io.BytesIO()
    figure.savefig(
        picture, format=kind, dpi=250, metadata={"Software" if kind == "png" else "Creator": AUTHOR}
    )
    return picture.getvalue()
