"""From clusters over age and log segment paces to the time that a runner has still to run.

Within a cluster, the time over several segments is a sum of log-normals. It is replaced by the log-normal
with the same mean and, to first order, the same covariances, which is exact for one segment. Missed
mats and the distance still to run are then both plain Gaussian conditioning.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gpusampler.backends.cpu.forecast_quantiles import Scoring, in_lanes, summarise_mixtures
from gpusampler.backends.cpu.small_matrices import inverse_root
from gpusampler.families.dpcluster.algebra import log_diagonal, lower_triangle, outer, times
from gpusampler.families.forecasting import parts_of_segments

WIDEST_LOG_SD = 1.0  # a nearly empty cluster can be wider, and its mean time would overflow
# In choosing among clusters, a runner's age and splits count as at most so many values.
TELLING_VALUES, LOWEST_POWER = 4.5, 0.4
# Clusters are chosen by Student's tails. Under Gaussian ones, a single wide cluster of a single draw would
# decide an unusual runner's forecast.
FREEDOM = 16.0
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

    The densities of the known coordinates are raised to `power`. A forecast gives them the tails of a Student
    t with so many degrees of `freedom`.
    """

    def __init__(
        self, gaussians: Gaussians, known: int, power: float = 1.0, freedom: float = math.inf
    ) -> None:
        self._origin, self._power, self._freedom = (
            np.median(gaussians.means[:, :known], axis=0),
            power,
            freedom,
        )
        means, covariances = gaussians.means[:, :known] - self._origin, gaussians.covariances
        roots = inverse_root(covariances[:, :known, :known])
        precisions = roots.mT @ roots
        pulls = times(precisions, means)
        self._peaks = power * (log_diagonal(roots) - known / 2 * math.log(2 * math.pi))
        rows, columns = lower_triangle(known)
        quadratic = precisions[:, rows, columns] * np.where(rows == columns, 1, 2)
        self._coefficients = np.column_stack([(pulls * means).sum(axis=1), -2 * pulls, quadratic]).T

        cross = covariances[:, known:, :known]
        slopes = cross @ precisions
        intercepts = gaussians.means[:, known:] - times(slopes, means)
        variances = np.diagonal(covariances, axis1=1, axis2=2)[:, known:] - (slopes * cross).sum(axis=2)
        lines = np.concatenate([intercepts[:, :, None], slopes], axis=2)
        self._lines, self._scales = (
            in_lanes(lines.transpose(1, 2, 0)),
            in_lanes(variances.clip(1e-10).T ** -0.5),
        )

    @classmethod
    def tempered(cls, gaussians: Gaussians, known: int, freedom: float = math.inf) -> "Conditional":
        """For forecasts: given many splits, plain densities rule clusters out on idle details."""
        return cls(gaussians, known, float(np.clip(TELLING_VALUES / known, LOWEST_POWER, 1)), freedom)

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """(runners, components), with Gaussian tails."""
        return self._peaks - self._power / 2 * self._distances(values)

    def forecast(
        self,
        values: np.ndarray,
        log_weights: np.ndarray,
        chosen: np.ndarray,
        levels: np.ndarray,
        limits: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles (runners, targets, levels), and the chance that the last target is below `limits`.

        Each runner has the `chosen` row of `log_weights`.
        """
        sets, chosen = np.unique(chosen, return_inverse=True)
        scoring = Scoring(
            self._distances(values),
            in_lanes(log_weights[sets] + self._peaks, -np.inf),
            chosen,
            self._power,
            self._freedom,
        )
        inputs = np.column_stack([np.ones(len(values)), values - self._origin])
        levels = np.broadcast_to(levels, (len(values), len(self._lines), levels.shape[-1])).copy()
        return summarise_mixtures(scoring, inputs, self._lines, self._scales, levels, ndtri(levels), limits)

    def _distances(self, values: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances (runners, components), as one matrix product."""
        centred = values - self._origin
        products = outer(centred, centred)[:, *lower_triangle(len(self._origin))]
        return np.column_stack([np.ones(len(values)), centred, products]) @ self._coefficients


def stretches_between(mats: np.ndarray, segments: int) -> np.ndarray:
    """From the start to the first of `mats`, and from each to the next."""
    index = np.arange(segments)
    return (index > np.r_[-1, mats[:-1]][:, None]) & (index <= mats[:, None])


def stretches_from(mat: int, later: np.ndarray, segments: int) -> np.ndarray:
    index = np.arange(segments)
    return (index > mat) & (index <= later[:, None])
