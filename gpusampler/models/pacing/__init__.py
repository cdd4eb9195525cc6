"""The pacing model: an HDP mixture of Dirichlets over the fractions of time spent in each segment."""

from gpusampler.models.pacing.inputs import prepare
from gpusampler.models.pacing.model import PacingModel as build

__all__ = ["build", "prepare"]
