"""CSV, TSV, gzip, Parquet, Excel and DataFrames as one kind of table. A file's content tells its format."""

import datetime
import gzip
import io
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.data.delimited import HeaderScore, find_header, read_delimited
from gpusampler.data.formats import refuse_known_format
from gpusampler.data.sources import HDF5_SIGNATURE

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNIT_CELL = re.compile(
    r"\W*(s|secs?|seconds|ms|mins?|minutes|h|hrs?|hours|(hh?:)?mm:ss|y|yrs?|years|k?m|mi|min/(km|mi|mile)"
    r"|deg|degrees|time|pace|place|rank)?\W*",
    re.IGNORECASE,
)
_FOOTER_CELL = re.compile(r"```|(grand )?totals?\b.*|sum|average|mean|median", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame  # text, or the types that Parquet or a DataFrame had; its column names are unique
    header: list[str]  # the names as written, which may be empty or repeated
    has_header: bool
    overlong: np.ndarray  # rows with more cells than the header, whose values may be in the wrong columns

    def column(self, position: int) -> pd.Series:
        return self.frame.iloc[:, position]


def read_table(
    source: Path | pd.DataFrame,
    is_header: HeaderScore,
    *,
    header_row: int | None = None,
    sheet: str | None = None,
) -> Table:
    """Titles, units, totals, blank rows and repeats of the header are left out of text and workbooks.

    The header is the top row that `is_header` rates highest, or row number `header_row` (0 for none).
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
            return _from_grid(name, *_read_workbook(data, is_header, header_row, sheet))
        if data.startswith(HDF5_SIGNATURE):
            raise InputError("this is a trace or another HDF5 file, not a table")
        if not data:
            raise InputError("the file is empty")
        text = _decode(data)
        del data
        if sum(letter < "\t" for letter in text[:1000].replace("\0", "")) > 3:
            raise InputError("this is not CSV, TSV, Parquet or Excel")
        return _from_grid(name, *read_delimited(text, is_header, header_row))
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
                lines += block.count(b"\n") or block.count(b"\r")
                limits.check_limit(lines - 1, limits.MAX_ROWS, "rows")
    return b"".join(blocks)


def _decode(data: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _read_parquet(data: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.py_buffer(data))
    limits.check_limit(file.metadata.num_rows, limits.MAX_ROWS, "rows")
    frame = file.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def _read_workbook(
    data: bytes, score: HeaderScore, header_row: int | None, sheet: str | None
) -> tuple[list[str] | None, pa.Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"no sheet is named {sheet!r}: there are {', '.join(book.sheet_names)}")
        cells = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in ([sheet] if sheet else book.sheet_names)
        }
    except CalamineError as error:
        raise InputError("this is a damaged workbook, or a zip archive that must be unpacked") from error
    sheets = {name: [list(map(_cell_text, row)) for row in rows] for name, rows in cells.items()}
    scores = {name: max(map(score, rows[:60])) for name, rows in sheets.items() if any(map(any, rows))}
    if not scores:
        raise InputError("the workbook is empty")
    tables = [name for name, points in scores.items() if 2 * points >= max(scores.values())]
    if len(tables) > 1:
        raise InputError(f"several sheets hold tables ({', '.join(tables)}): choose with --column sheet=NAME")
    rows = sheets[tables[0]]
    first, has_header = find_header(rows[:60], score, header_row)
    body = rows[first + has_header :]
    columns = {
        str(index): pa.array([row[index] or None for row in body], pa.large_string())
        for index in range(len(rows[first]))
    }
    return rows[first] if has_header else None, pa.table(columns)


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    limits.check_limit(len(frame), limits.MAX_ROWS, "rows")
    header = [" ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in frame.columns]
    has_header = frame.columns.dtype.kind != "i"
    return Table(
        name, frame.set_axis(_unique(header), axis=1), header, has_header, np.zeros(len(frame), bool)
    )


def _from_grid(name: str, header: list[str] | None, grid: pa.Table) -> Table:
    names = [cell.strip() for cell in header or ()]
    grid = _without_filler_rows(grid, names)
    if header:
        grid = _without_margins(grid)
    while (
        grid.num_columns > max(1, len(names) - (names[-1:] == [""])) and not _filled(grid.columns[-1]).any()
    ):
        grid = grid.remove_column(grid.num_columns - 1)
    overlong = np.zeros(len(grid), bool)
    for cells in grid.columns[len(names) :] if names else ():
        overlong |= _filled(cells)
    if len(grid) > 1 and overlong.all():
        raise InputError(f"the header has {len(names)} names for {grid.num_columns} columns: add the others")
    names = (names + [""] * grid.num_columns)[: grid.num_columns]
    frame = grid.rename_columns(_unique(names)).to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return Table(name, frame, names, header is not None, overlong)


def _filled(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "").fill_null(False).to_numpy()


def _without_filler_rows(grid: pa.Table, names: list[str]) -> pa.Table:
    """Drop blank rows and repeats of the header. Each column is read only in the rows still in doubt."""
    doubtful = np.arange(len(grid))
    for cells, name in zip(grid.columns, names + [""] * grid.num_columns, strict=False):
        text = pc.utf8_trim(cells.take(doubtful), " \t\xa0\ufeff\x1a").fill_null("")
        doubtful = doubtful[pc.is_in(text, pa.array(["", name], text.type)).to_numpy()]
        if not doubtful.size:
            return grid
    keep = np.ones(len(grid), bool)
    keep[doubtful] = False
    return grid.filter(keep)


def _without_margins(grid: pa.Table) -> pa.Table:
    """Drop a row of units under the header, and totals at the foot."""

    def cells(row: int) -> list[str]:
        return [(column[row].as_py() or "").strip() for column in grid.columns]

    def is_footer(row: list[str]) -> bool:
        words = [cell for cell in row if re.search(r"[^\W\d]|```", cell)]
        return len(words) == 1 and bool(_FOOTER_CELL.fullmatch(words[0].removesuffix(":")))

    if len(grid) > 1 and all(map(_UNIT_CELL.fullmatch, cells(0))):
        grid = grid.slice(1)
    while len(grid) > 1 and is_footer(cells(len(grid) - 1)):
        grid = grid.slice(0, len(grid) - 1)
    return grid


def _unique(names: list[str]) -> list[str]:
    unique: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        free = name or f"column_{position}"
        while free in unique:
            free += f"_{position}"
        unique[free] = None
    return list(unique)
