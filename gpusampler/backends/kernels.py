"""The kernels of each likelihood on a back end. No other code asks which back end it has."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpusampler.backends.cpu.dirichlet import CpuDirichlet
from gpusampler.backends.cpu.multivariate import CpuMultivariate
from gpusampler.backends.cpu.shifted import CpuShifted
from gpusampler.backends.cpu.shifted_chains import CpuChains
from gpusampler.backends.cpu.shifted_summaries import CpuSummariser
from gpusampler.backends.cuda.device import CudaBackend
from gpusampler.backends.cuda.dirichlet import CudaDirichlet
from gpusampler.backends.cuda.multivariate import CudaMultivariate
from gpusampler.backends.cuda.shifted import CudaShifted
from gpusampler.backends.dirichlet import DirichletKernels, Runners
from gpusampler.backends.labelled import Points
from gpusampler.backends.multivariate import MultivariateKernels
from gpusampler.backends.shifted import Field, ShiftedKernels
from gpusampler.backends.shifted_chains import ChainKernels, Probes, Structure, Summariser
from gpusampler.core.protocols import Backend


class Kernels(NamedTuple):
    """Each binds one likelihood's kernels to its data."""

    shifted: Callable[[Field], ShiftedKernels]
    dirichlet: Callable[[Runners], DirichletKernels]
    multivariate: Callable[[Points], MultivariateKernels]
    chains: Callable[[Structure, Field], ChainKernels]
    summariser: Callable[[Probes], Summariser]
    own_queue: Callable[[], Backend]  # for one batch, whose `chains` then share what they hold


def kernels_on(backend: Backend) -> Kernels:
    if isinstance(backend, CudaBackend):
        return Kernels(
            partial(CudaShifted, backend),
            partial(CudaDirichlet, backend),
            partial(CudaMultivariate, backend),
            lambda structure, field: CpuChains(structure, field, CudaShifted(backend, field)),
            CpuSummariser,
            backend.with_own_stream,
        )
    return Kernels(CpuShifted, CpuDirichlet, CpuMultivariate, CpuChains, CpuSummariser, lambda: backend)
