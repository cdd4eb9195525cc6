"""How much slower each year was than its course's usual."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gpusampler.core.errors import InputError
from gpusampler.data.output import format_time
from gpusampler.data.times import parse_time
from gpusampler.families.finish.predictions.conditions import Conditions, interpolate_draws, to_score
from gpusampler.families.finish.predictions.lattice import spanning
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races, interval

_PANEL = 24  # runners who stand for a course's sexes and ages
_REACH = 1.6  # a year is within this factor of the usual time


def slower_races(posterior: Posterior, races: Races | None, time: str | float | None) -> pd.DataFrame:
    """The usual year is the median one. Each year is taken with the course's usual sexes and ages."""
    if posterior.model.form.weights != "race":
        raise InputError(
            f"a table of races needs a fit that tells them apart, such as fair or h-addp, and this "
            f"{posterior.model.settings.model} fit pools them"
        )
    course_of = posterior.inputs["race_course"]
    courses = np.unique(course_of if races is None else course_of[races.indices])
    table = pd.concat([_course(posterior, course, time) for course in courses])
    posterior.notes.append(
        "Minutes slower than in the course's median year, for a runner who would then finish in "
        "`usual_time`, "
        "with 90% intervals. A course with one year has nothing to compare."
    )
    if len(courses) > 1:
        posterior.notes.append(
            "A comparison between courses also reflects who enters, and not the road alone."
        )
    return table if races is None else table.loc[races.indices]


def _course(posterior: Posterior, course: int, time: str | float | None) -> pd.DataFrame:
    years = posterior.course(course)
    usual_s = posterior.typical_s(years)
    usual_s = usual_s if time is None else parse_time(time, usual_s)
    minutes = np.zeros((len(posterior.draws.sigma), len(years.indices)))
    if len(years.indices) > 1:
        panel, seconds = _panel(posterior, years), spanning(usual_s / _REACH, usual_s * _REACH)
        scores = [
            to_score(
                ndtr(Conditions(posterior, posterior.race(race)).scores(panel, seconds[None])).mean(axis=1)
            )
            for race in years.indices
        ]
        lattice = np.broadcast_to(seconds, scores[0].shape)
        usual = interpolate_draws(np.full(len(lattice), usual_s), lattice, np.median(scores, axis=0))
        minutes = (np.array([interpolate_draws(usual, own, lattice) for own in scores]).T - usual_s) / 60
    figures = np.round([minutes.mean(axis=0), *interval(minutes)], 2) + 0.0
    table = {"race": np.array(posterior.race_names)[years.indices]}
    table |= zip(("slower_min", "low", "high"), figures, strict=True)
    return pd.DataFrame(table, years.indices).assign(
        course=posterior.course_names[course],
        runners=posterior.race_sizes[years.indices],
        usual_s=round(usual_s, 1),
        usual_time=format_time(usual_s),
    )


def _panel(posterior: Posterior, years: Races) -> Kinds:
    runners = posterior.kinds.take(posterior.rows_of(years))
    order = np.lexsort([runners.middle, runners.sex])
    return runners.take(order[(2 * np.arange(_PANEL) + 1) * len(order) // (2 * _PANEL)])
