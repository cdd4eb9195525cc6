"""From results to the numbers that the pacing model reads, and back."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.family import Prepared
from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.data.holdout import held_out
from gpusampler.data.segments import read_finishers
from gpusampler.data.sources import Source
from gpusampler.families.forecasting import DAY_VARIATION, day_variation
from gpusampler.families.pacing.choices import choices_of
from gpusampler.families.pacing.groups import form_groups, groups_of
from gpusampler.families.pacing.landmarks import Landmarks, find_landmarks

FEWEST_RUNNERS = 5


def prepare(
    sources: Source | Sequence[Source], settings: Settings, columns: Mapping[str, str] | None
) -> Prepared:
    priors, options = choices_of(settings)
    for column in {"covariate", "group"} & set(columns or ()):
        raise InputError(f"model pacing takes no {column}: its groups are by course, sex and age")
    field = read_finishers(sources, columns, distance_km=options.distance, need=("finish",))
    runners, times = field.results.runners[field.usable], field.times[field.usable]
    kept_back = held_out(runners, settings.holdout, settings.fold)
    if (used := np.count_nonzero(~kept_back)) < FEWEST_RUNNERS:
        raise InputError(f"a fit needs at least {FEWEST_RUNNERS} runners with splits, and there are {used}")
    group, groups = form_groups(runners)
    course_names, group_course = np.unique(groups["course"].to_numpy(str), return_inverse=True)
    race, race_names = pd.factorize(runners["race"], sort=True)

    fractions = np.full((len(course_names), options.patterns, len(field.km)), np.nan)
    shares = np.zeros(fractions.shape[:2])
    for course, name in enumerate(course_names):
        if not (fitted := (group_course[group] == course) & ~kept_back).any():
            raise InputError(f"the hold-out leaves no runner of {name}")
        found = find_landmarks(times[fitted], field.km, priors.tau, options.patterns)
        fractions[course, : len(found.shares)][:, found.points] = found.fractions
        shares[course, : len(found.shares)] = found.shares
    patterns = np.count_nonzero(shares, axis=1).max()
    inputs = {
        "times": times,
        "km": field.km,
        "race": race.astype(np.int32),
        "group": group,
        "held_out": kept_back,
        "row": runners.index.to_numpy(np.int32),
        "race_names": np.array(list(race_names), str),
        "course_names": course_names,
        "group_course": group_course.astype(np.int32),
        "group_sex": groups["sex"].to_numpy(str),
        "group_age_low": groups["age_low"].to_numpy(float),
        "group_age_high": groups["age_high"].to_numpy(float),
        "landmarks": fractions[:, :patterns],
        "landmark_shares": shares[:, :patterns],
        DAY_VARIATION: day_variation(times, runners["race"], runners["course"]),
    }
    return Prepared(inputs, field.results.account())


def landmarks_of(inputs: Arrays) -> list[Landmarks]:
    """One a course."""
    courses = []
    for fractions, shares in zip(inputs["landmarks"], inputs["landmark_shares"], strict=True):
        points = np.flatnonzero(~np.isnan(fractions[0]))
        courses.append(Landmarks(points, fractions[shares > 0][:, points], shares[shares > 0]))
    return courses


def runners_of(inputs: Arrays) -> pd.DataFrame:
    """The fit's own runners: race, course, sex, and the ends of their age band."""
    runners = groups_of(inputs)[["course", "sex", "age_low", "age_high"]].iloc[inputs["group"]]
    return runners.reset_index(drop=True).assign(race=inputs["race_names"][inputs["race"]])
