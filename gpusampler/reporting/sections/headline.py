"""The headline and the leading figures of a finishing-time fit."""

import numpy as np
import pandas as pd

from gpusampler.data.output import format_time
from gpusampler.reporting.content import Fact
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import capital, duration, duration_span, listed

_SURE_PEAK_YEARS = 8  # a wider interval names no peak
_VETERAN_AGES = (60, 50, 40)


def axis_names(found: FinishFindings) -> list[str]:
    sex = found.sex_column if len(found.sexes) > 1 or not found.age_axis else ""
    return [name for name in (found.age_column, sex) if name]


def _sure_peaks(found: FinishFindings) -> pd.DataFrame:
    """The fastest ages that the results pin down, and that have slower ages on both sides."""
    if found.age_axis != "age" or found.banded:
        return pd.DataFrame()
    peaks = found.peak_ages[:2]
    ages = found.shifts.groupby("sex")["age"].agg(["min", "max"]).reindex(peaks.index)
    inside = (ages["min"] < peaks["low"]) & (peaks["high"] < ages["max"])
    return peaks[inside & (peaks["high"] - peaks["low"] <= _SURE_PEAK_YEARS)]


def headline(found: FinishFindings) -> str:
    peaks = _sure_peaks(found)
    if peaks.empty or found.sex_axis != "sex":
        return f"How finishing times vary with {' and '.join(axis_names(found))}"
    verbs = ["are fastest at", "at"]
    parts = zip(peaks.index, verbs, peaks["peak_age"], strict=False)
    return capital(listed(f"{found.people(sex)} {verb} {age}" for sex, verb, age in parts))


def answers(found: FinishFindings) -> list[tuple[Fact, str]]:
    """Each headline figure, with its sentence."""
    median = format_time(found.typical_s)
    pairs = [
        (Fact("Median finish", median, "of the whole field"), f"Half of the field finishes within {median}.")
    ]
    for sex, peak in _sure_peaks(found).iterrows():
        span = f"probably {peak['low']} to {peak['high']}" if peak["low"] < peak["high"] else "years"
        pairs.append((Fact(f"Fastest age, {found.people(str(sex))}", f"{peak['peak_age']}", span), ""))
    middle = np.median(found.runners.middle)
    if len(found.posterior.sex_names) > 1 and len(gaps := found.sex_gap):
        gaps = gaps[gaps["sex"] == next(sex for sex in found.sexes if sex in set(gaps["sex"]))]
        gap = gaps.iloc[abs(gaps["age"] - middle).argmin()]
        at = _aged(found, gap["age"])
        who, whom = (_subject(found, sex) for sex in (gap["sex"], found.reference_sex))
        pairs.append(
            _difference(gap, "gap_min", who + at, whom + f" of the same {found.age_column}" * bool(at))
        )
    own = found.shifts[found.shifts["sex"] == found.reference_sex].set_index("age", drop=False)
    if found.age_axis == "age" and (ages := own.index.intersection(_VETERAN_AGES)).size:
        who = _subject(found, found.reference_sex) + _aged(found, ages.max())
        pairs.append(_difference(own.loc[ages.max()], "shift_min", who, found.reference))
    elif found.age_axis == "covariate" and len(own) > 1:
        row = own.iloc[abs(own["age"] - np.quantile(found.runners.low, 0.9)).argmin()]
        who = _subject(found, found.reference_sex) + _aged(found, row["age"])
        if row["shift_min"]:
            pairs.append(_difference(row, "shift_min", who, found.reference))
    return pairs


def _subject(found: FinishFindings, sex: str) -> str:
    if found.sex_axis == "sex" and sex != "X":
        return found.people(sex)
    return f"runners of {found.sex_column} {sex}" if found.sex_axis else "runners"


def _aged(found: FinishFindings, age: float) -> str:
    wordings = {"age": f" aged {age:g}", "covariate": f" with {found.age_column} {age:g}", "": ""}
    return found.tidy(wordings[found.age_axis])


def _difference(row: pd.Series, column: str, who: str, whom: str) -> tuple[Fact, str]:
    minutes, span = row[column], duration_span(row["low"], row["high"])
    fact = Fact(capital(who), "+" * bool(minutes > 0) + duration(minutes), f"against {whom}; probably {span}")
    if row["low"] <= 0 <= row["high"]:
        return fact, f"{capital(who)} are not clearly faster or slower than {whom}."
    side = "behind" if minutes > 0 else "ahead of"
    return fact, f"{capital(who)} typically finish {duration(abs(minutes))} {side} {whom}."
