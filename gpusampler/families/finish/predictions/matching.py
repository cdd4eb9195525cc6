"""Which field a file's race is graded against: a fitted one, the reference, or its own rows."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.cells import median
from gpusampler.data.distances import WORLD_CLASS, RaceDistance, distance_name, fastest_possible_s
from gpusampler.data.output import format_time
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.entrants import Entrants, beyond_ages
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races, position

SMALL_FIELD = 50  # fewer rows are a few runners, and no field to be graded against
_FEW_MARATHONERS = (0.62, 1.9)  # their median against the reference's: from 2:42, which is a slow half
_MOST_JUDGED = 200_000  # rows at a time; more would tell nothing more of a race
_OTHER_PACE = 0.05  # in log time
_NAMED_YEAR = re.compile(r"(?!race-\d{4}$).+-\d{4}")  # the reader calls a race with no name "race"


class FieldWarning(UserWarning):
    """A race's runners do not agree with the fit."""


class Baseline(NamedTuple):
    """With no `races`, the rows are a whole field, and are graded against themselves."""

    posterior: Posterior
    races: Races | None
    km: float


def baseline_for(
    posterior: Posterior, entrants: Entrants, name: str, rows: np.ndarray, named: Races | None
) -> Baseline:
    """For one race's rows. `named` is where the user says that they were run."""
    rows = rows[:: 1 + len(rows) // _MOST_JUDGED]
    seconds, distance = entrants.seconds[rows], entrants.distances.get(name, RaceDistance())
    races = named or fitted_race(posterior, name, entrants.kinds.take(rows), seconds)
    if races and not named and distance.stated and posterior.is_other_distance(races, distance.km):
        races = None
    if not races and len(rows) >= SMALL_FIELD:
        if entrants.loss:
            raise InputError(entrants.loss)
        return Baseline(
            posterior.reference_at(distance.km) if posterior.is_reference else posterior, None, distance.km
        )
    stated_km = distance.km if distance.stated else np.nan
    if races:
        posterior.require_distance(races, stated_km)
        baseline = Baseline(posterior, races, posterior.km(races))
    else:
        baseline = stated_field(posterior, posterior.course_named(entrants.course.iloc[rows[0]]), stated_km)
    assert baseline.races is not None
    doubtful = not races and _all_near_records(posterior, entrants.kinds.take(rows), seconds, baseline.km)
    if baseline.km != stated_km and (
        doubtful or _other_distance(baseline.posterior, baseline.races, seconds)
    ):
        unnamed = np.isnan(baseline.km) or baseline.posterior.is_reference
        known = "" if unnamed else f" ({distance_name(baseline.km)})"
        raise InputError(
            f"times of about {format_time(float(np.median(seconds)))} seem to be of another distance than "
            f"{baseline.posterior.field_name(baseline.races)}{known}: give theirs with {option('distance')}"
        )
    return baseline


def stated_field(posterior: Posterior, races: Races | None, km: float) -> Baseline:
    """For a few runners: these races or the fit's largest course, or at another distance the reference."""
    races = races or posterior.races(None)
    if posterior.is_other_distance(races, km) and posterior.axes == ["sex", "age"]:
        posterior = posterior.reference_at(km)
        races = posterior.races(None)
    posterior.require_distance(races, km)
    return Baseline(posterior, races, km if np.isnan(posterior.km(races)) else posterior.km(races))


def fitted_race(posterior: Posterior, name: str, runners: Kinds, seconds: np.ndarray) -> Races | None:
    """The fitted race of this name, unless the runners show that theirs is another.

    A name with a year is trusted at any pace but that of another distance. A name such as "results" is not.
    """
    if (index := position(name, posterior.race_names)) is None:
        return None
    race = posterior.race(index)
    if _other_distance(posterior, race, seconds):
        return None
    within = np.flatnonzero(~beyond_ages(posterior, runners))  # the others lag for their age alone
    runners, seconds = runners.take(within), seconds[within]
    if len(seconds) < SMALL_FIELD or share_fitted(posterior, race, runners, seconds) > 0.8:
        return race
    lag = Conditions(posterior, race).lags(*posterior.distinct(runners), seconds)
    if abs(np.median(lag)) < _OTHER_PACE + 4 * lag.std() / np.sqrt(len(lag)):
        return race
    if not _NAMED_YEAR.fullmatch(name):
        return None
    warn(
        f"the {name} rows take {np.exp(np.median(lag)):.2f} times as long as the fitted {name}, which they "
        "are set against: if they are from another race, give them another name or year"
    )
    return race


def share_fitted(posterior: Posterior, races: Races, runners: Kinds, seconds: np.ndarray) -> float:
    """The share of these runners whom the fit has seen in these races, to judge by sex, age and time."""

    def keys(kinds: Kinds, seconds: np.ndarray) -> np.ndarray:
        kind = posterior.cell_of(kinds)
        if posterior.outcome:
            return seconds + 1j * kind
        return np.rint(seconds).astype(int) * len(posterior.every_kind.sex) + kind

    (index, distinct), rows = pd.factorize(keys(runners, seconds)), posterior.rows_of(races)
    distinct, seen = pd.Index(distinct), np.zeros(len(distinct) + 1, bool)
    for some in np.array_split(rows, 1 + len(rows) // _MOST_JUDGED):
        some = some[posterior.model.fitted[some]]
        seen[distinct.get_indexer(keys(posterior.kinds.take(some), posterior.inputs["finish_s"][some]))] = (
            True
        )
    return float(seen[index].mean())


def warn(message: str) -> None:
    warnings.warn(message, FieldWarning, stacklevel=2)


def _all_near_records(posterior: Posterior, runners: Kinds, seconds: np.ndarray, km: float) -> bool:
    """Most are world-class for their sex and age, as veterans' halves are when taken for marathons."""
    if posterior.axes != ["sex", "age"]:
        return False
    fastest = fastest_possible_s(km, np.array(posterior.sex_names)[runners.sex], runners.low, runners.high)
    return bool(np.median(seconds / fastest) < WORLD_CLASS)


def _other_distance(posterior: Posterior, races: Races, seconds: np.ndarray) -> bool:
    """Most of the runners are well ahead of the winner, or behind the last finisher."""
    run = posterior.inputs["finish_s"][posterior.rows_of(races)]
    low, middle, high = run.min(), median(run), run.max()
    if posterior.is_reference:  # it has no winner, and no name to vouch for the distance
        return not _FEW_MARATHONERS[0] < np.median(seconds) / middle < _FEW_MARATHONERS[1]
    return not min(0.9 * low, 0.55 * middle) <= np.median(seconds) <= max(1.1 * high, 1.8 * middle)
