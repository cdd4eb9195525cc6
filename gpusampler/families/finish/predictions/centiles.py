"""Centiles and z-scores of the posterior predictive distribution, with their 90% intervals over the draws."""

import math

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

from gpusampler.families.finish.predictions.conditions import Conditions, interpolate_draws
from gpusampler.families.finish.predictions.lattice import Lattice, apply_by_kind
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, interval

_PARTS = 2  # of a lattice step: a z-score is then within about 0.002 of the exact one
_FEWEST_POINTS = 100  # of the covariate, between which z-scores are interpolated
_BRACKETS = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])  # of the draws' quantiles, among which the answer lies


def z_scores(posterior: Posterior, kinds: Kinds, values: np.ndarray) -> np.ndarray:
    """(3, rows): each row's z-score and its interval, from the lattices at the covariates on either side."""
    conditions, count = Conditions(posterior, posterior.races(None)), len(posterior.ages)
    steps = np.linspace(0, count - 1, 1 + (count - 1) * math.ceil(_FEWEST_POINTS / count))
    points = np.interp(steps, np.arange(count), posterior.ages)
    index = np.interp(kinds.low, points, np.arange(len(points)))
    sides = points[np.append(np.floor(index), np.ceil(index)).astype(int)]
    distinct, kind = posterior.distinct(Kinds(np.tile(kinds.sex, 2), sides, sides))
    lattice = Lattice(distinct, kind, np.tile(values, 2), _PARTS, posterior.model.outcome)

    def summarised(block: Kinds, nodes: np.ndarray) -> np.ndarray:
        draws = conditions.scores(block, nodes)
        return _with_interval(_predictive(draws), draws)

    nodes = lattice.apply(summarised, lattice.seconds)
    left, right = np.split(np.array([lattice.at_runners(each) for each in nodes]), 2, axis=1)
    return left + index % 1 * (right - left)


def centile_values(conditions: Conditions, kinds: Kinds, centiles: np.ndarray) -> np.ndarray:
    """(3, kinds, centiles): the value at each centile, and its interval."""

    def solved(block: Kinds, scores: np.ndarray) -> np.ndarray:
        draws = conditions.times(block, np.broadcast_to(scores, (len(conditions.draws.sigma), *scores.shape)))
        tried = np.moveaxis(np.quantile(draws, _BRACKETS, axis=0), 0, -1)
        reached = _predictive(conditions.scores(block, tried.reshape(len(tried), -1)))
        tables = (each.reshape(-1, len(_BRACKETS)) for each in (reached, tried))
        return _with_interval(interpolate_draws(scores.ravel(), *tables).reshape(scores.shape), draws)

    count = len(kinds.sex)
    kind, scores = np.repeat(np.arange(count), len(centiles)), np.tile(ndtri(centiles / 100), count)
    return apply_by_kind(solved, kinds, kind, scores).reshape(3, count, -1)


def _predictive(scores: np.ndarray) -> np.ndarray:
    """Φ⁻¹(mean over the draws of Φ(score)), worked out in the nearer tail."""
    side = np.where(scores.mean(axis=0) > 0, -1, 1)
    return side * ndtri_exp(logsumexp(log_ndtr(side * scores), axis=0) - np.log(len(scores)))


def _with_interval(middle: np.ndarray, draws: np.ndarray) -> np.ndarray:
    low, high = interval(draws)
    return np.array([middle, np.minimum(low, middle), np.maximum(high, middle)])
