"""The forecast model, as the commands see it."""

from functools import partial

from gpusampler.core.family import Family
from gpusampler.families.forecast.inputs import prepare
from gpusampler.families.forecast.model import answer_errors, build
from gpusampler.families.forecast.predictions import GaussianForecaster
from gpusampler.families.forecast.simulation import simulate
from gpusampler.families.forecasting import log_densities
from gpusampler.mcmc.mixture.sampler import batching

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
    batching=batching,
)
