"""From results to the numbers that a finishing-time model reads.

"Sex" and "age" name the two axes throughout, also where `--group` and `--covariate` replace them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.family import Prepared
from gpusampler.core.limits import check_limit
from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.data.axes import group_fields
from gpusampler.data.cells import first_rows_of
from gpusampler.data.distances import WORLD_CLASS, fastest_possible_s, slowest_bound_s
from gpusampler.data.holdout import held_out
from gpusampler.data.results import Results, read_on_axes
from gpusampler.data.sources import Source
from gpusampler.families.finish.covariate_grid import covariate_grid
from gpusampler.families.finish.factors import OTHERS, Factors
from gpusampler.families.finish.forms import Form, form_of, starts_from_reference
from gpusampler.families.finish.outcome_scale import OutcomeScale
from gpusampler.families.finish.pilot import Pilot, bulk, rounded
from gpusampler.families.finish.reference import shipped
from gpusampler.families.finish.time_scale import TYPICAL_HOURS

MOST_GROUPS = 50
FEWEST_RUNNERS = 5
LONE_LEAD = 1.03  # the winners of big races lead by less: 3% is nearly four minutes of their marathon


def prepare(
    sources: Source | Sequence[Source], settings: Settings, columns: Mapping[str, str] | None
) -> Prepared:
    form, columns = form_of(settings), columns or {}
    results, axes = read_on_axes(sources, columns, settings.options.get("distance"))
    if form.curves == "interaction" and axes[0] == "sex":
        results = _without_sex_x(results)
    results.require_fit()
    runners = results.runners[results.runners["skipped"] == ""]
    groups, low, high = axis_values(runners, axes)
    factors = _factors(form, groups, axes, columns)
    sex = factors.cells_of(groups)
    pooling, account = "" if "outcome" in columns else _pooling(runners, axes), results.account()
    race, race_names = _codes(pooled_labels(runners, pooling)[0])
    course, course_names = _codes(pooled_labels(runners, pooling)[1])
    first = first_rows_of(runners["race"].array.codes)
    km = runners["race"].iloc[first].map({name: x.km for name, x in results.distances.items()}).astype(float)
    kept_back = held_out(runners, settings.holdout, settings.fold)
    if (used := np.count_nonzero(~kept_back)) < FEWEST_RUNNERS:
        rows = "rows" if "outcome" in columns else "runners"
        raise InputError(f"a fit needs at least {FEWEST_RUNNERS} {rows}, and there are {used}")
    inputs = {
        "finish_s": runners["finish_s"].to_numpy(float),
        "race": race.astype(np.int32),
        "sex": sex.astype(np.int8 if sex.max() < 128 else np.int16),
        "age_low": low,
        "age_high": high,
        "held_out": kept_back,
        "row": runners.index.to_numpy(np.int32),
        "race_names": race_names,
        "race_course": course[first_rows_of(race)].astype(np.int32),
        "course_names": course_names,
        "sex_names": factors.cell_names,
        "axis_fields": np.array(axes),
        "axis_columns": np.array(
            [columns[axis] if axis in ("group", "covariate") else axis for axis in axes]
        ),
    }
    inputs["course_km"] = (
        km.groupby(course[first]).min().to_numpy()
    )  # the shortest sets the floor of all times
    if pooling:
        inputs["pooling"] = np.array(pooling)
        whole = "each course's years are" if pooling == "course" else "all races are"
        account["notes"] = [
            *account["notes"],
            f"As they differ only in the columns chosen, {whole} one field.",
        ]
    if axes == ["sex", "age"] and form.curves == "stretch" and (apart := _lone_champions(inputs)).any():
        inputs["apart"] = apart
        note = (
            f"World-class and far ahead of their race, {apart.sum():,} of the rows will not shape the curves."
        )
        account["notes"] = [*account["notes"], note]
    if axes == ["sex", "age"] and starts_from_reference(settings):
        inputs |= shipped()[0].arrays()
    if axes != ["sex", "age"]:
        inputs |= factors.arrays() | _sized(form, inputs, factors, columns.get("outcome"))
        account["notes"] = [*account["notes"], *_notes(inputs, factors, groups)]
    return Prepared(inputs, account)


def _lone_champions(inputs: Arrays) -> np.ndarray:
    """A race's best row for its sex and age, if it is world-class and nobody is near it.

    Right or mistyped, that one row would bend the front of the curves, and so the other leaders' grades.
    """
    race, seconds, (low, high) = inputs["race"], inputs["finish_s"], (inputs["age_low"], inputs["age_high"])
    km = inputs["course_km"][inputs["race_course"]]
    near = np.flatnonzero(seconds < (WORLD_CLASS * LONE_LEAD * slowest_bound_s(km, low, high))[race])
    sex = inputs["sex_names"][inputs["sex"][near]]
    ratio = pd.Series(seconds[near] / fastest_possible_s(km[race[near]], sex, low[near], high[near]), near)
    ratio = ratio[ratio < WORLD_CLASS * LONE_LEAD].sort_values()
    leaders = ratio.groupby(race[ratio.index])
    lone = (leaders.cumcount() == 0) & (
        leaders.shift(-1).fillna(np.inf) > LONE_LEAD * leaders.transform("min")
    )
    apart = np.zeros(len(race), bool)
    apart[ratio.index[lone & (ratio < WORLD_CLASS)]] = True
    return apart & (np.bincount(race) > 2 * FEWEST_RUNNERS)[race]


def _factors(form: Form, groups: pd.DataFrame, axes: Sequence[str], columns: Mapping[str, str]) -> Factors:
    if axes[0] == "sex":
        return Factors(["sex"], [[name for name in "MFX" if (groups["sex"] == name).any()]])
    groups, own_curves = groups.rename(columns=columns), form.curves != "stretch"
    factors = Factors.of_rows(groups, first_whole=own_curves)
    if form.curves == "interaction" and factors.shape[0] > 2:
        raise InputError(f"interaction compares two groups, and {columns['group']} has {factors.shape[0]}")
    check_limit(factors.shape[0] * own_curves, MOST_GROUPS, "groups")
    return factors


def _sized(form: Form, inputs: Arrays, factors: Factors, outcome: str | None) -> Arrays:
    """What the pilot decides, from the fitted rows alone. The trace keeps it."""
    fitted, covariate = ~inputs["held_out"], inputs["age_low"]
    pilot = Pilot(covariate[fitted], factors.codes[:, inputs["sex"][fitted]])
    observed, sized = inputs["finish_s"][fitted], {}
    if outcome is None:
        logs = pd.Series(TYPICAL_HOURS * np.log(observed))
        course = inputs["race_course"][inputs["race"][fitted]]
        values = (logs - logs.groupby(course).transform("median")).to_numpy()[pilot.rows]
    elif observed.min() == observed.max():
        raise InputError(f"{outcome} is {observed[0]:g} in every row, so it has no distribution to fit")
    else:
        scale = OutcomeScale.fitted(observed, pilot, bent=form.curves == "stretch")
        values = rounded(scale.values(observed[pilot.rows]))
        sized = scale.arrays() | {"outcome_column": np.array([outcome])}
    if inputs["axis_fields"][1] == "covariate":
        sized |= covariate_grid(covariate, pilot, values.clip(*bulk(values)))
    return sized | {
        "signal": np.append(pilot.signal(values.clip(*bulk(values)))[:2], pilot.signal(values)[2])
    }


def _notes(inputs: Arrays, factors: Factors, groups: pd.DataFrame) -> Iterator[str]:
    for name, labels, (_, column) in zip(factors.columns, factors.labels, groups.items(), strict=True):
        if (rare := column.nunique(dropna=False) - len(labels) + 1) > 0 and OTHERS in labels:
            yield f"The {rare:,} rarest labels of {name} are fitted as one, {OTHERS}."
    if (scale := OutcomeScale.of(inputs)) and scale.step:
        yield f"The outcome comes in steps of {scale.step:g}, so each value stands for one step around it."


def pooled_labels(runners: pd.DataFrame, pooling: str) -> tuple[pd.Series, pd.Series]:
    """Each runner's race and course, where a fit takes each "course", or "all" its races, as one field."""
    if pooling == "all":
        return (pd.Series("all", runners.index, "category"),) * 2
    return runners["course" if pooling else "race"], runners["course"]


def _pooling(runners: pd.DataFrame, axes: Sequence[str]) -> str:
    """A group or covariate that only names the race, as a year does, would be lost in its weights."""
    chosen = [axis for axis in axes if axis in ("group", "covariate") and runners[axis].nunique() > 1]
    for unit, pooling in (("course", "all"), ("race", "course")):
        if chosen and (runners.groupby(unit, observed=True)[chosen].nunique() == 1).all().any():
            return pooling
    return ""


def axis_values(runners: pd.DataFrame, axes: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Each runner's labels on the first axis, and interval on the second. An axis named "" is constant."""
    group = runners[group_fields(runners) if axes[0] == "group" else ["sex"]] if axes[0] else None
    if group is None:
        group = pd.Series("all", runners.index, "category").to_frame("")
    if not axes[1]:
        return group, np.zeros(len(runners)), np.zeros(len(runners))
    low, high = ("age_low", "age_high") if axes[1] == "age" else ("covariate", "covariate")
    return group, runners[low].to_numpy(float), runners[high].to_numpy(float)


def _without_sex_x(results: Results) -> Results:
    reason, skipped = "sex X, as the interaction model is binary", results.runners["skipped"]
    left_out = (skipped == "") & (results.runners["sex"] == "X")
    skipped = skipped.cat.add_categories(reason).mask(left_out, reason)
    return replace(results, runners=results.runners.assign(skipped=skipped))


def _codes(labels: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    codes, names = pd.factorize(labels)
    names, rank = np.unique(np.array(list(names), str), return_inverse=True)
    return rank[codes], names
