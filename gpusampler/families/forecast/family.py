"""The forecast model, as the commands see it."""

import math
from functools import partial

from gpusampler.core.family import Batching, Family
from gpusampler.families.forecast.answers import answer_errors
from gpusampler.families.forecast.inputs import prepare
from gpusampler.families.forecast.model import build
from gpusampler.families.forecast.predictions import GaussianForecaster
from gpusampler.families.forecast.simulation import simulate
from gpusampler.families.forecasting import log_densities
from gpusampler.mcmc.mixture.sampler import batching

# A chain keeps its arrangement of the clusters, which shows in an unusual runner's forecast. More chains
# average it out, where more draws do not. A larger field has more clusters, and its chains differ less.
CHAINS_UP_TO = {15_000: 24, 60_000: 16, math.inf: 8}  # by runners


def forecast_batching(device: str, chains: int | None, rows: int) -> Batching:
    return batching(device, chains or next(x for most, x in CHAINS_UP_TO.items() if rows <= most), rows)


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
    batching=forecast_batching,
)
