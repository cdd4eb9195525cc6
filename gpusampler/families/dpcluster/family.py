"""DPCluster on a table of numbers, which the estimator hands over in memory."""

from gpusampler.core.family import Family
from gpusampler.families.dpcluster.numbers import build

DPCLUSTER = Family(models=("dpcluster",), build=build, priors=lambda model: model.priors)
