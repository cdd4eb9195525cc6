"""The `stable` rule: the reported answers are known to stated tolerances, but for unusual runners' forecasts.

A mixture of many clusters has arrangements that fit about equally well, and a chain stays in one. R-hat then
fails on differences that no reader could see. This rule measures them in the answers' own units instead.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from gpusampler.core.protocols import Arrays, Draws, Variable
from gpusampler.mcmc.convergence import MAX_DISAGREEMENT, next_in_series
from gpusampler.mcmc.pooling import QUARTERS, pool_snapshots
from gpusampler.mcmc.quantities import Stored
from gpusampler.mcmc.weights import log_total

FEWEST_CHAINS = 4  # from different starts
FEWEST_DRAWS = 40  # a chain, which gives each half a snapshot of every model
_CHECK_GROWTH = 1.25  # every further check is another chance to pass by luck
NEW_POINTS, DENSITY_DRAWS = 2000, 400  # on which, and from how many snapshots a chain, densities are compared

FORECAST_TOLERANCE = 0.02  # of the interval's width
# The share of real runners' answers that must be within it. For a runner unlike all others, whom a few
# clusters decide, no run of any practical length would do.
RUNNERS_WITHIN = 0.9
SHARE_TOLERANCE, SHARE_SDS = 0.005, 0.25  # whichever is more
SEGMENT_TOLERANCE = 0.002  # of the segment's time


@dataclass(frozen=True)
class StoredDraws:
    """The `Draws` of a trace. Chains that shared a start are read as one, interleaved draw by draw."""

    stored: Mapping[str, Stored]
    variables: Mapping[str, Variable]
    count: int
    superchain: int = 1

    def read(self, name: str, *, most: int, step: int = 1, apart: bool = False) -> np.ndarray:
        rows, superchain = self.variables[name].rows(self.count), 1 if apart else self.superchain
        step *= math.ceil(rows * superchain / (step * most))
        values = np.asarray(self.stored[name][:, :rows:step], float)
        shared = values.reshape(-1, superchain, *values.shape[1:]).swapaxes(1, 2)
        return shared.reshape(len(shared), -1, *values.shape[2:])

    def pooled(self) -> Arrays:
        snapshots = {
            name: self.stored[name] for name, variable in self.variables.items() if variable.every > 1
        }
        return pool_snapshots(snapshots, self.variables["cluster_weight"].rows(self.count))


@dataclass(frozen=True)
class Stability:
    """The worst answer that was measured, and its error in tolerances."""

    worst: str
    error: float

    @property
    def stable(self) -> bool:
        return self.error <= 1


def can_be_stable(chains: int, superchain: int) -> bool:
    return chains // superchain >= FEWEST_CHAINS


def next_check(draws: int) -> int:
    """The first check after `draws`."""
    return next_in_series(draws, FEWEST_DRAWS, _CHECK_GROWTH)


def judge(errors: Iterable[tuple[str, float]]) -> Stability:
    """Measure the answers in turn, up to the first that misses its tolerance. An undefined error misses."""
    found = []
    for answer, error in errors:
        found.append(Stability(answer, math.inf if math.isnan(error) else error))
        if not found[-1].stable:
            break
    return max(found, key=lambda each: each.error)


def monte_carlo_error(draws: np.ndarray) -> np.ndarray:
    """Of the mean of draws shaped (chain, draw, ...): the larger of two measures.

    Between chains, it is the standard error of their means. Between the earlier and later halves it is
    half of their difference, which is the same measure for two batches. A drift that the chains share
    has yet to end, so what exceeds two of its own standard errors counts in full.
    """
    chains, half = len(draws), draws.shape[1] // 2
    between = draws.mean(axis=1).std(axis=0, ddof=1) / math.sqrt(chains)
    drifts = draws[:, -half:].mean(axis=1) - draws[:, :half].mean(axis=1)
    drift, noise = np.abs(drifts.mean(axis=0)), drifts.std(axis=0, ddof=1) / math.sqrt(chains)
    return np.maximum(between, np.maximum(drift / 2, drift - 2 * noise))


def forecast_error(quantiles: np.ndarray) -> float:
    """In tolerances, as are the others. The last axis runs from an interval's low end to its high end."""
    widths = (quantiles[..., -1:] - quantiles[..., :1]).mean(axis=(0, 1))
    return _worst(quantiles, FORECAST_TOLERANCE * widths)


def runners_error(whole: np.ndarray, without: np.ndarray, shares: np.ndarray) -> float:
    """Of forecasts (runners, levels) from a whole pool, by the jackknife over its parts.

    `without` holds the forecasts with each part left out, and `shares` the parts' shares of the pool.
    """
    by_part = whole + (whole - without) * (1 / shares - 1)[:, None, None]
    errors = monte_carlo_error(by_part.reshape(QUARTERS, 2, *whole.shape))
    return float(np.quantile(errors / (FORECAST_TOLERANCE * (whole[:, -1:] - whole[:, :1])), RUNNERS_WITHIN))


def share_error(shares: np.ndarray) -> float:
    return _worst(shares, np.maximum(SHARE_TOLERANCE, SHARE_SDS * shares.std(axis=(0, 1))))


def segment_error(times: np.ndarray) -> float:
    return _worst(times, SEGMENT_TOLERANCE * times.mean(axis=(0, 1)))


def density_error(by_chain: np.ndarray, by_half: np.ndarray) -> float:
    """From the mean predictive log density of each chain, and of each half of all the draws."""
    return float(np.maximum(np.ptp(by_chain), np.ptp(by_half))) / MAX_DISAGREEMENT


def recorded_density_error(draws: Draws, name: str = "log_density") -> float:
    """From a variable that holds each draw's mean log density."""
    values = draws.read(name, most=1 << 20, apart=True)
    halves = np.array_split(values, 2, axis=1)
    return density_error(values.mean(axis=1), np.array([half.mean() for half in halves]))


def predictive_density_error(by_chain: np.ndarray, by_half: np.ndarray) -> float:
    """From each chain's and each half's predictive log density at points drawn from their pool.

    Parts that lie equally far from the pool have equal means there, so the distance counts too. The mean
    divergence of n parts from their pool, over n - 1, is what the pool itself is expected to lose.
    """
    errors = [density_error(by_chain.mean(axis=1), by_half.mean(axis=1))]
    for parts in (by_chain, by_half):
        divergence = log_total(parts.T).mean() - math.log(len(parts)) - parts.mean()
        errors.append(divergence / (len(parts) - 1) / MAX_DISAGREEMENT)
    return float(np.max(errors))


def _worst(draws: np.ndarray, tolerances: np.ndarray) -> float:
    """Entries that are NaN in every draw are padding."""
    return float((monte_carlo_error(draws) / tolerances)[~np.isnan(draws).all(axis=(0, 1))].max())
