"""`arrivals`: how many runners will reach a point of the course in each few minutes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gpusampler.analysis.prediction import forecaster_of, open_forecasts
from gpusampler.analysis.race_day.outlook import Outlook
from gpusampler.analysis.race_day.overdue import STOPPING, miss_rates, overdue_runners
from gpusampler.analysis.race_day.progress import View, point_km, read_progress
from gpusampler.analysis.race_day.simulation import SCORES, Bunching, Group, simulate, with_misfit
from gpusampler.analysis.race_day.starts import Time
from gpusampler.core.checks import real_number
from gpusampler.core.errors import InputError
from gpusampler.core.family import Question
from gpusampler.core.protocols import Arrays
from gpusampler.core.spelling import option
from gpusampler.data.segments import last_points, point_names
from gpusampler.data.sources import Source
from gpusampler.families.remembered import remembered_columns
from gpusampler.trace.reading import Fit, inputs_of, mark_convergence

COMPONENTS = 400  # a count sums over runners, so it needs far fewer clusters than one runner's forecast
_VERSIONS = 2000  # of a group of runners whose next split is drawn too


def arrivals(
    fit: Fit,
    sources: Source | Sequence[Source],
    *,
    clock: Time,
    mat: str = "finish",
    every: float = 5,
    waves: Mapping[str, Time] | None = None,
    course: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The runners of `sources` who are still to reach `mat`, counted in intervals of `every` minutes.

    `clock` is the time since the gun, and no later time is read. Starts come from a column, or from `waves`.
    A row runs from `from_s` to `to_s` on that clock, with the `expected` count and a 90% interval from `low`
    to `high`. `attrs["notes"]` says what was read and left out.
    """
    tree = open_forecasts(fit, "arrivals")
    inputs = inputs_of(tree)
    if not 0.25 <= (minutes := real_number(option("every"), every)) <= 1440:
        raise InputError(f"{option('every')} takes minutes, from 0.25 to 1440, not {every!r}")
    if clock is None:
        raise InputError(f"give the time since the gun, as in {option('clock', '2:30:00')}")
    km = point_km(option("mat"), mat, inputs["km"])
    columns = remembered_columns(tree, sources, columns)
    view = View(clock=clock, waves=waves or {}, columns=columns, course=course, wanted_km=[km])
    progress = read_progress(inputs, sources, view)
    progress.results.require_usable()
    assert progress.clock is not None
    point = int(np.searchsorted(progress.km, km))
    outlook = Outlook(forecaster_of(tree, progress.km, COMPONENTS), inputs, progress)
    fitted_s = inputs["times"][:, inputs["km"] == km].ravel()
    groups = list(_groups(outlook, inputs, point))
    counts = simulate(outlook, groups, point, Bunching.of(fitted_s), 60 * minutes)

    expected = counts.mean(axis=0)
    to_come = expected[::-1].cumsum()[::-1]
    rows = np.count_nonzero(
        to_come > min(0.5, expected.sum() / 200)
    )  # the last stragglers could come at any time
    edges = progress.clock.now_s + 60 * minutes * np.arange(rows + 1)
    counts = with_misfit(counts[:, :rows], progress.usable.sum())
    low, high = np.quantile(counts, [0.05, 0.95], axis=0, method="inverted_cdf").astype(int)
    table = pd.DataFrame(
        {
            "from_s": edges[:-1],
            "to_s": edges[1:],
            "expected": expected[:rows].round(2),
            "low": low,
            "high": high,
        }
    )
    name, arrived = (
        point_names(progress.km)[point],
        np.count_nonzero(last_points(progress.times)[progress.usable] >= point),
    )
    summary = (
        f"{name}: {arrived:,} have passed and about {expected.sum():,.0f} are to come, if no more drop out"
    )
    if (rest := round(progress.usable.sum() - arrived - expected.sum())) > 0:
        summary += f"; about {rest:,} have stopped, never started, or passed without a time"
    table.attrs = {"notes": [*progress.notes("arrival"), summary], "mat": name}
    return mark_convergence(table, tree)


def _groups(outlook: Outlook, inputs: Arrays, point: int) -> Iterator[Group]:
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
            versions = min(-(-_VERSIONS // 2 // size), 50)
            offsets = (np.arange(size)[:, None] * (5**0.5 - 1) / 2 + 0.5) % 1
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
    edges = np.linspace(0, 1, 11)
    come = np.histogram(np.interp(progress.times[race[seen], mat], usual_s, levels), edges)[0]
    left = (len(race) / 10 - come).clip(len(race) / 100)
    split_s = np.interp(np.interp(levels, np.r_[0, left.cumsum()] / left.sum(), edges), levels, usual_s)

    times = np.where(np.arange(len(km)) == mat, split_s[:, None], np.nan)
    if point <= mat:
        curves = (split_s * km[point] / km[mat])[:, None].repeat(len(SCORES), axis=1)
    else:
        curves = _curves(outlook, rows[np.arange(_VERSIONS) * 7919 % len(rows)], times, point)
    first = np.searchsorted(split_s, progress.elapsed_s[rows])
    behind = 1 - first / _VERSIONS
    running = behind / (behind + STOPPING * (1 - behind))
    first = first.clip(max=_VERSIONS - 1)
    return Group(rows, first, _VERSIONS - first, running, times, curves, is_guess=True)
