"""The story of a finishing-time fit: its headline, and what age and sex cost."""

import numpy as np
import pandas as pd

from gpusampler.data.output import format_time
from gpusampler.reporting import figures
from gpusampler.reporting.content import Cell, Chart, Fact, Section, Story, Table
from gpusampler.reporting.figures.style import PALETTE
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.sections.grading import calculator_section, fairness_section, standards_section
from gpusampler.reporting.words import capital, counted, duration, duration_span, listed, number

_SURE_PEAK_YEARS = 10  # a wider interval names no peak
_VETERAN_AGES = (60, 50, 40)
_TABLE_ROWS = 14


def story(found: FinishFindings) -> Story:
    count = len(found.races.indices)
    size = counted(len(found.runners.sex), "finisher") + f" in {count} races" * (count > 1)
    parts = [curves_section, calculator_section, standards_section, fairness_section, field_section]
    facts, sentences = zip(*_answers(found), strict=True)
    return Story(
        subject=f"{found.races.name} · {size}",
        headline=_headline(found),
        lead=" ".join(filter(None, sentences)),
        facts=facts,
        sections=[part(found) for part in parts],
    )


def curves_section(found: FinishFindings) -> Section:
    posterior, axes = found.posterior, _axes(found)
    band = "Shaded bands are 90% intervals."
    caption = (
        f"Higher is slower. {band}" if found.age_axis else "Further right is slower. Bars are 90% intervals."
    )
    blocks: list[Chart | Table] = [Chart(figures.age_curves(found), caption)]
    if found.age_axis and len(posterior.sex_names) > 1 and len(found.sex_gap):
        blocks.append(Chart(figures.sex_gap(found), f"The gap between the curves. {band}"))
    blocks += _shift_tables(found)
    if found.age_axis and posterior.model.courses > 1:
        blocks.insert(
            -1, Chart(figures.course_curves(found), "Each course has its own curves. The largest are drawn.")
        )
    text = [
        f"How far behind {found.reference} a runner from the middle of each group finishes. The curves "
        "compare the people who ran, so they do not say how any one runner's times will change."
    ]
    return Section(
        capital(" and ".join(axes)), f"Finishing time by {' and '.join(axes)}", text, blocks, _caveats(found)
    )


def field_section(found: FinishFindings) -> Section:
    form = found.posterior.model.form
    with_runners = set(found.densities["sex"][found.densities["runners"] > 0])
    blocks = [
        Chart(figures.densities(found, sex), "Where the line follows the grey histogram, the model fits.")
        for sex in found.sexes[:2]
        if sex in with_runners
    ]
    caption = (
        "A disc's area is its share of the runners. Clusters are those of a representative draw, and they "
        "describe the shape of the field: they are not types of runner."
    )
    blocks.append(Chart(figures.cluster_weights(found), caption))
    if form.cluster_curves and found.age_axis:
        blocks.append(Chart(figures.cluster_curves(found), "Heavier lines are larger clusters."))
    text = ["The model builds each group's spread of times from clusters, and finds their number itself."]
    return Section("The field", "The shape of the field", text, blocks)


def _axes(found: FinishFindings) -> list[str]:
    sex = found.sex_column if len(found.sexes) > 1 or not found.age_axis else ""
    return [name for name in (found.age_column, sex) if name]


def _sure_peaks(found: FinishFindings) -> pd.DataFrame:
    """The fastest ages that the results pin down, and that have slower ages on both sides."""
    if found.age_axis != "age" or found.banded:
        return pd.DataFrame()
    peaks = found.peak_ages[:2]
    ages = found.shifts.groupby("sex")["age"].agg(["min", "max"]).reindex(peaks.index)
    inside = (ages["min"] < peaks["peak_age"]) & (peaks["peak_age"] < ages["max"])
    return peaks[inside & (peaks["high"] - peaks["low"] <= _SURE_PEAK_YEARS)]


def _headline(found: FinishFindings) -> str:
    peaks = _sure_peaks(found)
    if peaks.empty or found.sex_axis != "sex":
        return f"How finishing times vary with {' and '.join(_axes(found))}"
    verbs = ["are fastest at", "at"]
    parts = zip(peaks.index, verbs, peaks["peak_age"], strict=False)
    return capital(listed(f"{found.people(sex)} {verb} {age}" for sex, verb, age in parts))


def _answers(found: FinishFindings) -> list[tuple[Fact, str]]:
    """Each headline figure, with its sentence."""
    median = format_time(found.typical_s)
    answers = [
        (Fact("Median finish", median, "of the whole field"), f"Half of the field finishes within {median}.")
    ]
    for sex, peak in _sure_peaks(found).iterrows():
        span = f"probably {peak['low']} to {peak['high']}" if peak["low"] < peak["high"] else "years"
        answers.append((Fact(f"Fastest age, {found.people(str(sex))}", f"{peak['peak_age']}", span), ""))
    middle = np.median(found.runners.middle)
    if len(found.posterior.sex_names) > 1 and len(gaps := found.sex_gap):
        gaps = gaps[gaps["sex"] == next(sex for sex in found.sexes if sex in set(gaps["sex"]))]
        gap = gaps.iloc[abs(gaps["age"] - middle).argmin()]
        at = _aged(found, gap["age"])
        who, whom = (_subject(found, sex) for sex in (gap["sex"], found.reference_sex))
        answers.append(
            _difference(gap, "gap_min", who + at, whom + f" of the same {found.age_column}" * bool(at))
        )
    own = found.shifts[found.shifts["sex"] == found.reference_sex].set_index("age", drop=False)
    if found.age_axis == "age" and (ages := own.index.intersection(_VETERAN_AGES)).size:
        who = _subject(found, found.reference_sex) + _aged(found, ages.max())
        answers.append(_difference(own.loc[ages.max()], "shift_min", who, found.reference))
    elif found.age_axis == "covariate" and len(own) > 1:
        row = own.iloc[abs(own["age"] - np.quantile(found.runners.low, 0.9)).argmin()]
        who = _subject(found, found.reference_sex) + _aged(found, row["age"])
        if row["shift_min"]:
            answers.append(_difference(row, "shift_min", who, found.reference))
    return answers


def _subject(found: FinishFindings, sex: str) -> str:
    if found.sex_axis == "sex" and sex != "X":
        return found.people(sex)
    return f"runners of {found.sex_column} {sex}" if found.sex_axis else "runners"


def _aged(found: FinishFindings, age: float) -> str:
    return {"age": f" aged {age:g}", "covariate": f" with {found.age_column} {age:.4g}", "": ""}[
        found.age_axis
    ]


def _difference(row: pd.Series, column: str, who: str, whom: str) -> tuple[Fact, str]:
    minutes, span = row[column], duration_span(row["low"], row["high"])
    fact = Fact(capital(who), "+" * bool(minutes > 0) + duration(minutes), f"against {whom}; probably {span}")
    if row["low"] <= 0 <= row["high"]:
        return fact, f"{capital(who)} are not clearly faster or slower than {whom}."
    side = "behind" if minutes > 0 else "ahead of"
    return fact, f"{capital(who)} typically finish {duration(abs(minutes))} {side} {whom}."


def _shift_tables(found: FinishFindings) -> list[Table]:
    digits, title = 1 if found.typical_s > 3600 else 2, f"Minutes behind {found.reference}"
    cells = pd.Series(
        [
            Cell(
                number(row.shift_min, digits, True),
                f"{number(row.low, digits)} to {number(row.high, digits)}",
            )
            for row in found.shifts.itertuples()
        ],
        pd.MultiIndex.from_frame(found.shifts[["age", "sex"]]),
    )
    caption = "With 90% intervals in small print."
    if not found.age_axis:
        rows = [[found.heading(sex), cell] for (_, sex), cell in cells.items()]
        return [Table(title, [found.sex_column, "Minutes"], rows, caption)]
    ages = np.unique(found.shifts["age"])
    header = [found.age_heading, *map(found.heading, found.sexes)]

    def rows_at(ages: np.ndarray) -> list[list[Cell | str]]:
        return [[f"{age:g}", *(cells.get((age, sex), "") for sex in found.sexes)] for age in ages]

    if len(ages) <= _TABLE_ROWS:
        return [Table(title, header, rows_at(ages), caption)]
    some = np.unique(found.trimmed(found.shifts)["age"])
    step = -(-len(some) // _TABLE_ROWS)
    some = some[some % 5 == 0] if found.age_axis == "age" and step > 2 else some[::step]
    every = Table(f"The same for every {found.age_column}", header, rows_at(ages), folded=True)
    return [Table(title, header, rows_at(some), caption), every]


def _caveats(found: FinishFindings) -> list[str]:
    posterior, notes = found.posterior, []
    if len(posterior.course_names) > 1:
        shared = "" if posterior.model.courses > 1 else " In this model they all share the same curves."
        notes.append(
            f"The fit has {counted(len(posterior.race_names), 'race')} on {len(posterior.course_names)} "
            f"courses.{shared} This page is about {found.races.name}: "
            "`gpusampler report --race` chooses another."
        )
    if found.banded:
        notes.append(
            "Most runners have only an age band, so the results cannot tell ages within a band apart."
        )
    if len(found.sexes) > len(PALETTE) and found.age_axis:
        notes.append(f"The figures draw the {len(PALETTE)} largest of {len(found.sexes)} groups.")
    return notes + [note for note in dict.fromkeys(posterior.notes) if "extrapolated" in note]
