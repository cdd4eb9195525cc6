"""The finishing-time models: one shifted Gaussian mixture, composed in six ways."""

from gpusampler.models.finish.inputs import prepare
from gpusampler.models.finish.model import FinishModel as build

__all__ = ["build", "prepare"]
