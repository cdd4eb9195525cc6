"""A posterior draw of the mixture in the data's own units, and its form in the trace."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp, softmax

from gpusampler.backends.cpu.multivariate import assign
from gpusampler.backends.cpu.small_matrices import invert_lower
from gpusampler.backends.labelled import Key, Mixtures
from gpusampler.backends.multivariate import gaussian_points
from gpusampler.core.protocols import Arrays, Draws
from gpusampler.families.dpcluster.algebra import log_diagonal, pack, unpack
from gpusampler.mcmc.stability import DENSITY_DRAWS, NEW_POINTS, predictive_density_error
from gpusampler.trace.reading import sample_draws

if TYPE_CHECKING:
    import xarray as xr

SMALLEST_WEIGHT = 1e-30
_BLOCK_ENTRIES = 1 << 20
_STORED = ("cluster_weight", "cluster_mean", "cluster_root")
_COMPARED = 2000  # points on which draws' clusters are compared


@dataclass(frozen=True)
class GaussianMixture:
    """Cluster 0 stands for all the clusters that hold no point: N(λ, R⁻¹ + W), with their total weight."""

    weights: np.ndarray  # (groups, clusters)
    means: np.ndarray
    roots: np.ndarray  # lower triangular, with precision rootᵀ root

    @classmethod
    def pooled(cls, draws: list["GaussianMixture"]) -> "GaussianMixture":
        """The average of their densities."""
        means, roots = np.vstack([draw.means for draw in draws]), np.vstack([draw.roots for draw in draws])
        return cls(np.hstack([draw.weights for draw in draws]) / len(draws), means, roots)

    def select(self, clusters: np.ndarray | slice) -> "GaussianMixture":
        return GaussianMixture(self.weights[:, clusters], self.means[clusters], self.roots[clusters])

    def occupied(self) -> "GaussianMixture":
        return self.select(slice(1, None))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points, under the first group's weights."""
        clusters = rng.choice(len(self.means), count, p=self.weights[0] / self.weights[0].sum())
        noise, factors = rng.standard_normal((count, self.means.shape[1])), invert_lower(self.roots)
        for cluster in np.unique(clusters):
            noise[clusters == cluster] @= factors[cluster].T
        return self.means[clusters] + noise

    @property
    def covariances(self) -> np.ndarray:
        factors = invert_lower(self.roots)
        return factors @ factors.mT

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """log(weight × density) by point and cluster, in float64, under the first group's weights."""
        whitened = (values - self.means[:, None]) @ self.roots.mT
        constants = log_diagonal(self.roots) - values.shape[1] / 2 * np.log(2 * np.pi)
        return (
            np.log(np.maximum(self.weights[0], SMALLEST_WEIGHT)) + constants - (whitened**2).sum(axis=2).T / 2
        )

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Each point's chance of belonging to each cluster."""
        return self.expect(values, np.eye(len(self.means)))

    def expect(self, values: np.ndarray, by_cluster: np.ndarray) -> np.ndarray:
        """Each point's posterior mean of `by_cluster`, which has a row for each cluster."""
        blocks = np.array_split(values, 1 + len(values) * self.means.size // _BLOCK_ENTRIES)
        return np.vstack([softmax(self.log_densities(block), axis=1) @ by_cluster for block in blocks])

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """The mixture's at each point, under the first group's weights."""
        return self.log_density_by_chain(values, np.array([0, len(self.means)], np.int32))[0]

    def log_density_by_chain(self, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """(chains, points), where the clusters are those of several chains, end to end."""
        origin = self.means[self.weights[0].argmax()]
        points = gaussian_points(values - origin, np.zeros(len(values), np.int32))
        log_weights = np.log(np.maximum(self.weights[:1].T, SMALLEST_WEIGHT))
        chains = Mixtures(pack(self.means - origin, self.roots), log_weights, edges)
        return assign(points, chains, Key(0, 0, 0))[1].astype(float)


def mixtures(fit: "xr.DataTree", count: int) -> list[GaussianMixture]:
    """At most `count` of a fit's draws, without the trace's padding."""
    return mixtures_of(sample_draws(fit, count, "snapshots"))


def mixtures_of(draws: "xr.Dataset | Arrays") -> list[GaussianMixture]:
    return list(map(_unpadded, *(np.asarray(draws[name], float) for name in _STORED)))


def mixtures_by_chain(draws: Draws, most: int) -> list[list[GaussianMixture]]:
    stored = (draws.read(name, most=most, apart=True) for name in _STORED)
    return [list(map(_unpadded, *chain)) for chain in zip(*stored, strict=True)]


def _unpadded(weights: np.ndarray, means: np.ndarray, entries: np.ndarray) -> GaussianMixture:
    held = ~np.isnan(means[:, 0])
    return GaussianMixture(weights[:, held], *unpack(np.hstack([means, entries])[held], means.shape[1]))


def density_error(draws: Draws) -> float:
    """For the `stable` rule, on new points from the predictive distribution of all chains together."""
    chains = mixtures_by_chain(draws, DENSITY_DRAWS)
    pooled = GaussianMixture.pooled([mixture.occupied() for chain in chains for mixture in chain])
    points = pooled.sample(NEW_POINTS, np.random.default_rng(0))
    logs = np.array([[mixture.log_density(points) for mixture in chain] for chain in chains])
    halves = [
        logsumexp(half, axis=(0, 1), b=1 / half[..., 0].size) for half in np.array_split(logs, 2, axis=1)
    ]
    return predictive_density_error(logsumexp(logs, axis=1, b=1 / logs.shape[1]), np.array(halves))


def predictive_log_density(draws: list[GaussianMixture], values: np.ndarray) -> np.ndarray:
    """The log of the density averaged over the draws."""
    total = np.full(len(values), -np.inf)
    for mixture in draws:
        total = np.logaddexp(total, mixture.log_density(values))
    return total - np.log(len(draws))


def representative(draws: list[GaussianMixture], values: np.ndarray) -> GaussianMixture:
    """The draw that pairs up the points most as the others do (Dahl, 2006): its clusters, by size."""
    values = values[np.random.default_rng(0).permutation(len(values))[:_COMPARED]]
    labels = [draw.log_densities(values)[:, 1:].argmax(axis=1) for draw in draws]

    def pairs_together(first: np.ndarray, second: np.ndarray) -> float:
        return np.square(np.bincount(first * (second.max() + 1) + second), dtype=float).sum()

    together = np.array([[pairs_together(first, second) for first in labels] for second in labels])
    losses = together.diagonal() - 2 * together.mean(axis=1)
    best = draws[np.lexsort([[len(draw.means) for draw in draws], losses])[0]]
    order = 1 + np.argsort(-best.weights[0, 1:])
    return GaussianMixture(
        best.weights[:, order] / best.weights[0, 1:].sum(), best.means[order], best.roots[order]
    )
