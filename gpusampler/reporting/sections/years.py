"""The section that compares the years of a course."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpusampler.data.output import format_time
from gpusampler.reporting import figures
from gpusampler.reporting.content import Cell, Chart, Row, Section, Table
from gpusampler.reporting.findings.finish import FinishFindings
from gpusampler.reporting.findings.splits import SplitFindings
from gpusampler.reporting.words import duration, number, proper
from gpusampler.trace.reading import inputs_of

_TITLE = "How the years compare"
_LEVELS = (0.1, 0.5, 0.9)
_WHO_ENTERS = (
    "A year's times reflect who entered as well as the weather. A comparison between courses also reflects "
    "who enters, and not the road alone."
)


def years_section(found: FinishFindings) -> Section | None:
    if len(found.years.indices) < 2:
        return None
    posterior = found.posterior
    rows = posterior.rows_of(found.years)
    seconds = posterior.inputs["finish_s"][rows]
    as_run = _as_run(posterior.race_names, posterior.inputs["race"][rows], seconds)
    if not found.by_race:
        text = ["This model pools the years, so these are the results as they were run."]
        return Section("Years", _TITLE, text, [as_run], [_WHO_ENTERS])
    step = 300 if found.typical_s > 5400 else 30  # a round time at this distance
    times = np.unique(np.maximum(np.rint(np.quantile(seconds, _LEVELS) / step), 1) * step)
    tables, middle = [found.slower_years(time) for time in times], len(times) // 2
    slower: list[Row] = [
        [
            proper(of_year[0].race),
            *(
                Cell.with_interval(number(x.slower_min, 1, True), number(x.low, 1), number(x.high, 1))
                for x in of_year
            ),
        ]
        for of_year in zip(*(table.itertuples() for table in tables), strict=True)
    ]
    blocks: list[Chart | Table] = [
        Chart(
            figures.slower_years(found, time=times[middle]),
            "The usual year is the median one. Bars are 90% intervals.",
        ),
        Table(
            "Minutes slower than usual, by finishing time",
            ["Race", *map(format_time, times)],
            slower,
            "Every year is taken with the same mix of sexes and ages.",
        ),
        replace(as_run, folded=True),
    ]
    return Section("Years", _TITLE, [_verdict(tables[middle])], blocks, [_WHO_ENTERS])


def split_years_sections(found: SplitFindings) -> list[Section]:
    """One, if there are several years."""
    if found.race_count < 2:
        return []
    table = _as_run(inputs_of(found.fit)["race_names"], found.races, found.times[:, -1])
    text = ["The finishing times of the runners in the fit."]
    return [Section("Years", _TITLE, text, [table], [_WHO_ENTERS])]


def _verdict(table: pd.DataFrame) -> str:
    slow, fast = table.iloc[table["slower_min"].argmax()], table.iloc[table["slower_min"].argmin()]
    if slow["low"] <= fast["high"]:
        return "No year was clearly slower than another."
    gap = duration(slow["slower_min"] - fast["slower_min"])
    return (
        f"For a runner who would finish in {slow['usual_time']} in a usual year, {proper(slow['race'])} was "
        f"the slowest, by {gap} against {proper(fast['race'])}, the fastest."
    )


def _as_run(names: Sequence[str] | np.ndarray, race: np.ndarray, seconds: np.ndarray) -> Table:
    rows: list[Row] = [
        [proper(str(names[index])), f"{len(own):,}", *map(format_time, own.quantile(_LEVELS))]
        for index, own in pd.Series(seconds).groupby(race)
    ]
    header = ["Race", "Finishers", "First tenth by", "Half by", "Nine tenths by"]
    return Table("Each year's results as they were run", header, rows)
