"""The sections on grading: the calculator and fairness."""

import pandas as pd

from gpusampler.analysis.tables.fairness import TOPS, departing
from gpusampler.reporting import figures
from gpusampler.reporting.calculators.grade import calculator_data
from gpusampler.reporting.content import Calculator, Cell, Chart, Row, Section, Table
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.words import capital, counted, listed

_TELLING_GROUP = 300  # chance moves such a group's share of the top tenth by under 3 points, 9 times in 10


def calculator_section(found: FinishFindings) -> Section:
    text = [
        f"A percentile is the share of comparable runners in {found.field} who finish ahead, so low is fast. "
        f"The graded time is what {found.reference} run at that percentile, which puts all on one scale."
    ]
    return Section("Calculator", "Grade a result", text, [Calculator("grade", calculator_data(found))])


def fairness_section(found: FinishFindings) -> Section:
    table = found.fairness
    off = departing(table)
    verdict = "The results do not show that any group is favoured."
    if len(off):
        names = [found.group_name(row) for _, row in off[:4].iterrows()]
        names += [counted(len(off) - 4, "other group")] * (len(off) > 4)
        verdict = f"Chance does not explain the shares of {listed(names)}, so read their grades with care."
    held_out = table["sample"].iloc[0] == "held out"
    sample = "the runners that the fit never saw" if held_out else "the runners that were fitted"
    rows: list[Row] = [
        [
            Cell(capital(found.group_name(row)), flagged=index in off.index),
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
    text = [f"A fair grading puts a tenth of every group in the top tenth. {_spread(table)} {verdict}"]
    return Section("Fairness", "Is the grading fair?", text, blocks)


def _spread(table: pd.DataFrame) -> str:
    large = table["top_10"][table["runners"] >= _TELLING_GROUP]
    if len(large) < 2:
        return "These groups are small, so chance alone moves their shares a long way."
    return (
        f"Here the groups of {_TELLING_GROUP} runners or more have from {large.min():.1f}% to "
        f"{large.max():.1f}% there. Chance moves smaller groups further."
    )
