"""The pacing model, as the commands see it."""

from dataclasses import asdict
from functools import partial

from gpusampler.core.family import Family
from gpusampler.families.forecasting import log_densities
from gpusampler.families.pacing.answers import answer_errors
from gpusampler.families.pacing.inputs import prepare
from gpusampler.families.pacing.model import PacingModel
from gpusampler.families.pacing.predictions import PacingForecaster
from gpusampler.families.pacing.simulation import simulate
from gpusampler.mcmc.mixture.sampler import batching

PACING = Family(
    models=("pacing",),
    prepare=prepare,
    build=PacingModel,
    priors=lambda model: asdict(model.priors),
    answer_errors=answer_errors,
    log_densities=partial(log_densities, PacingForecaster),
    observed=("times", "km"),
    simulate=simulate,
    forecaster=PacingForecaster,
    batching=batching,
)
