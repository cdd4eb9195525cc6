"""What the clock says about a runner who has not yet reached their next mat.

They are slower than their splits say, or the mat missed them, or they have stopped. Their time at that mat is
forecast given those odds, and the rest of their race is forecast from each time that it might be.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from gpusampler.analysis.race_day.outlook import Outlook
from gpusampler.analysis.race_day.progress import Progress
from gpusampler.core.family import Question
from gpusampler.data.segments import last_points

OVERDUE = 0.01  # a smaller chance of having passed the mat moves no forecast by 1% of its interval
STOPPING = 0.002  # the chance of dropping out between two mats: about 2% of a marathon's field in all
_QUICKEST, _SLOWEST = 0.8, 1.3  # a segment's pace over the pace so far, for all but a few
# A mat has no times at all though so many should have passed it: it is out of use. More if it has a column.
_SILENT_UNLISTED, _SILENT_LISTED = 5, 50
_RECENT = 2000  # runners, the least far beyond a mat, who show how often it fails now
_FURTHER_DELAY_S = 1800  # one who is held up for much longer seldom finishes
_LATEST_LEVEL = 0.999  # of a forecast; further out, its tail is guesswork

_NODES = np.array([-2.9, -1.645, -0.8, 0, 0.8, 1.645, 2.9])  # normal scores at which forecasts are made
_LATTICE = 610, 377  # Fibonacci numbers, whose lattice covers a square evenly


@dataclass(frozen=True)
class Overdue:
    """Runners who might have reached the same mat by now, and have no time there."""

    outlook: Outlook
    mat: int
    rows: np.ndarray
    passed: np.ndarray  # the chance of that, from their splits alone
    missed: np.ndarray  # the chance that they have passed it, unrecorded, and no later mat has timed them

    @property
    def running(self) -> np.ndarray:
        """The chance that they have not stopped."""
        odds = (1 - self.passed + self.missed) / STOPPING / self.passed
        return odds / (1 + odds)

    def as_if_timed(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each runner once for each level: rows, times with that quantile at the mat, and a delay to add.

        Lateness beyond what any pace explains is a delay, such as a stop, and says no more about the pace.
        A delay that has not ended goes on, on average, for as long again, up to `_FURTHER_DELAY_S`.
        """
        progress = self.outlook.progress
        passed, missed = self.passed.clip(max=_LATEST_LEVEL)[:, None], self.missed[:, None]
        mass = levels * (1 - passed + missed)
        is_past = mass < missed
        unconditional = np.where(is_past, passed * mass / missed.clip(1e-300), passed + mass - missed)
        now_s = progress.elapsed_s[self.rows]
        question = Question(np.array([self.mat]), np.hstack([passed, unconditional])[:, None], now_s)
        at_mat = self.outlook.forecast(self.rows, progress.times[self.rows], question)[0][:, 0]
        rows = self.rows.repeat(levels.shape[-1])
        times = progress.times[rows]
        times[:, self.mat] = at_mat[:, 1:].ravel()
        so_far = (now_s - at_mat[:, 0]).clip(0)[:, None]
        delays = so_far - np.minimum(so_far, _FURTHER_DELAY_S) * np.log1p(-levels)
        return rows, times, np.where(is_past, 0, delays).ravel()

    def forecast(self, question: Question) -> tuple[np.ndarray, np.ndarray]:
        """For shared `levels`. It is NaN before the mat.

        A time is a smooth function of two normal scores, up to the mat and after it. That function is found
        on a coarse grid, and interpolated to an even lattice of equally likely points.
        """
        count, nodes, later = len(self.rows), len(_NODES), question.points[question.points > self.mat]
        rows, times, delays = self.as_if_timed(ndtr(_NODES))
        grids = np.empty((count, nodes, len(question.points), nodes))
        grids[:] = np.where(question.points == self.mat, times[:, [self.mat]], np.nan).reshape(
            count, nodes, -1, 1
        )
        if len(later):
            rest, _ = self.outlook.forecast(
                rows, times, Question(later, ndtr(_NODES), np.full(len(rows), np.nan))
            )
            grids[:, :, -len(later) :] = rest.reshape(count, nodes, len(later), nodes)
        grids += delays.reshape(count, nodes, 1, 1)
        size, step = _LATTICE
        shares = (np.arange(size) + 0.5) / size
        first = np.array([np.interp(ndtri(shares), _NODES, unit) for unit in np.eye(nodes)])
        weights = (first[:, None] * first[:, np.arange(size) * step % size]).reshape(-1, size)
        quantiles = np.empty((count, len(question.points), len(question.levels)))
        at_levels = np.array([np.interp(question.levels, shares, unit) for unit in np.eye(size)])
        for point in range(len(question.points)):
            lattice = np.sort(grids[:, :, point].reshape(count, -1) @ weights, axis=1)
            quantiles[:, point] = lattice @ at_levels
        limits = question.limit_s[self.rows]
        return quantiles, np.where(np.isnan(limits), np.nan, (lattice < limits[:, None]).mean(axis=1))


def overdue_runners(outlook: Outlook) -> Iterator[Overdue]:
    progress = outlook.progress
    if progress.clock is None:
        return
    times, elapsed, last = progress.times, progress.elapsed_s, last_points(progress.times)
    misses = np.array([miss_rates(progress, rows) for rows in outlook.races])[outlook.race]
    ahead = (misses < 1) & (np.arange(len(outlook.km)) > last[:, None])
    waiting = progress.usable & (last >= 0) & ahead.any(axis=1)
    mats, due = ahead.argmax(axis=1), _due_s(times, outlook.km, _QUICKEST)

    def chances(rows: np.ndarray, mat: int) -> np.ndarray:
        return outlook.forecast(rows, times[rows], Question(np.array([mat]), np.empty(0), elapsed[rows]))[1]

    for mat in np.unique(mats[waiting]):
        rows = np.flatnonzero(waiting & (mats == mat) & (elapsed > due[:, mat]))
        passed = chances(rows, mat) if len(rows) else np.empty(0)
        rows, passed = rows[passed > OVERDUE], passed[passed > OVERDUE]
        missed = misses[rows, mat] * passed
        following = np.where(ahead[rows], np.arange(len(outlook.km)), 0)
        following = np.where(following > mat, following, len(outlook.km)).min(axis=1)
        for point in np.unique(following[(missed > 0) & (following < len(outlook.km))]):
            chosen = (following == point) & (elapsed[rows] > due[rows, point])
            if chosen.any():
                missed[chosen] *= 1 - chances(rows[chosen], point) * (1 - misses[rows[chosen], point])
        if len(rows):
            yield Overdue(outlook, mat, rows, passed, missed)


def miss_rates(progress: Progress, rows: np.ndarray) -> np.ndarray:
    """By point, the share of one race's runners that it fails to time. That is 1 where nothing is timed."""
    times = progress.times[rows]
    known = ~np.isnan(times)
    last, rates = last_points(times), np.zeros(times.shape[1])
    order = np.argsort(last, kind="stable")
    for point in range(last.max(initial=0)):
        recent = order[last[order] > point][:_RECENT]
        rates[point] = np.mean(~known[recent, point])
    late = (progress.elapsed_s[rows, None] > _due_s(times, progress.km, _SLOWEST)).sum(axis=0)
    silent = ~known.any(axis=0) & (late >= np.where(progress.listed, _SILENT_LISTED, _SILENT_UNLISTED))
    return np.where(silent | progress.untimed, 1, rates)


def _due_s(times: np.ndarray, km: np.ndarray, slowing: float) -> np.ndarray:
    """When each runner would reach each point, at their pace so far times `slowing`."""
    last = last_points(times)[:, None]
    so_far = np.take_along_axis(times, last, axis=1)
    return so_far * (1 + slowing * (km / km[last] - 1))
