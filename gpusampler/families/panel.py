"""Real runners of a fit, on whose forecasts the `stable` rule judges it. They are made as `predict` would."""

from collections.abc import Callable

import numpy as np

from gpusampler.core.family import Question
from gpusampler.data.segments import distinct_rows
from gpusampler.mcmc import stability
from gpusampler.mcmc.pooling import PARTS

RUNNERS = 64  # at each stage
STAGES = np.array([0.25, 0.5, 0.75, 1.0])  # shares of the distance; a runner is forecast from the nearest mat
LEVELS = np.array([0.05, 0.5, 0.95])

# From some runners' rows, times so far, sets of weights and the set of each: quantiles, and chances.
Forecast = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Question], tuple[np.ndarray, np.ndarray]]


def panel_error(
    forecast: Forecast,
    times: np.ndarray,
    km: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
) -> float:
    """In tolerances. The pooled clusters have `weights` by group, and come from `parts` of the pool."""
    rows, so_far = real_runners(times, km)
    present, kinds = np.unique(groups[rows], return_inverse=True)
    kept = parts != np.arange(-1, PARTS)[:, None]  # all of the pool, and then all but each part
    sets = (kept[:, None] * weights[present]).reshape(-1, len(parts))
    chosen = (len(present) * np.arange(len(kept))[:, None] + kinds).ravel()
    question = Question(np.array([len(km) - 1]), LEVELS, np.full(len(chosen), np.nan))
    quantiles, _ = forecast(np.tile(rows, len(kept)), np.tile(so_far, (len(kept), 1)), sets, chosen, question)
    whole, *without = quantiles.reshape(len(kept), len(rows), -1)
    shares = np.bincount(parts, weights[present].sum(axis=0), PARTS)
    return stability.runners_error(whole, np.array(without), shares / shares.sum())


def real_runners(times: np.ndarray, km: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their times so far. All have the commonest set of mats, as each further set costs time."""
    seen, pattern = distinct_rows(~np.isnan(times))
    commonest = (np.bincount(pattern) * seen[:, :-1].any(axis=1)).argmax()
    mats, members = np.flatnonzero(seen[commonest, :-1]), np.flatnonzero(pattern == commonest)
    last = mats[np.abs(km[mats, None] / km[-1] - STAGES).argmin(axis=0)].repeat(RUNNERS)
    rows = np.resize(np.random.default_rng(0).permutation(members), len(last))
    return rows, np.where(np.arange(len(km)) <= last[:, None], times[rows], np.nan)
