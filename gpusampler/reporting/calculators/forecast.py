"""The clusters and constants from which the page's calculator works out what `predict` gives one runner."""

from typing import Any

import numpy as np
import pandas as pd

from gpusampler.analysis.prediction import forecaster_of
from gpusampler.analysis.race_day import day
from gpusampler.analysis.race_day.progress import typical_times
from gpusampler.data.ages import implausible_ages
from gpusampler.data.checkpoints import HALF_KM, MILE_KM
from gpusampler.data.segments import mat_names
from gpusampler.families.forecast import conditioning
from gpusampler.families.forecast.inputs import age_ranges
from gpusampler.families.forecast.predictions import GaussianForecaster
from gpusampler.families.forecasting import DAY_VARIATION, is_first_release
from gpusampler.families.pacing.predictions import PacingForecaster
from gpusampler.reporting.calculators.packing import floats
from gpusampler.reporting.findings.splits import SplitFindings
from gpusampler.trace.reading import inputs_of

COMPONENTS = 4000  # the most clusters that a page holds, which is up to 1.6 MB
SEXES = {"Not given": None, "Woman": "F", "Man": "M", "Sex X": "X"}


def calculator_data(found: SplitFindings) -> dict[str, Any]:
    inputs, km = inputs_of(found.fit), found.km
    forecaster = forecaster_of(found.fit, components=None if is_first_release(inputs) else COMPONENTS)
    ages = np.arange(130.0)
    ages = np.r_[np.nan, ages[~implausible_ages(ages)]]
    runners = pd.MultiIndex.from_product([SEXES.values(), ages], names=["sex", "age_low"]).to_frame(
        index=False
    )
    runners = runners.assign(age_high=runners["age_low"], race="", course=found.course)
    clusters: dict[str, Any]
    if isinstance(forecaster, GaussianForecaster):
        log_weights, kinds = forecaster.log_weights(runners, None)
        gaussians = forecaster.gaussians
        clusters = {
            "means": floats(gaussians.means),
            "covariances": floats(gaussians.covariances[:, *np.tril_indices(len(km) + 1)]),
            "anyAge": age_ranges(ages[:1], ages[:1])[0].tolist(),
            "kmLogSd": conditioning.KM_LOG_SD,
            "tellingValues": conditioning.TELLING_VALUES,
            "lowestPower": conditioning.LOWEST_POWER,
            "freedom": min(forecaster.freedom, 1e12),  # JSON has no infinity
        }
    else:
        assert isinstance(forecaster, PacingForecaster)
        mixture, kinds = forecaster.pooled(runners)
        log_weights, clusters = np.log(mixture.weights.clip(1e-300)), {"shapes": floats(mixture.shapes)}
    days = forecaster.days_pooled("", found.course)
    coming, pooled = day.variance_factors(days, inputs[DAY_VARIATION]) if DAY_VARIATION in inputs else (0, 0)
    timed = np.flatnonzero(~np.isnan(found.times[:, :-1]).all(axis=0))
    return {
        "km": km.tolist(),
        "names": mat_names(km[:-1]),
        "timed": timed.tolist(),
        "example": int(timed[np.abs(km[timed] - km[-1] / 2).argmin()]),
        "paces": (typical_times(inputs, km) / km).tolist(),
        "halfKm": HALF_KM,
        "mileKm": MILE_KM,
        "sexes": list(SEXES),
        "ages": [int(ages[1]), int(ages[-1])],
        "kinds": kinds.reshape(len(SEXES), -1).tolist(),  # by sex, and by no age and then each age
        "logWeights": [floats(each) for each in log_weights],
        "clusters": clusters,
        "day": {
            "coming": coming,
            "pooled": pooled,
            "heatSd": day.HEAT_SD,
            "heatFading": day.HEAT_FADING,
            "localSd": [day.LOCAL_SD, day.LOCAL_SD_PER_REACH],
            "bySpeedRatio": day.BY_SPEED_RATIO,
        },
    }
