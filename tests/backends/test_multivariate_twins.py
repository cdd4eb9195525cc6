"""The multivariate kernels where their sizes change the code or the grid."""

import numpy as np
import pytest

from gpusampler.backends.cpu.multivariate import CpuMultivariate
from gpusampler.backends.cuda import multivariate
from gpusampler.backends.multivariate import Points, diagonal_columns
from gpusampler.backends.sweeps import SweepInput


@pytest.mark.parametrize("dimensions", [1, 2, 40])
def test_any_dimension_and_several_parts_agree_with_the_cpu(cuda_backend, dimensions, monkeypatch):
    monkeypatch.setattr(multivariate, "POINTS_A_PART", 256)
    rng, count = np.random.default_rng(0), 700
    latent = np.where(np.arange(count) < 9, np.arange(count), -1).astype(np.int32)
    points = Points(rng.normal(size=(count, dimensions)).astype(np.float32), latent, latent % 2)
    chains = []
    for clusters in (17, 2):
        parameters = 0.1 * rng.normal(size=(clusters, dimensions * (dimensions + 3) // 2))
        parameters[:, diagonal_columns(dimensions)] += 1
        shared = {"imputed": rng.normal(size=(9, dimensions)).astype(np.float32)}
        log_weights = np.log(rng.dirichlet(np.ones(clusters), 2))
        chains.append(SweepInput(shared, parameters, log_weights, np.zeros(count, np.int32), clusters))
    outputs = (
        kernels.sweep(chains, 5, 1, 3)
        for kernels in (multivariate.CudaMultivariate(cuda_backend, points), CpuMultivariate(points))
    )
    for own, twin in zip(*outputs, strict=True):
        np.testing.assert_array_equal(own.labels, twin.labels)
        np.testing.assert_allclose(own.statistics, twin.statistics, atol=1e-9)
        assert own.log_likelihood == pytest.approx(twin.log_likelihood, rel=1e-6)
