"""Tables, pages and times as they are written. Every command's output goes through here.

A file is replaced only if it is empty or is our own output, which `own_output` tells from its content.
"""

import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusampler.core.errors import InputError
from gpusampler.data import encoders
from gpusampler.data.own_output import Kind, kind_of_file, kind_of_table
from gpusampler.data.sources import Source, expand_sources

Output = str | os.PathLike[str] | None  # None and "-" are standard output

_BLOCK_ROWS = 200_000
_TABLE_ENCODERS = {".parquet": encoders.as_parquet, ".xlsx": encoders.as_workbook}
# Under one of these names, no program would open what we write.
_OTHER_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".feather", ".pdf", ".zip", ".bz2", ".xz", ".zst")


@dataclass
class LongTable:
    """`rows` with further columns that are made a block at a time, so that all need never be in memory."""

    rows: pd.DataFrame
    results: Callable[[slice], Mapping[str, Any]] = lambda _: {}

    @property
    def attrs(self) -> dict[Any, Any]:
        return self.rows.attrs

    def __len__(self) -> int:
        return len(self.rows)

    def block(self, rows: slice) -> pd.DataFrame:
        return append_columns(self.rows.iloc[rows], self.results(rows))

    def whole(self) -> pd.DataFrame:
        return self.block(slice(None))


def write_table(
    table: pd.DataFrame | LongTable, path: Output = None, *, inputs: Sequence[Source] = ()
) -> None:
    """Write without the index: Excel or Parquet if `path` is named so, and otherwise UTF-8 CSV.

    Neither `inputs` nor the files named in `table.attrs["fitted_files"]` are replaced.
    """
    long = table if isinstance(table, LongTable) else LongTable(table)
    top = long.block(slice(0))
    if target := _target(path):
        if _suffix(target) in (".html", ".htm"):
            raise InputError(
                f"cannot write {path}: this is a table, and only `report` and `awards` write pages"
            )
        check_output(path, inputs)
        if _holds_data(target) and any(_is_file(target, x) for x in table.attrs.get("fitted_files", ())):
            raise InputError(f"{path} is a file that was fitted: choose another output file")
    encode = _TABLE_ENCODERS.get(_suffix(target), encoders.as_csv)
    if encode is encoders.as_workbook:
        encoders.require_sheet_size(len(long), top.shape[1])
    blocks = (
        long.block(slice(start, start + _BLOCK_ROWS)) for start in range(0, len(long) or 1, _BLOCK_ROWS)
    )
    _write(encode(map(_with_plain_times, blocks)), target, kind_of_table(list(map(str, top.columns))))


def _with_plain_times(table: pd.DataFrame) -> pd.DataFrame:
    for name, column in table.select_dtypes("timedelta").items():
        table[name] = format_times(column.dt.total_seconds())
    return table


def write_text(text: str, path: Output = None, *, inputs: Sequence[Source] = ()) -> None:
    """As UTF-8, with a question mark for what has no encoding, such as half of an emoji."""
    write_bytes([text.encode(errors="replace")], path, inputs=inputs)


def write_bytes(blocks: Iterable[bytes], path: Output = None, *, inputs: Sequence[Source] = ()) -> None:
    """Write a page or other text. `inputs` are never replaced."""
    check_output(path, inputs)
    if (suffix := _suffix(_target(path))) in _TABLE_ENCODERS:
        raise InputError(f"cannot write {path}: only tables are written as {suffix}")
    _write(blocks, _target(path), None)


def check_output(path: Output, inputs: Sequence[Source] = ()) -> None:
    """Refuse an output that cannot be written, or would destroy a file. Call it early, before long work."""
    if not (target := _target(path)):
        return
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if (suffix := _suffix(target)) in _OTHER_SUFFIXES:
        raise InputError(f"cannot write {suffix}: tables are written as .csv, .csv.gz, .xlsx or .parquet")
    if not _holds_data(target):
        return
    if inputs and any(isinstance(item, Path) and target.samefile(item) for item in expand_sources(inputs)):
        raise InputError(f"{path} is an input: choose another output file")
    if kind_of_file(target) is None:
        raise InputError(
            f"{path} exists, and is not a table or page as gpusampler wrote it: "
            "choose another output file, or delete it"
        )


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
    codes, texts = _distinct_times(values.ravel())
    return texts[codes].reshape(values.shape)


def time_column(seconds: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """`format_times` for a table."""
    codes, texts = _distinct_times(seconds)
    return pd.Series(texts).array.take(codes)


def _distinct_times(seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, distinct = pd.factorize(np.rint(seconds), use_na_sentinel=False)
    return codes, np.array(list(map(_clock, distinct.tolist())), dtype=object)


@lru_cache(maxsize=1 << 16)
def _clock(seconds: float) -> str:
    if not math.isfinite(seconds):
        return ""
    time = abs(int(seconds))
    return f"{'-' * (seconds < 0)}{time // 3600}:{time // 60 % 60:02}:{time % 60:02}"


def format_time(seconds: float) -> str:
    return str(format_times(seconds).item())


def short_time(seconds: float) -> str:
    """As m:ss, for a pace or a margin; from an hour on, as h:mm:ss."""
    return re.sub("^0:0?", "", format_time(seconds))


def _target(path: Output) -> Path | None:
    return None if path is None or str(path) == "-" else Path(path).expanduser()


def _suffix(target: Path | None) -> str:
    return target.suffix.lower() if target else ""


def _holds_data(target: Path) -> bool:
    return target.is_file() and target.stat().st_size > 0


def _is_file(target: Path, fitted: str) -> bool:
    """A trace has a file's path as it was typed. Where that now leads nowhere, the name decides."""
    return target.samefile(fitted) if os.path.exists(fitted) else target.resolve().name == Path(fitted).name


def _write(blocks: Iterable[bytes], target: Path | None, kind: Kind | None) -> None:
    """A file appears whole or not at all."""
    if target is None:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
        return
    if _holds_data(target) and (old := kind_of_file(target)) and old.has_runners and old != kind:
        raise InputError(f"{target} holds {old.name}: choose another output file, or delete it")
    if _suffix(target) == ".gz":
        blocks = encoders.gzipped(blocks)
    try:
        if target.exists() and not target.is_file():  # a pipe or a device
            with target.open("wb") as stream:
                stream.writelines(blocks)
        else:
            _replace(target.resolve(), blocks)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from error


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
