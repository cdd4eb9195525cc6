"""The full-covariance Gaussian, as the mixture sampler sees it. Clusters live in whitened coordinates."""

from dataclasses import replace

import numpy as np

from gpusampler.backends.cpu import small_matrices
from gpusampler.backends.cpu.small_matrices import inverse_root
from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.labelled import Key, Mixtures, Points, Swept
from gpusampler.backends.multivariate import log_normalisers
from gpusampler.core.protocols import Arrays, Backend
from gpusampler.families.dpcluster import algebra
from gpusampler.families.dpcluster.algebra import log_diagonal, outer, times
from gpusampler.families.dpcluster.hyperparameters import Hyperprior
from gpusampler.mcmc.mixture.chains import Chains


class GaussianLikelihood:
    def __init__(self, points: Points, hyperprior: Hyperprior, backend: Backend) -> None:
        self.points, self.hyperprior, self.dimensions = points, hyperprior, points.values.shape[1]
        self._kernels = kernels_on(backend).multivariate(points)
        self.labelled = self._kernels.labelled

    def start(self) -> Arrays:
        return self.hyperprior.start()

    def guess(self, points: np.ndarray) -> np.ndarray:
        return self.points.values[points]

    def natural(self, parameters: np.ndarray) -> np.ndarray:
        means, roots = algebra.unpack(parameters, self.dimensions)
        whitened, (rows, columns) = times(roots, means), algebra.lower_triangle(self.dimensions)
        constants = log_normalisers(parameters, self.dimensions) - (whitened**2).sum(axis=1) / 2
        quadratic = (roots.mT @ roots)[:, rows, columns] * np.where(rows == columns, -0.5, -1)
        return np.column_stack([constants, times(roots.mT, whitened), quadratic])

    def prior(self, shared: Arrays, clusters: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((clusters, self.dimensions))
        means = shared["centre"] + times(inverse_root(shared["centre_precision"]).mT, noise)
        return algebra.pack(means, algebra.draw_wishart_roots(shared["degrees"], _prior_scatter(shared), rng))

    def estimate(self, shared: Arrays, statistics: np.ndarray) -> np.ndarray:
        counts, means, scatters = small_matrices.moments(statistics, self.dimensions)
        scale = (1 + 1 / np.maximum(counts, 1)) / (shared["degrees"] + counts)
        return algebra.pack(means, inverse_root((_prior_scatter(shared) + scatters) * scale[:, None, None]))

    def propose(self, shared: Arrays, statistics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """S from its posterior under a flat prior on μ, then μ from its exact conditional."""
        counts, means, scatters = small_matrices.moments(statistics, self.dimensions)
        degrees = shared["degrees"] + counts - 1
        roots = algebra.draw_wishart_roots(degrees, _prior_scatter(shared) + scatters, rng)
        return algebra.pack(_draw_means(shared, counts, means, roots, rng), roots)

    def log_evidence(self, shared: Arrays, statistics: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """The marginal likelihood under a flat prior on μ, times N(x̄ | λ, R⁻¹ + (nS)⁻¹)."""
        dimensions, beta, prior_scatter = self.dimensions, shared["degrees"], _prior_scatter(shared)
        counts, means, scatters = small_matrices.moments(statistics, dimensions)
        degrees = beta + counts - 1
        flat = (
            algebra.log_multigamma(degrees, dimensions)
            - algebra.log_multigamma(beta, dimensions)
            + beta * log_diagonal(small_matrices.cholesky(prior_scatter))
            - degrees * log_diagonal(small_matrices.cholesky(prior_scatter + scatters))
            - dimensions / 2 * ((counts - 1) * np.log(np.pi) + np.log(2 * np.pi))
        )
        # (R⁻¹ + (nS)⁻¹)⁻¹ = R (R + nS)⁻¹ nS, which needs no inverse of a nearly singular S.
        roots, between = algebra.unpack(parameters, dimensions)[1], shared["centre_precision"]
        within = counts[:, None, None] * (roots.mT @ roots)
        pooled, gaps = inverse_root(between + within), means - shared["centre"]
        distances = (times(pooled, times(between, gaps)) * times(pooled, times(within, gaps))).sum(axis=1)
        log_scale = (
            log_diagonal(small_matrices.cholesky(between)) + log_diagonal(roots) + log_diagonal(pooled)
        )
        return flat + log_scale - distances / 2

    def update(self, chains: Chains, rng: np.random.Generator) -> Chains:
        """S given μ, then μ given S, then the hyperparameters given both."""
        shared = chains.shared_by(chains.owners)
        counts, averages, scatters = small_matrices.moments(chains.statistics, self.dimensions)
        gaps = averages - chains.parameters[:, : self.dimensions]
        scatters += _prior_scatter(shared) + outer(counts[:, None] * gaps, gaps)
        roots = algebra.draw_wishart_roots(shared["degrees"] + counts, scatters, rng)
        means = _draw_means(shared, counts, averages, roots, rng)
        drawn = self.hyperprior.redraw(chains, means, roots, rng)
        return replace(chains, shared=chains.shared | drawn, parameters=algebra.pack(means, roots))

    def sweep(self, mixtures: Mixtures, key: Key, rng: np.random.Generator) -> Swept:
        return self._kernels.sweep(mixtures, key)


def _prior_scatter(shared: Arrays) -> np.ndarray:
    return shared["degrees"][:, None, None] * shared["spread"]


def _draw_means(
    shared: Arrays, counts: np.ndarray, averages: np.ndarray, roots: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """μ given S. Drawn as an offset from the cluster's average, which spares a cancellation."""
    precisions = shared["centre_precision"] + counts[:, None, None] * (roots.mT @ roots)
    pulls = times(shared["centre_precision"], shared["centre"] - averages)
    return averages + algebra.draw_normal(precisions, pulls, rng)
