"""Dates with times of day, as seconds since 1970. A time without a zone is taken as UTC."""

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.cells import plain_numbers, tidy, to_numbers, to_text

_EPOCH = pd.Timestamp(0, tz="UTC")
_DAY_S = 86400
_SPREADSHEET_1970 = 25569  # days
_ORDERS = ("day-first", "month-first")
_NUMERIC_DATE = r"^(\d{1,2})[-./](\d{1,2})[-./](\d{4}|\d{2})\b,?"
_CLOCK = r"\d:\d\d|\dT\d{4}"


def read_timestamps(times: pd.Series, dates: pd.Series | None = None, order: str | None = None) -> np.ndarray:
    """NaN where a cell holds none. `dates` completes bare times of day, and `order` settles 01/02/2024."""
    if order not in (None, *_ORDERS):
        raise InputError(f"--column dates= takes {' or '.join(_ORDERS)}, not {order!r}")
    if times.dtype.kind == "M":
        return _seconds(pd.to_datetime(times, utc=True))
    if (numbers := plain_numbers(times)) is not None:
        return _from_numbers(numbers, str(times.name), dated=dates is not None)
    text = _text(times)
    if text.str.contains(_CLOCK, na=False).sum() <= text.str.contains(r"\d", na=False).sum() / 2:
        if np.isnan(numbers := to_numbers(times)).all():
            raise InputError(f"column {times.name!r} holds no times of day: give --column time=COLUMN")
        return _from_numbers(numbers, str(times.name), dated=dates is not None)
    if text.str.match(r"\d{1,2}:", na=False).sum() > text.count() / 2:
        if dates is None:
            raise InputError(f"column {times.name!r} holds times without dates: give --column date=COLUMN")
        text = _text(dates).str.replace(r"[ T]00:00:00.*", "", regex=True) + " " + text
    text = _with_iso_dates(text.where(text.str.contains(_CLOCK, na=False)), order, str(times.name))
    stamps = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    seconds = _seconds(stamps)
    if (others := (stamps.isna() & text.notna()).to_numpy()).any():  # month names, AM and PM: far slower
        seconds[others] = _seconds(pd.to_datetime(text[others], format="mixed", utc=True, errors="coerce"))
    return seconds


def _text(column: pd.Series) -> pd.Series:
    return pd.Series(tidy(to_text(column)), dtype="string[pyarrow]")


def _seconds(stamps: pd.Series) -> np.ndarray:
    return (stamps - _EPOCH).dt.total_seconds().to_numpy(float, na_value=np.nan, copy=True)


def _from_numbers(numbers: np.ndarray, name: str, *, dated: bool) -> np.ndarray:
    """Unix time in seconds or a finer unit, a spreadsheet's days, or seconds from any start."""
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return numbers
    typical = np.median(known)
    if 1.97e13 < typical < 2.1e13:  # 20240529184148
        digits = pd.Series(numbers).astype("Int64").astype("string")
        return _seconds(pd.to_datetime(digits, format="%Y%m%d%H%M%S", utc=True, errors="coerce"))
    if typical > 1e11:
        return numbers / 1000 ** np.round(np.log10(typical / 1.5e9) / 3)
    steps = np.diff(np.unique(known))
    if 30_000 < typical < 80_000 and len(steps) and np.median(steps) < 0.5 and steps.min() < 0.05:
        return np.round((numbers - _SPREADSHEET_1970) * _DAY_S, 3)
    if dated and typical < 1e8:
        raise InputError(
            f"the times of day in column {name!r} are bare numbers: write them as h:mm:ss, "
            "or give --column date= if they are seconds from one start"
        )
    return numbers


def _with_iso_dates(text: pd.Series, order: str | None, name: str) -> pd.Series:
    """The column as a whole decides whether the day or the month comes first."""
    numeric = text.str.contains(_NUMERIC_DATE.replace("(", "(?:"), na=False)
    if not numeric.any():
        return text
    first, second = text[numeric].str.extract(_NUMERIC_DATE)[[0, 1]].astype(int).max()
    if first > 12 and second > 12:
        raise InputError(f"column {name!r} has dates with the day first and others with the month first")
    example = text[numeric].iloc[0]
    if first > 12 or second > 12:
        order = _ORDERS[int(second > 12)]
    elif order is None and "." not in example[:3]:  # dates with dots have the day first everywhere
        raise InputError(
            f"in column {name!r}, {example} may have the day or the month first: "
            "give --column dates=day-first or --column dates=month-first"
        )
    iso = text.str.replace(_NUMERIC_DATE, r"\3-\1-\2" if order == "month-first" else r"\3-\2-\1", regex=True)
    return text.mask(numeric, iso.str.replace(r"^(\d\d-)", r"20\1", regex=True))
