"""A fit's forecasts, moved and widened for the day of each race in a field."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gpusampler.analysis.race_day.day import Day, Scores, speed_weights
from gpusampler.analysis.race_day.progress import Progress, typical_times
from gpusampler.core.family import Forecaster, Question
from gpusampler.core.protocols import Arrays
from gpusampler.data.segments import last_points
from gpusampler.families.forecasting import DAY_VARIATION, on_fitted_courses

SCORES = 16_000  # that a day is learnt from, which leaves noise of a third of its smallest part
FEWEST = 20  # runners who can show a day. One alone would count their own splits twice.
# A runner counts at a mat once they were this likely to have reached it. Before that, only the quick have.
DUE = 0.99
_WILDEST_SCORE = 3.1
_TAIL = 1e-6  # the kernels' float32 resolves no level beyond this


class Outlook:
    """Its methods take `rows` of the progress, and their `times`, to which a caller may have added."""

    def __init__(self, forecaster: Forecaster, inputs: Arrays, progress: Progress) -> None:
        self.forecaster, self.progress, self.km = forecaster, progress, progress.km
        self._runners = on_fitted_courses(inputs, progress.results.runners.drop(columns="finish_s"))
        self._typical_s = typical_times(inputs, self.km)
        self._speed_sd = max(np.log(inputs["times"][:, -1]).std(), 0.01)
        self._fitted_segment = np.searchsorted(inputs["km"], self.km)
        grouped = self._runners.groupby(["race", "course"], observed=True, dropna=False)
        self.race = grouped.ngroup().to_numpy()
        self.races = [
            rows[progress.usable[rows]] for rows in pd.Series(self.race).groupby(self.race).indices.values()
        ]

        variation = inputs.get(DAY_VARIATION, np.zeros(2))
        before = cache(lambda first, days: Day.before(self.km, self.km[first], days, variation))
        self.days = []
        for (race, course), rows in zip(grouped.size().index, self.races, strict=True):
            crossed = np.count_nonzero(~np.isnan(progress.times[rows]), axis=0)
            dated = race if re.search(r"-\d{4}$", str(race)) else ""  # a name alone may be of any year
            day = before(
                np.argmax(4 * crossed >= crossed.max()), forecaster.days_pooled(str(dated), str(course))
            )
            if len(rows) >= FEWEST and (parts := list(self._scores(rows))):
                seen = Scores(*map(np.concatenate, zip(*parts, strict=True)))
                day = day.after(seen, learn_spread=forecaster.links_segments)
            self.days.append(day)
        self._tables = np.array(
            [np.broadcast_arrays(day.shifts(), day.shared_sds(), day.own_sd[:, :, None]) for day in self.days]
        )

    def forecast(
        self, rows: np.ndarray, times: np.ndarray, question: Question
    ) -> tuple[np.ndarray, np.ndarray]:
        """As a `Forecaster` does, with the day's doubt in the spread."""
        shift, shared, own = self.day_effects(rows, times, question.points)
        sd = np.hypot(shared, own)
        scores = shift[:, :, None] + sd[:, :, None] * ndtri(question.levels)
        quantiles, chances = self.usual(rows, times, question._replace(levels=ndtr(scores)))
        return quantiles, ndtr((ndtri(chances) - shift[:, -1]) / sd[:, -1])

    def usual(self, rows: np.ndarray, times: np.ndarray, question: Question) -> tuple[np.ndarray, np.ndarray]:
        """The forecast for the fitted days. Of several splits within a fitted segment, it uses the last."""
        times = times.copy()
        for point in np.flatnonzero(np.diff(self._fitted_segment) == 0):
            later = (self._fitted_segment == self._fitted_segment[point]) & (self.km > self.km[point])
            times[~np.isnan(times[:, later]).all(axis=1), point] = np.nan
        levels = question.levels.clip(_TAIL, 1 - _TAIL)
        return self.forecaster.forecast(self._runners.iloc[rows], times, question._replace(levels=levels))

    def day_effects(self, rows: np.ndarray, times: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The scores' mean, its shared doubt and their own sd, as (3, runners, points)."""
        by_speed = self._tables[self.race[rows, None], :, last_points(times)[:, None], points]
        return np.einsum("npek,nk->enp", by_speed, speed_weights(self.speeds(times)))

    def speeds(self, times: np.ndarray) -> np.ndarray:
        """Of the time at the last mat, in standard deviations of the fitted runners."""
        return np.log(np.nanmax(times, axis=1) / self._typical_s[last_points(times)]) / self._speed_sd

    def _scores(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """The fields of `Scores` for each mat, from runners of every speed who have reached it."""
        times, elapsed = self.progress.times[rows], self.progress.elapsed_s[rows]
        # The fit knows little of what happens within one of its segments, so only the last mat there counts.
        timed = np.flatnonzero(~np.isnan(times).all(axis=0))
        times[:, timed[:-1][np.diff(self._fitted_segment[timed]) == 0]] = np.nan
        known = ~np.isnan(times)
        telling = known & (known.cumsum(axis=1) > 1)
        mats = np.flatnonzero(telling.sum(axis=0) >= FEWEST)
        for mat in mats:
            chosen = np.flatnonzero(telling[:, mat])
            # Each pattern of missed mats costs as much as hundreds of runners, so rare ones are left out.
            pattern = (
                pd.Series(chosen).groupby([*np.packbits(known[chosen, :mat], axis=1).T]).transform("size")
            )
            chosen = chosen[pattern >= pattern.max() / 10]
            chosen = chosen[np.argsort(np.nanmax(times[chosen, :mat], axis=1), kind="stable")]
            chosen = chosen[:: -(-len(chosen) * len(mats) // SCORES)]
            before = np.where(np.arange(len(self.km)) < mat, times[chosen], np.nan)
            question = Question(np.array([mat]), np.array([DUE]), times[chosen, mat])
            due_s, chances = self.usual(rows[chosen], before, question)
            # Without a clock, the mat's latest time says how long the race has run.
            counts = due_s[:, 0, 0] <= np.nan_to_num(elapsed[chosen], nan=np.nanmax(times[:, mat:]))
            if counts.any():
                scores = ndtri(chances[counts]).clip(-_WILDEST_SCORE, _WILDEST_SCORE)
                yield (
                    last_points(before[counts]),
                    np.full(len(scores), mat),
                    self.speeds(before[counts]),
                    scores,
                )
