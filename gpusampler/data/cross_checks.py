"""A column is the finish only if the splits, the places and the other columns of times bear it out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.cells import matches, median, plain_numbers, to_text
from gpusampler.data.grids import CLOCK
from gpusampler.data.headers import Columns, choice, fields_named, finish_rank, name_key, names_a_duration
from gpusampler.data.output import format_time
from gpusampler.data.times import read_durations

# Times that are known to be something else: paces, forecasts, graded times, bests and times of day.
_NO_RIVAL = re.compile(
    "pace|pred|proj|goal|target|seed|estim|expect|qualif|best|^p[br]|record|grad|equiv|handicap|adjust"
    "|tod|day|date|stamp|start|uhr|heure|hora|cutoff|limit"
)
_FEWEST = 10  # rows, for a correlation to mean anything
_SAMPLE = 2000
_MOST_RIVALS = 200  # columns; a timer's own come first, and a wider table holds something else beside them
_LONGER = 1.15  # than net and gun times differ
_TIME_OF_DAY_S, _FIRST_FINISH_S = 6 * 3600, 7.5 * 3600
_NARROWEST = (
    0.045  # half of a field is further than this share from its median; in the New York marathon, 0.12
)


@dataclass(frozen=True)
class Finish:
    name: str
    seconds: np.ndarray
    has_unit: bool  # written as a clock, or with a unit that was not guessed


def refuse_disagreement(columns: Columns, finish: Finish, last_split_s: np.ndarray, last_km: float) -> None:
    if cause := next(_disagreements(columns, finish, last_split_s, last_km), None):
        raise InputError(f"column {finish.name!r} {cause}: name the finish with {choice(finish='COLUMN')}")


def _disagreements(
    columns: Columns, finish: Finish, last_split_s: np.ndarray, last_km: float
) -> Iterator[str]:
    rows = np.flatnonzero(np.isfinite(finish.seconds))
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    seconds, split = finish.seconds[rows], last_split_s[rows]
    if len(rows) > 3 and (seconds % 3600 == 0).mean() > 0.9:
        yield "holds whole hours, as the length of a timed event does"
    if median(seconds / split) < 0.95:
        yield "is earlier than the last split"
    if _correlation(seconds, split) < 0 and np.isfinite(split).sum() >= 2 * _FEWEST:
        yield "does not follow the last split"
    if not finish.has_unit and abs(np.log(median(seconds / 60 / (split / last_km)))) < 0.1:
        yield "holds the pace of the last split, in minutes a km"
    is_bunched = (
        len(rows) >= 2 * _FEWEST and _spread(seconds) < _NARROWEST and seconds.min() > 0.75 * median(seconds)
    )
    if is_bunched and seconds.min() > _FIRST_FINISH_S and seconds.max() < 86_400 and finish_rank(finish.name):
        yield f"may be the time of day (about {format_time(median(seconds))})"

    places = _places(columns, rows)
    with_places = _correlation(seconds, places)
    is_weak = not finish.has_unit or median(seconds) > _TIME_OF_DAY_S
    if with_places < -0.7 or (is_weak and with_places < 0.3):
        yield "does not follow the places"
    is_vague = not finish.has_unit and not names_a_duration(finish.name)
    if is_vague and np.isnan(with_places) and _correlation(seconds, rows) < -0.99:
        yield "falls from the first row to the last, as a distance or a score does"

    for name, other in _unnamed_times(columns, rows):
        ratio, follows = median(other / seconds), _correlation(other, places)
        # A time of day is longer too, but by a fixed amount, and so its spread is small for its size.
        in_proportion = _spread(other) > 0.5 * _spread(seconds) and _correlation(other, seconds) > 0.5
        is_total = ratio > _LONGER and in_proportion and not with_places > follows
        is_guess = not finish.has_unit and median(seconds) > 2 * 3600 and 0.15 < ratio < 1 / _LONGER
        is_pace = is_guess and _correlation(other, seconds) > 0.9999  # no split follows a finish so exactly
        if is_total or is_pace or (follows > 0.95 and with_places < 0.7):
            yield f"may not be the finish, as {name!r} (about {format_time(median(other))}) may be"


def _places(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """Overall places, if the table has them once each. Those of several races or classes say little."""
    for column in columns.find("place"):
        some = pd.Series(to_text(column.iloc[rows]), dtype="string[pyarrow]").str.rstrip(". ")
        places = pd.to_numeric(some, errors="coerce")
        if places.nunique() > 0.9 * places.count() > 0 and places.max() > 0.8 * len(column.dropna()):
            return places.to_numpy(float, na_value=np.nan)
    return np.full(len(rows), np.nan)


def _unnamed_times(columns: Columns, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The columns of clock times whose names say nothing."""
    chosen = {columns.position(name) for name in columns.chosen.values() if name}
    for position, name in enumerate(columns.table.header[:_MOST_RIVALS]):
        if fields_named(name) or position in chosen or _NO_RIVAL.search(name_key(name)):
            continue
        column = columns.table.column(position)
        top = column.iloc[rows[:20]]
        if plain_numbers(top) is None and matches(to_text(top), CLOCK.pattern).sum() > len(top) / 2:
            yield str(column.name), read_durations(column.iloc[rows]).clock


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Spearman's; NaN where there are too few pairs, or no spread."""
    both = np.isfinite(one) & np.isfinite(other)
    if both.sum() < _FEWEST or not np.ptp(one[both]) or not np.ptp(other[both]):
        return np.nan
    return float(np.corrcoef(pd.Series(one[both]).rank(), pd.Series(other[both]).rank())[0, 1])


def _spread(seconds: np.ndarray) -> float:
    return median(np.abs(np.log(seconds / median(seconds))))
