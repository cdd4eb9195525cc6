"""What age and sex cost, from the shifts that a fit records at every draw."""

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.families.finish.curve_priors import has_race_curves
from gpusampler.families.finish.predictions.posterior import Posterior, Races, interval, whole
from gpusampler.families.finish.reported import every_sex_and_age, shifts_of

_PEAK_RANGE = (0.001, 0.999)  # of each sex's ages: beyond them a curve falls back to its prior


def shifts(posterior: Posterior, races: Races) -> pd.DataFrame:
    kinds, reference = posterior.every_kind, posterior.reference
    name = f"shift{posterior.model.suffix}"
    minutes = _recorded(posterior, races, name)
    minutes = minutes - minutes[:, reference.sex, posterior.model.ages.nearest(reference.low), None]
    digits = 3 - int(np.floor(np.log10(posterior.model.unit_s))) if posterior.outcome else 3
    table = posterior.labels(kinds.sex, age=whole(kinds.low)) | _summary(minutes, name, digits=digits)
    if posterior.model.stretched:
        table |= _summary(_recorded(posterior, races, "scale"), "scale", "scale_")
    posterior.note_if_extrapolated(reference)
    against = posterior.describe(reference)
    of_times = f"Minutes behind {against} in the middle of the field"
    about = f"The typical {posterior.outcome} less that of {against}" if posterior.outcome else of_times
    posterior.notes.append(f"{about}, with 90% intervals.")
    return pd.DataFrame(table)[posterior.knows(kinds)]


def sex_gap(posterior: Posterior, races: Races) -> pd.DataFrame:
    kinds, first = posterior.every_kind, posterior.model.reference_sex
    if len(posterior.sex_names) == 1:
        raise InputError(f"a gap needs two groups, and the fit has only {posterior.sex_names[0]}")
    minutes = _recorded(posterior, races, "shift_min")
    table = posterior.labels(kinds.sex, age=whole(kinds.low))
    table |= _summary(minutes - minutes[:, first, None], "gap_min")
    posterior.notes.append(
        f"Minutes behind {posterior.sex_names[first]} at the same age, with 90% intervals."
    )
    return pd.DataFrame(table)[kinds.sex != first].dropna()


def peak_ages(posterior: Posterior, races: Races) -> pd.DataFrame:
    """The posterior median of the fastest age, which is found afresh under each draw."""
    if not posterior.axes[1]:
        raise InputError("this fit has no ages and no covariate")
    minutes, ages, runners = _recorded(posterior, races, "shift_min"), posterior.ages, posterior.kinds
    peaks = []
    for sex in range(len(posterior.sex_names)):
        own = runners.take(runners.sex == sex)
        low = np.quantile(own.low, _PEAK_RANGE[0], method="lower")
        high = np.quantile(own.high, _PEAK_RANGE[1], method="higher")
        first, last = posterior.model.ages.nearest(np.array([low, high]))
        fastest = ages[first + np.nanargmin(minutes[:, sex, first : last + 1], axis=1)]
        peaks.append(np.quantile(fastest, [0.5, 0.05, 0.95], method="nearest"))
    peak, low, high = whole(np.array(peaks).T)
    return pd.DataFrame(posterior.labels(np.arange(len(peaks)), peak_age=peak) | {"low": low, "high": high})


def _recorded(posterior: Posterior, races: Races, name: str) -> np.ndarray:
    """(draws, sexes, ages) in these races: as recorded at every draw, or else from the thinned draws."""
    model, course = posterior.model, posterior.inputs["race_course"][races.indices[0]]
    values = posterior.fit["posterior"].get(name)
    if values is not None and "course" in values.dims:
        values = (
            values.sel(course=own) if (own := posterior.course_names[course]) in values["course"] else None
        )
    one_year_of_several = len(races.indices) < len(posterior.course(course).indices)
    every = np.arange(model.sexes)
    if (
        values is None
        or values.shape[-2] < model.sexes
        or (one_year_of_several and model.stretched and has_race_curves(posterior.inputs))
    ):
        table = every_sex_and_age(model, races.indices[:1], np.array([len(races.indices) > 1]), every)
        return shifts_of(model, posterior.draws, table, every)[name][:, 0]
    return np.concatenate(values.transpose("chain", "draw", ...).to_numpy(), dtype=float)


def _summary(draws: np.ndarray, name: str, prefix: str = "", digits: int = 3) -> dict[str, np.ndarray]:
    figures = zip(
        (name, f"{prefix}low", f"{prefix}high"), (draws.mean(axis=0), *interval(draws)), strict=True
    )
    return {column: values.ravel().round(digits) + 0.0 for column, values in figures}
