"""The places model, as the commands see it."""

import math

from gpusampler.core.family import Family
from gpusampler.families.places.answers import answer_errors
from gpusampler.families.places.inputs import prepare
from gpusampler.families.places.model import build
from gpusampler.families.places.predictions import log_densities
from gpusampler.mcmc.mixture.sampler import batching

PLACES = Family(
    models=("places",),
    prepare=prepare,
    reads_fixes=True,
    build=build,
    priors=lambda model: model.priors,
    answer_errors=answer_errors,
    log_densities=log_densities,
    batching=batching,
    gpu_rows=lambda model: math.inf,  # only stays are fitted, and the host's share outweighs their kernels
    observed=("positions",),
)
