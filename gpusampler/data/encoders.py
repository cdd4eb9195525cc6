"""A table as the bytes of CSV, Parquet or an Excel workbook. Users' text stays text in each."""

import io
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.core.errors import InputError
from gpusampler.data.cells import categories, codes_of, holds_any, is_coded, joined_bytes, to_text

AUTHOR = "gpusampler"  # in a workbook's properties

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
HARMLESS = r"^ *([+-][\d.,:]+([eE][+-]?\d+)?%?|[-:]+) *$"  # signed numbers and times, and dashes for "none"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's limits


def as_parquet(blocks: Iterator[pd.DataFrame]) -> Iterator[bytes]:
    from pyarrow.parquet import ParquetWriter

    file = io.BytesIO()
    tables = (pa.table([_typed(column) for _, column in x.items()], list(map(str, x))) for x in blocks)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    yield file.getvalue()


def require_sheet_size(rows: int, columns: int) -> None:
    if rows >= _SHEET_ROWS or columns > _SHEET_COLUMNS:
        raise InputError(f"a sheet cannot hold {rows:,} rows of {columns:,} columns: write .csv or .parquet")


def as_workbook(blocks: Iterator[pd.DataFrame]) -> Iterator[bytes]:
    from xlsxwriter import Workbook

    table = pd.concat(blocks)
    file = io.BytesIO()
    options = {"in_memory": True, "nan_inf_to_errors": True}
    with Workbook(file, options) as book:
        book.set_properties({"author": AUTHOR, "company": AUTHOR})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        writers = {"b": sheet.write_boolean} | dict.fromkeys("iuf", sheet.write_number)
        for across, (name, column) in enumerate(table.items()):
            sheet.write_string(0, across, str(name))
            write = writers.get(column.dtype.kind, sheet.write_string)  # which makes no formula or link
            for down, value in enumerate(_typed(column).to_pylist(), 1):
                if value not in (None, "") and write(down, across, value):
                    raise InputError(
                        f"a cell of {name!r} is longer than Excel's {_CELL_CHARACTERS:,} characters: "
                        "write .csv or .parquet"
                    )
    yield file.getvalue()


def gzipped(blocks: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(level=3, wbits=31)  # 31 asks for gzip; higher levels are slow for little gain
    yield from map(packer.compress, blocks)
    yield packer.flush()


def _typed(column: pd.Series) -> pa.Array:
    """Numbers and truth values as they are, and all else as text."""
    return pa.array(column, from_pandas=True) if column.dtype.kind in "biuf" else to_text(column)


def as_csv(blocks: Iterator[pd.DataFrame]) -> Iterator[bytes]:
    """Lines are joined here because Arrow's writer quotes every text, and pandas' is ten times slower."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for index, block in enumerate(blocks):
            if not index:
                yield (",".join(_cells(pd.Series(block.columns.map(str))).to_pylist()) + "\n").encode()
            cells = list(pool.map(_cells, [column for _, column in block.items()]))
            cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
            yield joined_bytes(pc.binary_join_element_wise(*cells, ","))


def _cells(column: pd.Series) -> pa.Array:
    """One column as CSV cells. Text that a spreadsheet would run gets a leading apostrophe."""
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    if is_coded(column):
        return _cells(categories(column)).take(codes_of(column)).fill_null("")
    text = to_text(column).cast(pa.string()).fill_null("")
    if holds_any(text, b"=+-@\t\r"):
        risky = pc.and_not(*(pc.match_substring_regex(text, pattern) for pattern in (FORMULA, HARMLESS)))
        text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    # Semicolons and tabs are quoted too, since some locales' spreadsheets split on them.
    if holds_any(text, b'",;\t\r\n'):
        special = pc.match_substring_regex(text, '[",;\t\r\n]')
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text
