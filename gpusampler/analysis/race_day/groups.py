"""Those who are still to reach a point, as the groups that a simulation draws from."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gpusampler.analysis.race_day.outlook import Outlook
from gpusampler.analysis.race_day.overdue import STOPPING, miss_rates, overdue_runners
from gpusampler.analysis.race_day.simulation import SCORES, Group
from gpusampler.core.family import Question
from gpusampler.core.protocols import Arrays
from gpusampler.data.segments import last_points

_VERSIONS = 2000  # of a group of runners whose next split is drawn too
_MOST_VERSIONS_EACH = 50  # of an overdue runner
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread runners evenly over the levels
_KINDS = 10  # of runner, by their time at the first mat; a tenth of each is always taken to be still to come


def still_to_come(outlook: Outlook, inputs: Arrays, point: int) -> Iterator[Group]:
    """The overdue at each mat, those on time, and each race's runners with no split yet."""
    progress = outlook.progress
    last = last_points(progress.times)
    plain = progress.usable & (last >= 0) & (last < point)
    for late in overdue_runners(outlook):
        if late.mat > point:
            continue
        size, plain[late.rows] = len(late.rows), False
        if late.mat == point:
            versions, times = 1, progress.times[late.rows]
            _, timed, delays = late.as_if_timed(ndtr(SCORES))
            curves = (timed[:, point] + delays).reshape(size, -1)
        else:
            versions = min(-(-_VERSIONS // 2 // size), _MOST_VERSIONS_EACH)
            offsets = (np.arange(size)[:, None] * _GOLDEN + 0.5) % 1
            rows, times, delays = late.as_if_timed((np.arange(versions) + offsets) / versions)
            curves = _curves(outlook, rows, times, point) + delays[:, None]
        yield Group(
            late.rows, versions * np.arange(size), np.full(size, versions), late.running, times, curves
        )
    if len(rows := np.flatnonzero(plain)):
        times, ones = progress.times[rows], np.ones(len(rows), int)
        yield Group(rows, np.arange(len(rows)), ones, ones, times, _curves(outlook, rows, times, point))
    for race in outlook.races:
        if (last[race] < 0).any():
            yield _unseen(outlook, inputs, race, point)


def _curves(outlook: Outlook, rows: np.ndarray, times: np.ndarray, point: int) -> np.ndarray:
    """The times at the point for each of SCORES, on the likeliest day."""
    points = np.array([point])
    shift, _, own = outlook.day_effects(rows, times, points)
    question = Question(points, ndtr(shift + own * SCORES)[:, None], np.full(len(rows), np.nan))
    return outlook.usual(rows, times, question)[0][:, 0]


def _unseen(outlook: Outlook, inputs: Arrays, race: np.ndarray, point: int) -> Group:
    """A runner with no split yet is like a fitted runner who would not have one either.

    Waves are often seeded by speed, so the kinds of runner that have already come count for less.
    """
    progress, km = outlook.progress, outlook.km
    seen = last_points(progress.times[race]) >= 0
    is_timed = progress.listed | ~np.isnan(progress.times[race]).all(axis=0)
    mat, rows = int(np.argmax(is_timed & (miss_rates(progress, race) < 1))), race[~seen]
    fitted = pd.DataFrame(inputs["times"][:: -(-len(inputs["times"]) // 20_000)] / inputs["km"])
    paces = fitted.bfill(axis=1)[np.searchsorted(inputs["km"], km[mat])]
    levels = (np.arange(_VERSIONS) + 0.5) / _VERSIONS
    usual_s = km[mat] * np.quantile(paces, levels)
    edges = np.linspace(0, 1, _KINDS + 1)
    come = np.histogram(np.interp(progress.times[race[seen], mat], usual_s, levels), edges)[0]
    left = (1 - come * _KINDS / len(race)).clip(0.1)
    split_s = np.interp(np.interp(levels, np.r_[0, left.cumsum()] / left.sum(), edges), levels, usual_s)

    times = np.where(np.arange(len(km)) == mat, split_s[:, None], np.nan)
    if point <= mat:
        curves = (split_s * km[point] / km[mat])[:, None].repeat(len(SCORES), axis=1)
    else:
        curves = _curves(outlook, np.random.default_rng(0).choice(rows, _VERSIONS), times, point)
    first = np.searchsorted(split_s, progress.elapsed_s[rows])
    behind = 1 - first / _VERSIONS
    running = behind / (behind + STOPPING * (1 - behind))
    first = first.clip(max=_VERSIONS - 1)
    return Group(rows, first, _VERSIONS - first, running, times, curves, is_guess=True)
