"""A posterior draw of the mixture in the data's own units, and its form in the trace."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gpusampler.backends.cpu.multivariate import CpuSweep, Points
from gpusampler.models.dpcluster.algebra import invert_lower, pack, unpack
from gpusampler.sampling.interface import Arrays
from gpusampler.sampling.mixture.likelihood import SweepInput

if TYPE_CHECKING:
    import xarray as xr

SMALLEST_WEIGHT = 1e-30


@dataclass(frozen=True)
class Mixture:
    """Cluster 0 stands for all the clusters that hold no point: it is N(λ, R⁻¹ + W), with their total weight."""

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

    def assign(self, values: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """A drawn cluster for each point, and the log density there, under the first group's weights."""
        origin, zeros = self.means[self.weights[0].argmax()], np.zeros(len(values), np.int32)
        points = Points((values - origin).astype(np.float32, order="C"), zeros - 1, zeros)
        log_weights = np.log(np.maximum(self.weights, SMALLEST_WEIGHT))
        parameters = pack(self.means - origin, self.roots)
        chain = SweepInput({"imputed": points.values[:0]}, parameters, log_weights, zeros, len(parameters))
        labels, _, log_densities = CpuSweep(points).assign(chain, seed, 0, 0)
        return labels, log_densities.astype(float)


def mixtures(draws: "xr.Dataset") -> list[Mixture]:
    """The draws that `sample_draws` picked, without the trace's padding."""
    found = []
    stored = (draws[f"cluster_{name}"].to_numpy().astype(float) for name in ("weight", "mean", "root"))
    for weights, means, entries in zip(*stored, strict=True):
        held = ~np.isnan(means[:, 0])
        found.append(Mixture(weights[:, held], *unpack(np.hstack([means, entries])[held], means.shape[1])))
    return found


def predictive_log_density(draws: list[Mixture], values: np.ndarray) -> np.ndarray:
    """The log of the density averaged over the draws."""
    total = np.full(len(values), -np.inf)
    for mixture in draws:
        total = np.logaddexp(total, mixture.assign(values)[1])
    return total - np.log(len(draws))
