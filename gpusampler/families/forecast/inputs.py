"""From results to the numbers that the forecast model reads."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.family import Prepared
from gpusampler.core.limits import check_limit
from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.data.holdout import held_out
from gpusampler.data.segments import read_finishers
from gpusampler.data.sources import Source
from gpusampler.families.dpcluster.model import MAX_DIMENSIONS, check_settings
from gpusampler.families.forecasting import DAY_VARIATION, day_variation

SEXES = ("M", "F", "X", "unknown")
YOUNGEST, OLDEST = 15.0, 85.0  # where a band is open, or there is no age
OPEN_BAND_YEARS = 10.0


def prepare(sources: Source | Sequence[Source], settings: Settings, columns: Mapping[str, str]) -> Prepared:
    check_settings(settings, {"distance": float, "max_clusters": int}, grouped=True)
    field = read_finishers(sources, columns, distance_km=settings.options.get("distance"), need=("finish",))
    check_limit(len(field.km) - 1, MAX_DIMENSIONS - 2, "checkpoints for a forecast")
    runners = field.results.runners[field.usable]
    kept_back = held_out(runners, settings.holdout, settings.fold)
    if (used := np.count_nonzero(~kept_back)) < (fewest := 2 * (len(field.km) + 1)):
        raise InputError(
            f"a forecast from {len(field.km) - 1} mats needs {fewest} finishers, and there are {used}"
        )
    race, names = pd.factorize(runners["race"].astype(str), sort=True)
    course, courses = pd.factorize(runners["course"].astype(str), sort=True)
    inputs = {
        "times": field.times[field.usable],
        "km": field.km,
        "race": race.astype(np.int32),
        "sex": sex_codes(runners),
        "age_low": runners["age_low"].to_numpy(float),
        "age_high": runners["age_high"].to_numpy(float),
        "held_out": kept_back,
        "row": runners.index.to_numpy(np.int32),
        "race_names": np.array(names, str),
        "race_course": course[np.unique(race, return_index=True)[1]].astype(np.int32),
        "course_names": np.array(courses, str),
        DAY_VARIATION: day_variation(field.times[field.usable], runners["race"], runners["course"]),
    }
    return Prepared(inputs, field.results.account())


def sex_codes(runners: pd.DataFrame) -> np.ndarray:
    """Indices into `SEXES`."""
    return (pd.Index(SEXES).get_indexer(runners["sex"]) % len(SEXES)).astype(np.int32)


def age_ranges(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(runners, 2): the interval of years that a whole age, a band or no age at all stands for."""
    start = np.where(low == high, low, np.minimum(np.fmax(low, YOUNGEST), np.nan_to_num(high, nan=OLDEST)))
    end = np.where(np.isinf(high), low + OPEN_BAND_YEARS, np.where(np.isnan(high), OLDEST, high + 1))
    return np.column_stack([start, end])


def groups_of(inputs: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each fitted runner's group, and each group's race and sex."""
    keys = (inputs["race"] * len(SEXES) + inputs["sex"])[~inputs["held_out"]]
    distinct, groups = np.unique(keys, return_inverse=True)
    return groups, *np.divmod(distinct, len(SEXES))
