"""Whether data drawn from the fit look like the real ones, group by group."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from gpusampler.analysis.predictive_check import MOST_ROWS, predictive_check
from gpusampler.data.output import format_time
from gpusampler.families.finish.predictions.posterior import Posterior, band_name
from gpusampler.reporting.content import Cell, Chart, Row, Section, Table
from gpusampler.reporting.figures.predictive import LEVEL_NAMES, predictive_gaps
from gpusampler.reporting.words import PEOPLE, capital, number, tidied
from gpusampler.trace.reading import Fit, is_reliable


def predictive_sections(fit: Fit, race: str | None) -> list[Section]:
    """None where every group is too small."""
    posterior = Posterior(fit, "report")
    table = predictive_check(posterior, posterior.races(race))
    if table.empty:
        return []
    table["group"] = [_name(posterior, *group) for group in table[["sex", "first", "last"]].to_numpy()]
    table["outside"] = ~table["observed"].between(table["low"], table["high"])
    shown = _spelling(table) if posterior.outcome else format_time
    rows: list[Row] = []
    for _, own in table.groupby(np.arange(len(table)) // len(LEVEL_NAMES)):
        cells = [
            Cell(
                shown(value),
                f"{shown(low)} to {shown(high)}",
                bool(outside),
                {"": shown(value), "low": shown(low), "high": shown(high)},
            )
            for value, low, high, outside in own[["observed", "low", "high", "outside"]].to_numpy()
        ]
        rows.append([own["group"].iloc[0], f"{own['rows'].iloc[0]:,}", *cells])
    text = (
        "The model draws new data for the same rows, many times over. Where it fits, up to 1 in 10 of the "
        f"real figures falls outside the middle 90% of the simulated ones. Here {table['outside'].sum()} of "
        f"{len(table)} fall outside."
    )
    caption = "The real figure, with the simulated range in small print."
    caption += f" A larger group is checked on a sample of {MOST_ROWS:,}." * bool(
        table["rows"].max() == MOST_ROWS
    )
    if not posterior.outcome:
        table[["observed", "predicted", "low", "high"]] /= 60
    figure = predictive_gaps(table, posterior.outcome or "minutes", is_reliable(posterior.fit))
    blocks: list[Chart | Table] = [
        Chart(figure, "A dot outside its bar is a figure that the model would seldom give."),
        Table("Real and simulated", ["Group", "Rows", *LEVEL_NAMES.values()], rows, caption, folded=True),
    ]
    return [Section("Predictive check", "Does the model reproduce each group?", [text], blocks)]


def _name(posterior: Posterior, sex: float, first: float, last: float) -> str:
    name, band = posterior.sex_names[int(sex)], band_name(first, last)
    who = {"sex": capital(PEOPLE.get(name, name)), "group": name, "": ""}[posterior.axes[0]]
    if posterior.axes[1] == "covariate":
        return f"{who}, {tidied(band)}" if who else f"{posterior.inputs['axis_columns'][1]} {tidied(band)}"
    return f"{who} {band * bool(posterior.axes[1])}".strip() or "All"


def _spelling(table: pd.DataFrame) -> Callable[[float], str]:
    """With two figures of a typical interval's width."""
    width = (table["high"] - table["low"]).median() or 1
    return partial(number, digits=max(0, 1 - int(np.floor(np.log10(width)))))
