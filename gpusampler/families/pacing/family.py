"""The pacing model, as the commands see it."""

import math
from dataclasses import asdict
from functools import partial

from gpusampler.core.family import Family
from gpusampler.families.forecasting import SMALL_FIELD, batching_by_size, log_densities
from gpusampler.families.pacing.answers import answer_errors
from gpusampler.families.pacing.inputs import prepare
from gpusampler.families.pacing.model import PacingModel
from gpusampler.families.pacing.predictions import PacingForecaster
from gpusampler.families.pacing.simulation import simulate

# By runners. Of 32 chains, each four share a start and are judged as one, so their densities agree sooner.
CHAINS_UP_TO = {SMALL_FIELD: 32, 15_000: 24, 60_000: 32, math.inf: 4}
GPU_RUNNERS = 10_000  # from which the kernels of so many chains take a core over ten seconds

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
    batching=partial(batching_by_size, CHAINS_UP_TO),
    gpu_rows=lambda model: GPU_RUNNERS,
)
