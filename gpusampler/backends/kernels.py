"""The kernels of each likelihood on a back end. No other code asks which back end it has."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpusampler.backends.cpu.dirichlet import CpuDirichlet
from gpusampler.backends.cpu.multivariate import CpuMultivariate
from gpusampler.backends.cpu.shifted_chains import CpuChains
from gpusampler.backends.cpu.shifted_summaries import CpuSummariser
from gpusampler.backends.cuda.device import CudaBackend
from gpusampler.backends.cuda.dirichlet import CudaDirichlet
from gpusampler.backends.cuda.multivariate import CudaMultivariate
from gpusampler.backends.cuda.shifted_chains import CudaChains
from gpusampler.backends.cuda.shifted_summaries import CudaSummariser
from gpusampler.backends.dirichlet import DirichletKernels, Runners
from gpusampler.backends.labelled import Points
from gpusampler.backends.multivariate import MultivariateKernels
from gpusampler.backends.shifted import Field
from gpusampler.backends.shifted_chains import ChainKernels, Probes, Structure, Summariser
from gpusampler.core.protocols import Backend


class Kernels(NamedTuple):
    """Each binds one likelihood's kernels to its data."""

    chains: Callable[[Structure, Field], ChainKernels]
    summariser: Callable[[Probes], Summariser]
    dirichlet: Callable[[Runners], DirichletKernels]
    multivariate: Callable[[Points], MultivariateKernels]
    own_queue: Callable[[], Backend]  # for one batch, whose `chains` then share what they hold


def kernels_on(backend: Backend) -> Kernels:
    if isinstance(backend, CudaBackend):
        twins = CudaChains, CudaSummariser, CudaDirichlet, CudaMultivariate
        return Kernels._make([*(partial(twin, backend) for twin in twins), backend.with_own_stream])
    return Kernels(CpuChains, CpuSummariser, CpuDirichlet, CpuMultivariate, lambda: backend)
