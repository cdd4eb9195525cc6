"""Cells of text under a header: what every format but Parquet is first turned into."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import pyarrow as pa

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.categories import sex_in_title

Rows = list[list[str]]
HeaderScore = Callable[[list[str]], int]  # how much a row looks like the header; 0 or False for not at all

TOP_ROWS = 60
CLOCK = re.compile(r"\d:\d\d|\dh\d\d")
_DIGIT = re.compile(r"\d")
_DATA_CELL = re.compile(r"\s*[+-]?\d[\d.,:]*\s*")


@dataclass(frozen=True)
class Grid:
    above: Rows  # titles
    header: list[str] | None
    cells: pa.Table  # cells past the header's end have further columns


def find_header(top: Rows, score: HeaderScore, row: int | None = None) -> tuple[int, bool]:
    """The table's first row, and whether it is a header. `row` fixes the header's number, 0 for none."""
    if not any(cell.strip() for cells in top for cell in cells):
        raise InputError("the file is empty")
    if row:
        if row > len(top):
            raise InputError(f"the header cannot be row {row}")
        return row - 1, True
    scores = [int(score(cells)) for cells in top]
    if row is None and any(scores):
        best = scores.index(max(scores))
        # An earlier table may have a name or two fewer, and is no title.
        timed = max((index for index in range(best) if any(map(CLOCK.search, top[index]))), default=0)
        return next((index for index in range(timed) if 4 * scores[index] >= 3 * scores[best]), best), True
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in top]
    first = next(index for index, count in enumerate(filled) if 2 * count > max(filled))
    return first, row is None and not any(_DATA_CELL.fullmatch(cell) for cell in top[first])


def grid_of(rows: Rows, score: HeaderScore, header_row: int | None) -> Grid:
    """From rows of any widths."""
    limits.check_limit(max(map(len, rows), default=0), limits.MAX_COLUMNS, "columns")
    first, has_header = find_header(rows[:TOP_ROWS], score, header_row)
    columns = {
        str(index): pa.array([cell or None for cell in cells[has_header:]], pa.large_string())
        for index, cells in enumerate(zip_longest(*rows[first:]))
    }
    return Grid(rows[:first], rows[first] if has_header else None, pa.table(columns))


def choose_sheet(sheets: Mapping[str, Rows], score: HeaderScore, wanted: str | None) -> Rows:
    """The one table among a workbook's sheets or a page's tables. Those named for a sex are joined."""
    if wanted is not None:
        if wanted not in sheets:
            raise InputError(f"no sheet is named {wanted!r}: there are {', '.join(sheets)}")
        return sheets[wanted]
    scores = {name: max(map(score, rows[:TOP_ROWS])) for name, rows in sheets.items() if any(map(any, rows))}
    if not scores:
        raise InputError("the file is empty")
    if with_numbers := [
        name for name in scores if any(_DIGIT.search("".join(row)) for row in sheets[name][1:TOP_ROWS])
    ]:
        scores = {name: scores[name] for name in with_numbers}  # a search form has names too
    tables = [name for name, points in scores.items() if 2 * points >= max(scores.values())]
    if len(tables) == 1:
        return sheets[tables[0]]
    if max(scores.values()) and all(sex_in_title(name) >= 0 for name in tables):
        return [row for name in tables for row in ([name], *sheets[name])]
    raise InputError(
        f"there are several tables ({', '.join(tables[:20])}): "
        f"choose with {option('columns', {'sheet': 'NAME'})}"
    )
