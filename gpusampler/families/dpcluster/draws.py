"""A posterior draw of the mixture in the data's own units, and its form in the trace."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from gpusampler.backends.cpu.multivariate import CpuMultivariate
from gpusampler.backends.cpu.small_matrices import invert_lower
from gpusampler.backends.multivariate import Points
from gpusampler.backends.sweeps import SweepInput
from gpusampler.core.protocols import Arrays
from gpusampler.families.dpcluster.algebra import log_diagonal, pack, unpack
from gpusampler.trace.reading import sample_draws

if TYPE_CHECKING:
    import xarray as xr

SMALLEST_WEIGHT = 1e-30
_BLOCK_ENTRIES = 1 << 20
_COMPARED = 2000  # points on which draws' clusters are compared


@dataclass(frozen=True)
class GaussianMixture:
    """Cluster 0 stands for all the clusters that hold no point: N(λ, R⁻¹ + W), with their total weight."""

    weights: np.ndarray  # (groups, clusters)
    means: np.ndarray
    roots: np.ndarray  # lower triangular, with precision rootᵀ root

    @property
    def covariances(self) -> np.ndarray:
        factors = invert_lower(self.roots)
        return factors @ factors.mT

    def arrays(self) -> Arrays:
        entries = pack(self.means, self.roots)[:, self.means.shape[1] :]
        return {"cluster_weight": self.weights, "cluster_mean": self.means, "cluster_root": entries}

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """log(weight × density) by point and cluster, in float64, under the first group's weights."""
        whitened = (values - self.means[:, None]) @ self.roots.mT
        constants = log_diagonal(self.roots) - values.shape[1] / 2 * np.log(2 * np.pi)
        return (
            np.log(np.maximum(self.weights[0], SMALLEST_WEIGHT)) + constants - (whitened**2).sum(axis=2).T / 2
        )

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Each point's chance of belonging to each cluster."""
        blocks = np.array_split(values, 1 + len(values) * self.means.size // _BLOCK_ENTRIES)
        return np.vstack([softmax(self.log_densities(block), axis=1) for block in blocks])

    def score(self, values: np.ndarray) -> np.ndarray:
        """The mean log density."""
        return self.assign(values)[1].mean()

    def assign(self, values: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """A drawn cluster for each point, and the log density there, under the first group's weights."""
        origin, zeros = self.means[self.weights[0].argmax()], np.zeros(len(values), np.int32)
        points = Points((values - origin).astype(np.float32, order="C"), zeros - 1, zeros)
        log_weights = np.log(np.maximum(self.weights, SMALLEST_WEIGHT))
        parameters = pack(self.means - origin, self.roots)
        chain = SweepInput({"imputed": points.values[:0]}, parameters, log_weights, zeros, len(parameters))
        labels, _, log_densities = CpuMultivariate(points).assign(chain, seed, 0, 0)
        return labels, log_densities.astype(float)


def mixtures(fit: "xr.DataTree", count: int) -> list[GaussianMixture]:
    """At most `count` of a fit's draws, without the trace's padding."""
    draws, found = sample_draws(fit, count, "snapshots"), []
    stored = (draws[f"cluster_{name}"].to_numpy().astype(float) for name in ("weight", "mean", "root"))
    for weights, means, entries in zip(*stored, strict=True):
        held = ~np.isnan(means[:, 0])
        found.append(
            GaussianMixture(weights[:, held], *unpack(np.hstack([means, entries])[held], means.shape[1]))
        )
    return found


def predictive_log_density(draws: list[GaussianMixture], values: np.ndarray) -> np.ndarray:
    """The log of the density averaged over the draws."""
    total = np.full(len(values), -np.inf)
    for mixture in draws:
        total = np.logaddexp(total, mixture.assign(values)[1])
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
