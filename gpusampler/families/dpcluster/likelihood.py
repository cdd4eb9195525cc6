"""The full-covariance Gaussian, as the mixture sampler sees it. Clusters live in whitened coordinates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from gpusampler.backends.cpu import multivariate, small_matrices
from gpusampler.backends.cpu.small_matrices import inverse_root
from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.multivariate import Points, log_normalisers
from gpusampler.backends.sweeps import SweepInput, SweepOutput
from gpusampler.core.protocols import Arrays, Backend, Iteration
from gpusampler.families.dpcluster import algebra
from gpusampler.families.dpcluster.algebra import Whitening, log_diagonal, outer, times
from gpusampler.families.dpcluster.hyperparameters import Hyperprior


class Gaps(Protocol):
    """Points that are only partly known."""

    @property
    def points(self) -> np.ndarray: ...

    def redraw(
        self,
        values: np.ndarray,
        means: np.ndarray,
        roots: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """New values of `points`, by a move that is valid given their clusters. All in the data's units."""


class GaussianLikelihood:
    """`values` holds a first guess for each point that has `gaps`."""

    def __init__(
        self,
        values: np.ndarray,
        groups: np.ndarray,
        whitening: Whitening,
        hyperprior: Hyperprior,
        backend: Backend,
        gaps: Gaps | None = None,
    ) -> None:
        self.whitening, self.hyperprior, self.gaps = whitening, hyperprior, gaps
        self.dimensions = values.shape[1]
        latent = np.full(len(values), -1, np.int32)
        if gaps is not None:
            latent[gaps.points] = np.arange(len(gaps.points))
        self.points = Points(whitening.whiten(values), latent, groups.astype(np.int32))
        self.kernels = kernels_on(backend).multivariate(self.points)

    def start(self, rng: np.random.Generator) -> Arrays:
        guesses = self.points.values[:0] if self.gaps is None else self.points.values[self.gaps.points]
        return self.hyperprior.start() | {"imputed": guesses}

    def values(self, shared: Arrays, points: np.ndarray) -> np.ndarray:
        values, latent = self.points.values[points], self.points.latent[points]
        values[latent >= 0] = shared["imputed"][latent[latent >= 0]]
        return values

    def positions(self, shared: Arrays, points: np.ndarray) -> np.ndarray:
        return self.values(shared, points) @ inverse_root(shared["spread"]).T

    def statistics(self, shared: Arrays, points: np.ndarray, labels: np.ndarray, clusters: int) -> np.ndarray:
        statistics = np.zeros((clusters, (self.dimensions + 1) * (self.dimensions + 2) // 2))
        multivariate.add_statistics(*self._pairs(shared, points, labels), statistics)
        return statistics

    def log_density(
        self, shared: Arrays, parameters: np.ndarray, points: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        parameters = np.ascontiguousarray(parameters)
        distances = multivariate.squared_distances(*self._pairs(shared, points, labels), parameters)
        return log_normalisers(parameters, self.dimensions)[labels] - distances / 2

    def prior(self, shared: Arrays, clusters: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((clusters, self.dimensions))
        means = shared["centre"] + noise @ inverse_root(shared["centre_precision"])
        degrees = np.full(clusters, shared["degrees"])
        return algebra.pack(means, algebra.draw_wishart_roots(degrees, _prior_scatter(shared), rng))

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
        distances = (times(pooled, gaps @ between) * times(pooled, times(within, gaps))).sum(axis=1)
        log_scale = (
            log_diagonal(small_matrices.cholesky(between)) + log_diagonal(roots) + log_diagonal(pooled)
        )
        return flat + log_scale - distances / 2

    def update(
        self,
        shared: Arrays,
        parameters: np.ndarray,
        statistics: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Arrays, np.ndarray]:
        """Gibbs draws of the clusters, and of the hyperparameters given them."""
        parameters = self.draw_clusters(shared, parameters, statistics, rng)
        drawn = self.hyperprior.redraw(shared, *algebra.unpack(parameters, self.dimensions), rng)
        return shared | drawn, parameters

    def draw_clusters(
        self, shared: Arrays, parameters: np.ndarray, statistics: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """S given μ, then μ given S."""
        roots = self.draw_roots(shared, parameters[:, : self.dimensions], statistics, rng)
        counts = statistics[:, 0]
        averages = statistics[:, 1 : 1 + self.dimensions] / counts[:, None]
        return algebra.pack(_draw_means(shared, counts, averages, roots, rng), roots)

    def draw_roots(
        self, shared: Arrays, means: np.ndarray, statistics: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """S given μ."""
        counts, averages, scatters = small_matrices.moments(statistics, self.dimensions)
        scatters += _prior_scatter(shared) + outer(counts[:, None] * (averages - means), averages - means)
        return algebra.draw_wishart_roots(shared["degrees"] + counts, scatters, rng)

    def sweep(self, chains: Sequence[SweepInput], iteration: Iteration, number: int) -> list[SweepOutput]:
        filled = [self._fill_gaps(chain, iteration.rng) for chain in chains]
        return self.kernels.sweep(filled, iteration.seed, number, iteration.chains.start)

    def _fill_gaps(self, chain: SweepInput, rng: np.random.Generator) -> SweepInput:
        if self.gaps is None:
            return chain
        means, roots = self.whitening.restore_clusters(chain.parameters)
        values = self.whitening.restore(chain.shared["imputed"])
        values = self.gaps.redraw(values, means, roots, chain.labels[self.gaps.points], rng)
        return replace(chain, shared=chain.shared | {"imputed": self.whitening.whiten(values)})

    def _pairs(self, shared: Arrays, points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        indices = np.ascontiguousarray(points, np.int64), np.ascontiguousarray(labels, np.int32)
        return self.points.values, self.points.latent, shared["imputed"], *indices


def _prior_scatter(shared: Arrays) -> np.ndarray:
    return shared["degrees"] * shared["spread"]


def _draw_means(
    shared: Arrays, counts: np.ndarray, averages: np.ndarray, roots: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """μ given S. Drawn as an offset from the cluster's average, which spares a cancellation."""
    precisions = shared["centre_precision"] + counts[:, None, None] * (roots.mT @ roots)
    pulls = (shared["centre"] - averages) @ shared["centre_precision"]
    return averages + algebra.draw_normal(precisions, pulls, rng)
