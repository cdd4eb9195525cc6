"""What one day does to all its runners, and what the field has shown of that so far.

A forecast turns the time that a runner then takes into a normal score, which is N(0, 1) over the fitted
days. On one day, the scores of a segment have a mean u of their own, which varies with the runners' speed:

    u[segment, speed] = heat · reach[segment] + local[segment] + by_speed[segment, speed]

Heat, or a following wind, is felt all the way. It shows most in the first segments, as a runner's own splits
allow for it later. The rest is what one stretch was like. All three are Gaussian, so the scores of those who
have run a segment give u's posterior by linear regression. A longer stretch has the score Σ loading · u.
The constants maximise the likelihood of Boston's days from 2009 to 2018, each left out of a fit in turn.
"""

from dataclasses import dataclass

import numpy as np

HEAT_SD = 0.116
HEAT_FADING = 0.07  # share of the race over which a runner's own splits take up half of the heat
LOCAL_SD, LOCAL_SD_PER_REACH = 0.087, 0.03
BY_SPEED_RATIO = 1.5  # of that part's sd to the local part's
SPEED_RANGE = 1.6  # standard deviations of speed over which that part's correlation falls to 1 / e
SPEEDS = np.linspace(-2.25, 2.25, 6)  # in standard deviations of log time; u is linear between these

USUAL_SHARE = 0.275  # `day_variation` on the days that the constants come from
USUAL_DAYS = 6  # degrees of freedom that it counts for, against a fit's own
POOLED_PART = 0.55  # of the days' variance that widens a pooled forecast; the rest only skews it
SAME_DAY = 0.05  # the share of the prior variance left for a race that has weights of its own
# The day's spread moves halfway from the usual one to that seen with so many scores, or segments.
SPREAD_SCORES, SPREAD_SEGMENTS = 200, 1.5
SPREADS = 0.75, 2.0  # a narrower one is more likely to be splits that a timer has interpolated


@dataclass(frozen=True)
class Scores:
    """Normal scores of the times that runners took between two points."""

    start: np.ndarray
    end: np.ndarray
    speed: np.ndarray
    score: np.ndarray


@dataclass(frozen=True)
class Day:
    """From point i to point j, a runner's score is loadings[i, j] · u + own_sd[i, j] · N(0, 1)."""

    loadings: np.ndarray  # (points, points, segments)
    mean: np.ndarray  # of u: (segments, speeds)
    covariance: np.ndarray  # (segments, speeds, segments, speeds)
    own_sd: np.ndarray

    @classmethod
    def before(cls, km: np.ndarray, first_km: float, days: int, variation: np.ndarray) -> "Day":
        """The prior, for a field first timed at `first_km` and a forecast that pools so many `days`."""
        lengths = np.diff(km, prepend=0) / km[-1]
        middles = km / km[-1] - lengths / 2
        loadings = _loadings(km / km[-1], lengths, middles)
        reach = np.sqrt(lengths) / ((middles - first_km / km[-1]).clip(0) + HEAT_FADING)
        local = np.diag((LOCAL_SD + LOCAL_SD_PER_REACH * reach) ** 2)
        shared = HEAT_SD**2 * np.outer(reach, reach) + local
        alike = BY_SPEED_RATIO**2 * np.exp(-np.abs(SPEEDS[:, None] - SPEEDS) / SPEED_RANGE)
        usual = shared[:, None, :, None] + np.einsum("st,kl->sktl", local, alike)
        coming, pooled = variance_factors(days, variation)
        between = ((loadings @ usual[:, 0, :, 0]) * loadings).sum(axis=2)
        own_sd = np.sqrt((1 - pooled * between).clip(0.5))
        return cls(loadings, np.zeros(usual.shape[:2]), coming * usual, own_sd)

    def after(self, seen: Scores, *, learn_spread: bool = True) -> "Day":
        size = self.mean.size
        design = (
            self.loadings[seen.start, seen.end][:, :, None] * speed_weights(seen.speed)[:, None]
        ).reshape(-1, size)
        covariance = np.linalg.inv(np.linalg.inv(self.covariance.reshape(size, size)) + design.T @ design)
        mean = covariance @ design.T @ seen.score
        # Runners differ more on a hard day. Later segments say most about those still to come.
        residuals = np.abs(seen.score - design @ mean) / self.own_sd[seen.start, seen.end]
        spread = np.quantile(residuals, 0.9, weights=seen.end**2.0, method="inverted_cdf") / 1.645
        spread = spread.clip(*SPREADS)
        spread **= 1 / (1 + SPREAD_SCORES / len(residuals) + SPREAD_SEGMENTS / len(np.unique(seen.end)))
        return Day(
            self.loadings,
            mean.reshape(self.mean.shape),
            covariance.reshape(self.covariance.shape),
            spread * self.own_sd if learn_spread else self.own_sd,
        )

    def shifts(self) -> np.ndarray:
        """The mean score, by (start, end, speed)."""
        return self.loadings @ self.mean

    def shared_sds(self) -> np.ndarray:
        """How far that mean is in doubt."""
        by_speed = np.einsum("sktk->kst", self.covariance)
        return np.sqrt(
            np.stack([((self.loadings @ each) * self.loadings).sum(axis=2) for each in by_speed], axis=2)
        )

    def errors(self, end: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws (count, start, speed) of the error in `shifts`, in opposite pairs."""
        root = np.linalg.cholesky(self.covariance.reshape(self.mean.size, -1))
        half = (rng.standard_normal(((count + 1) // 2, self.mean.size)) @ root.T).reshape(
            -1, *self.mean.shape
        )
        return self.loadings[:, end] @ np.concatenate([half, -half])[:count]


def variance_factors(days: int, variation: np.ndarray) -> tuple[float, float]:
    """Of the usual variance between days: about the fitted days' mean, and already in their forecast."""
    if not days:
        return SAME_DAY, 0.0
    share, freedom = variation
    own = share / USUAL_SHARE if freedom else 1.0
    blended = (USUAL_DAYS + freedom * own) / (USUAL_DAYS + freedom)
    narrower = 1 + USUAL_SHARE / days  # a forecast from few days is narrower, which makes every score larger
    return blended * narrower * (1 + 1 / days), POOLED_PART * own * (1 - 1 / days)


def speed_weights(speeds: np.ndarray) -> np.ndarray:
    """(runners, SPEEDS): linear interpolation."""
    return (1 - np.abs(speeds.clip(SPEEDS[0], SPEEDS[-1])[:, None] - SPEEDS) / (SPEEDS[1] - SPEEDS[0])).clip(
        0
    )


def _loadings(ends: np.ndarray, lengths: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """A surprise lasts, so it counts by how much is left to run. Boston's regressions agree within 0.1."""
    squares = lengths * (ends[:, None] - middles).clip(0) * (middles > ends[:, None, None])
    return np.sqrt(squares / squares.sum(axis=2, keepdims=True).clip(1e-300))
