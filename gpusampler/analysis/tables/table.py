"""`table`: the paper's table of shifts, and its other results as data."""

from collections.abc import Sequence

import pandas as pd

from gpusampler.analysis.tables.age_effects import peak_ages, sex_gap, shifts
from gpusampler.analysis.tables.centiles import Numbers, centile_table
from gpusampler.analysis.tables.clusters import cluster_curves, cluster_weights
from gpusampler.analysis.tables.densities import densities
from gpusampler.analysis.tables.fairness import fairness
from gpusampler.analysis.tables.races import slower_races
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.families.finish.predictions.posterior import Posterior, opened, races_at
from gpusampler.trace.reading import Fit, mark_convergence

_BY_COURSE = {"shifts": shifts, "sex-gap": sex_gap, "peak-ages": peak_ages, "cluster-curves": cluster_curves}
TABLES = (*_BY_COURSE, "centiles", "clusters", "densities", "fairness", "races")
_OF_OUTCOMES = ("centiles", "shifts")
_OF_RUNNERS = ("densities", "fairness", "races")  # the reference has none


def table(
    fit: Fit | Posterior | None = None,
    of: str | None = None,
    *,
    race: str | None = None,
    bands: str | Sequence[str | float] | None = None,
    time: str | float | None = None,
    centiles: Numbers = None,
    at: Numbers = None,
    distance: str | float | None = None,
) -> pd.DataFrame:
    """One of a finishing-time fit's results, with 90% intervals.

    shifts           minutes behind men aged 28, by sex and age, and for `fair` the scale
    centiles         the value at each of the `centiles`, by group and `at` each age or covariate
    sex-gap          minutes behind men of the same age
    peak-ages        the fastest age of each sex
    clusters         each cluster's mean time, and its weight in each race
    cluster-curves   each cluster's mean time by sex and age
    densities        the density of times in each sex and band, beside the observed one
    fairness         the share of each sex and band that is graded into the top 1%, 10% and half
    races            the minutes by which each year was slower than its course's usual, for a finish in `time`

    `race` is a fitted race, or a course with its years pooled. Without it, `clusters` and `fairness` cover
    every race, and the others the largest course. `bands` such as "18-39,40-59,60+" replace the decades.
    With no fit, the table is the reference's at `distance`.
    The default table is shifts, or for a fit of an outcome centiles.
    """
    posterior = opened(fit, "table", distance)
    of = ("centiles" if posterior.outcome else "shifts") if of is None else of
    posterior.refuse_race_options(race=race, distance=distance)
    if posterior.outcome and of not in _OF_OUTCOMES:
        raise InputError(
            f"a fit of {posterior.outcome} has tables of {' and '.join(_OF_OUTCOMES)}, not {of!r}"
        )
    if (centiles is not None or at is not None) and of != "centiles":
        raise InputError(f"{option('centiles')} and {option('at')} are for the table of centiles, not {of}")
    if of not in TABLES:
        raise InputError(f"there is no table of {of!r}: choose from {', '.join(TABLES)}")
    if bands is not None and of not in ("densities", "fairness"):
        raise InputError(f"{option('bands')} is for densities and fairness, not {of}")
    if time is not None and of != "races":
        raise InputError(f"{option('time')} is for the table of races, not {of}")
    if fit is None and of in _OF_RUNNERS:
        raise InputError(f"the table of {of} is about a fit's own runners: give a fit")
    races = races_at(posterior, race, distance)
    by_course = posterior.model.courses > 1
    every_course = of in ("clusters", "fairness", "races")
    if len(posterior.course_names) > 1 and (every_course or not (by_course or of == "densities")):
        posterior.notes.clear()  # no course had to be chosen
    if of == "fairness":
        found = fairness(posterior, None if race is None else races, choose_bands(posterior, bands))
    elif of == "centiles":
        found = centile_table(posterior, races, centiles, at)
    elif of == "races":
        found = slower_races(posterior, None if race is None else races, time)
    elif of == "clusters":
        found = cluster_weights(posterior, races, every_race=race is None)
    elif of == "densities":
        found = densities(posterior, races, choose_bands(posterior, bands))
    else:
        found = _BY_COURSE[of](posterior, races)
    if by_course and not every_course:
        found["course"] = posterior.course_names[posterior.inputs["race_course"][races.indices[0]]]
    return mark_convergence(posterior.noted(found.reset_index(drop=True)), posterior.fit)
