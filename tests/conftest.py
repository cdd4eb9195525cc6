"""One suite for every device: `backend` is the CPU, the CUDA kernels on the host, and a real GPU."""

from functools import cache

import pytest
from emulator import COMPILER, emulated_backend

from gpusampler.backends.select import select_backend

CUDA = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


@cache
def _automatic():
    return select_backend("auto")


def _backend(kind):
    if kind == "cpu":
        return select_backend("cpu")[0]
    if kind == "emulated":
        if COMPILER is None:
            pytest.skip("running kernels on the host needs g++ or clang++, on Linux or macOS")
        return emulated_backend()
    backend, reason = _automatic()
    if backend.name != "cuda":
        pytest.skip(f"no GPU: {reason}")
    return backend


@pytest.fixture(scope="session", params=["cpu", *CUDA])
def backend(request):
    return _backend(request.param)


@pytest.fixture(scope="session", params=CUDA)
def cuda_backend(request):
    """For tests of the CUDA back end alone, or against the CPU's."""
    return _backend(request.param)


@pytest.fixture(scope="session")
def emulated():
    return _backend("emulated")
