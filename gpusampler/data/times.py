"""Durations as results lists and people write them."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.data.cells import matches, plain_numbers, text_to_numbers, tidy, to_floats, to_text
from gpusampler.errors import InputError

UNIT_SECONDS = {"milliseconds": 0.001, "seconds": 1.0, "minutes": 60.0, "hours": 3600.0, "days": 86400.0}

_SECONDS = r"(?P<s>[0-5]?\d(?:\.\d+)?)"
_DAYS = r"(?:(?P<d>\d+) ?d(?:ays?)?,? ?|(?:1899-12-3[01]|19(?:00|04|70)-01-01)[ t])?"  # pandas; Excel's day 0
_NOTE = r"(?: ?[*#+]| \(?[a-z]{0,2}[brq]\)?| h)?"  # a footnote, PB, CR, BQ
_SPELLINGS = (
    rf"^{_DAYS}(?P<h>\d+):(?P<m>[0-5]?\d):{_SECONDS}{_NOTE}$",
    rf"^(?P<m>\d+):(?P<s>[0-5]\d(?:\.\d+)?){_NOTE}$",
    r"^(?P<h>\d+)\.(?P<m>[0-5]\d)\.(?P<s>[0-5]\d)$",
    r"^(?:p(?:(?P<d>\d+)d)?t)?(?:(?P<h>\d+) ?h[a-z]*:? ?)?(?P<m>\d+) ?(?:m[a-z]*|['’′]):? ?"
    rf"(?:{_SECONDS} ?(?:s[a-z]*|\x22|''|′′|”)?)?$",
    rf"^(?P<h>\d+) ?h ?(?P<m>[0-5]\d)(?::{_SECONDS})?$",
    rf"^pt(?P<h>\d+)h(?:{_SECONDS}s)?$",
)
_MINUTES_AND_SECONDS = _SPELLINGS[1]
_PART_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_GROUPED = r"^[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True)
class Durations:
    """A column of times before its unit is known. Each cell is in `clock` or `numbers`; zero is missing."""

    clock: np.ndarray  # seconds, from cells that carry their unit, such as 3:45:12
    numbers: np.ndarray  # bare numbers; 14,480 is held as 14.48
    two_parts: np.ndarray  # clock cells like 3:45, read as mm:ss
    grouped: np.ndarray  # numbers like 14,480 or 14.480, in a column where that may be thousands

    @property
    def count(self) -> int:
        return int(np.isfinite(self.clock).sum() + np.isfinite(self.numbers).sum())

    @property
    def is_clock(self) -> bool:
        return bool(np.isfinite(self.clock).sum() >= np.isfinite(self.numbers).sum())

    def seconds(self, unit: str = "seconds") -> np.ndarray:
        """With bare numbers in `unit`. Nobody gives thousandths of a second alone, so 14.480 s is 14480."""
        numbers = self.numbers
        if unit == "seconds":
            numbers = np.where(self.grouped, 1000 * numbers, numbers)
        elif unit in ("minutes", "hours") and _is_base_sixty(numbers):
            numbers = np.floor(numbers) + numbers % 1 / 0.6
        return np.round(np.where(np.isnan(self.clock), numbers * UNIT_SECONDS[unit], self.clock), 3)


def read_durations(column: pd.Series) -> Durations:
    nothing, nowhere = np.full(len(column), np.nan), np.zeros(len(column), bool)
    if column.dtype.kind == "m":
        return Durations(_positive(column.dt.total_seconds().to_numpy(float)), nothing, nowhere, nowhere)
    numbers = plain_numbers(column)
    if numbers is not None and (column.dtype.kind in "iuf" or not _may_be_grouped(numbers)):
        return Durations(nothing, _positive(numbers), nowhere, nowhere)

    codes, values = pd.factorize(column, use_na_sentinel=False)
    text = pc.utf8_lower(tidy(to_text(pd.Series(values)))).fill_null("")
    clock, two_parts = _read_clock(text)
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
    ratios = {unit: np.median(sample.seconds(unit)) / expected_s for unit in UNIT_SECONDS}
    if ratios["seconds"] < 300:  # mm:ss taken for h:mm makes seconds 60 times too large, not milliseconds
        del ratios["milliseconds"]
    return min(ratios, key=lambda unit: abs(np.log(max(ratios[unit], 1e-12))))


def parse_time(text: str) -> float:
    """Seconds in one typed time, such as 1:45:00, 52:30 or 1h45."""
    seconds = _read_clock(pa.array([text.strip().lower()]))[0][0]
    if not seconds > 0:
        raise InputError(f"{text!r} is not a time: write h:mm:ss, such as 1:45:00")
    return float(seconds)


def _read_clock(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    text = pc.replace_substring_regex(text, r"(\d),(\d)", r"\1.\2")
    seconds, two_parts = np.full(len(text), np.nan), np.zeros(len(text), bool)
    for spelling in _SPELLINGS:
        unread = np.flatnonzero(np.isnan(seconds))
        parts = pc.extract_regex(text.take(unread), spelling)
        found = unread[parts.is_valid().to_numpy(zero_copy_only=False)]
        parts = parts.drop_null()
        seconds[found] = sum(
            _PART_SECONDS[part] * np.nan_to_num(to_floats(pc.struct_field(parts, part)))
            for part in re.compile(spelling).groupindex
        )
        two_parts[found] = spelling == _MINUTES_AND_SECONDS
    return seconds, two_parts


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)


def _may_be_grouped(numbers: np.ndarray) -> bool:
    return not (numbers >= 1000).any() and bool((numbers % 1 > 0).any())


def _is_base_sixty(numbers: np.ndarray) -> bool:
    """25.31 for 25:31. True decimals would pass .59 in one of 20 different fractions."""
    hundredths = np.unique(np.round(numbers[np.isfinite(numbers)] % 1 * 100, 3))
    return hundredths.size >= 20 and hundredths.max() < 60 and not (hundredths % 1).any()
