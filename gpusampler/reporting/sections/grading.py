"""The sections on grading: the calculator, entry standards and fairness."""

import pandas as pd

from gpusampler.analysis.tables.fairness import TOPS, departing
from gpusampler.reporting import figures
from gpusampler.reporting.calculators.grade import calculator_data
from gpusampler.reporting.content import Calculator, Cell, Chart, Row, Section, Table
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import capital, counted, listed

_LARGE_GROUP = 1000
_TELLING_RUNNERS = 0.01  # a smaller share of the field is too few to be named as a standard's extreme


def calculator_section(found: FinishFindings) -> Section:
    text = [
        f"A percentile is the share of comparable runners in {found.field} who finish ahead, so low is fast. "
        f"The graded time is what {found.reference} run at that percentile, which puts all on one scale."
    ]
    return Section("Calculator", "Grade a result", text, [Calculator("grade", calculator_data(found))])


def standards_section(found: FinishFindings) -> Section:
    standard = next(iter(found.published), None)
    top = found.top_like(standard)
    equal = found.equal_standard(top, standard)
    text = [
        f"These qualifying times are equally hard for everyone: each admits the top {top:.0%} of its group."
    ]
    times = Chart(
        figures.standard_times(found, standard),
        "A runner qualifies by matching or beating their group's time.",
    )
    cells = [Cell(row.time) for row in equal.itertuples()]
    if standard is None:
        table = _by_band(found, f"Times for the top {top:.0%}", equal, cells)
        return Section("Standards", "Entry standards", text, [times, table])

    published = found.standard(standard)
    given = "published " + published.set_index(["sex", "band"])["time"]
    cells = [Cell(row.time, given.get((row.sex, row.band), "")) for row in equal.itertuples()]
    blocks: list[Chart | Table] = [
        Chart(
            times.figure,
            "Where a dashed line lies above its solid one, the published standard is the easier.",
        ),
        Chart(
            figures.standard_shares(found), "An even-handed standard would be flat. Bands are 90% intervals."
        ),
        _by_band(found, f"Equally hard times, beside {standard}", equal, cells),
    ]
    for name in found.published:
        rows = found.standard(name)
        cells = [Cell(row.time, f"admits {row.share:.1%}") for row in rows.itertuples()]
        blocks.append(_by_band(found, f"What {name} admits", rows, cells, folded=True))
    notes = [
        f"Shares are of those who finished {found.field}, and not of any race's applicants. "
        "Published times come from secondary sources, so check them with the organiser."
    ]
    return Section("Standards", "Entry standards", [f"{_extremes(found, standard)} {text[0]}"], blocks, notes)


def fairness_section(found: FinishFindings) -> Section:
    table = found.fairness
    off = departing(table)
    large = table[table["runners"] >= min(_LARGE_GROUP, table["runners"].median())]["top_10"]
    spread = f"Here the larger groups have from {large.min():.1f}% to {large.max():.1f}% in the top tenth. "
    verdict = "No single group is surely more than a few points off."
    if len(off):
        names = [_group(found, row) for _, row in off[:4].iterrows()]
        names += [counted(len(off) - 4, "other group")] * (len(off) > 4)
        verdict = f"Some are surely off, so read the grades of {listed(names)} with care."
    held_out = table["sample"].iloc[0] == "held out"
    sample = "the runners that the fit never saw" if held_out else "the runners that were fitted"
    rows: list[Row] = [
        [
            Cell(capital(_group(found, row)), flagged=index in off.index),
            f"{row['runners']:,}",
            *(f"{row[f'top_{top}']:.1f}%" for top in TOPS),
        ]
        for index, row in table.iterrows()
    ]
    header = ["Group", "Runners", *(f"Top {top}%" for top in TOPS)]
    caption = "Pale bars show where nine in ten groups of that size would fall under a perfect grading."
    blocks: list[Chart | Table] = [
        Chart(figures.fairness(found), caption),
        Table("Share graded into the top", header, rows, f"Of {sample}."),
    ]
    text = [
        "A fair grading puts a tenth of every group in the top tenth. " + spread * (len(large) > 1) + verdict
    ]
    return Section("Fairness", "Is the grading fair?", text, blocks)


def _group(found: FinishFindings, row: pd.Series) -> str:
    band = (
        f"with {found.age_column} {found.tidy(row['band'])}" if found.age_axis == "covariate" else row["band"]
    )
    people = f"{found.sex_column} {row['sex']}" if found.sex_axis == "group" else found.people(row["sex"])
    return f"{people}{', ' if found.sex_axis == 'group' else ' '}{band}".strip(", ")


def _extremes(found: FinishFindings, standard: str) -> str:
    rows = found.standard(standard)
    sizes = rows["admitted"] / rows["share"].clip(1e-9)
    rows = rows[sizes >= _TELLING_RUNNERS * sizes.sum()].sort_values("share")
    whole = f"The {standard} standard would admit {found.admitted(standard):.0%} of this field"
    if len(rows) < 2:
        return f"{whole}."
    hardest, easiest = (
        f"{row['share']:.0%} of {_group(found, row)}" for row in (rows.iloc[0], rows.iloc[-1])
    )
    return f"{whole}: from {hardest} to {easiest}."


def _by_band(
    found: FinishFindings,
    title: str,
    table: pd.DataFrame,
    cells: list[Cell],
    folded: bool = False,
) -> Table:
    """A row a band and a column a sex, from a cell for each row of `table`."""
    if not found.age_axis:
        rows: list[Row] = [[found.heading(sex), cell] for sex, cell in zip(table["sex"], cells, strict=True)]
        return Table(title, [found.sex_column, "Time"], rows)
    by_group = dict(zip(zip(table["band"], table["sex"], strict=True), cells, strict=True))
    sexes = [sex for sex in found.sexes if sex in set(table["sex"])]
    bands = sorted(table["band"].unique(), key=found.band_order)
    rows = [[found.tidy(band), *(by_group.get((band, sex), "") for sex in sexes)] for band in bands]
    return Table(title, [found.age_heading, *map(found.heading, sexes)], rows, folded=folded)
