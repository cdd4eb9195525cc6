"""The random numbers that the GPU draws for the finishing-time moves, against their distributions."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from gpusampler.backends.cuda.shifted_chains import CudaChains
from gpusampler.backends.cuda.shifted_points import Mixtures, as_rows

CHAINS, SET_SIZES, TOP = 400, np.array([3.0, 0, 500]), np.array([0.9, 0.1])
BY_CHANCE = 1e-6


def chains_and_mixtures(backend, alpha):
    chains = object.__new__(CudaChains)
    chains._backend, chains.structure = backend, SimpleNamespace(set_sizes=SET_SIZES)
    row = np.concatenate([[1, alpha, 1, 0], np.log(TOP), np.zeros(len(TOP) * (len(SET_SIZES) + 1))])
    return chains, Mixtures(*backend.upload(as_rows(np.tile(row, (CHAINS, 1)))), len(SET_SIZES), 1, len(TOP))


def test_normals(cuda_backend):
    chains, rng = chains_and_mixtures(cuda_backend, 1)[0], np.random.default_rng(0)
    first, second = cuda_backend.download(*(chains.normals((20_001,), rng) for _ in range(2)))
    assert stats.kstest(first, "norm").pvalue > BY_CHANCE
    assert stats.pearsonr(first, second).pvalue > BY_CHANCE


@pytest.mark.parametrize("alpha", [0.3, 40])
def test_totals_and_tilts(cuda_backend, alpha):
    chains, mixtures = chains_and_mixtures(cuda_backend, alpha)
    (drawn,) = cuda_backend.download(chains.draw_totals(mixtures, np.random.default_rng(0)))
    for (log_total, tilt), runners in zip(drawn.transpose(1, 2, 0), SET_SIZES, strict=True):
        assert stats.kstest(np.exp(log_total), stats.gamma(runners + alpha).cdf).pvalue > BY_CHANCE
        if runners:
            assert stats.kstest(np.exp(-tilt), stats.beta(alpha, runners).cdf).pvalue > BY_CHANCE
    assert not drawn[:, 1, 1].any()


def test_tables(cuda_backend):
    chains, mixtures = chains_and_mixtures(cuda_backend, 5)
    counts = np.tile([[2.0, 1], [0, 0], [493, 7]], (CHAINS, 1, 1))
    drawn = chains.draw_tables(mixtures, *cuda_backend.upload(counts), np.random.default_rng(0))
    whole, tables = cuda_backend.download(*drawn)
    np.testing.assert_array_equal(whole, counts)
    for own, shape, customers in zip(tables.T, 5 * TOP, counts[0].T, strict=True):
        chances = shape / (shape + np.concatenate([np.arange(count) for count in customers]))
        variance = chances @ (1 - chances)
        assert own.mean() == pytest.approx(chances.sum(), abs=5 * (variance / CHAINS) ** 0.5)
        assert own.var() == pytest.approx(variance, rel=0.4)
