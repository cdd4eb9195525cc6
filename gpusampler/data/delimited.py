"""Delimited text as a grid of cells: finding the separator and the header, and squaring ragged rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from gpusampler.core.errors import InputError
from gpusampler.data.cells import holds_any

HeaderScore = Callable[[list[str]], int]  # how much a row looks like the header; 0 or False for not at all

_SEPARATORS = ",;\t|"
_TOP_ROWS = 60
_TOP_CHARACTERS = 100_000
_DATA_CELL = re.compile(r"\s*[+-]?\d[\d.,:]*\s*")


def find_header(top: list[list[str]], score: HeaderScore, row: int | None = None) -> tuple[int, bool]:
    """The table's first row, and whether it is a header. `row` fixes the header's number, 0 for none."""
    if row:
        if row > len(top):
            raise InputError(f"the header cannot be row {row}")
        return row - 1, True
    scores = [int(score(cells)) for cells in top]
    if row is None and any(scores):
        return scores.index(max(scores)), True
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in top]
    first = next(index for index, count in enumerate(filled) if 2 * count > max(filled))
    return first, row is None and not any(_DATA_CELL.fullmatch(cell) for cell in top[first])


def read_delimited(text: str, score: HeaderScore, row: int | None) -> tuple[list[str] | None, pa.Table]:
    """The header, if any, and the rows below it as text. Cells past the header's end get further columns."""
    start = text[:_TOP_CHARACTERS]
    tops = {mark: list(islice(_reader(start, mark), _TOP_ROWS)) for mark in _SEPARATORS}
    separator = max(tops, key=lambda mark: (max(map(score, tops[mark])), _usual_width(tops[mark])))
    top = tops[separator]
    if not any(cell.strip() for cells in top for cell in cells):
        raise InputError("the file is empty")
    first, has_header = find_header(top, score, row)

    above = _reader(start, separator)
    list(islice(above, first + has_header))
    offset = sum(map(len, islice(io.StringIO(start, newline=""), above.line_num)))
    body = pa.py_buffer(text.encode())[len(text[:offset].encode()) :]
    header = top[first] if has_header else None
    if f'{separator} "' not in text:
        with suppress(pa.ArrowInvalid):
            grid = _parse(body, separator, len(top[first]))
            if '"' not in text or not any(holds_any(cells, b"\r\n") for cells in grid.columns):
                return header, grid
    return header, _parse_ragged(text[offset:], separator, len(top[first]), above.line_num)


def _reader(text: str, separator: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _usual_width(top: list[list[str]]) -> tuple[int, int]:
    """(rows, cells) of the commonest width above one. The true separator gives the most equal rows."""
    widths = Counter(len(cells) for cells in top if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _parse(body: pa.Buffer, separator: str, width: int) -> pa.Table:
    names = [str(index) for index in range(width)]
    return pyarrow.csv.read_csv(
        body,
        pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _parse_ragged(body: str, separator: str, width: int, lines_above: int) -> pa.Table:
    """Arrow takes only rows of one width, so pad them all to the widest."""
    widest = max(width, max(map(len, _checked_rows(body, separator, width, lines_above)), default=0))
    squared = io.StringIO()
    writer = csv.writer(squared)
    writer.writerow([""] * widest)  # Arrow refuses an empty table; blank rows are dropped later
    writer.writerows(cells + [""] * (widest - len(cells)) for cells in _reader(body, separator))
    return _parse(pa.py_buffer(squared.getvalue().encode()), ",", widest)


def _checked_rows(body: str, separator: str, width: int, lines_above: int) -> Iterator[list[str]]:
    """A quote left open would swallow the rows after it without a sign."""
    reader, line = _reader(body, separator), 0
    with suppress(csv.Error):
        for cells in reader:
            if reader.line_num > line + 1 and any(cell.count(separator) >= width - 1 > 0 for cell in cells):
                break
            line = reader.line_num
            yield cells
        else:
            return
    raise InputError(f'line {lines_above + line + 1} opens a quote (") that it does not close')
