"""Text, JSON, HTML, Parquet, Excel and DataFrames as one kind of table. A file's content tells its format."""

import datetime
import gzip
import io
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.data.cells import matches, text_column
from gpusampler.data.delimited import read_plain_text
from gpusampler.data.formats import refuse_known_format, text_format
from gpusampler.data.grids import CLOCK, Grid, HeaderScore, Rows, choose_sheet, grid_of
from gpusampler.data.pages import page_tables
from gpusampler.data.records import json_tables
from gpusampler.data.sections import Sections, split_sections, unique_names

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNIT_CELL = re.compile(
    r"\W*(s|secs?|seconds|ms|mins?|minutes|h|hrs?|hours|(hh?:)?mm:ss|y|yrs?|years|k?m|mi|min/(km|mi|mile)"
    r"|deg|degrees|time|pace|place|rank)?\W*",
    re.IGNORECASE,
)
_FOOTER_CELL = re.compile(r"```|(grand )?totals?\b.*|sum|average|mean|median", re.IGNORECASE)
_TIME_NAME = re.compile("time|zeit|temps|tiempo|tijd|czas|finish", re.IGNORECASE)
_NUMBER, _DIGIT_FIRST = r"^\s*[+-]?[\d.,]+\s*$", r"^\W*\d"
_SAMPLE = 1000


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame  # text, or the types that Parquet or a DataFrame had; its column names are unique
    header: list[str]  # the names as written, which may be empty or repeated
    has_header: bool
    overlong: np.ndarray  # rows with more cells than the header, whose values may be in the wrong columns
    sections: Sections | None = None

    def column(self, position: int) -> pd.Series:
        return self._columns[position]

    @cached_property
    def _columns(self) -> list[pd.Series]:
        return [column for _, column in self.frame.items()]


def read_table(
    source: Path | pd.DataFrame,
    is_header: HeaderScore,
    *,
    header_row: int | None = None,
    sheet: str | None = None,
    coded: bool = False,
) -> Table:
    """Titles, units, totals, blank rows and repeats of the header are left out of text and workbooks.

    The header is the top row that `is_header` rates highest, or row number `header_row` (0 for none).
    `coded` is that of `text_column`.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame("DataFrame", source)
    name = str(source)
    try:
        data = _read_bytes(Path(source))
        refuse_known_format(data)
        if data.startswith(b"PAR1"):
            return _from_frame(name, _read_parquet(data))
        if data.startswith(_WORKBOOK_SIGNATURES):
            sheets = _read_workbook(data)
        else:
            text = _decode(data)
            del data
            if (kind := text_format(text)) == "plain":
                grid = read_plain_text(text, is_header, header_row)
                del text
                return _from_grid(name, grid, is_header, coded)
            sheets = (json_tables if kind == "json" else page_tables)(text, is_header)
        grid = grid_of(choose_sheet(sheets, is_header, sheet), is_header, header_row)
        return _from_grid(name, grid, is_header, coded)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut off ({str(error).splitlines()[0]})"
        raise InputError(f"{name}: cannot be read: {cause}") from error


def _read_bytes(path: Path) -> bytes:
    """Lines are counted on the way, so that an oversized file is refused before it fills the memory."""
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        blocks: list[bytes] = []
        lines = 0
        while block := stream.read(1 << 24):
            blocks.append(block)
            if not blocks[0].startswith((b"PAR1", *_WORKBOOK_SIGNATURES)):
                end = ord("\n" if b"\n" in block else "\r")
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == end))
                limits.check_limit(lines - 1, limits.MAX_ROWS, "rows")
    return b"".join(blocks)


def _decode(data: bytes) -> str:
    with suppress(UnicodeDecodeError):  # nearly every file, for which bs4 would only cost time
        return data.decode("utf-8-sig")
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["windows-1252"]).unicode_markup or ""


def _read_parquet(data: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.py_buffer(data))
    limits.check_limit(file.metadata.num_rows, limits.MAX_ROWS, "rows")
    frame = file.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def _read_workbook(data: bytes) -> dict[str, Rows]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError("this is a damaged workbook, or a zip archive that must be unpacked") from error
    return {name: [list(map(_cell_text, row)) for row in rows] for name, rows in sheets.items()}


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    limits.check_limit(len(frame), limits.MAX_ROWS, "rows")
    limits.check_limit(frame.shape[1], limits.MAX_COLUMNS, "columns")
    header = [" ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in frame.columns]
    has_header = frame.columns.dtype.kind != "i"
    return Table(
        name, frame.set_axis(unique_names(header), axis=1), header, has_header, np.zeros(len(frame), bool)
    )


def _from_grid(name: str, grid: Grid, score: HeaderScore, coded: bool) -> Table:
    names, cells, sections = split_sections(grid, score)
    if names:
        rows = _inside_margins(cells)
        cells, sections = cells[rows], replace(sections, codes=sections.codes[rows])
    width = cells.num_columns
    while width > max(1, len(names) - (names[-1:] == [""])) and not _filled(cells.column(width - 1)).any():
        width -= 1
    cells = cells.select(range(width))
    overlong = _shifted_rows(cells, names) if 0 < len(names) < width else np.zeros(len(cells), bool)
    names = (names + [""] * width)[:width]
    columns = [text_column(column, coded=coded) for column in cells.columns]
    frame = pd.DataFrame(dict(zip(unique_names(names), columns, strict=True)), copy=False)
    return Table(name, frame, names, grid.header is not None, overlong, sections)


def _shifted_rows(cells: pa.Table, names: list[str]) -> np.ndarray:
    """Of the rows with more cells than the header, those that do not just have an unnamed cell at their end.

    An unquoted comma moves words to where the other rows have numbers, and numbers past the last name.
    """
    named, extra = cells.columns[: len(names)], cells.columns[len(names) :]
    longer = np.logical_or.reduce([_filled(column) for column in extra])
    if longer.all() and len(cells) > 1:  # only the names can tell which end lacks one
        timed = [column for name, column in zip(names, named, strict=True) if _TIME_NAME.search(name)]
        if not timed or any(matches(each, CLOCK.pattern).sum() < _filled(each).sum() / 2 for each in timed):
            raise InputError(
                f"the header has {len(names)} names for {cells.num_columns} columns: add the others"
            )
        return ~longer
    usual = np.flatnonzero(~longer)[:_SAMPLE]
    shifted, checked = np.zeros(len(cells), bool), False
    for column in named:
        for pattern in (CLOCK.pattern, _DIGIT_FIRST):
            if matches(column.take(usual), pattern).sum() > 0.8 * _filled(column.take(usual)).sum():
                shifted |= _filled(column) & ~matches(column, pattern)
                checked = True
    if not checked:
        return longer
    split_number = matches(named[-1], _NUMBER) & matches(extra[0], _NUMBER)  # at a decimal comma
    return longer & (shifted | split_number)


def _filled(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "").fill_null(False).to_numpy()


def _inside_margins(grid: pa.Table) -> slice:
    """The rows between a row of units under the header and totals at the foot."""

    def cells(row: int) -> list[str]:
        return [(column[row].as_py() or "").strip() for column in grid.columns]

    def is_footer(row: list[str]) -> bool:
        words = [cell for cell in row if re.search(r"[^\W\d]|```", cell)]
        return len(words) == 1 and bool(_FOOTER_CELL.fullmatch(words[0].removesuffix(":")))

    start, end = int(len(grid) > 1 and all(map(_UNIT_CELL.fullmatch, cells(0)))), len(grid)
    while end > start + 1 and is_footer(cells(end - 1)):
        end -= 1
    return slice(start, end)
