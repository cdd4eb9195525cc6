"""Rank-normalised R-hat and bulk ESS of many quantities at once.

The definitions are those of arviz-stats, whose results the tests require, except that nested R-hat keeps
the halves of chains apart. Its functions take one quantity at a time, which for a thousand quantities lasts
as long as the fit.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

_FEWEST_DRAWS = 4  # each half of a chain needs two for a variance


def diagnose(draws: np.ndarray, superchain: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and bulk ESS of finite draws shaped (quantity, chain, draw), or NaN where they are undefined.

    With `superchain` > 1, each run of that many chains shared one start, and R-hat is the nested one.
    """
    quantities, chains, length = draws.shape
    undefined = np.full(quantities, np.nan)
    if length < _FEWEST_DRAWS:
        return undefined, undefined
    half = length // 2
    split = np.stack([draws[..., :half], draws[..., -half:]], axis=2, dtype=float)
    split = split.reshape(quantities, 2 * chains, half)
    bulk, median = _normal_scores(split)
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = _effective_size(bulk)
        if chains == 1:
            return undefined, ess
        tails, _ = _normal_scores(np.abs(split - median[:, None, None]))
        return np.fmax(_r_hat(bulk, superchain), _r_hat(tails, superchain)), ess


def _normal_scores(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Φ⁻¹((rank − 3/8) / (S + 1/4)) of a quantity's S draws, ties sharing a mean rank; and medians."""
    size = draws[0].size
    order = np.argsort(draws.reshape(-1, size), axis=1)
    order += size * np.arange(len(draws))[:, None]
    ordered = draws.ravel()[order]
    starts_run = np.ones(ordered.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=starts_run[:, 1:])
    first = np.flatnonzero(starts_run)
    lengths = np.diff(first, append=draws.size)
    by_half_rank = ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(draws.size)
    scores[order.ravel()] = np.repeat(by_half_rank[2 * (first % size) + lengths - 1], lengths)
    return scores.reshape(draws.shape), (ordered[:, size // 2 - 1] + ordered[:, size // 2]) / 2


def _r_hat(halves: np.ndarray, superchain: int) -> np.ndarray:
    """Split R-hat (Vehtari et al. 2021), or nested R-hat (Margossian et al. 2024).

    A superchain's earlier halves and its later halves count as two superchains. Within one, a drift that all
    chains share would pass for variance within chains, and lower R-hat.
    """
    length = halves.shape[2]
    means = halves.mean(axis=2)
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    if superchain == 1:
        return np.sqrt((length - 1) / length + means.var(axis=1, ddof=1) / within)
    means = means.reshape(len(halves), -1, superchain, 2).swapaxes(2, 3).reshape(len(halves), -1, superchain)
    within += means.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 + means.mean(axis=2).var(axis=1, ddof=1) / within)


def _effective_size(halves: np.ndarray) -> np.ndarray:
    """ESS from Geyer's initial monotone sequence of the chains' pooled autocorrelations."""
    quantities, chains, length = halves.shape
    means = halves.mean(axis=2)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(halves - means[..., None], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, padded)[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    total = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (within - covariance) / total
    correlation[:, 0] = 1

    count = max(1, (length - 1) // 2)
    pairs = correlation[:, : 2 * count].reshape(quantities, count, 2).sum(axis=2)
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1
    rows, end = np.arange(quantities), kept.sum(axis=1)
    last_even = correlation[rows, 2 * end]
    time += np.where((last_even > 0) | (pairs[rows, end] >= 0), last_even, 0)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
