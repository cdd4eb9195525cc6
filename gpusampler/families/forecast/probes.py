"""Forecasts for a few probe runners in every draw, by which a fit is judged."""

import numpy as np

from gpusampler.backends.cpu.forecast_quantiles import quantiles_by_chain
from gpusampler.backends.cpu.small_matrices import inverse_root
from gpusampler.core.protocols import Arrays
from gpusampler.data.segments import point_names
from gpusampler.families.dpcluster.algebra import log_diagonal, times
from gpusampler.families.dpcluster.draws import GaussianMixture
from gpusampler.families.forecast.conditioning import Gaussians

LEVELS = np.array([0.05, 0.5, 0.95])
SPEEDS = np.array([0.25, 0.5, 0.75])  # quantiles of the time at a mat
STAGES = np.array([0.25, 0.5, 0.75])  # shares of the distance
PANEL = 500  # runners at each mat; with fewer, chance alone can put the chains' means a tolerance apart


class Probes:
    """Runners of the median age with one split, at a quartile of the field's times at that mat.

    A panel gives the log density of the time left at the same mats. Its runners are real ones who have
    swapped the rest of their races with a neighbour, since their own would reward overfitting.
    """

    def __init__(self, splits: np.ndarray, ages: np.ndarray, km: np.ndarray, group_sizes: np.ndarray) -> None:
        self._km, self._age, self._shares = km, np.median(ages), group_sizes / group_sizes.sum()
        crossed = np.flatnonzero(~np.isnan(splits[:, :-1]).all(axis=0))
        self._mats = np.unique(crossed[np.abs(km[crossed, None] / km[-1] - STAGES).argmin(axis=0)])
        self._elapsed = np.nanquantile(splits[:, self._mats], SPEEDS, axis=0).T
        names = point_names(km)
        self.names = np.array([f"{names[mat]} {speed:.0%}" for mat in self._mats for speed in SPEEDS])
        self._panels = []
        for mat in self._mats:
            rows = np.random.default_rng(mat).permutation(np.flatnonzero(~np.isnan(splits[:, mat])))[:PANEL]
            rows = rows[np.argsort(splits[rows, mat])]
            so_far, ratios = splits[rows, mat], splits[rows, -1] / splits[rows, mat] - 1
            neighbours = np.minimum(np.arange(len(rows)) ^ 1, len(rows) - 1)
            self._panels.append(
                np.column_stack([ages[rows], np.log(so_far), np.log(so_far * ratios[neighbours])])
            )

    def forecast(self, mixtures: GaussianMixture, edges: np.ndarray) -> Arrays:
        """For each chain. The axes are the age, the log time so far and the log time left."""
        segments, finishes, densities = np.arange(len(self._km)), [], []
        gaussians = Gaussians.of_paces(mixtures.means, mixtures.covariances, self._km)
        weights = self._shares[None] @ mixtures.weights + 1e-300
        for mat, elapsed, panel in zip(self._mats, self._elapsed, self._panels, strict=True):
            merged = gaussians.merged(np.array([segments <= mat, segments > mat]), 0.0)
            means, roots = merged.means, inverse_root(merged.covariances)
            # A root is lower triangular, so its last row is the conditional and the others the marginal.
            known = GaussianMixture(weights, means[:, :2], roots[:, :2, :2])
            joint = GaussianMixture(weights, means, roots).log_density_by_chain(panel, edges)
            densities.append((joint - known.log_density_by_chain(panel[:, :2], edges)).mean(axis=1))

            probes = np.column_stack([np.full(len(elapsed), self._age), np.log(elapsed)])
            whitened, sds = times(roots[:, :, :2], probes[:, None] - known.means), 1 / roots[:, 2, 2]
            scores = np.log(weights) + log_diagonal(known.roots) - (whitened[:, :, :2] ** 2).sum(axis=2) / 2
            left = quantiles_by_chain(scores, means[:, 2] - sds * whitened[:, :, 2], sds, edges, LEVELS)
            finishes.append(elapsed[:, None] + np.exp(left))
        return {"forecast_min": np.hstack(finishes) / 60, "log_density": np.mean(densities, axis=0)}
