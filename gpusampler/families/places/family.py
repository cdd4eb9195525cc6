"""The places model, as the commands see it."""

from gpusampler.core.family import Family
from gpusampler.families.places.inputs import prepare
from gpusampler.families.places.model import build
from gpusampler.families.places.predictions import log_densities

PLACES = Family(
    models=("places",),
    prepare=prepare,
    build=build,
    priors=lambda model: model.priors,
    log_densities=log_densities,
)
