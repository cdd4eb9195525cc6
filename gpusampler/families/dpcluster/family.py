"""DPCluster on a table of numbers, which the estimator hands over in memory."""

from gpusampler.core.family import Family
from gpusampler.families.dpcluster.numbers import answer_errors, build
from gpusampler.mcmc.mixture.sampler import batching

DPCLUSTER = Family(
    models=("dpcluster",),
    build=build,
    priors=lambda model: model.priors,
    answer_errors=answer_errors,
    batching=batching,
)
