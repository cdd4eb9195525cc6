"""Whether a grading treats every sex and age alike."""

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc, ndtr

from gpusampler.core.errors import InputError
from gpusampler.families.finish.predictions.bands import Bands
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.equating import Equating
from gpusampler.families.finish.predictions.lattice import Finishes, Lattice
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races

TOPS = (1, 10, 50)  # percent
# A group departs from the curves if its share of a top is surely further than this many points from its due.
_TOLERANCES = {10: 2.5, 50: 3.0}
_SURE = 1e-3


def own_grades(posterior: Posterior, races: Races | None = None) -> pd.DataFrame:
    """`percentile` and `graded_s` of the runners that the fit was given, held out or not, in their order."""
    inputs, known = posterior.inputs, posterior.knows(posterior.kinds)
    found = np.full((2, len(known)), np.nan)
    for race in range(len(posterior.race_names)) if races is None else races.indices:
        rows = np.flatnonzero(known & (inputs["race"] == race))
        kinds, kind = posterior.distinct(posterior.kinds.take(rows))
        finishes = Finishes.of(kind, inputs["finish_s"][rows])
        lattice = Lattice(kinds, finishes.kind, finishes.seconds)
        equating = Equating(Conditions(posterior, posterior.race(race)), lattice, posterior.reference)
        found[:, rows] = np.array([100 * ndtr(equating.score), equating.graded_s])[:, finishes.of_runner]
    return pd.DataFrame({"percentile": found[0], "graded_s": found[1]})


def fairness(posterior: Posterior, races: Races | None, bands: Bands) -> pd.DataFrame:
    """`top_shares` of the fit's own runners by course, with held-out runners apart."""
    inputs, tables = posterior.inputs, []
    runners = own_grades(posterior, races).assign(
        held_out=inputs["held_out"], course=inputs["race_course"][inputs["race"]]
    )
    age = posterior.kinds.middle
    inside = (bands.low[0] <= age) & (age <= bands.high[bands.holding(posterior.kinds)])
    for (held_out, course), some in runners[inside].dropna().groupby(["held_out", "course"]):
        kinds = posterior.kinds.take(some.index.to_numpy())
        shares = top_shares(posterior, bands, kinds, some["percentile"].to_numpy()).round(3)
        labels = {"sample": "held out" if held_out else "fitted", "course": posterior.course_names[course]}
        tables.append(pd.DataFrame({**labels, **shares}))
    if not tables:
        raise InputError("no runner is in these bands")
    posterior.notes.append("The percentage of each group that is graded into the top 1%, 10% and half.")
    return pd.concat(tables)


def top_shares(posterior: Posterior, bands: Bands, kinds: Kinds, percentile: np.ndarray) -> pd.DataFrame:
    """The percentage of each group that is graded into the top 1%, 10% and half, in `grouped` order."""
    groups, group = grouped(posterior, bands, kinds)
    labels = posterior.labels(groups.sex, band=Bands(groups.low, groups.high).names)
    runners = np.bincount(group)
    shares = {f"top_{top}": 100 * np.bincount(group, percentile <= top) / runners for top in TOPS}
    return pd.DataFrame({**labels, "runners": runners, **shares})


def grouped(posterior: Posterior, bands: Bands, kinds: Kinds) -> tuple[Kinds, np.ndarray]:
    """The groups by sex and band, and each runner's. A runner's own wider band, such as 18-39, is a group."""
    distinct, kind = posterior.distinct(kinds)
    band = bands.holding(distinct)
    wider = (distinct.low < distinct.high) & (
        (distinct.low < bands.low[band]) | (distinct.high > bands.high[band])
    )
    own_high = np.where(distinct.high == posterior.ages[-1], np.inf, distinct.high)
    ends = np.where(wider, [distinct.low, own_high], [bands.low[band], bands.high[band]])
    (sex, low, high), group = np.unique(np.vstack([distinct.sex, ends]), axis=1, return_inverse=True)
    return Kinds(sex.astype(int), low, high), group.ravel()[kind]


def departing(shares: pd.DataFrame) -> pd.DataFrame:
    """The rows of `top_shares` that neither chance nor a small misfit explains."""
    runners, departs = shares["runners"].to_numpy(), np.zeros(len(shares), bool)
    for top, tolerance in _TOLERANCES.items():
        count = np.rint(shares[f"top_{top}"].to_numpy() * runners / 100)
        departs |= bdtr(count, runners, (top - tolerance) / 100) < _SURE
        departs |= bdtrc(count - 1, runners, (top + tolerance) / 100) < _SURE
    return shares[departs]
