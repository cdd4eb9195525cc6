"""A mixture of Dirichlets as a model of a new runner: densities, and forecasts from the splits so far.

Under Dirichlet(a), the times up to a mat, as fractions of their own sum, are Dirichlet with those segments'
shapes. Independently of them, the time from that mat to a later one over the time so far is a ratio of
gammas. So the splits only reweight the clusters, and a forecast is a mixture of those ratios.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from gpusampler.core.family import Question
from gpusampler.data.segments import distinct_rows, last_points

GRID = 192  # points at which a forecast's distribution function is evaluated
GRID_REACH = 4.0  # in the log of the ratio, on either side of the usual one
_CHUNK = 1 << 19  # runners × components at a time
_LOWEST_EXPONENT = -50.0  # keeps float32 products clear of slow denormals
_SMALLEST_SHAPE = 0.3  # below it, Paulson's formula fails
_TAIL = 1e-7


@dataclass(frozen=True)
class DirichletMixture:
    """The clusters of one draw or of several, with weights for each kind of runner.

    The methods take `times`, cumulative and NaN where unknown, with a column for each segment or for the
    first ones, and `kinds`, each runner's row of `weights`. Every runner has at least one time.
    """

    shapes: np.ndarray  # (components, segments)
    weights: np.ndarray  # (kinds, components)

    @property
    def profiles(self) -> np.ndarray:
        """Each component's mean fractions."""
        return self.shapes / self.shapes.sum(axis=1, keepdims=True)

    def log_densities(self, times: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Of the fractions of time between the mats that each runner crossed."""
        densities = np.empty(len(times))
        for rows, _, log_totals in self._posteriors(times, kinds):
            densities[rows] = log_totals
        return densities

    def expect(self, values: np.ndarray, times: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Each runner's posterior mean of `values`, which has a row for each component."""
        means, values = np.empty((len(times), values.shape[1]), np.float32), values.astype(np.float32)
        for rows, chances, _ in self._posteriors(times, kinds):
            means[rows] = chances @ values
        return means

    def forecast(
        self, times: np.ndarray, kinds: np.ndarray, question: Question
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles of the arrival times (runners, points, levels), and the chances of beating `limit_s`.

        Both are NaN where there is nothing to forecast. A runner may have no time at all.
        """
        totals, points = self.shapes.cumsum(axis=1), question.points
        levels = np.broadcast_to(question.levels, (len(times), len(points), question.levels.shape[-1]))
        quantiles, chances = np.full(levels.shape, np.nan), np.full(len(times), np.nan)
        latest = last_points(times)
        for mat in np.unique(latest[(latest >= 0) & (latest < points[-1])]):
            rows, ahead = np.flatnonzero(latest == mat), np.flatnonzero(points > mat)
            ratios = [_Ratio(totals[:, mat], totals[:, at] - totals[:, mat]) for at in points[ahead]]
            below = np.hstack([ratio.distribution() for ratio in ratios])
            for part in np.array_split(rows, -(-len(rows) * below.shape[1] // (16 * _CHUNK))):
                so_far = times[part, mat]
                curves = np.hsplit(self.expect(below, times[part], kinds[part]), len(ratios))
                for point, ratio, curve in zip(ahead, ratios, curves, strict=True):
                    quantiles[part, point] = so_far[:, None] * (
                        1 + ratio.quantiles(curve, levels[part, point])
                    )
                chances[part] = ratios[-1].chances(curves[-1], question.limit_s[part] / so_far - 1)
        return quantiles, chances

    def _posteriors(
        self, times: np.ndarray, kinds: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some runners, their chances of being in each component, and their log densities."""
        totals, log_weights = self.shapes.cumsum(axis=1), np.log(self.weights.clip(1e-300))
        patterns, pattern = distinct_rows(~np.isnan(times))
        order = np.lexsort([kinds, pattern])
        for seen, members in zip(patterns, np.split(order, np.bincount(pattern).cumsum()), strict=False):
            mats = np.flatnonzero(seen)
            shapes = np.diff(totals[:, mats], prepend=0).clip(1e-12)
            constants = gammaln(totals[:, mats[-1]]) - gammaln(shapes).sum(axis=1)
            for alike in np.split(members, np.flatnonzero(np.diff(kinds[members])) + 1):
                slopes = np.vstack([shapes.T - 1, constants + log_weights[kinds[alike[0]]]])
                elapsed = times[alike][:, mats]
                logs = np.column_stack(
                    [np.log(np.diff(elapsed, prepend=0) / elapsed[:, -1:]), np.ones(len(alike))]
                )
                step = max(_CHUNK // len(shapes), 16)
                for first in range(0, len(alike), step):
                    scores = logs[first : first + step] @ slopes
                    peaks = scores.max(axis=1, keepdims=True)
                    chances = np.subtract(scores, peaks, out=np.empty(scores.shape, np.float32))
                    np.exp(np.maximum(chances, _LOWEST_EXPONENT, out=chances), out=chances)
                    sums = chances.sum(axis=1, keepdims=True)
                    chances /= sums
                    yield alike[first : first + step], chances, (peaks + np.log(sums))[:, 0]


class _Ratio:
    """Gamma(to_come) / Gamma(so_far) by component, on a grid of logs that is finest at the usual ratio."""

    def __init__(self, so_far: np.ndarray, to_come: np.ndarray) -> None:
        self._so_far, self._to_come = (x.clip(_SMALLEST_SHAPE)[:, None] for x in (so_far, to_come))
        usual = np.median([to_come, so_far], axis=1).clip(_SMALLEST_SHAPE)
        scale = 4 * np.sqrt((1 / usual).sum())
        reach = np.arcsinh(max(GRID_REACH / scale, 2))
        self._grid = np.log(usual[0] / usual[1]) + scale * np.sinh(np.linspace(-reach, reach, GRID))

    def distribution(self) -> np.ndarray:
        """(components, GRID), by Paulson's (1942) formula: within 0.00001 for the shapes of real patterns."""
        above, below = (1 / 9 / x for x in (self._to_come, self._so_far))
        root = np.cbrt(self._so_far / self._to_come) * np.exp(self._grid / 3)
        scores = ((1 - below) * root - (1 - above)) / np.sqrt(below * root**2 + above)
        return ndtr(scores.clip(-6, 6))

    def quantiles(self, curves: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Interpolated on the probit scale, on which one component's curve is all but straight."""
        right = np.count_nonzero(curves[:, None] < levels[:, :, None].astype(np.float32), axis=2).clip(
            1, GRID - 1
        )
        low, high = (_probits(curves, at) for at in (right - 1, right))
        part = ((ndtri(levels) - low) / np.maximum(high - low, 1e-9)).clip(0, 1)
        return np.exp(self._grid[right - 1] + part * np.diff(self._grid)[right - 1])

    def chances(self, curves: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        place = np.interp(np.log(np.nan_to_num(ratios).clip(1e-300)), self._grid, np.arange(GRID))[:, None]
        left = place.astype(int).clip(0, GRID - 2)
        low, high = (_probits(curves, at) for at in (left, left + 1))
        chances = ndtr(low + (place - left) * (high - low))[:, 0]
        return np.where(np.isnan(ratios), np.nan, chances * (ratios > 0))


def _probits(curves: np.ndarray, at: np.ndarray) -> np.ndarray:
    return ndtri(np.take_along_axis(curves, at, axis=1).astype(float).clip(_TAIL, 1 - _TAIL))
