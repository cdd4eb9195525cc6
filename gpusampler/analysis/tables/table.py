"""`table`: the paper's table of shifts, and its other results as data."""

from collections.abc import Sequence

import pandas as pd

from gpusampler.analysis.tables.age_effects import peak_ages, sex_gap, shifts
from gpusampler.analysis.tables.clusters import cluster_curves, cluster_weights
from gpusampler.analysis.tables.densities import densities
from gpusampler.analysis.tables.fairness import fairness
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.families.finish.predictions.posterior import Posterior, opened
from gpusampler.trace.reading import Fit, mark_convergence

_BY_COURSE = {"shifts": shifts, "sex-gap": sex_gap, "peak-ages": peak_ages, "cluster-curves": cluster_curves}
TABLES = (*_BY_COURSE, "clusters", "densities", "fairness")


def table(
    fit: Fit | Posterior,
    of: str = "shifts",
    *,
    race: str | None = None,
    bands: str | Sequence[str | float] | None = None,
) -> pd.DataFrame:
    """One of a finishing-time fit's results, with 90% intervals.

    shifts           minutes behind men aged 28, by sex and age, and for `fair` the scale
    sex-gap          minutes behind men of the same age
    peak-ages        the fastest age of each sex
    clusters         each cluster's mean time, and its weight in each race
    cluster-curves   each cluster's mean time by sex and age
    densities        the density of times in each sex and band, beside the observed one
    fairness         the share of each sex and band that is graded into the top 1%, 10% and half

    `race` is a fitted race, or a course with its years pooled. Without it, `clusters` and `fairness` cover
    every race, and the others the largest course. `bands` such as "18-39,40-59,60+" replace the decades.
    """
    if of not in TABLES:
        raise InputError(f"there is no table of {of!r}: choose from {', '.join(TABLES)}")
    if bands is not None and of not in ("densities", "fairness"):
        raise InputError(f"{option('bands')} is for densities and fairness, not {of}")
    posterior = opened(fit, "table")
    races = posterior.races(race)
    by_course = posterior.model.courses > 1
    if of in ("clusters", "fairness") or not (by_course or of == "densities"):
        posterior.notes.clear()  # no course had to be chosen
    if of == "fairness":
        found = fairness(posterior, None if race is None else races, choose_bands(posterior, bands))
    elif of == "clusters":
        found = cluster_weights(posterior, races, every_race=race is None)
    elif of == "densities":
        found = densities(posterior, races, choose_bands(posterior, bands))
    else:
        found = _BY_COURSE[of](posterior, races)
    if by_course and of not in ("clusters", "fairness"):
        found["course"] = posterior.course_names[posterior.inputs["race_course"][races.indices[0]]]
    return mark_convergence(posterior.noted(found.reset_index(drop=True)), posterior.fit)
