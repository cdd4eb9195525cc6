"""Whether a file's race is one that the fit has seen."""

import re
import warnings

import numpy as np
import pandas as pd

from gpusampler.data.output import format_time
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.entrants import beyond_ages
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races, position

SMALL_FIELD = 50
_OTHER_PACE = 0.05  # in log time
_NAMED_YEAR = re.compile(r"(?!race-\d{4}$).+-\d{4}")  # the reader calls a race with no name "race"


class FieldWarning(UserWarning):
    """A race's runners do not agree with the fit."""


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


def check_distance(posterior: Posterior, races: Races, seconds: np.ndarray) -> None:
    if _other_distance(posterior, races, seconds):
        warn(f"times of about {format_time(float(np.median(seconds)))} seem not to be from {races.name}")


def share_fitted(posterior: Posterior, races: Races, runners: Kinds, seconds: np.ndarray) -> float:
    """The share of these runners whom the fit has seen in these races, to judge by sex, age and time."""

    def keys(kinds: Kinds, seconds: np.ndarray) -> np.ndarray:
        kind = kinds.sex * len(posterior.ages) + posterior.model.ages.nearest(kinds.low)
        return np.rint(seconds).astype(int) * len(posterior.every_kind.sex) + kind

    rows = posterior.rows_of(races)
    rows = rows[posterior.model.fitted[rows]]
    fitted = keys(posterior.kinds.take(rows), posterior.inputs["finish_s"][rows])
    return float(pd.Series(keys(runners, seconds)).isin(fitted).mean())


def warn(message: str) -> None:
    warnings.warn(message, FieldWarning, stacklevel=2)


def _other_distance(posterior: Posterior, races: Races, seconds: np.ndarray) -> bool:
    """Most of the runners are well ahead of the winner, or behind the last finisher."""
    run = posterior.inputs["finish_s"][posterior.rows_of(races)]
    low, middle, high = np.quantile(run, [0, 0.5, 1])
    return not min(0.9 * low, 0.55 * middle) <= np.median(seconds) <= max(1.1 * high, 1.8 * middle)
