"""The few main patterns that a course's hundreds of clusters are summarised by.

A landmark is a fixed profile, found from the runners before sampling and with no random numbers. A cluster
belongs to each main pattern as far as its runners would fall to that pattern's landmark. Shares and profiles
are then smooth functions of the mixture: they need no relabelling, and are the same from seed to seed.

The work is in the coordinates 2√(τx), where a Dirichlet(τp) is close to a normal of unit variance.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gpusampler.mcmc.weights import log_total

SAMPLE = 8000
TRIMMED = 0.02  # the share of worst-fitted runners that place no landmark
SMALLEST_SHARE = 0.01
COMPLETE_SHARE = 0.3  # of a course's runners, who must have crossed all the mats that describe it
_EM_STEPS = 40
_NOISE_PAIRS = 16


@dataclass(frozen=True)
class Landmarks:
    """Of one course, from the most even to the most fading."""

    points: np.ndarray  # which of the fit's mats the course has, and the finish
    fractions: np.ndarray  # (patterns, points): of the time, in the segment that ends there
    shares: np.ndarray

    def merged(self, fractions: np.ndarray) -> np.ndarray:
        """Fractions of the fit's segments, summed over the course's own."""
        return np.add.reduceat(fractions, np.append(0, self.points[:-1] + 1), axis=-1)

    def memberships(self, patterns: np.ndarray, tau: float) -> np.ndarray:
        """(clusters, main patterns): the landmarks' responsibilities, averaged over a cluster's runners."""
        centres = spherical(self.fractions, tau)
        scores = _scores(spherical(self.merged(patterns), tau), centres, self.shares)
        odds = np.exp((scores - scores.max(axis=0)).clip(-300))
        noise = (centres - centres.mean(axis=0)) @ _noise(centres.shape[1])
        tilts = np.exp(noise.clip(-150, 150))
        return odds.T * ((1 / (odds.T @ tilts)) @ tilts.T) / tilts.shape[1]


def find_landmarks(times: np.ndarray, km: np.ndarray, tau: float, most: int) -> Landmarks:
    """A trimmed mixture, grown by splitting its widest component for as long as the BIC improves."""
    points = _common_points(~np.isnan(times))
    times = times[:, points][~np.isnan(times[:, points]).any(axis=1)]
    elapsed = times / times[:, -1:]
    elapsed = elapsed[np.lexsort([*elapsed.T, elapsed.sum(axis=1)])][:: -(-len(elapsed) // SAMPLE)]
    values = spherical(np.diff(elapsed, prepend=0), tau)

    best = _refine(values, np.median(values, axis=0)[None], np.ones(1))
    while len(best.shares) < most and (wider := _widen(values, best)):
        best = wider
    fractions = best.centres**2 / (best.centres**2).sum(axis=1, keepdims=True)
    order = np.argsort(fade(fractions, km[points]), kind="stable")
    return Landmarks(points, fractions[order], best.shares[order])


def fade(fractions: np.ndarray, km: np.ndarray) -> np.ndarray:
    """How much slower the pace is after the mat nearest to halfway than before it."""
    middle = np.abs(km[:-1] - km[-1] / 2).argmin()
    early = fractions[..., : middle + 1].sum(axis=-1)
    return (1 - early) / early * km[middle] / (km[-1] - km[middle]) - 1


@dataclass(frozen=True)
class _Solution:
    centres: np.ndarray
    shares: np.ndarray
    responsibilities: np.ndarray  # (centres, runners), zero for the trimmed
    log_likelihood: float


def _common_points(seen: np.ndarray) -> np.ndarray:
    """The most crossed mats, as many as leave enough runners with all of them."""
    points, complete = [seen.shape[1] - 1], np.ones(len(seen), bool)
    for mat in np.argsort(-seen[:, :-1].sum(axis=0), kind="stable"):
        if len(points) == 1 or (complete & seen[:, mat]).mean() >= COMPLETE_SHARE:
            points.append(mat)
            complete &= seen[:, mat]
    return np.sort(points)


def spherical(fractions: np.ndarray, tau: float) -> np.ndarray:
    return 2 * np.sqrt(tau * fractions)


@cache
def _noise(dimensions: int) -> np.ndarray:
    half = np.random.default_rng(0).standard_normal((dimensions, max(_NOISE_PAIRS, dimensions)))
    half = np.linalg.qr(half.T)[0].T * np.sqrt(half.shape[1])  # exactly unit covariance
    return np.hstack([half, -half])


def _scores(values: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """log(share × density), shaped (centres, values)."""
    distances = (
        (centres**2).sum(axis=1)[:, None] - 2 * centres @ values.T + np.einsum("ij,ij->i", values, values)
    )
    return np.log(shares)[:, None] - distances / 2


def _refine(values: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> _Solution:
    trimmed = int(TRIMMED * len(values))
    for _ in range(_EM_STEPS):
        scores = _scores(values, centres, shares)
        fits = log_total(scores.T)[:, 0]
        kept = fits >= np.partition(fits, trimmed)[trimmed]
        responsibilities = np.exp((scores - fits).clip(-100)) * kept
        sizes = responsibilities.sum(axis=1)
        centres, shares = responsibilities @ values / sizes[:, None], sizes / sizes.sum()
    return _Solution(centres, shares, responsibilities, np.sort(fits)[trimmed:].sum())


def _widen(values: np.ndarray, present: _Solution) -> _Solution | None:
    """One more component, if splitting any of them pays."""
    candidates = []
    for index, (centre, weights) in enumerate(zip(present.centres, present.responsibilities, strict=True)):
        variances, axes = np.linalg.eigh(((values - centre).T * weights) @ (values - centre) / weights.sum())
        excess = max(variances[-1] - 1, 0)
        candidates.append((excess * weights.sum(), index, axes[:, -1] * np.sqrt(excess)))
    penalty = values.shape[1] * np.log(len(values) + 1) / 2
    for gain, index, step in sorted(candidates, key=lambda candidate: -candidate[0]):
        if gain <= penalty:
            break
        centres = np.vstack([present.centres, present.centres[index] + step])
        centres[index] -= step
        shares = np.append(present.shares, present.shares[index] / 2)
        shares[index] /= 2
        wider = _refine(values, centres, shares)
        if wider.log_likelihood - present.log_likelihood > penalty and wider.shares.min() >= SMALLEST_SHARE:
            return wider
    return None
