"""From results to the numbers that a finishing-time model reads.

"Sex" and "age" name the two axes throughout, also where `--group` and `--covariate` replace them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.family import Prepared
from gpusampler.core.limits import check_limit
from gpusampler.core.settings import Settings
from gpusampler.data.holdout import held_out
from gpusampler.data.results import Results, read_results
from gpusampler.data.sources import Source
from gpusampler.families.finish.forms import form_of, starts_from_reference
from gpusampler.families.finish.reference import shipped

MOST_GROUPS = 50
FEWEST_RUNNERS = 5


def prepare(
    sources: Source | Sequence[Source], settings: Settings, columns: Mapping[str, str] | None
) -> Prepared:
    form, columns = form_of(settings), columns or {}
    results, axes = _read(sources, columns, settings.options.get("distance"))
    if form.curves == "interaction" and axes[0] == "sex":
        results = _without_sex_x(results)
    results.require_fit()
    runners = results.runners[results.runners["skipped"] == ""]
    group, low, high = axis_values(runners, axes)
    sex, sex_names = _codes(group)
    if axes[0] == "sex":
        order = [name for name in "MFX" if name in sex_names]
        sex, sex_names = np.array([order.index(name) for name in sex_names])[sex], np.array(order)
    check_limit(len(sex_names), MOST_GROUPS, "groups")
    if form.curves == "interaction" and len(sex_names) > 2:
        raise InputError(f"interaction compares two groups, and {columns['group']} has {len(sex_names)}")
    pooling, account = _pooling(runners, axes), results.account()
    race, race_names = _codes(pooled_labels(runners, pooling)[0])
    course, course_names = _codes(pooled_labels(runners, pooling)[1])
    km = runners["race"].map({name: known.km for name, known in results.distances.items()}).astype(float)
    kept_back = held_out(runners, settings.holdout, settings.fold)
    if (used := np.count_nonzero(~kept_back)) < FEWEST_RUNNERS:
        raise InputError(f"a fit needs at least {FEWEST_RUNNERS} runners, and there are {used}")
    inputs = {
        "finish_s": runners["finish_s"].to_numpy(float),
        "race": race.astype(np.int32),
        "sex": sex.astype(np.int8),
        "age_low": low,
        "age_high": high,
        "held_out": kept_back,
        "row": runners.index.to_numpy(np.int32),
        "race_names": race_names,
        "race_course": course[np.unique(race, return_index=True)[1]].astype(np.int32),
        "course_names": course_names,
        "sex_names": sex_names,
        "axis_fields": np.array(axes),
        "axis_columns": np.array(
            [columns[axis] if axis in ("group", "covariate") else axis for axis in axes]
        ),
    }
    inputs["course_km"] = km.groupby(course).median().to_numpy()
    if pooling:
        inputs["pooling"] = np.array(pooling)
        whole = "each course's years are" if pooling == "course" else "all races are"
        account["notes"] = [
            *account["notes"],
            f"As they differ only in the columns chosen, {whole} one field.",
        ]
    if axes == ["sex", "age"] and starts_from_reference(settings):
        inputs |= shipped()[0].arrays()
    return Prepared(inputs, account)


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


def axis_values(runners: pd.DataFrame, axes: Sequence[str]) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    """Each runner's label on the first axis, and interval on the second. An axis named "" is constant."""
    group = runners[axes[0]] if axes[0] else pd.Series("all", runners.index, "category")
    if not axes[1]:
        return group, np.zeros(len(runners)), np.zeros(len(runners))
    low, high = ("age_low", "age_high") if axes[1] == "age" else ("covariate", "covariate")
    return group, runners[low].to_numpy(float), runners[high].to_numpy(float)


def _read(
    sources: Source | Sequence[Source], columns: Mapping[str, str], distance_km: float | None
) -> tuple[Results, list[str]]:
    """Where the user replaces one axis, the other is dropped if no runner has it."""
    axes = ["group" if "group" in columns else "sex", "covariate" if "covariate" in columns else "age"]
    results = read_results(sources, columns=columns, distance=distance_km, need=["finish", *axes])
    if ("group" in columns) != ("covariate" in columns):
        other, column = (1, "age_low") if "group" in columns else (0, "sex")
        if results.runners[column].isna().all():
            axes[other] = ""
            results = read_results(
                sources, columns=columns, distance=distance_km, need=["finish", axes[1 - other]]
            )
    return results, axes


def _without_sex_x(results: Results) -> Results:
    reason, skipped = "sex X, as the interaction model is binary", results.runners["skipped"]
    left_out = (skipped == "") & (results.runners["sex"] == "X")
    skipped = skipped.cat.add_categories(reason).mask(left_out, reason)
    return replace(results, runners=results.runners.assign(skipped=skipped))


def _codes(labels: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    codes, names = pd.factorize(labels)
    names, rank = np.unique(np.array(list(names), str), return_inverse=True)
    return rank[codes], names
