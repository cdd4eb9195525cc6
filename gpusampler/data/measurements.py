"""A table of any measured quantity, in the form of results. Only the named columns are read."""

import re

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.axes import GROUP_FIELDS, group_fields
from gpusampler.data.cells import (
    distinct_cells,
    distinct_text,
    fold,
    is_missing,
    plain_numbers,
    to_numbers,
    to_text,
)
from gpusampler.data.headers import Columns, choice
from gpusampler.data.losses import OVERLONG, first_reasons
from gpusampler.data.races import categorical
from gpusampler.data.times import read_durations

_FIELDS = ("outcome", "covariate", *GROUP_FIELDS, "header", "sheet", "unreadable")
_MOST_UNREAD = 0.02  # cells such as "<0.5" are seldom missing at random, so few may go without a word
_FEWEST_UNREAD = 3


def read_measurements(columns: Columns) -> tuple[pd.DataFrame, str | None]:
    """Rows as `Results.runners` has them, with the outcome as `finish_s`; and any reason not to fit them."""
    chosen, refusals = columns.chosen, []
    for field in sorted(chosen.keys() - set(_FIELDS)):
        raise InputError(f"{choice(**{field: chosen[field]})} is for races, not for {option('outcome')}")
    one_race = pd.Categorical.from_codes(np.zeros(columns.rows, np.int8), ["all"])
    rows = pd.DataFrame({"race": one_race, "course": one_race})
    faults, groups = {OVERLONG: columns.table.overlong}, group_fields(chosen)
    named = [field for field in ("outcome", "covariate", *groups) if chosen.get(field)]
    if len({columns.positions(field)[0] for field in named}) < len(named):
        raise InputError("the outcome, the covariate and each group need a column of their own")
    for field in named:
        column = columns.find(field)[0]
        columns.take(field.rstrip("234"), column.name, ", ")
        if field in groups:
            rows[field] = read_labels(column)
            if len(groups) == 1:
                faults[f"no {column.name}"] = rows[field].isna().to_numpy()
            continue
        rows["finish_s" if field == "outcome" else field] = values = read_numbers(column, field)
        faults[f"no {column.name}"] = np.isnan(values)
        refusals.append(_unread(column, values))
    rows["skipped"] = first_reasons(faults)
    return rows, next(filter(None, refusals), None)


def read_numbers(column: pd.Series, field: str) -> np.ndarray:
    """NaN where a cell is no number. Times become seconds."""
    if (values := plain_numbers(column)) is None:
        timed = column.dtype.kind == "m" or any(":" in x for x in to_text(column.dropna()[:1000]).to_pylist())
        times = read_durations(column) if timed else None
        values = times.clock if times and times.is_clock and times.count else to_numbers(column)
    if np.isnan(values).all() and column.notna().any():
        raise InputError(f"the {field} must hold numbers or times, and column {column.name!r} has none")
    return values


def read_labels(column: pd.Series) -> pd.Categorical:
    """Labels that differ only in case, spacing, accents or a final stop are one group."""
    codes, cells = distinct_cells(column)
    texts = _without_blanks(cells.to_pylist())
    keys = [re.sub(r"\.0*$", "", fold(text)) for text in texts]
    spelling: dict[str, str] = {}
    for index in np.argsort(-np.bincount(codes, minlength=len(texts)), kind="stable"):
        spelling.setdefault(keys[index], texts[index].strip())
    return categorical(codes, [spelling[key] for key in keys])


def _without_blanks(texts: list[str]) -> list[str]:
    """NA is R's mark of a missing value, but among codes such as EU it is one of them. None is a dose."""
    named = [text.strip() for text in texts if not is_missing(text)]
    codes = sum(len(text) > 1 and text.isalpha() and text.isupper() for text in named)
    labels = {"none", "nil", *["na"] * (2 * codes >= len(named))}
    return ["" if is_missing(text) and fold(text) not in labels else text for text in texts]


def _unread(column: pd.Series, values: np.ndarray) -> str | None:
    """Cells that are neither numbers nor marks of a missing value."""
    codes, texts = distinct_text(column[np.isnan(values)])
    unread = [texts[code] for code in codes if texts[code].strip()]
    if len(unread) < max(_FEWEST_UNREAD, _MOST_UNREAD * len(values)):
        return None
    shown = ", ".join(repr(text[:30]) for text in list(dict.fromkeys(unread))[:3])
    return (
        f"{len(unread):,} cells of column {column.name!r} are not numbers, such as {shown}: correct them, "
        f"or go on without those rows, with {choice(unreadable='skip')}"
    )
