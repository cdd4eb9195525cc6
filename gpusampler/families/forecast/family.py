"""The forecast model, as the commands see it."""

import math
from functools import partial

from gpusampler.core.family import Family
from gpusampler.families.forecast.answers import answer_errors
from gpusampler.families.forecast.inputs import prepare
from gpusampler.families.forecast.model import build
from gpusampler.families.forecast.predictions import GaussianForecaster
from gpusampler.families.forecast.simulation import simulate
from gpusampler.families.forecasting import SMALL_FIELD, batching_by_size, log_densities

CHAINS_UP_TO = {SMALL_FIELD: 64, 15_000: 24, 60_000: 16, math.inf: 8}  # by runners

FORECAST = Family(
    models=("forecast",),
    prepare=prepare,
    build=build,
    priors=lambda model: model.priors,
    answer_errors=answer_errors,
    log_densities=partial(log_densities, GaussianForecaster),
    observed=("times", "km"),
    simulate=simulate,
    forecaster=GaussianForecaster,
    batching=partial(batching_by_size, CHAINS_UP_TO),
)
