"""Columns of any type as tidy text or as numbers."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.core.errors import InputError

TEXT = pd.StringDtype("pyarrow")

_SAMPLE = 1000
_MISSING = re.compile(r"[-.?_*/ ]*|n/?a|n\.a\.?|nan|nat|<na>|null|none|nil|unknown|\\n|#.*[!?]|#n/a")
_PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "æ": "ae", "’": "'"})  # these have no accent to drop
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_DECIMAL_COMMA = r"^[+-]?([\d.]*,(\d{1,2}|\d{4,})|(0|\d{4,}|\d+\.\d{3}),\d+|\d+(\.\d{3}){2,})([eE][+-]?\d+)?$"
_DECIMAL_POINT = r"^[+-]?([\d,]*\.(\d{1,2}|\d{4,})|(0|\d{4,}|\d+,\d{3})\.\d+|\d+(,\d{3}){2,})([eE][+-]?\d+)?$"


@lru_cache(maxsize=1 << 15)
def fold(text: str) -> str:
    """The form in which words are matched: lower case, no accents, plain dashes and single spaces."""
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN_LETTERS)
    return " ".join(re.sub("[‐-―−]", "-", re.sub("[\u0300-\u036f\0]", "", letters)).split())


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(fold(text)))


def text_column(cells: pa.ChunkedArray, *, coded: bool = False) -> pd.api.extensions.ExtensionArray:
    """With `coded`, one of a few values is categorical. It is then small, and its rules run once a value."""
    if coded and len(cells) > 1:
        some = cells.take(np.arange(0, len(cells), 1 + len(cells) // _SAMPLE))
        if 4 * len(some.unique()) < len(some) > some.null_count:
            found = cells.dictionary_encode().combine_chunks()
            values = pd.Index(TEXT.__from_arrow__(found.dictionary))
            return pd.Categorical.from_codes(found.indices.fill_null(-1).to_numpy(), values, validate=False)
    return TEXT.__from_arrow__(cells)


def is_coded(column: pd.Series) -> bool:
    """Whether it is categorical, and so much longer than its categories that they are the quicker to read."""
    return isinstance(column.dtype, pd.CategoricalDtype) and 0 < len(column.dtype.categories) < len(column)


def categories(column: pd.Series) -> pd.Series:
    return pd.Series(column.dtype.categories.array, copy=False)


def without_unused(labels: pd.Categorical) -> pd.Categorical:
    """`remove_unused_categories`, which would sort all the rows."""
    used = np.zeros(len(labels.categories) + 1, bool)  # the last is for missing labels
    used[labels.codes] = True
    codes = np.append(used[:-1].cumsum() - 1, -1).astype(labels.codes.dtype)
    return pd.Categorical.from_codes(codes[labels.codes], labels.categories[used[:-1]])


def codes_of(column: pd.Series) -> pa.Array:
    """Of a categorical column, for Arrow's `take`."""
    codes = column.array.codes
    return pa.array(codes, mask=codes < 0)


def to_text(column: pd.Series) -> pa.Array:
    """The cells as Arrow text, null where empty. Whole numbers have no decimal point."""
    if column.dtype == TEXT:
        return pa.array(column.array).cast(pa.large_string())
    if isinstance(column.dtype, pd.CategoricalDtype):
        return to_text(categories(column)).take(codes_of(column))
    if column.dtype == bool:
        return pa.array(["False", "True"], pa.large_string()).take(column.to_numpy(np.int8))
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True).cast(pa.large_string())
    if column.dtype == object:  # Parquet may hold bytes and lists
        column = column.map(str, na_action="ignore")
    return pa.array(column.astype("string[pyarrow]")).cast(pa.large_string())


def values_held(column: pd.Series) -> pa.Array:
    """`to_text` for a search that repeats cannot change."""
    return to_text(categories(column) if is_coded(column) else column)


def joined_bytes(text: pa.Array | pa.ChunkedArray) -> bytes:
    """All cells end to end. One search here shows, far faster than one a cell, that a character is absent."""
    parts = []
    for chunk in text.chunks if isinstance(text, pa.ChunkedArray) else [text]:
        if len(chunk):
            _, offsets, data = chunk.buffers()
            edges = np.frombuffer(offsets, np.int64 if chunk.type == pa.large_string() else np.int32)
            parts.append(memoryview(data or b"")[edges[chunk.offset] : edges[chunk.offset + len(chunk)]])
    return b"".join(parts)


def holds_any(text: pa.Array | pa.ChunkedArray, characters: bytes) -> bool:
    joined = joined_bytes(text)
    return any(character in joined for character in characters)


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """(codes, texts) with `texts[code]` the cell. Rules then run once a value."""
    if is_coded(column):
        codes, used = pd.factorize(column.array.codes)
        return codes, to_text(categories(column)).take(pa.array(used, mask=used < 0)).fill_null("")
    if column.dtype == object:
        column = pd.Series(pd.arrays.ArrowExtensionArray(to_text(column)))
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes, to_text(pd.Series(values)).fill_null("")


def distinct_text(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """`distinct_cells` as a list, with "" for each mark of a missing value."""
    codes, texts = distinct_cells(column)
    return codes, ["" if is_missing(text) else text for text in texts.to_pylist()]


def map_cells(column: pd.Series, rule: Callable[[str], Any], dtype: Any) -> np.ndarray:
    """Apply `rule` to the folded text of each cell."""
    codes, texts = distinct_text(column)
    return np.array([rule(fold(text)) for text in texts], dtype=dtype)[codes]


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(text, pattern, ignore_case=True)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def tidy(text: pa.Array) -> pa.Array:
    """Without padding, full-width characters and no-break spaces."""
    return pc.utf8_trim(pc.utf8_normalize(text, "NFKC"), " \t\r\n\0")


def plain_numbers(column: pd.Series) -> np.ndarray | None:
    """The quick way, for a column that holds nothing but numbers as programs write them."""
    if column.dtype.kind in "iufb":
        values = column.to_numpy(dtype=float, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan)
    if is_coded(column) and (found := plain_numbers(categories(column))) is not None:
        return np.append(found, np.nan)[column.array.codes]
    text = to_text(column)
    with suppress(pa.ArrowInvalid):
        text[:100].cast(pa.float64())  # a cast that fails is slow, so fail on few cells
        values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(values), values, np.nan)
    return None


def to_numbers(column: pd.Series) -> np.ndarray:
    """Floats, NaN where a cell is no number. Decimal commas and grouped thousands are read."""
    values = plain_numbers(column)
    return text_to_numbers(tidy(to_text(column)), str(column.name)) if values is None else values


def text_to_numbers(text: pa.Array, name: str) -> np.ndarray:
    """The column as a whole decides whether its comma is a decimal mark."""
    text = pc.replace_substring_regex(text, r"(\d)[ '’](\d{3})", r"\1\2")
    text = pc.replace_substring(text, "−", "-")
    commas, points = matches(text, _DECIMAL_COMMA).sum(), matches(text, _DECIMAL_POINT).sum()
    if commas > points:
        text = pc.replace_substring_regex(text, r"\.(\d{3})\b", r"\1")
    elif points:
        text = pc.replace_substring_regex(text, r",(\d{3})\b", r"\1")
    elif (unclear := matches(text, r"^[+-]?\d{1,3},\d{3}$")).any():
        example = text[int(unclear.argmax())].as_py()
        raise InputError(
            f"in column {name!r}, the comma of {example} may mark decimals or thousands: "
            "save the column with a decimal point and no thousands separator"
        )
    text = pc.replace_substring(text, ",", ".")
    return to_floats(pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None))


def to_floats(text: pa.Array) -> np.ndarray:
    """Text that is a number, empty or null."""
    filled = pc.if_else(pc.equal(text, ""), None, text)
    values = filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def median(values: np.ndarray) -> float:
    """Of the values that are not NaN; NaN, without a warning, if there are none."""
    known = values[~np.isnan(values)]
    if not known.size:
        return np.nan
    known.partition(half := len(known) // 2)  # several times as fast as np.median, which asks for three ranks
    return float(known[half] if len(known) % 2 else (known[:half].max() + known[half]) / 2)


def first_rows_of(codes: np.ndarray) -> np.ndarray:
    """Of each code that occurs, in the codes' order."""
    starts = np.flatnonzero(np.append(len(codes) > 0, codes[1:] != codes[:-1]))
    return starts[np.unique(codes[starts], return_index=True)[1]]


def rows_by_code(codes: np.ndarray) -> dict[int, np.ndarray | slice]:
    """The rows of each code that occurs. Where they lie together they are a slice, which copies nothing."""
    counts = np.bincount(codes)
    ends, order = (
        counts.cumsum(),
        None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable"),
    )
    runs = {code: slice(ends[code] - counts[code], ends[code]) for code in np.flatnonzero(counts).tolist()}
    return {code: run if order is None else order[run] for code, run in runs.items()}
