"""How the finishing-time figures tell sexes apart, and name the axis of age."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gpusampler.reporting.figures.style import PALETTE, key, label
from gpusampler.reporting.findings.finish import FinishFindings


def colour_of(found: FinishFindings, sex: str) -> str:
    order = list("MFX") if found.sex_axis == "sex" else found.sexes
    return PALETTE[order.index(sex) % len(PALETTE)]


def name_of(found: FinishFindings, sex: str) -> str:
    return label(found.heading(sex))


def by_sex(found: FinishFindings, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str]]:
    """Each sex with its rows and its colour. Of many groups, only the largest."""
    for sex in found.sexes[: len(PALETTE)]:
        if len(rows := table[table["sex"] == sex]):
            yield sex, rows, colour_of(found, sex)


def sex_keys(found: FinishFindings, table: pd.DataFrame) -> dict[str, Line2D]:
    return {name_of(found, sex): key(colour) for sex, _, colour in by_sex(found, table)}


def age_title(found: FinishFindings) -> str:
    return "Age (years)" if found.age_axis == "age" else label(found.age_column, 50)


def age_axis(axes: Axes, found: FinishFindings) -> None:
    axes.set_xlabel(age_title(found))
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=found.age_axis == "age"))
    axes.margins(x=0.02)
