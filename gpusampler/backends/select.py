"""Choosing where kernels run. Importing this loads neither CuPy nor Numba."""

from dataclasses import dataclass

from gpusampler.core.errors import InputError
from gpusampler.core.protocols import Backend

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class CpuBackend:
    """NumPy and Numba, which need no state."""

    name: str = "cpu"
    most_processes: int = 16  # each holds its own copy of the libraries and the data


def select_backend(device: str = "auto") -> tuple[Backend, str]:
    """The back end for `device`, and one line that says why it was taken.

    "auto" takes CUDA if a kernel compiles, runs and gives the right answer. "cuda" never falls back.
    """
    if device not in DEVICES:
        raise InputError(f"unknown device {device!r}: choose from {', '.join(DEVICES)}")
    if device == "cpu":
        return CpuBackend(), "as requested"

    from gpusampler.backends.cuda.device import CudaBackend

    try:
        backend = CudaBackend()
        backend.probe()
    except Exception as error:  # a missing driver, library or compiler each raises a type of its own
        cause = _cause(error)
        if device == "cuda":
            raise InputError(f"cannot use the cuda device: {cause}") from error
        return CpuBackend(), cause
    return backend, f"a test kernel ran on {backend.description}"


def _cause(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
        return "CuPy is not installed (the cuda12 or cuda13 extra brings it)"
    text = " ".join(str(error).replace("=====", "").split())
    return f"a test kernel failed with {type(error).__name__}: {text[:200]}"
