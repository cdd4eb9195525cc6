"""Distribution functions, quantiles and densities of normal mixtures with one σ, for many draws."""

import math

import numpy as np

from gpusampler.backends.cpu.simd import inlined, kernel


@inlined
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
def mixture_cdfs(weights: np.ndarray, means: np.ndarray, sigma: np.ndarray, y: np.ndarray) -> np.ndarray:
    out = np.empty(y.shape)
    for draw, cohort, index in np.ndindex(y.shape):
        value = y[draw, cohort, index]
        out[draw, cohort, index] = _cdf_and_density(
            weights[draw, cohort], means[draw, cohort], sigma[draw], value
        )[0]
    return out


@kernel
def mixture_quantiles(
    weights: np.ndarray, means: np.ndarray, sigma: np.ndarray, levels: np.ndarray
) -> np.ndarray:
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
def mixture_log_densities(
    weights: np.ndarray, means: np.ndarray, sigma: np.ndarray, y: np.ndarray
) -> np.ndarray:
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
