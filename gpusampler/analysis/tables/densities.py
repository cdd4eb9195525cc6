"""The fitted density of times in each sex and band, beside its histogram."""

import numpy as np
import pandas as pd

from gpusampler.families.finish.predictions.bands import Bands, each_sex, group_labels, groups
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.posterior import Posterior, Races, interval

_BINS = 100
_WIDTHS_S = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 300, 600, 900, 1800, 3600])


def densities(posterior: Posterior, races: Races, bands: Bands) -> pd.DataFrame:
    """Per hour, at the middles of bins that are a round time wide."""
    rows, conditions = posterior.rows_of(races), Conditions(posterior, races)
    runners, seconds = posterior.kinds.take(rows), posterior.inputs["finish_s"][rows]
    low, high = 0.95 * seconds.min(), 1.05 * np.quantile(seconds, 0.998)
    width = _WIDTHS_S[abs(np.log(_WIDTHS_S * _BINS / (high - low))).argmin()]
    edges = width * np.arange(low // width, high // width + 2)
    middles = edges[1:] - width / 2
    listed, tables = list(groups(posterior, races, each_sex(posterior, bands))), []
    for group, (_, labels) in zip(listed, group_labels(posterior, listed).iterrows(), strict=True):
        by_age = np.exp(conditions.distributions(group.kinds).log_density(middles[None, None]))
        drawn = group.shares @ by_age
        own = seconds[
            (runners.sex == group.sex) & (group.low <= runners.middle) & (runners.middle <= group.high)
        ]
        observed = np.histogram(own, edges)[0] * 3600 / width / (len(own) or np.nan)
        figures = np.round([drawn.mean(axis=0), *interval(drawn), observed], 6)
        table = {**labels, "runners": len(own), "time_s": middles}
        tables.append(
            pd.DataFrame(table | dict(zip(("density", "low", "high", "observed"), figures, strict=True)))
        )
    return pd.concat(tables)
