"""Forecasts from a fit of the `forecast` model, averaged over its draws."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.core.family import Question
from gpusampler.core.protocols import Arrays
from gpusampler.families.dpcluster.draws import GaussianMixture, mixtures, mixtures_of
from gpusampler.families.forecast.conditioning import (
    FREEDOM,
    Conditional,
    Gaussians,
    stretches_between,
    stretches_from,
)
from gpusampler.families.forecast.inputs import SEXES, age_ranges, groups_of, sex_codes
from gpusampler.families.forecast.reweighting import Day
from gpusampler.families.forecasting import is_first_release, on_fitted_courses, pooled_snapshots
from gpusampler.mcmc.weights import log_total
from gpusampler.trace.reading import inputs_of

if TYPE_CHECKING:
    import xarray as xr

FIRST_RELEASE_COMPONENTS = 5000
DAY_RUNNERS = 3000  # from which a new race's weights are learnt
_BLOCK = 128
_TINY = 1e-300


class GaussianForecaster:
    """The clusters of several draws as one mixture."""

    scored = "the log paces between a runner's mats, given age and sex"
    links_segments = True

    def __init__(
        self, fit: "xr.DataTree", km: np.ndarray | None = None, components: int | None = None
    ) -> None:
        self._inputs = inputs = inputs_of(fit)
        self.km = inputs["km"] if km is None else km
        if is_first_release(inputs):
            widest = max(fit["snapshots"].sizes["cluster"], 30)
            draws = mixtures(fit, max(4, (components or FIRST_RELEASE_COMPONENTS) // widest // 4 * 4))
        else:
            draws = mixtures_of(pooled_snapshots(fit, components))
        pooled = GaussianMixture.pooled(draws)
        self.gaussians = Gaussians.of_paces(pooled.means, pooled.covariances, inputs["km"]).divided(
            inputs["km"], self.km
        )
        self.freedom = freedom_of(inputs)
        self._weights, self._draws = pooled.weights, len(draws)
        groups, self._races, self._sexes = groups_of(inputs)
        self._sizes = np.bincount(groups)

    def forecast(
        self, runners: pd.DataFrame, times: np.ndarray, question: Question, *, reweighted: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """With `reweighted`, a new race's weights are first fitted to its splits."""
        log_weights, weight_set = self.log_weights(runners, times if reweighted else None)
        return forecast_arrivals(
            self.gaussians, self.freedom, _ages(runners), times, (log_weights, weight_set), question
        )

    def days_pooled(self, race: str, course: str) -> int:
        if race in self._inputs["race_names"]:
            return 0
        return len(np.unique(self._races[self._like(race, course) > 0]))

    def fitted_runners(self) -> pd.DataFrame:
        inputs = self._inputs
        return pd.DataFrame(
            {
                "race": inputs["race_names"][inputs["race"]],
                "course": inputs["course_names"][inputs["race_course"][inputs["race"]]],
                "sex": np.array(SEXES)[inputs["sex"]],
                "age_low": inputs["age_low"],
                "age_high": inputs["age_high"],
            }
        )

    def log_weights(self, runners: pd.DataFrame, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Sets of log weights, and each runner's set. With `times`, a new race's are fitted to its splits."""
        sex = sex_codes(runners)
        sets: list[np.ndarray] = []
        chosen = np.empty(len(runners), int)
        races = (
            on_fitted_courses(self._inputs, runners)
            .groupby(["race", "course"], observed=True, dropna=False)
            .indices
        )
        for (race, course), rows in races.items():
            sizes = self._like(str(race), str(course))
            if times is None or race in self._inputs["race_names"]:
                weights = self._by_sex(sizes)
            else:
                weights = self._days_weights(sizes, runners.iloc[rows], times[rows])
            chosen[rows] = len(sets) * len(SEXES) + sex[rows]
            sets.append(weights)
        return np.log(np.vstack(sets) + _TINY), chosen

    def log_densities(self, runners: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        """Of the log paces between each runner's known `times`, given the age."""
        log_weights, weight_set = self.log_weights(runners, None)
        densities = np.empty(len(times))
        for alike in _alike(_ages(runners), times):
            gaussians = self.gaussians.merged(stretches_between(alike.mats, len(self.km)), alike.age_variance)
            whole, age = Conditional(gaussians, 1 + len(alike.mats)), Conditional(gaussians, 1)
            for rows, values in alike.blocks():
                prior = log_weights[weight_set[rows]]
                joint, given = whole.log_densities(values), age.log_densities(values[:, :1])
                densities[rows] = (log_total(prior + joint) - log_total(prior + given))[:, 0]
        return densities

    def _like(self, race: str, course: str) -> np.ndarray:
        """The sizes of the race's own groups, or else of its course's, or else of all."""
        inputs = self._inputs
        courses = inputs["course_names"][inputs["race_course"]]
        like = (inputs["race_names"] == race)[self._races], (courses == course)[self._races]
        return self._sizes * next((groups for groups in like if groups.any()), 1)

    def _by_sex(self, sizes: np.ndarray) -> np.ndarray:
        """The groups' weights, pooled in these proportions. A sex with few runners borrows."""
        shares = (self._sexes == np.arange(len(SEXES))[:, None]) * sizes + sizes / sizes.sum()
        return shares / shares.sum(axis=1, keepdims=True) @ self._weights

    def _days_weights(self, sizes: np.ndarray, runners: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        """Lean towards the fitted races that the day resembles, and then adjust each cluster's weight."""
        telling = np.flatnonzero(np.count_nonzero(~np.isnan(times), axis=1) > 1)
        if len(telling) < 2:
            return self._by_sex(sizes)
        chosen = telling[np.argsort(np.nanmax(times[telling], axis=1), kind="stable")]
        chosen = chosen[:: -(-len(chosen) // DAY_RUNNERS)]
        day = self._day(runners.iloc[chosen], times[chosen])
        races, tilts = np.unique(self._races[sizes > 0]), np.zeros(self._races.max() + 1)
        by_race = np.array([self._by_sex(sizes * (self._races == race)) for race in races])
        tilts[races] = day.likeness(by_race)
        weights = self._by_sex(sizes * tilts[self._races])
        return day.adjusted(weights, np.nanargmax(times, axis=1), len(chosen) / len(telling) / self._draws)

    def _day(self, runners: pd.DataFrame, times: np.ndarray) -> Day:
        densities = np.empty((2, len(times), self._weights.shape[1]), np.float32)
        totals = np.where(times == np.nanmax(times, axis=1, keepdims=True), times, np.nan)
        for known, into in zip((times, totals), densities, strict=True):
            for alike in _alike(_ages(runners), known):
                stretches = stretches_between(alike.mats, len(self.km))
                gaussians = self.gaussians.merged(stretches, alike.age_variance)
                conditional = Conditional.tempered(gaussians, 1 + len(alike.mats))
                for rows, values in alike.blocks():
                    scores = conditional.log_densities(values)
                    scores -= scores.max(axis=1, keepdims=True)
                    into[rows] = np.exp(np.maximum(scores, -40), dtype=np.float32)
        return Day(densities, sex_codes(runners))


def freedom_of(inputs: Arrays) -> float:
    """Of the tails by which a forecast weighs the clusters."""
    return math.inf if is_first_release(inputs) else FREEDOM


def forecast_arrivals(
    gaussians: Gaussians,
    freedom: float,
    ages: np.ndarray,
    times: np.ndarray,
    weighting: tuple[np.ndarray, np.ndarray],
    question: Question,
) -> tuple[np.ndarray, np.ndarray]:
    """For runners with these ranges of `ages`. `weighting` has sets of log weights, and each runner's set."""
    segments, points = gaussians.means.shape[1] - 1, question.points
    log_weights, weight_set = weighting
    levels = np.broadcast_to(question.levels, (len(times), len(points), question.levels.shape[-1]))
    quantiles, chances = np.full(levels.shape, np.nan), np.full(len(times), np.nan)
    for alike in _alike(ages, times):
        last = alike.mats[-1]
        if not len(ahead := np.flatnonzero(points > last)):
            continue
        stretches = np.vstack(
            [stretches_between(alike.mats, segments), stretches_from(last, points[ahead], segments)]
        )
        conditional = Conditional.tempered(
            gaussians.merged(stretches, alike.age_variance), 1 + len(alike.mats), freedom
        )
        for rows, values in alike.blocks():
            elapsed = times[rows, last]
            limits = np.log(np.fmax(question.limit_s[rows] - elapsed, 1e-9))
            remaining, chances[rows] = conditional.forecast(
                values, log_weights, weight_set[rows], levels[rows[:, None], ahead], limits
            )
            quantiles[rows[:, None], ahead] = elapsed[:, None, None] + np.exp(remaining)
    return quantiles, np.where(np.isnan(question.limit_s), np.nan, chances)


@dataclass(frozen=True)
class _Alike:
    """Runners with times at the same mats, whose ages are known equally well."""

    mats: np.ndarray
    age_variance: float
    rows: np.ndarray
    values: np.ndarray  # the age, and the log time of each stretch

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(self.rows), _BLOCK):
            yield self.rows[start : start + _BLOCK], self.values[start : start + _BLOCK]


def _ages(runners: pd.DataFrame) -> np.ndarray:
    return age_ranges(runners["age_low"].to_numpy(float), runners["age_high"].to_numpy(float))


def _alike(ranges: np.ndarray, times: np.ndarray) -> Iterator[_Alike]:
    seen, widths = ~np.isnan(times), ranges[:, 1] - ranges[:, 0]
    for rows in pd.Series(widths).groupby([widths, *np.packbits(seen, axis=1).T]).indices.values():
        mats = np.flatnonzero(seen[rows[0]])
        stretches = np.diff(times[np.ix_(rows, mats)], prepend=0)
        values = np.column_stack([ranges[rows].mean(axis=1), np.log(stretches)])
        yield _Alike(mats, widths[rows[0]] ** 2 / 12, rows, values)
