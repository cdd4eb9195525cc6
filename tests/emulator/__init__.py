"""Runs the CUDA kernels on the host, behind the product's own launch code."""

from types import SimpleNamespace

from emulator import stand_in
from emulator.build import CAN_CHECK_RACES, COMPILER
from gpusampler.backends.cuda.device import CudaBackend

__all__ = ["CAN_CHECK_RACES", "COMPILER", "emulated_backend", "emulated_cupy"]


def emulated_cupy(check_races=False):
    """`check_races` checks every memory access for races, bounds and alignment, and is much slower."""
    kernel = stand_in.CheckedKernel if check_races else stand_in.RawKernel
    return SimpleNamespace(cuda=stand_in.cuda, RawKernel=kernel)


def emulated_backend(check_races=False):
    return CudaBackend(emulated_cupy(check_races))
