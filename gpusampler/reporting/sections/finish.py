"""The story of a finishing-time fit: what age and sex cost, and the shape of the field."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpusampler.reporting import figures
from gpusampler.reporting.content import Cell, Chart, Row, Section, Story, Table
from gpusampler.reporting.figures.style import PALETTE
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.sections.grading import calculator_section, fairness_section
from gpusampler.reporting.sections.headline import answers, axis_names, headline
from gpusampler.reporting.sections.standards import published_section, standards_section
from gpusampler.reporting.sections.years import years_section
from gpusampler.reporting.words import capital, counted, number

_TABLE_ROWS = 14


def story(found: FinishFindings) -> Story:
    count = len(found.races.indices)
    size = counted(len(found.runners.sex), "finisher") + f" in {count} races" * (count > 1)
    parts: list[Callable[[FinishFindings], Section | None]]
    parts = [curves_section, calculator_section, standards_section, published_section]
    parts += [years_section, fairness_section, field_section]
    facts, sentences = zip(*answers(found), strict=True)
    return Story(
        subject=f"{capital(found.name)} · {size}",
        headline=headline(found),
        lead=" ".join(filter(None, sentences)),
        facts=facts,
        sections=[section for part in parts if (section := part(found))],
    )


def curves_section(found: FinishFindings) -> Section:
    posterior, axes = found.posterior, axis_names(found)
    band = "Shaded bands are 90% intervals."
    caption = (
        f"Higher is slower. {band}" if found.age_axis else "Further right is slower. Bars are 90% intervals."
    )
    blocks: list[Chart | Table] = [Chart(figures.age_curves(found), caption)]
    if found.age_axis and len(posterior.sex_names) > 1 and len(found.sex_gap):
        blocks.append(Chart(figures.sex_gap(found), f"The gap between the curves. {band}"))
    table, *folded = _shift_tables(found)
    blocks.append(table)
    if found.age_axis and posterior.model.courses > 1:
        blocks.append(Chart(figures.course_curves(found), "Each course has its own curves."))
    blocks += folded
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


def _shift_tables(found: FinishFindings) -> list[Table]:
    digits, title = 1 if found.typical_s > 3600 else 2, f"Minutes behind {found.reference}"
    cells = pd.Series(
        [
            Cell.with_interval(
                number(row.shift_min, digits, True), number(row.low, digits), number(row.high, digits)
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

    def rows_at(ages: np.ndarray) -> list[Row]:
        return [[found.tidy(f"{age:g}"), *(cells.get((age, sex), "") for sex in found.sexes)] for age in ages]

    if len(ages) <= _TABLE_ROWS:
        return [Table(title, header, rows_at(ages), caption)]
    some = np.unique(found.trimmed(found.shifts)["age"])
    step = -(-len(some) // _TABLE_ROWS)
    some = some[some % 5 == 0] if found.age_axis == "age" and step > 2 else some[::step]
    every = Table(f"{title}, for every {found.age_column}", header, rows_at(ages), folded=True)
    return [Table(title, header, rows_at(some), caption), every]


def _caveats(found: FinishFindings) -> list[str]:
    posterior, notes = found.posterior, []
    if len(posterior.course_names) > 1:
        shared = "" if posterior.model.courses > 1 else " In this model they all share the same curves."
        notes.append(
            f"The fit has {counted(len(posterior.race_names), 'race')} on {len(posterior.course_names)} "
            f"courses.{shared} This page is about {found.name}: "
            "`gpusampler report --race` chooses another."
        )
    if found.banded:
        notes.append(
            "Most runners have only an age band, so the results cannot tell ages within a band apart."
        )
    if len(found.sexes) > len(PALETTE) and found.age_axis:
        notes.append(f"The figures draw the {len(PALETTE)} largest of {len(found.sexes)} groups.")
    return notes + [note for note in dict.fromkeys(posterior.notes) if "extrapolated" in note]
