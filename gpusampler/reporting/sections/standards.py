"""The sections on entry standards: equally hard times for any share, and what published ones admit."""

import pandas as pd

from gpusampler.reporting import figures
from gpusampler.reporting.calculators.standards import standards_data
from gpusampler.reporting.content import Calculator, Cell, Chart, Row, Section, Table
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import proper

_TELLING_RUNNERS = 0.01  # a smaller share of the field is too few to be an example


def standards_section(found: FinishFindings) -> Section:
    text = [
        "Qualifying times are equally hard for everyone if they admit the same share of every group. Choose "
        f"that share, or how many runners to admit. Shares are of those who finished {found.field}, and a "
        "race's applicants may be faster."
    ]
    calculator = Calculator("standards", standards_data(found))
    return Section("Standards", "Set entry standards", text, [calculator])


def published_section(found: FinishFindings) -> Section | None:
    if not found.published:
        return None
    standard = found.published[0]
    name, top = proper(standard), found.top_like(standard)
    equal = found.equal_standard(top, standard)
    published = found.standard(standard).set_index(["sex", "band"])["time"]
    cells = [
        Cell(row.time, f"published {time}", values={"equally hard": row.time, "published": time})
        if (time := published.get((row.sex, row.band)))
        else Cell(row.time, values={"equally hard": row.time})
        for row in equal.itertuples()
    ]
    blocks: list[Chart | Table] = [
        Chart(
            figures.standard_times(found, standard),
            "Where a dashed line lies above its solid one, the published standard is the easier.",
        ),
        Chart(
            figures.standard_shares(found), "An even-handed standard would be flat. Bands are 90% intervals."
        ),
        _by_band(found, f"Equally hard times for the top {top:.0%}, beside those of {name}", equal, cells),
    ]
    for each in found.published:
        rows = found.standard(each)
        shares = (f"{share:.1%}" for share in rows["share"])
        cells = [
            Cell(time, f"admits {share}", values={"time": time, "admits": share})
            for time, share in zip(rows["time"], shares, strict=True)
        ]
        blocks.append(_by_band(found, f"What {proper(each)} admits", rows, cells, folded=True))
    text = [
        f"The {name} standard would admit {found.admitted(standard):.0%} of this field"
        f"{_unevenness(found, standard)}.",
        f"For comparison, the first figure also draws times that admit {top:.0%} of every group.",
    ]
    notes = ["Published times come from secondary sources, so check them with the organiser."]
    return Section("Published", "How even are the published standards?", text, blocks, notes)


def _unevenness(found: FinishFindings, standard: str) -> str:
    """The two groups that most surely differ. They need not be the extremes, which small groups hold."""
    rows = found.standard(standard)
    sizes = rows["admitted"] / rows["share"].clip(1e-9)
    rows = rows[sizes >= _TELLING_RUNNERS * sizes.sum()]
    hard, easy = rows.iloc[rows["share_high"].argmin()], rows.iloc[rows["share_low"].argmax()]
    if easy["share_low"] <= hard["share_high"]:
        return ", and these results cannot tell whether it favours any group"
    examples = " but ".join(f"{row['share']:.0%} of {found.group_name(row)}" for row in (hard, easy))
    return f", though not evenly: for example, {examples}"


def _by_band(
    found: FinishFindings, title: str, table: pd.DataFrame, cells: list[Cell], folded: bool = False
) -> Table:
    """A row a band and a column a sex, from a cell for each row of `table`."""
    by_group = dict(zip(zip(table["band"], table["sex"], strict=True), cells, strict=True))
    sexes = [sex for sex in found.sexes if sex in set(table["sex"])]
    bands = sorted(table["band"].unique(), key=found.band_order)
    rows: list[Row] = [[band, *(by_group.get((band, sex), "") for sex in sexes)] for band in bands]
    return Table(title, [found.age_heading, *map(found.heading, sexes)], rows, folded=folded)
