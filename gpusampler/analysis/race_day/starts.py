"""When each runner started, and what the clock reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.cells import distinct_text, fold, is_missing
from gpusampler.data.headers import choice, name_key
from gpusampler.data.output import format_time, format_times
from gpusampler.data.times import read_durations

Time = str | float

FIELDS = {
    "start": r"(own|wave)?start(time|zeit|tod|offset|delay)?(s|secs?|seconds)?",
    "wave": r"(start)?(wave|welle|vague)",
}
_EARLIEST_TIME_OF_DAY_S = 4 * 3600  # no race starts earlier, so a smaller first start counts from the gun
_ZERO = r"(0 days )?0+([:.]0+)*"
_TWELVE_HOURS = r"^(\d\d?)(:\d\d)(:\d\d(?:\.\d+)?)? ?([ap])\.?m\.?$"
_DATE = r"^\d{4}-\d\d-\d\d[ t]|(?<=:\d\d)(\.\d+)?(z|[+-]\d\d:?\d\d)$"  # and the zone
_DAY_S = 86400


@dataclass(frozen=True)
class Clock:
    """Times on one scale: seconds since the gun, or since midnight where the user gave times of day."""

    now_s: float
    starts_s: np.ndarray  # by row
    note: str


def read_clock(
    clock: Time, rows: pd.DataFrame, chosen: Mapping[str, str], waves: Mapping[str, Time], typical_s: float
) -> Clock:
    """A runner's own start comes before that of their wave. `typical_s` is the usual finish."""
    start, wave = (_column(rows, field, chosen) for field in FIELDS)
    remedy = f", or if that column holds no start times, give {choice(start='')}"
    starts = np.full(len(rows), np.nan) if start is None else _seconds(start, remedy)
    if waves and wave is None:
        raise InputError(f"no column gives the runners' waves: name it with {choice(wave='COLUMN')}")
    if wave is not None and (waves or start is None):
        starts = np.where(np.isnan(starts), _wave_starts(wave, waves, np.isnan(starts)), starts)
    if np.isnan(starts).all():
        starts = np.zeros(len(rows))
    first, now_s, scale = np.nanmin(starts, initial=np.inf), _reading(clock, typical_s / 2), "after the gun"
    if first < _EARLIEST_TIME_OF_DAY_S and (starts > 1.5 * _EARLIEST_TIME_OF_DAY_S).any():
        raise InputError("the starts mix times of day with times after the gun: give them all in one way")
    if first >= _EARLIEST_TIME_OF_DAY_S:
        if first <= (time_of_day := _reading(clock, first)) < _DAY_S:
            now_s, scale = time_of_day, "by the time of day"
        else:
            starts = starts - first
    earliest, latest = format_times(pd.Series(starts).agg(["min", "max"]))
    span = "all started together" if earliest == latest else f"the starts are from {earliest} to {latest}"
    return Clock(now_s, starts, f"the clock is {format_time(now_s)} {scale}, and {span}")


def _reading(clock: Time, near_s: float) -> float:
    """2:30 is in hours or in minutes, whichever is nearer to `near_s`."""
    times = _read(pd.Series([clock], name=option("clock")))
    if np.isnan(times.seconds[0]):
        raise InputError(f"{option('clock')} takes a time, such as 2:30:00")
    return float(times.seconds[0] * (60 if times.two_parts[0] and times.seconds[0] < near_s / 60**0.5 else 1))


def _column(rows: pd.DataFrame, field: str, chosen: Mapping[str, str]) -> pd.Series | None:
    keys = pd.Index([name_key(str(name)) for name in rows])
    if chosen.get(field) == "":
        return None
    found = keys == name_key(chosen[field]) if field in chosen else keys.str.fullmatch(FIELDS[field])
    if field in chosen and not found.any():
        names = ", ".join(map(str, rows.columns[:100]))
        raise InputError(f"there is no column {chosen[field]!r} for {field}: the columns are {names}")
    return rows.iloc[:, np.argmax(found)] if found.any() else None


def _wave_starts(wave: pd.Series, waves: Mapping[str, Time], needed: np.ndarray) -> np.ndarray:
    labels = wave.astype("string").str.replace(r"\.0$", "", regex=True).map(fold, na_action="ignore")
    if not waves and labels.nunique() < 2:
        return np.full(len(wave), np.nan)
    if not waves and labels.dropna().str.contains(":").all():
        return _seconds(wave)
    starts = dict(
        zip(map(fold, map(str, waves)), _seconds(pd.Series(waves, name="wave", dtype=object)), strict=True)
    )
    if unknown := sorted(set(labels[needed].dropna()) - set(starts)):
        raise InputError(
            f"column {wave.name!r} has waves with no start time ({', '.join(unknown[:10])}): "
            f"give each one, as in {option('waves', {unknown[-1]: '0:25:00'})}, "
            f"or start all together with {choice(wave='')}"
        )
    return labels.map(starts).to_numpy(float, na_value=np.nan)


def _seconds(column: pd.Series, remedy: str = "") -> np.ndarray:
    """Starts. 10:25 is in hours if all such could be times of day, or round waves in the first hours."""
    seconds, two_parts = _read(column, remedy)
    as_hours = 60 * seconds[two_parts]
    by_day = ((as_hours >= _EARLIEST_TIME_OF_DAY_S) & (as_hours < _DAY_S)).all()
    by_wave = ((as_hours < _EARLIEST_TIME_OF_DAY_S / 2) & (as_hours % 300 == 0)).all()
    return np.where(two_parts & (by_day or by_wave), 60 * seconds, seconds)


class _Times(NamedTuple):
    seconds: np.ndarray
    two_parts: np.ndarray  # as in 10:25, which `seconds` has as minutes


def _read(column: pd.Series, remedy: str = "") -> _Times:
    """Durations or times of day. Unlike a split, a start may be zero, and a bare number is always seconds."""
    codes, cells = distinct_text(column)
    texts = pd.Series(cells, dtype="string").str.strip().str.lower().str.replace(_DATE, "", regex=True)
    twelve_hours = texts.str.extract(_TWELVE_HOURS)
    hours = twelve_hours[0].astype("Int64") % 12 + 12 * twelve_hours[3].isin(["p"]).to_numpy(int)
    texts = (hours.astype("string") + twelve_hours[1] + twelve_hours[2].fillna(":00")).fillna(texts)
    times = read_durations(texts)
    seconds = np.where(texts.str.fullmatch(_ZERO), 0, np.fmax(times.clock, times.numbers))
    if unread := [cells[at] for at in np.flatnonzero(np.isnan(seconds)) if not is_missing(fold(cells[at]))]:
        raise InputError(f"{column.name} has {unread[0]!r}, which is not a time: write h:mm:ss{remedy}")
    return _Times(seconds[codes], times.two_parts[codes])
