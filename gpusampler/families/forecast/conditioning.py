"""From clusters over age and log segment paces to the time that a runner has still to run.

Within a cluster, the time over several segments is a sum of log-normals. It is replaced by the log-normal
with the same mean and, to first order, the same covariances, which is exact for one segment. Missed
mats and the distance still to run are then both plain Gaussian conditioning.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gpusampler.backends.cpu.forecast_quantiles import (
    summarise_mixtures,
)
from gpusampler.backends.cpu.small_matrices import inverse_root
from gpusampler.families.dpcluster.algebra import log_diagonal, lower_triangle, outer, times
from gpusampler.families.forecasting import parts_of_segments

WIDEST_LOG_SD = 1.0  # a nearly empty cluster can be wider, and its mean time would overflow
TELLING_VALUES = (
    4.5  # in choosing among clusters, a runner's age and splits count as at most this many values
)
LOWEST_POWER = 0.4
KM_LOG_SD = 0.03  # of one km's pace about its segment's, as Boston's 20k to halfway shows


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

    def divided(self, km: np.ndarray, finer_km: np.ndarray) -> "Gaussians":
        """Over the segments of `finer_km`, which holds `km`. A part keeps about the pace of its whole."""
        whole, share = parts_of_segments(km, finer_km)
        lengths, axes = np.diff(finer_km, prepend=0), np.r_[0, 1 + whole]
        bridge = np.diag(1 / lengths) - (whole[:, None] == whole) * share / lengths
        covariances = self.covariances[:, axes][:, :, axes] + np.pad(KM_LOG_SD**2 * bridge, (1, 0))
        noise = KM_LOG_SD**2 * bridge.diagonal()
        return Gaussians(self.means[:, axes] + np.r_[0, np.log(share) - noise / 2], covariances)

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

    def forecast(
        self, values: np.ndarray, log_weights: np.ndarray, levels: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles (runners, targets, levels), and the chance that the last target is below `limits`."""
        scores = self.log_densities(values)
        scores += log_weights
        lines = np.concatenate([self._intercepts[:, :, None], self._slopes], axis=2)
        inputs = np.column_stack([np.ones(len(values)), values - self._origin])
        levels = np.broadcast_to(levels, (len(values), lines.shape[1], levels.shape[-1])).copy()
        return summarise_mixtures(scores, inputs, lines, self._deviations, levels, ndtri(levels), limits)


def stretches_between(mats: np.ndarray, segments: int) -> np.ndarray:
    """From the start to the first of `mats`, and from each to the next."""
    index = np.arange(segments)
    return (index > np.r_[-1, mats[:-1]][:, None]) & (index <= mats[:, None])


def stretches_from(mat: int, later: np.ndarray, segments: int) -> np.ndarray:
    index = np.arange(segments)
    return (index > mat) & (index <= later[:, None])
