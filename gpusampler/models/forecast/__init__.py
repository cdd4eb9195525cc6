"""DPCluster over age and log segment paces, with weights by sex and race."""

from gpusampler.models.forecast.inputs import prepare
from gpusampler.models.forecast.model import build

__all__ = ["build", "prepare"]
