"""The predictive check by group."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gpusampler.reporting.figures.style import (
    INK,
    PALETTE,
    RULE,
    key,
    label,
    legend,
    named_rows,
    new_figure,
    panel_title,
)

LEVEL_NAMES = {0.1: "10th centile", 0.5: "Median", 0.9: "90th centile"}


def predictive_gaps(table: pd.DataFrame, unit: str, converged: bool) -> Figure:
    """From `predictive_check`, with a name for each `group`. All is drawn about the replicates' median."""
    names = [label(name, 20) for name in table["group"][:: len(LEVEL_NAMES)]]
    height, rows = 1.7 + 0.3 * len(names), np.arange(len(names))
    figure, panels = new_figure("The data against the model", converged, height, columns=3, sharey=True)
    for axes, (level, title) in zip(panels, LEVEL_NAMES.items(), strict=True):
        own = table[table["level"] == level]
        observed, low, high = (own[name] - own["predicted"] for name in ("observed", "low", "high"))
        axes.axvline(0, color=RULE, linewidth=0.8)
        axes.hlines(rows, low, high, color=PALETTE[0], alpha=0.35, linewidth=6)
        axes.plot(observed, rows, "o", color=INK, markersize=4)
        axes.xaxis.set_major_locator(MaxNLocator(2, symmetric=True))
        axes.margins(x=0.15)
        panel_title(axes, title.removesuffix(" centile"))
    named_rows(panels[0], names)
    panels[1].set_xlabel(f"Against the model ({label(unit, 16)})")
    model = key(PALETTE[0], linewidth=6, alpha=0.35)
    legend(figure, {"Data": key(INK, marker="o", markersize=4), "90% of simulated data": model})
    return figure
