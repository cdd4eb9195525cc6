"""The tables from which the page's calculator interpolates `grade`.

A graded time is linear between the times of `grade_grid`, so it is reproduced to the rounding. A percentile
depends on the graded time alone, so one fine table serves every sex and age.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpusampler.analysis.grading import grade_grid
from gpusampler.backends.cpu.threads import available_threads
from gpusampler.data.distances import fastest_possible_s
from gpusampler.reporting.calculators.packing import packed
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import capital, proper

LATEST_YEARS = 6
_PERCENTILE_STEPS = 600
_TENTHS = 10


def calculator_data(found: FinishFindings) -> dict[str, Any]:
    """For the page's race or course, and for a course's latest years if the model tells them apart."""
    posterior, names = found.posterior, [found.races.name]
    if found.by_race and len(found.races.indices) > 1:
        names += [posterior.race_names[race] for race in found.races.indices[::-1][:LATEST_YEARS]]
    with ThreadPoolExecutor(available_threads()) as pool:
        fields = list(pool.map(lambda name: _field(found, name), names))
    if len(names) > 1:
        fields[0]["name"] += ", all years"
    return {
        "fields": fields,
        "sexes": [found.heading(sex) for sex in posterior.sex_names],
        "sexName": {"sex": "Sex", "group": found.sex_column, "": ""}[found.sex_axis],
        "ages": posterior.ages.tolist(),
        "ageName": found.age_heading,
        "wholeYears": found.age_axis == "age",
        "reference": found.reference,
        "typical": found.typical_s,
        "fastest": _fastest_possible(found),
        "example": {
            "sex": posterior.sex_names.index(found.sexes[min(1, len(found.sexes) - 1)]),
            "age": float(posterior.ages[posterior.model.ages.nearest(np.median(found.runners.middle))]),
        },
    }


def _fastest_possible(found: FinishFindings) -> list[list[float]] | None:
    """By sex and year of age: `grade` refuses a faster time."""
    posterior, km = found.posterior, found.posterior.km(found.races)
    if posterior.axes != ["sex", "age"] or np.isnan(km):
        return None
    return np.ceil(fastest_possible_s(km, np.array(posterior.sex_names)[:, None], np.arange(100))).tolist()


def _field(found: FinishFindings, race: str) -> dict[str, Any]:
    grid = grade_grid(found.posterior, race)
    graded, low, high, percentile = (
        grid[name].to_numpy().reshape(-1, grid.sizes["seconds"])
        for name in ("graded_s", "graded_low_s", "graded_high_s", "percentile")
    )
    known = ~np.isnan(graded[:, 0])
    order = np.argsort(graded[known], axis=None)
    ordered = graded[known].ravel()[order]
    steps = np.unique(np.quantile(ordered, np.linspace(0, 1, _PERCENTILE_STEPS), method="nearest"))
    return {
        "name": capital(proper(race)),
        "seconds": grid["seconds"].to_numpy().round(2).tolist(),
        "graded": packed(_TENTHS * graded),
        "below": packed(graded - low),
        "above": packed(high - graded),
        "steps": steps.round(1).tolist(),
        "percentiles": np.interp(steps, ordered, percentile[known].ravel()[order]).round(4).tolist(),
    }
