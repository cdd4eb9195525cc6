"""One suite for every device: `backend` is the CPU, the CUDA kernels on the host, and a real GPU."""

import math
import os
from functools import cache

# Before NumPy loads. The matrices are small, so more threads would only spin, here and in every child.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from emulator import CAN_CHECK_RACES, COMPILER, emulated_backend

from gpusampler.backends.select import select_backend
from gpusampler.run import fitting, pool

CUDA = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


def pytest_addoption(parser):
    parser.addoption("--check-races", action="store_true", help="check every access of the emulated kernels")
    parser.addoption("--require-gpu", action="store_true", help="fail the GPU's tests where there is none")


@pytest.fixture(scope="session", autouse=True)
def one_core():
    """Only tests that ask for more get more: threads would queue for the GIL, and for other tests' cores.

    Whether a run starts child processes depends on the machine's load, so only the pool's tests do.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "available_threads", lambda: 1)
        patch.setattr(pool, "SETTLING_ITERATIONS", math.inf)
        yield


@cache
def _automatic():
    return select_backend("auto")


def _backend(kind, request):
    if kind == "cpu":
        return select_backend("cpu")[0]
    if kind == "emulated":
        if COMPILER is None:
            pytest.skip("running kernels on the host needs g++ or clang++, on Linux or macOS")
        return emulated_backend(request.config.getoption("--check-races"))
    backend, reason = _automatic()
    if backend.name != "cuda":
        (pytest.fail if request.config.getoption("--require-gpu") else pytest.skip)(f"no GPU: {reason}")
    return backend


@pytest.fixture(scope="session", params=["cpu", *CUDA])
def backend(request):
    return _backend(request.param, request)


@pytest.fixture(scope="session", params=CUDA)
def cuda_backend(request):
    """For tests of the CUDA back end alone, or against the CPU's."""
    return _backend(request.param, request)


@pytest.fixture(scope="session")
def emulated(request):
    return _backend("emulated", request)


@pytest.fixture(scope="session")
def race_checked():
    """The emulator, checking every memory access."""
    if not CAN_CHECK_RACES:
        pytest.skip("checking for races needs g++ on Linux")
    return emulated_backend(check_races=True)
