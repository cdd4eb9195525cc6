"""Finishing-time distributions of chosen cohorts, under many draws at once."""

from dataclasses import dataclass

import numpy as np

from gpusampler.backends.cpu.normal_mixtures import mixture_cdfs, mixture_log_densities, mixture_quantiles
from gpusampler.families.finish.time_scale import TimeScale
from gpusampler.families.finish.warps import unwarped, warped


@dataclass(frozen=True)
class Distributions:
    """Methods take values that broadcast to (draws, cohorts, values), and return that shape.

    Cohorts of one race share their latent mixture, except in `cluster-shifts` and `gaussian-hdp`.
    """

    weights: np.ndarray  # (draws, cohorts, clusters), zero in unused slots
    means: np.ndarray  # (draws, cohorts, clusters), on the latent scale
    sigma: np.ndarray  # (draws,)
    warp: np.ndarray  # (draws, cohorts, coefficients)
    knots: np.ndarray
    time_scale: TimeScale

    def to_latent(self, seconds: np.ndarray) -> np.ndarray:
        return warped(self.warp, self.knots, self.time_scale.values(seconds))[0]

    def to_seconds(self, latent: np.ndarray) -> np.ndarray:
        return self.time_scale.seconds(unwarped(self.warp, self.knots, self._full(latent)))

    def latent_cdf(self, latent: np.ndarray) -> np.ndarray:
        return mixture_cdfs(self.weights, self.means, self.sigma, self._full(latent))

    def latent_quantile(self, levels: np.ndarray) -> np.ndarray:
        """Solved once, where all cohorts have one mixture and the same levels."""
        parts = self.weights, self.means, self._full(levels)
        alike = all((part == part[:, :1]).all() for part in parts)
        weights, means, levels = (np.ascontiguousarray(part[:, :1] if alike else part) for part in parts)
        return self._full(mixture_quantiles(weights, means, self.sigma, levels))

    def latent_log_density(self, latent: np.ndarray) -> np.ndarray:
        return mixture_log_densities(self.weights, self.means, self.sigma, self._full(latent))

    def cdf(self, seconds: np.ndarray) -> np.ndarray:
        return self.latent_cdf(self.to_latent(seconds))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """In seconds."""
        return self.to_seconds(self.latent_quantile(levels))

    def log_density(self, seconds: np.ndarray) -> np.ndarray:
        """Of the time in hours."""
        latent, slope = warped(self.warp, self.knots, self.time_scale.values(seconds))
        return self.latent_log_density(latent) + np.log(slope * self.time_scale.rate(seconds))

    def _full(self, values: np.ndarray) -> np.ndarray:
        full = np.empty((*self.warp.shape[:2], np.shape(values)[-1]))
        full[...] = values
        return full
