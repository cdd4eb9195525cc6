"""Durations as results lists and people write them."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.core.errors import InputError
from gpusampler.data.cells import (
    distinct_cells,
    matches,
    median,
    plain_numbers,
    text_to_numbers,
    tidy,
    to_floats,
)
from gpusampler.data.output import format_time

UNIT_SECONDS = {"milliseconds": 0.001, "seconds": 1.0, "minutes": 60.0, "hours": 3600.0, "days": 86400.0}

_SECONDS = r"(?P<s>[0-5]?\d(?:\.\d+)?)"
_DAY_ZERO = r"1899-12-3[01]|19(?:00|04|70)-01-01|(?:12/30|30[./]12)[./]1899|0?[01][./]0?[01][./]1900"
_DAYS = rf"(?:(?P<d>\d+) ?d(?:ays?)?,? ?|(?:{_DAY_ZERO})[ t])?"  # pandas' days, or a spreadsheet's day 0
_NOTE = r"(?: ?[*#+]| \(?[a-z]{0,2}[brq]\)?| ?\(\d+\.?\)| h|z)?"  # a footnote, PB, CR, BQ, a place
_AMOUNT = r"\d+(?:\.\d+)?"
_SPELLINGS = (
    rf"^{_DAYS}(?P<h>\d+):(?P<m>[0-5]?\d):{_SECONDS}{_NOTE}$",
    rf"^(?P<m>\d+):(?P<s>[0-5]\d(?:\.\d+)?){_NOTE}$",
    r"^(?P<h>\d+)\.(?P<m>[0-5]\d)[.:](?P<s>[0-5]\d(?:\.\d+)?)$",
    r"^(?:(?P<h>\d+):)?(?P<m>\d\d)\.(?P<s>[0-5]\d\.\d)$",  # Swiss: 2:25.31,4
    r"^(?:p(?:(?P<d>\d+)d)?t)?(?:(?P<h>\d+) ?h[a-z]*:? ?)?(?P<m>\d+) ?(?:m[a-z]*|['’′]):? ?"
    rf"(?:{_SECONDS} ?(?:s[a-z]*|\x22|''|′′|”)?)?$",
    rf"^(?P<h>\d+) ?h ?(?P<m>[0-5]\d)(?::{_SECONDS})?$",
    rf"^pt(?P<h>\d+)h(?:{_SECONDS}s)?$",
    rf"^(?:(?P<h>{_AMOUNT}) ?h(?:(?:ou)?rs?)?|(?P<m>{_AMOUNT}) ?min(?:ute)?s?"
    rf"|(?P<s>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)$",
)
_MINUTES_AND_SECONDS = _SPELLINGS[1]
_PART_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_ONE_TIME = r"\d+(?::\d\d){1,2}(?:[.,]\d+)?|(?:\d+h)?\d+'\d\d(?:''|\x22)?"
_REMARK = r"(?:new|first|best|record)\b.*|(?:pb|sb|pr)[\d: ]*|\(?\+ ?\d.*"
_PAIR = rf"^(?P<first>{_ONE_TIME})(?:[\s(\[/|]+(?P<second>{_ONE_TIME})[)\]]?|\s*(?:{_REMARK}))$"
_LEAST_NET_SHARE = 0.6  # of the gun time: the last wave of a short race starts long after the gun
_GROUPED = r"^[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True)
class Durations:
    """A column of times before its unit is known. Each cell is in `clock` or `numbers`; zero is missing."""

    clock: np.ndarray  # seconds, from cells that carry their unit, such as 3:45:12
    numbers: np.ndarray  # bare numbers; 14,480 is held as 14.48
    two_parts: np.ndarray  # clock cells like 3:45, read as mm:ss
    grouped: np.ndarray  # numbers like 14,480 or 14.480, in a column where that may be thousands

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(np.isfinite(self.clock) | np.isfinite(self.numbers)))

    @cached_property
    def is_clock(self) -> bool:
        return bool(2 * np.count_nonzero(np.isfinite(self.clock)) >= self.count)

    def seconds(self, unit: str = "seconds") -> np.ndarray:
        """With bare numbers in `unit`. Nobody gives thousandths of a second alone, so 14.480 s is 14480."""
        numbers = self.numbers
        if unit == "seconds":
            numbers = np.where(self.grouped, 1000 * numbers, numbers) if self.grouped.any() else numbers
            if _is_packed(numbers):
                numbers = numbers // 10_000 * 3600 + numbers // 100 % 100 * 60 + numbers % 100
        elif unit in ("minutes", "hours") and _is_base_sixty(numbers):
            numbers = np.floor(numbers) + numbers % 1 / 0.6
        seconds = numbers * UNIT_SECONDS[unit]
        np.copyto(seconds, self.clock, where=~np.isnan(self.clock))
        return seconds.round(3, out=seconds)

    def near(self, typical_s: float) -> np.ndarray:
        """Seconds, reading 3:50 and bare numbers in the way that brings them nearest to `typical_s`."""
        seconds = self.seconds(
            nearest_unit(self, typical_s) if np.isfinite(self.numbers).any() else "seconds"
        )
        return np.where(self.two_parts & (seconds < typical_s / np.sqrt(60)), 60 * seconds, seconds)


def read_durations(column: pd.Series) -> Durations:
    nothing, nowhere = np.broadcast_to(np.nan, len(column)), np.zeros(len(column), bool)
    if column.dtype.kind == "m":
        return Durations(_positive(column.dt.total_seconds().to_numpy(float)), nothing, nowhere, nowhere)
    numbers = plain_numbers(column)
    if numbers is not None and (column.dtype.kind in "iuf" or not _may_be_grouped(numbers)):
        return Durations(nothing, _positive(numbers), nowhere, nowhere)

    codes, values = distinct_cells(column)
    text = pc.utf8_lower(tidy(values))
    text = pc.replace_substring_regex(text, '^=?[\'"](.*?)"?$', r"\1")  # guards against spreadsheets
    clock, two_parts = _read_clock(_without_am_pm(text))
    if (unread := np.flatnonzero(np.isnan(clock))).size:
        clock[unread], two_parts[unread] = _read_pair(text.take(unread))
    numbers, grouped = np.full(len(text), np.nan), np.zeros(len(text), bool)
    rest = np.flatnonzero(np.isnan(clock))
    text = text.take(rest)
    if not matches(text, r"^\d[\d., ]*$")[~matches(text, _GROUPED + r"|^\d{1,3}$")].any():
        grouped[rest] = matches(text, _GROUPED)
        text = pc.replace_substring(text, ",", ".")
    numbers[rest] = text_to_numbers(pc.replace_substring_regex(text, r"^(\d+),(\d{3})$", r"\1.\2"), "")
    return Durations(_positive(clock)[codes], _positive(numbers)[codes], two_parts[codes], grouped[codes])


def nearest_unit(times: Durations, expected_s: float) -> str:
    """The unit that brings the typical bare number nearest to a time that is known roughly."""
    step = max(1, times.count // 2000)
    some = np.flatnonzero(np.isfinite(times.numbers))[::step]
    sample = Durations(times.clock[some], times.numbers[some], times.two_parts[some], times.grouped[some])
    ratios = {unit: median(sample.seconds(unit)) / expected_s for unit in UNIT_SECONDS}
    if ratios["seconds"] < 300:  # mm:ss taken for h:mm makes seconds 60 times too large, not milliseconds
        del ratios["milliseconds"]
    return min(ratios, key=lambda unit: abs(np.log(max(ratios[unit], 1e-12))))


def parse_time(time: object, typical_s: float | None = None) -> float:
    """Seconds in one typed time, such as 1:45:00, 52:30 or 1h45. Every option that takes a time uses this.

    `typical_s` is the usual time there, roughly. It settles whether 3:50 is h:mm or mm:ss, lets a bare
    number stand for seconds, and refuses a time that is nowhere near. Without it, 3:50 is mm:ss.
    """
    text = str(time).strip()
    is_number = not isinstance(time, str) or typical_s is not None
    times = read_durations(pd.Series([time] if isinstance(time, timedelta) else [text.replace(",", ".")]))
    seconds = float(times.near(typical_s)[0] if typical_s else times.clock[0])
    if is_number and np.isfinite(times.numbers[0]):
        seconds = float(times.numbers[0])
    if not seconds > 0:
        raise InputError(f"{text!r} is not a time: write h:mm:ss, such as 1:45:00")
    if typical_s and not typical_s / 5 < seconds < typical_s * 5:
        raise InputError(
            f"{text} is read as {format_time(seconds)}, where the usual time is about "
            f"{format_time(typical_s)}: write h:mm:ss"
        )
    return seconds


def typed_time_syntax() -> dict[str, object]:
    """The patterns of `parse_time`, with groups named as JavaScript names them, for the pages' twin of it."""
    *clocks, pair = (pattern.replace("(?P<", "(?<") for pattern in (*_SPELLINGS, _PAIR))
    return {
        "clocks": clocks,
        "twoParts": _SPELLINGS.index(_MINUTES_AND_SECONDS),
        "partSeconds": _PART_SECONDS,
        "pair": pair,
        "leastNetShare": _LEAST_NET_SHARE,
    }


def _without_am_pm(text: pa.Array) -> pa.Array:
    """Spreadsheets show the duration 0:45:12 as 12:45:12 AM. No race is timed at those hours of the day."""
    if matches(text, r"\b(12|0?[1-5]):\d\d:\d\d ?am$").sum() <= matches(text, "[ap]m$").sum() / 2:
        return text
    text = pc.replace_substring_regex(text, r"\b12(:\d\d:\d\d) ?am$", r"0\1")
    return pc.replace_substring_regex(text, " ?am$", "")


def _read_clock(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    text = pc.replace_substring_regex(text, r"(\d),(\d)", r"\1.\2")
    seconds, two_parts = np.full(len(text), np.nan), np.zeros(len(text), bool)
    has_digit = matches(text, r"\d")
    for spelling in _SPELLINGS:
        unread = np.flatnonzero(np.isnan(seconds) & has_digit)
        if not unread.size:
            break
        parts = pc.extract_regex(text.take(unread), spelling)
        found = unread[parts.is_valid().to_numpy(zero_copy_only=False)]
        parts = parts.drop_null()
        seconds[found] = sum(
            _PART_SECONDS[part] * np.nan_to_num(to_floats(pc.struct_field(parts, part)))
            for part in re.compile(spelling).groupindex
        )
        two_parts[found] = spelling == _MINUTES_AND_SECONDS
    return seconds, two_parts


def _read_pair(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Of "3:45:12 (3:44:10)" the net time, which is the shorter. Before a pace or a remark, the first."""
    parts = pc.extract_regex(text, _PAIR)
    (first, two_parts), (second, _) = (
        _read_clock(pc.struct_field(parts, part).fill_null("")) for part in ("first", "second")
    )
    return np.where((second < first) & (second > _LEAST_NET_SHARE * first), second, first), two_parts


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)


def _may_be_grouped(numbers: np.ndarray) -> bool:
    return not (numbers >= 1000).any() and bool((numbers % 1 > 0).any())


def _is_packed(numbers: np.ndarray) -> bool:
    """34512 for 3:45:12. True seconds would pass 59 in the last two digits of one of 40 different values."""
    some = numbers[:: max(1, len(numbers) // 5000)]
    some = np.unique(some[np.isfinite(some)])
    if some.size < 40 or (np.floor(some) != some).any() or some[-1] > 1e9:
        return False
    minutes, seconds = np.divmod(some.astype(int) % 10_000, 100)
    return max(minutes.max(), seconds.max()) < 60 and np.unique(seconds).size >= 20


def _is_base_sixty(numbers: np.ndarray) -> bool:
    """25.31 for 25:31. True decimals would pass .59 in one of 20 different fractions."""
    hundredths = np.unique(np.round(numbers[np.isfinite(numbers)] % 1 * 100, 3))
    return hundredths.size >= 20 and hundredths.max() < 60 and not (hundredths % 1).any()
