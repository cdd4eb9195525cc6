"""Tables and times as they are written for people and spreadsheets."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from gpusampler.core.errors import InputError
from gpusampler.data.cells import holds_any, joined_bytes, to_text
from gpusampler.data.sources import HDF5_SIGNATURE, Source, expand_sources

_CHUNK_ROWS = 100_000
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^ *([+-][\d.,:]+([eE][+-]?\d+)?%?|[-:]+) *$"  # signed numbers and times, and dashes for "none"


def write_table(
    table: pd.DataFrame, path: str | os.PathLike[str] | None = None, *, inputs: Sequence[Source] = ()
) -> None:
    """Write UTF-8 CSV without the index, to `path` or standard output. `inputs` are never overwritten."""
    write_bytes(_csv_blocks(table), path, inputs=inputs)


def write_bytes(
    blocks: Iterable[bytes], path: str | os.PathLike[str] | None = None, *, inputs: Sequence[Source] = ()
) -> None:
    """Write to `path` or standard output. A file appears whole or not at all."""
    if path is None or str(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
        return
    check_output(path, inputs)
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # a pipe or a device
            with target.open("wb") as stream:
                stream.writelines(blocks)
        else:
            _replace(target.resolve(), blocks)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def check_output(path: str | os.PathLike[str] | None, inputs: Sequence[Source] = ()) -> None:
    """Refuse an output that would destroy an input or a trace. Call it early, before long work."""
    if path is None:
        return
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not target.is_file():
        return
    if inputs and any(isinstance(item, Path) and target.samefile(item) for item in expand_sources(inputs)):
        raise InputError(f"{path} is an input: choose another output file")
    with target.open("rb") as stream:
        if stream.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE:
            raise InputError(f"{path} is a trace or another HDF5 file: choose another output file")


def append_columns(rows: pd.DataFrame, results: Mapping[str, ArrayLike] | pd.DataFrame) -> pd.DataFrame:
    """The input rows with `results` added by position. An input column in the way becomes `input_<name>`."""
    taken = {*rows.columns, *results}
    renamed = {}
    for name in results:
        free = name
        while free in taken:
            free = f"input_{free}"
        taken.add(free)
        renamed[name] = free
    joined = rows.rename(columns=renamed)
    for name, values in results.items():
        joined[name] = values.array if isinstance(values, pd.Series) else values
    return joined


def format_times(seconds: ArrayLike) -> np.ndarray:
    """h:mm:ss to the nearest second, in the shape of `seconds`; empty where there is no time."""
    values = np.asarray(seconds, dtype=float)
    codes, distinct = pd.factorize(np.where(np.isfinite(values), np.rint(values), np.nan).ravel())
    texts = [
        f"{'-' * (time < 0)}{abs(time) // 3600}:{abs(time) // 60 % 60:02}:{abs(time) % 60:02}"
        for time in map(int, distinct)
    ]
    return np.array([*texts, ""], dtype=object)[codes].reshape(values.shape)


def format_time(seconds: float) -> str:
    return str(format_times(seconds).item())


def _replace(target: Path, blocks: Iterable[bytes]) -> None:
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            stream.writelines(blocks)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _csv_blocks(table: pd.DataFrame) -> Iterator[bytes]:
    """Lines are joined here because Arrow's writer quotes every text, and pandas' is ten times slower."""
    yield (",".join(_cells(pd.Series(table.columns.map(str))).to_pylist()) + "\n").encode()
    for start in range(0, len(table), _CHUNK_ROWS):
        cells = [_cells(column) for _, column in table.iloc[start : start + _CHUNK_ROWS].items()]
        cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
        yield joined_bytes(pc.binary_join_element_wise(*cells, ","))


def _cells(column: pd.Series) -> pa.Array:
    """One column as CSV cells. Text that a spreadsheet would run gets a leading apostrophe."""
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    if column.dtype.kind == "m":
        return pa.array(format_times(column.dt.total_seconds()), pa.string())
    text = to_text(column).cast(pa.string()).fill_null("")
    if holds_any(text, b"=+-@\t\r"):
        risky = pc.and_not(*(pc.match_substring_regex(text, pattern) for pattern in (_FORMULA, _HARMLESS)))
        text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    # Semicolons and tabs are quoted too, since some locales' spreadsheets split on them.
    if holds_any(text, b'",;\t\r\n'):
        special = pc.match_substring_regex(text, '[",;\t\r\n]')
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text
