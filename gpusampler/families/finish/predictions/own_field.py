"""A race outside the fit: the fitted curves, set against the race's own runners.

The fit says only which times are equal across sexes and ages. The race's pace and the spread of its field
come from its runners, so nothing is taken from the weather, the course or the distance of another race.
"""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gpusampler.data.cells import rows_by_code
from gpusampler.families.finish.curve_priors import has_race_curves
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.families.finish.predictions.conditions import Conditions, to_score
from gpusampler.families.finish.predictions.equating import Equating
from gpusampler.families.finish.predictions.lattice import Lattice
from gpusampler.families.finish.predictions.matching import Baseline
from gpusampler.families.finish.predictions.posterior import Kinds, Races
from gpusampler.families.finish.predictions.ranking import at_places
from gpusampler.families.finish.time_scale import FRONT, TimeScale

# How far a group's log time is expected to depart from the curves, before its runners are seen.
_NEW_YEAR_DEPARTURE, _NEW_COURSE_DEPARTURE = 0.015, 0.04
_WITHIN_BANDS = 0.25  # the part of that which a band's runners cannot show
_KEPT_BY_INTERPOLATION = 0.75  # of one band's departure, on average over its ages
_FEWEST_TO_SURPRISE = 5  # fewer runners far from the curves are themselves unusual, and not their group
_LEVELS = (FRONT, 0.5, 0.9)  # where in the field departures are measured
_QUANTILE_ERROR = 0.2  # the standard error of a quantile of log times, times the root of their number
_KNOT_SHARES = ndtr(np.arange(-5.5, 5.6, 0.125))


class OwnPace:
    """A `Standing` with the fitted curves at this race's pace. `course` has its other years, if any.

    Each draw also varies in that pace, and in each group's departure from the curves. Departures are drawn
    about zero, as large as the runners show them to be: they widen the intervals and leave the curves alone.
    """

    def __init__(
        self, baseline: Baseline, course: Races | None, kinds: Kinds, kind: np.ndarray, seconds: np.ndarray
    ) -> None:
        posterior = baseline.posterior
        self._curves, self._time_scale = (
            Conditions(posterior, course),
            _own_time_scale(baseline, kinds, seconds),
        )
        bands, draws = choose_bands(posterior, None), len(posterior.draws.sigma)
        self._centres = Kinds(bands.low, *bands).middle
        group = (kinds.sex * len(bands.low) + bands.holding(kinds)).astype(np.int16)[kind]
        sizes = np.bincount(group, minlength=len(posterior.sex_names) * len(bands.low))
        expected = _NEW_YEAR_DEPARTURE if course else _NEW_COURSE_DEPARTURE
        unknown = 1 / (1 + sizes * (expected / _QUANTILE_ERROR) ** 2)  # the share of a departure's variance
        paces, seen, members = {}, np.zeros((len(_LEVELS), len(sizes))), rows_by_code(group)
        for level, departures in zip(_LEVELS, seen, strict=True):
            lag = self._curves.lags(kinds, kind, seconds, level, self._time_scale)
            paces[level] = np.quantile(lag, level)
            for index, rows in members.items():
                departures[index] = np.quantile(lag[rows], level) - paces[level]
        largest = np.choose(np.abs(seen).argmax(axis=0), seen)
        # A departure is shrunk towards zero, unless it is far beyond chance.
        surprise = (sizes >= _FEWEST_TO_SURPRISE) * sizes * (largest / (3 * _QUANTILE_ERROR)) ** 2
        largest *= 1 - np.minimum(unknown, 1 / np.maximum(surprise, 1))

        # Independent ways in which the groups' log times may be off, each one standard deviation long.
        ways = np.vstack(
            [
                np.full(len(sizes), _QUANTILE_ERROR / np.sqrt(len(seconds))),
                largest,
                np.diag(expected * np.sqrt(unknown + _WITHIN_BANDS**2)),
            ]
        )
        noise, level = np.random.default_rng(0).standard_normal(((draws + 1) // 2, len(ways))), 0.5
        if has_race_curves(posterior.inputs):  # stratified, as so few draws would misjudge an interval's ends
            noise, level = ndtri((noise.argsort(axis=0) + 0.5) / len(noise)), FRONT
            ways[1] /= _KEPT_BY_INTERPOLATION
        offsets = np.concatenate([noise, -noise])[:draws] @ ways
        self._log_paces = paces[level] + offsets.reshape(draws, -1, len(bands.low))
        self.centre: OwnPace | None = None
        if has_race_curves(posterior.inputs):
            self.centre = copy(self)
            self.centre._log_paces = np.full_like(self._log_paces, paces[level])

    def scores(self, kinds: Kinds, seconds: np.ndarray) -> np.ndarray:
        return self._curves.scores(kinds, seconds, self._time_scale_for(kinds))

    def times(self, kinds: Kinds, scores: np.ndarray) -> np.ndarray:
        return self._curves.times(kinds, scores, self._time_scale_for(kinds))

    def _time_scale_for(self, kinds: Kinds) -> TimeScale:
        """Departures run linearly from one band's middle to the next."""
        parts = [np.interp(kinds.middle, self._centres, unit) for unit in np.eye(len(self._centres))]
        log_paces = (self._log_paces[:, kinds.sex] * np.transpose(parts)).sum(axis=2, keepdims=True)
        return replace(self._time_scale, unit_s=self._time_scale.unit_s * np.exp(log_paces))


class OwnField(Equating):
    """Percentiles among the runners themselves, taken as a sample of the field that the race draws."""

    def __init__(self, standing: OwnPace, lattice: Lattice, reference: Kinds, counts: np.ndarray) -> None:
        super().__init__(standing, lattice, reference, standing.centre)
        count = counts.sum()
        ranks = np.unique(np.clip(np.rint(_KNOT_SHARES * (count + 1)), 1, count).astype(int))

        def rescored(scores: np.ndarray, of_runners: np.ndarray, shares: np.ndarray) -> np.ndarray:
            knots, tie = np.unique(at_places(of_runners, counts, ranks), return_inverse=True)
            own = to_score(np.bincount(tie, shares) / np.bincount(tie))
            return np.interp(scores, knots, own) + scores - scores.clip(knots[0], knots[-1])

        self.score = rescored(self.score, self.score, ranks / (count + 1))
        # The shares of a population that lie between a sample's order statistics are Dirichlet.
        gaps, rng = np.diff(ranks, prepend=0, append=count + 1), np.random.default_rng(0)
        for drawn in self.node_scores:
            drawn[:] = rescored(drawn, lattice.at_runners(drawn), rng.dirichlet(gaps).cumsum()[:-1])


def _own_time_scale(baseline: Baseline, kinds: Kinds, seconds: np.ndarray) -> TimeScale:
    """Without race curves the scale heeds the fastest time, which is first scaled to an open field's."""
    posterior = baseline.posterior
    if has_race_curves(posterior.inputs):
        return posterior.model.time_scale_of(seconds, baseline.km)
    fitted, times, race = posterior.kinds, posterior.inputs["finish_s"], posterior.inputs["race"]
    alike = (
        np.isin(fitted.sex, kinds.sex) & (fitted.low <= kinds.high.max()) & (fitted.high >= kinds.low.min())
    )
    ahead = pd.Series(times).groupby(race).min() / pd.Series(times[alike]).groupby(race[alike]).min()
    return posterior.model.time_scale_of(
        np.append(seconds, seconds.min() * (ahead.median() if alike.any() else 1)), np.nan
    )
