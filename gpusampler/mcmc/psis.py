"""Leave-one-out densities by Pareto-smoothed importance sampling, for many rows at once.

As in Vehtari, Simpson, Gelman, Yao and Gabry (2024), with the Pareto fit of Zhang and Stephens (2009).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

FEWEST_DRAWS = 25  # for a tail of five, the fewest that a Pareto distribution is fitted to
_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5  # the shape is shrunk as if ten more draws had shown this one
_LARGEST_RANGE = 600.0  # of log weights; the tail's fit divides by exp(-range)
_FACTORS = 8  # their product overflows only where the weights span 38 powers of ten, and k is useless


class LeftOut(NamedTuple):
    """By row."""

    log_density: np.ndarray  # log p(yᵢ | the other rows)
    within_sample: np.ndarray  # log p(yᵢ | all rows)
    pareto_k: np.ndarray


def highest_reliable_k(draws: int) -> float:
    return min(1 - 1 / math.log10(draws), 0.7)


def leave_one_out(log_likelihoods: np.ndarray) -> LeftOut:
    """From (draws, rows): log Σ w p / Σ w, where w is 1 / p with its largest values smoothed."""
    draws = len(log_likelihoods)
    tail = math.ceil(min(draws / 5, 3 * math.sqrt(draws)))
    ordered = np.sort(np.ascontiguousarray(log_likelihoods.T))
    lowest, highest = ordered[:, :1], ordered[:, -1:]
    weights = np.exp(np.maximum(lowest - ordered, -_LARGEST_RANGE))
    raw, cutoff = weights[:, tail - 1 :: -1], weights[:, tail, None]
    with np.errstate(all="ignore"):  # a tail with many ties, as of a stuck chain, has no fit
        shape, scale = _fit_pareto(raw - cutoff)
        levels = (np.arange(tail) + 0.5) / tail
        smoothed = np.minimum(cutoff + scale * np.expm1(-shape * np.log1p(-levels)) / shape, 1)
    failed = ~np.isfinite(smoothed).all(axis=1, keepdims=True)
    smoothed = np.where(failed, raw, smoothed)
    # Outside the tail, w p is the same in every draw.
    products = draws - tail + (smoothed / raw).sum(axis=1)
    total = weights[:, tail:].sum(axis=1) + smoothed.sum(axis=1)
    within = highest[:, 0] + np.log(np.exp(ordered - highest).mean(axis=1))
    return LeftOut(lowest[:, 0] + np.log(products / total), within, np.where(failed, np.inf, shape)[:, 0])


def _mean_log_complement(grid: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The mean of log(1 − θx) over each row's x, for each of its θ. One logarithm serves several factors."""
    total, grid, factor = np.zeros(grid.T.shape), grid.T.copy(), np.empty(grid.T.shape)
    for some in np.array_split(excess.T.copy(), -(-excess.shape[1] // _FACTORS)):
        product = np.ones(grid.shape)
        for x in some:
            product *= np.subtract(1, np.multiply(grid, x, out=factor), out=factor)
        total += np.log(product)
    return total.T / excess.shape[1]


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale, each (rows, 1), of increasing values: θ = -k/σ is averaged over a grid."""
    count = excess.shape[1]
    points = 30 + int(math.sqrt(count))
    quartile = excess[:, int(count / 4 + 0.5) - 1, None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = _mean_log_complement(grid, excess)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    theta = (softmax(profile, axis=1) * grid).sum(axis=1, keepdims=True)
    shape = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    return (count * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (count + _PRIOR_DRAWS), -shape / theta
