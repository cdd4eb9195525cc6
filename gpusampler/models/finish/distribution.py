"""Finishing-time distributions of chosen cohorts, under many draws at once."""

import math
from dataclasses import dataclass

import numpy as np

from gpusampler.backends.cpu.simd import kernel
from gpusampler.models.finish.clock import Clock
from gpusampler.models.finish.warps import unwarped, warped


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
    clock: Clock

    def to_latent(self, seconds: np.ndarray) -> np.ndarray:
        return warped(self.warp, self.knots, self.clock.values(seconds))[0]

    def to_seconds(self, latent: np.ndarray) -> np.ndarray:
        return self.clock.seconds(unwarped(self.warp, self.knots, self._full(latent)))

    def latent_cdf(self, latent: np.ndarray) -> np.ndarray:
        return _cdfs(self.weights, self.means, self.sigma, self._full(latent))

    def latent_quantile(self, levels: np.ndarray) -> np.ndarray:
        return _quantiles(self.weights, self.means, self.sigma, self._full(levels))

    def latent_log_density(self, latent: np.ndarray) -> np.ndarray:
        return _log_densities(self.weights, self.means, self.sigma, self._full(latent))

    def cdf(self, seconds: np.ndarray) -> np.ndarray:
        return self.latent_cdf(self.to_latent(seconds))

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """In seconds."""
        return self.to_seconds(self.latent_quantile(levels))

    def log_density(self, seconds: np.ndarray) -> np.ndarray:
        """Of the time in hours."""
        latent, slope = warped(self.warp, self.knots, self.clock.values(seconds))
        return self.latent_log_density(latent) + np.log(slope * self.clock.rate(seconds))

    def _full(self, values: np.ndarray) -> np.ndarray:
        full = np.empty((*self.warp.shape[:2], np.shape(values)[-1]))
        full[...] = values
        return full


@kernel
def _cdf_and_density(weights: np.ndarray, means: np.ndarray, sigma: float, y: float) -> tuple[float, float]:
    cdf = density = 0.0
    for cluster in range(len(weights)):
        distance = (y - means[cluster]) / (sigma * math.sqrt(2))
        if distance > 6:
            cdf += weights[cluster]
        elif weights[cluster] > 0 and (distance > -6 or cdf < 1e-6):
            cdf += weights[cluster] * math.erfc(-distance) / 2
            density += weights[cluster] * math.exp(-distance * distance)
    return cdf, density / (sigma * math.sqrt(2 * math.pi))


@kernel
def _cdfs(weights: np.ndarray, means: np.ndarray, sigma: np.ndarray, y: np.ndarray) -> np.ndarray:
    out = np.empty(y.shape)
    for draw, cohort, index in np.ndindex(y.shape):
        value = y[draw, cohort, index]
        out[draw, cohort, index] = _cdf_and_density(
            weights[draw, cohort], means[draw, cohort], sigma[draw], value
        )[0]
    return out


@kernel
def _quantiles(weights: np.ndarray, means: np.ndarray, sigma: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Newton's method on the log odds, kept inside a shrinking bracket."""
    out = np.empty(levels.shape)
    for draw, cohort, index in np.ndindex(levels.shape):
        level, low, high = levels[draw, cohort, index], -64.0, 64.0
        y = out[draw, cohort, index - 1] if index else 0.0
        for _ in range(100):
            cdf, density = _cdf_and_density(weights[draw, cohort], means[draw, cohort], sigma[draw], y)
            low, high = (y, high) if cdf < level else (low, y)
            step = np.log(level * (1 - cdf) / (cdf * (1 - level))) * cdf * (1 - cdf) / density
            if abs(step) < 1e-5:
                y += step
                break
            y = y + step if low < y + step < high else (low + high) / 2
        out[draw, cohort, index] = y
    return out


@kernel
def _log_densities(weights: np.ndarray, means: np.ndarray, sigma: np.ndarray, y: np.ndarray) -> np.ndarray:
    out = np.empty(y.shape)
    for draw, cohort, index in np.ndindex(y.shape):
        peak, total = -np.inf, 0.0
        for cluster in range(weights.shape[2]):
            weight = weights[draw, cohort, cluster]
            exponent = -0.5 * ((y[draw, cohort, index] - means[draw, cohort, cluster]) / sigma[draw]) ** 2
            if weight > 0 and exponent > peak:
                peak, total = exponent, total * math.exp(peak - exponent) + weight
            elif weight > 0 and exponent > peak - 50:
                total += weight * math.exp(exponent - peak)
        out[draw, cohort, index] = peak + np.log(total / (sigma[draw] * math.sqrt(2 * math.pi)))
    return out
