"""Plain text as a grid: split by a separator, or else in columns of fixed width."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.data.cells import holds_any
from gpusampler.data.fixed_width import fixed_width_rows
from gpusampler.data.grids import TOP_ROWS, Grid, HeaderScore, Rows, find_header, grid_of

_SEPARATORS = ",;\t|"
_TOP_CHARACTERS = 130_000  # under the longest cell that the csv module takes


def read_plain_text(text: str, score: HeaderScore, header_row: int | None) -> Grid:
    start = text[:_TOP_CHARACTERS]
    tops = {mark: list(islice(_reader(start, mark), TOP_ROWS)) for mark in _SEPARATORS}
    fits = {mark: (max(map(score, top), default=0), _usual_width(top)) for mark, top in tops.items()}
    separator = max(fits, key=fits.__getitem__)
    top, (points, (equal_rows, _)) = tops[separator], fits[separator]
    if not points:  # the commas of "Lee, Ann" do not make a printed list a CSV file
        named = any(score(line.replace('"', "").split()) for line in start.splitlines()[:TOP_ROWS])
        if "  " in start and (named or 2 * equal_rows <= sum(map(any, top))):
            return grid_of(fixed_width_rows(text, score), score, header_row)
        if named and 2 * equal_rows <= sum(map(any, top)):
            return grid_of(list(_rows(text, " ", 0)), score, header_row)

    first, has_header = find_header(top, score, header_row)
    limits.check_limit(len(top[first]), limits.MAX_COLUMNS, "columns")
    above = _reader(start, separator)
    list(islice(above, first + has_header))
    if not (quoted := '"' in text) or f'{separator} "' not in text:
        with suppress(pa.ArrowInvalid):  # Arrow is ten times faster, but takes only rows of one width
            cells = _parse(text, separator, len(top[first]), above.line_num)
            if not quoted or not any(holds_any(column, b"\r\n") for column in cells.columns):
                return Grid(top[:first], top[first] if has_header else None, cells)
    return grid_of(list(_rows(text, separator, len(top[first]))), score, header_row)


def _reader(text: str, separator: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _usual_width(top: Rows) -> tuple[int, int]:
    """(rows, cells) of the commonest width above one. The true separator gives the most equal rows."""
    widths = Counter(len(cells) for cells in top if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _parse(text: str, separator: str, width: int, lines_above: int) -> pa.Table:
    names = [str(index) for index in range(width)]
    return pyarrow.csv.read_csv(
        pa.py_buffer(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=lines_above, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _rows(text: str, separator: str, width: int) -> Iterator[list[str]]:
    """A quote left open would swallow the rows after it without a sign."""
    reader, line = _reader(text, separator), 0
    with suppress(csv.Error):
        for cells in reader:
            if reader.line_num > line + 1 and any(cell.count(separator) >= width - 1 > 0 for cell in cells):
                break
            line = reader.line_num
            yield cells
        else:
            return
    raise InputError(f'line {line + 1} opens a quote (") that it does not close')
