"""A race outside the fit: the fitted curves, set against the race's own runners.

The fit says only which times are equal across sexes and ages. The race's pace and the spread of its field
come from its runners, so nothing is taken from the weather, the course or the distance of another race.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gpusampler.analysis.finish.bands import choose_bands
from gpusampler.analysis.finish.conditions import Conditions, interpolate_draws, to_score
from gpusampler.analysis.finish.fairness import group_numbers
from gpusampler.analysis.finish.lattice import Lattice
from gpusampler.analysis.finish.posterior import Kinds, Posterior, Races
from gpusampler.models.finish.clock import Clock

# How far a group's log time is expected to depart from the curves, before its runners are seen.
_NEW_YEAR_DEPARTURE, _NEW_COURSE_DEPARTURE = 0.015, 0.04
_MEDIAN_ERROR = 0.2  # the standard error of a median of log times, times the root of their number
_KNOT_SHARES = ndtr(np.arange(-5.5, 5.6, 0.125))
_FAR = 50.0


class OwnField:
    """A `Standing` whose draws also vary in what the fit cannot know of this race.

    Those are its pace, each group's departure from the curves, and the share of the field ahead of a given
    score. Departures are drawn about zero: they widen the intervals and leave the curves as fitted.
    `course` is the race's course if the fit has other years of it.
    """

    def __init__(
        self,
        posterior: Posterior,
        course: Races | None,
        lattice: Lattice,
        kind: np.ndarray,
        seconds: np.ndarray,
    ) -> None:
        self._curves, self._bands = Conditions(posterior, course), choose_bands(posterior, None)
        self._clock = _own_clock(posterior, lattice.kinds, seconds)
        rng, draws, count = np.random.default_rng(0), len(posterior.draws.sigma), len(seconds)

        lag = self._curves.lags(lattice.kinds, kind, seconds, self._clock)
        pace, groups = np.median(lag), len(posterior.sex_names) * len(self._bands.low)
        by_group = pd.Series(lag - pace).groupby(group_numbers(self._bands, lattice.kinds)[kind])
        seen, sizes = by_group.agg(["median", "size"]).reindex(range(groups), fill_value=0).to_numpy().T
        information = sizes / _MEDIAN_ERROR**2
        variance = 1 / ((_NEW_YEAR_DEPARTURE if course else _NEW_COURSE_DEPARTURE) ** -2 + information)
        noise = rng.standard_normal(((draws + 1) // 2, groups + 2))
        noise = np.concatenate([noise, -noise])[:draws]
        self._paces = np.exp(
            pace
            + noise[:, :1] * _MEDIAN_ERROR / np.sqrt(count)
            + noise[:, 1:2] * seen * information * variance
            + noise[:, 2:] * np.sqrt(variance)
        )

        # The shares of a population that lie between a sample's order statistics are Dirichlet.
        ranks = np.unique(np.clip(np.rint(_KNOT_SHARES * (count + 1)), 1, count).astype(int))
        shares = rng.dirichlet(np.diff(ranks, prepend=0, append=count + 1), draws).cumsum(axis=1)[:, :-1]
        fitted = lattice.apply(self._fitted_scores, lattice.seconds)
        knots = np.array([np.sort(lattice.at_runners(scores))[ranks - 1] for scores in fitted])
        self._fitted_knots, self._own_knots = (
            np.column_stack([x[:, 0] - _FAR, x, x[:, -1] + _FAR]) for x in (knots, to_score(shares))
        )

    def scores(self, kinds: Kinds, seconds: np.ndarray) -> np.ndarray:
        return interpolate_draws(self._fitted_scores(kinds, seconds), self._fitted_knots, self._own_knots)

    def times(self, kinds: Kinds, scores: np.ndarray) -> np.ndarray:
        fitted = interpolate_draws(scores, self._own_knots, self._fitted_knots)
        return self._curves.times(kinds, fitted, self._clock_for(kinds))

    def _fitted_scores(self, kinds: Kinds, seconds: np.ndarray) -> np.ndarray:
        return self._curves.scores(kinds, seconds, self._clock_for(kinds))

    def _clock_for(self, kinds: Kinds) -> Clock:
        paces = self._paces[:, group_numbers(self._bands, kinds), None]
        return replace(self._clock, unit_s=self._clock.unit_s * paces)


def _own_clock(posterior: Posterior, kinds: Kinds, seconds: np.ndarray) -> Clock:
    """A clock heeds the fastest time. In a race of women or veterans, that is scaled to an open field's."""
    fitted, times, race = posterior.kinds, posterior.inputs["finish_s"], posterior.inputs["race"]
    alike = (
        np.isin(fitted.sex, kinds.sex) & (fitted.low <= kinds.high.max()) & (fitted.high >= kinds.low.min())
    )
    ahead = pd.Series(times).groupby(race).min() / pd.Series(times[alike]).groupby(race[alike]).min()
    return posterior.model.clock_of(
        np.append(seconds, seconds.min() * (ahead.median() if alike.any() else 1))
    )
