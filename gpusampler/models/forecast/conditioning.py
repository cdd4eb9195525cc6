"""From clusters over age and log segment paces to the time that a runner has still to run.

Within a cluster, the time over several segments is a sum of log-normals. It is replaced by the log-normal
with the same mean and, to first order, the same covariances, which is exact for one segment. Missed
mats and the distance still to run are then both plain Gaussian conditioning.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gpusampler.backends.cpu.simd import (
    LANES,
    Vec,
    exp2,
    inlined,
    kernel,
    load,
    maximum,
    splat,
    total,
    where_less,
)
from gpusampler.models.dpcluster.algebra import inverse_root, log_diagonal, lower_triangle, outer, times
from gpusampler.models.weights import log_total

NEGLIGIBLE = 1e-4  # a component this much less likely than a runner's likeliest is left out of the forecast
WIDEST_LOG_SD = 1.0  # a nearly empty cluster can be wider, and its mean time would overflow
TELLING_VALUES = (
    4.5  # in choosing among clusters, a runner's age and splits count as at most this many values
)
LOWEST_POWER = 0.4


@dataclass(frozen=True)
class Gaussians:
    """Components over the age and the log times of some stretches of the course."""

    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of_paces(cls, means: np.ndarray, covariances: np.ndarray, km: np.ndarray) -> "Gaussians":
        shrink = np.minimum(WIDEST_LOG_SD / np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)), 1)
        shrink[:, 0] = 1
        return cls(means + np.r_[0, np.log(np.diff(km, prepend=0))], covariances * outer(shrink, shrink))

    def merged(self, stretches: np.ndarray, age_variance: float) -> "Gaussians":
        """Over `stretches`, each a row that marks its segments, and an age that is known only so well."""
        within = self.covariances[:, 1:, 1:]
        expected = np.exp(self.means[:, 1:] + np.diagonal(within, axis1=1, axis2=2) / 2)
        totals = expected @ stretches.T
        shares = stretches * expected[:, None] / totals[:, :, None]
        covariances = np.empty((len(totals), 1 + len(stretches), 1 + len(stretches)))
        covariances[:, 0, 0] = self.covariances[:, 0, 0] + age_variance
        covariances[:, 0, 1:] = covariances[:, 1:, 0] = times(shares, self.covariances[:, 0, 1:])
        covariances[:, 1:, 1:] = shares @ within @ shares.mT
        # Matching the means alone, with covariances to first order, keeps every matrix positive definite.
        means = np.log(totals) - np.diagonal(covariances, axis1=1, axis2=2)[:, 1:] / 2
        return Gaussians(np.column_stack([self.means[:, 0], means]), covariances)


class Conditional:
    """Components split into the first `known` coordinates and the rest, the targets.

    The densities of the known coordinates are raised to `power`.
    """

    def __init__(self, gaussians: Gaussians, known: int, power: float = 1.0) -> None:
        self._origin = np.median(gaussians.means[:, :known], axis=0)
        means, covariances = gaussians.means[:, :known] - self._origin, gaussians.covariances
        roots = inverse_root(covariances[:, :known, :known])
        precisions = roots.mT @ roots
        pulls = times(precisions, means)
        constants = log_diagonal(roots) - (pulls * means).sum(axis=1) / 2 - known / 2 * math.log(2 * math.pi)
        rows, columns = lower_triangle(known)
        quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)
        self._coefficients = power * np.column_stack([constants, pulls, quadratic]).T

        cross = covariances[:, known:, :known]
        self._slopes = cross @ precisions
        self._intercepts = gaussians.means[:, known:] - times(self._slopes, means)
        variances = np.diagonal(covariances, axis1=1, axis2=2)[:, known:] - (self._slopes * cross).sum(axis=2)
        self._deviations = np.sqrt(variances.clip(1e-10))

    @classmethod
    def tempered(cls, gaussians: Gaussians, known: int) -> "Conditional":
        """For forecasts: given many splits, Gaussian tails rule clusters out on idle details."""
        return cls(gaussians, known, np.clip(TELLING_VALUES / known, LOWEST_POWER, 1))

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """(runners, components), as one matrix product."""
        centred = values - self._origin
        products = outer(centred, centred)[:, *lower_triangle(len(self._origin))]
        return np.column_stack([np.ones(len(values)), centred, products]) @ self._coefficients

    def target_log_densities(
        self, values: np.ndarray, last: np.ndarray, log_weights: np.ndarray
    ) -> np.ndarray:
        """Of the last target, given `values`."""
        scores, deviations = self.log_densities(values) + log_weights, self._deviations[:, -1]
        means = self._intercepts[:, -1] + (values - self._origin) @ self._slopes[:, -1].T
        fits = -(((last[:, None] - means) / deviations) ** 2) / 2 - np.log(
            math.sqrt(2 * math.pi) * deviations
        )
        return (log_total(scores + fits) - log_total(scores))[:, 0]

    def forecast(
        self, values: np.ndarray, log_weights: np.ndarray, levels: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles (runners, targets, levels), and the chance that the last target is below `limits`."""
        scores = self.log_densities(values)
        scores += log_weights
        lines = np.concatenate([self._intercepts[:, :, None], self._slopes], axis=2)
        inputs = np.column_stack([np.ones(len(values)), values - self._origin])
        return _summarise(scores, inputs, lines, self._deviations, levels, ndtri(levels), limits)


def stretches_between(mats: np.ndarray, segments: int) -> np.ndarray:
    """From the start to the first of `mats`, and from each to the next."""
    index = np.arange(segments)
    return (index > np.r_[-1, mats[:-1]][:, None]) & (index <= mats[:, None])


def stretches_from(mat: int, later: np.ndarray, segments: int) -> np.ndarray:
    index = np.arange(segments)
    return (index > mat) & (index <= later[:, None])


@kernel
def _summarise(
    scores: np.ndarray,
    inputs: np.ndarray,
    lines: np.ndarray,
    deviations: np.ndarray,
    levels: np.ndarray,
    normal_scores: np.ndarray,
    limits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    runners, components = scores.shape
    quantiles, chances = np.empty((runners, lines.shape[1], len(levels))), np.empty(runners)
    kept = np.empty(components, np.uint32)
    mixture = np.zeros((3, components + LANES), np.float32)  # weights, means and inverse deviations
    for runner in range(runners):
        peak, count = scores[runner].max(), 0
        for component in range(components):
            kept[count] = component
            count += scores[runner, component] > peak + math.log(NEGLIGIBLE)
        mixture[0, count : count + LANES] = 0
        for index in range(count):
            mixture[0, index] = math.exp(np.float32(scores[runner, kept[index]] - peak))
        mixture[0, :count] /= mixture[0, :count].sum()

        for target in range(lines.shape[1]):
            first = second = 0.0
            for index in range(count):
                mean, deviation = 0.0, deviations[kept[index], target]
                for axis in range(inputs.shape[1]):
                    mean += lines[kept[index], target, axis] * inputs[runner, axis]
                mixture[1, index], mixture[2, index] = mean, 1 / deviation
                first += mixture[0, index] * mean
                second += mixture[0, index] * deviation**2
            for level in range(len(levels)):
                guess = first + math.sqrt(second) * normal_scores[level]
                quantiles[runner, target, level] = _quantile(mixture, count, levels[level], guess)
        chances[runner] = min(_distribution(mixture, count, limits[runner])[0], 1.0)
    return quantiles, chances


@kernel
def _quantile(mixture: np.ndarray, count: int, level: float, guess: float) -> float:
    """Newton's method, kept inside a shrinking bracket."""
    low, high = guess - 30.0, guess + 30.0
    for _ in range(60):
        below, density = _distribution(mixture, count, guess)
        low, high = (guess, high) if below < level else (low, guess)
        step = min(max((level - below) / density, -0.5), 0.5)
        if abs(step) < 1e-5:
            return guess + step
        guess = guess + step if low < guess + step < high else (low + high) / 2
    return guess


@kernel
def _distribution(mixture: np.ndarray, count: int, value: float) -> tuple[float, float]:
    """The distribution function and the density of a mixture of normals."""
    below = density = splat(0)
    for index in range(0, count, LANES):
        weight, scale = load(mixture, index), load(mixture, 2 * mixture.shape[1] + index)
        z = (value - load(mixture, mixture.shape[1] + index)) * scale
        bell = exp2(z * z * (-0.5 / math.log(2))) * (1 / math.sqrt(2 * math.pi))
        tail = bell * _mills_ratio(maximum(z, 0 - z))
        below += weight * where_less(z, 0, tail, 1 - tail)
        density += weight * scale * bell
    return total(below), total(density) + 1e-30


@inlined
def _mills_ratio(z: Vec) -> Vec:
    """Abramowitz and Stegun 26.2.17, which gives the normal tail within 1e-7."""
    t = 1 / (1 + 0.2316419 * z)
    return t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
