"""Runs the CUDA kernels on the host, behind the product's own launch code."""

from emulator import stand_in
from emulator.build import COMPILER
from gpusampler.backends.cuda.device import CudaBackend

__all__ = ["COMPILER", "emulated_backend"]


def emulated_backend():
    return CudaBackend(stand_in)
