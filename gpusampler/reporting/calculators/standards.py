"""The tables from which the page's calculator interpolates `standards`, for any share."""

from typing import Any

import numpy as np
from scipy.special import expit

from gpusampler.analysis.standards import FEWEST_ADMITTED, USUAL_TOP, equal_times, usual_rounding
from gpusampler.reporting.calculators.packing import packed
from gpusampler.reporting.findings.finish import FinishFindings

# Shares from 0.1% to 99%. Times are so nearly linear between these log odds that they err by under 0.5 s.
_LOG_ODDS = np.arange(-139, 94) / 20
_TENTHS = 10


def standards_data(found: FinishFindings) -> dict[str, Any]:
    """A row a band and a column a sex, without those that the race has no runners near."""
    table, seconds = equal_times(found.posterior, found.races, expit(_LOG_ODDS), found.standard_bands(None))
    table = found.within_field(table)
    cells = {
        (row.band, row.sex): {"times": packed(_TENTHS * seconds[[row.Index]])[0], "runners": row.runners}
        for row in table.itertuples()
    }
    sexes = [sex for sex in found.sexes if sex in set(table["sex"])]
    bands = sorted(table["band"].unique(), key=found.band_order)
    if found.age_axis:
        header = [found.age_heading, *map(found.heading, sexes)]
        rows = [[found.tidy(band), *(cells.get((band, sex)) for sex in sexes)] for band in bands]
    else:
        header, rows = [found.sex_column, "Time"], [[found.heading(sex), cells["", sex]] for sex in sexes]
    return {
        "header": header,
        "rows": rows,
        "logOdds": _LOG_ODDS.tolist(),
        "field": found.posterior.race_sizes[found.races.indices].mean(),
        "roundTo": usual_rounding(found.typical_s),
        "top": USUAL_TOP,
        "fewest": FEWEST_ADMITTED / len(found.races.indices),  # a year
    }
