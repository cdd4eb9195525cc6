"""Dates with times of day, as seconds since 1970. A time without a zone is taken as UTC."""

import re

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.cells import tidy, to_numbers, to_text

# For each order, the parts of 01/02/24 as year, month and day, and the format of a logger's 010224.
_ORDERS = {
    "day-first": (r"\3-\2-\1", "%d%m%y"),
    "month-first": (r"\3-\1-\2", "%m%d%y"),
    "year-first": (r"\1-\2-\3", "%y%m%d"),
}
_NUMERIC_DATE = r"^(\d{1,2})[-./](\d{1,2})[-./](\d{4}|\d{2})\b,?"
_CLOCK = r"\d:\d\d|\dT\d{4}"
_OFFSET = r":\d\d(?:\.\d+)? ?(?:UTC|GMT)?[+-]\d\d?:\d\d$"
_EPOCH = pd.Timestamp(0, tz="UTC")
_DAY_S = 86400
_SPREADSHEET_1970 = 25569  # days


def read_timestamps(times: pd.Series, dates: pd.Series | None = None, order: str | None = None) -> np.ndarray:
    """NaN where a cell holds none. `dates` completes bare times of day, and `order` settles 01/02/2024."""
    if order not in (None, *_ORDERS):
        raise InputError(f"{option('columns', {'dates': order})} must be one of {', '.join(_ORDERS)}")
    if times.dtype.kind == "M":
        return _parse(times)
    if times.dtype.kind in "iuf":
        return _from_numbers(times, dates, order)
    text = _text(times)
    has_clock = text.str.contains(_CLOCK, na=False)
    if not has_clock.any():
        return _from_numbers(times, dates, order)
    if text.str.match(r"\d{1,2}:", na=False).sum() > has_clock.sum() / 2:
        if dates is None:
            raise InputError(f"column {times.name!r} holds times without dates: give {_choose('date')}")
        text = _text(dates).str.replace(r"[ T]00:00:00.*", "", regex=True) + " " + text
    text = _year_first(text.where(has_clock), order, str(times.name))
    # GMT+2 is ahead of UTC, though date parsers read it as POSIX does, as behind.
    text = text.str.replace(r" ?(UTC|GMT)([+-]|$)", r"\2", regex=True)
    has_words = text.str.contains("[A-Za-z]{2}", na=False).any()  # month names, AM and PM: far slower
    return _parse(text, "mixed" if has_words else "ISO8601")


def is_wall_clock(times: pd.Series) -> bool:
    """Whether these are dates and times with no zone, which is how people write their local time."""
    if re.search("utc|gmt", str(times.name), re.IGNORECASE) or times.dtype.kind in "iuf":
        return False
    if times.dtype.kind == "M":
        return times.dt.tz is None
    text = _text(times.dropna().iloc[:100])
    return bool(
        text.str.contains(r"\d:\d\d(?: ?[AaPp][Mm])?(?:\.\d+)?$").all()
        and not text.str.contains(_OFFSET).any()
    )


def _choose(field: str) -> str:
    return option("columns", {field: "COLUMN"})


def _text(column: pd.Series) -> pd.Series:
    return pd.Series(tidy(to_text(column)), dtype="string[pyarrow]")


def _parse(times: pd.Series, layout: str | None = None) -> np.ndarray:
    stamps = pd.to_datetime(times, format=layout, utc=True, errors="coerce")
    return (stamps - _EPOCH).dt.total_seconds().to_numpy(float, na_value=np.nan)


def _digits(numbers: np.ndarray, width: int) -> pd.Series:
    return pd.Series(np.floor(numbers)).astype("Int64").astype("string").str.zfill(width)


def _from_numbers(times: pd.Series, dates: pd.Series | None, order: str | None) -> np.ndarray:
    """Unix time in seconds or a finer unit, digits, a spreadsheet's days, or seconds from any start."""
    numbers = to_numbers(times)
    known = np.unique(numbers[~np.isnan(numbers)])
    if not len(known):
        if times.notna().any():
            raise InputError(f"column {times.name!r} holds no times of day: give {_choose('time')}")
        return numbers
    typical = np.median(known)
    if 1.97e13 < typical < 2.1e13:  # 20240529184148
        return _parse(_digits(numbers, 14), "%Y%m%d%H%M%S")
    if typical > 1e11:
        return numbers / 1000 ** np.round(np.log10(typical / 1.5e9) / 3)
    if dates is None and 30_000 < typical < 80_000 and np.diff(known).min(initial=1) < 0.05:  # 1982 to 2119
        return np.round((numbers - _SPREADSHEET_1970) * _DAY_S, 3)
    if dates is None or typical > 1e8:
        return numbers
    days = to_numbers(dates)
    if (days > 1e7).any() or (order and (days > 0).any()):  # a logger's date in digits, beside its hhmmss
        width, layout = (8, "%Y%m%d") if order is None or (days > 1e7).any() else (6, _ORDERS[order][1])
        return _parse(_digits(days, width) + _digits(numbers, 6), f"{layout}%H%M%S")
    if (days > 0).any():
        raise _order_needed(_text(dates).dropna().iloc[0], str(dates.name))
    raise InputError(
        f"the times of day in column {times.name!r} are bare numbers: write them as h:mm:ss, "
        f"or give {option('columns', {'date': ''})} if they are seconds from one start"
    )


def _year_first(text: pd.Series, order: str | None, name: str) -> pd.Series:
    """The column as a whole decides the order, where a date parser would decide it anew in each cell."""
    numeric = text.str.contains(_NUMERIC_DATE.replace("(", "(?:"), na=False)
    if not numeric.any():
        return text
    if order != "year-first":
        first, second = text[numeric].str.extract(_NUMERIC_DATE)[[0, 1]].astype(int).max()
        example = text[numeric].iloc[0]
        if first > 12 and second > 12:
            raise InputError(f"column {name!r} has dates with the day first and others with the month first")
        if first > 12 or second > 12:
            order = "day-first" if first > 12 else "month-first"
        elif order is None and "." not in example[:3]:  # dates with dots have the day first everywhere
            raise _order_needed(example, name)
    iso = text.str.replace(_NUMERIC_DATE, _ORDERS[order or "day-first"][0], regex=True)
    return text.mask(numeric, iso.str.replace(r"^(\d\d-)", r"20\1", regex=True))


def _order_needed(example: str, name: str) -> InputError:
    choices = " or ".join(option("columns", {"dates": order}) for order in _ORDERS)
    return InputError(f"in column {name!r}, the order of the date {example} is unclear: give {choices}")
