"""Which column is the finish time, and in which unit."""

from dataclasses import dataclass

import numpy as np

from gpusampler.core.errors import InputError
from gpusampler.data.cells import median
from gpusampler.data.headers import Columns, finish_rank, named_unit, names_a_duration
from gpusampler.data.output import format_time
from gpusampler.data.times import Durations, nearest_unit, read_durations

_SHORTEST_MEDIAN_S = 12 * 60  # under the 5 km record, and over nearly every field's pace per mile
_EARLIEST_TIME_OF_DAY_S = 8 * 3600  # at which half of a field has finished
# The typical bare number that only one unit explains, for races from 5 km.
_UNIT_RANGES = {
    "days": (0.009, 0.3),
    "hours": (1.0, 11.0),
    "minutes": (15.0, 720.0),
    "seconds": (900.0, 400_000.0),
    "milliseconds": (900_000.0, 4e8),
}


@dataclass(frozen=True)
class _Candidate:
    rank: int
    name: str
    form: str
    seconds: np.ndarray


def read_finish(columns: Columns, last_split_s: np.ndarray) -> np.ndarray:
    """Seconds from the best column, and from the next best where that is empty.

    `last_split_s` is each runner's time at the furthest checkpoint, or NaN.
    """
    found = []
    for position in columns.positions("finish"):
        column, header = columns.table.column(position), columns.table.header[position]
        times = read_durations(column)
        if times.count and ("finish" in columns.chosen or not _is_ranking(times)):
            found.append((times.is_clock or names_a_duration(header), str(column.name), header, times))
    candidates: list[_Candidate] = []
    doubts, witness = [], None
    for is_time, name, header, times in sorted(found, key=lambda item: not item[0]):
        rank = finish_rank(header) or 0
        try:
            if times.is_clock:
                form, seconds = _from_clock(times, name, columns)
            elif not is_time and witness is not None:  # a place or a chip's number, unless it follows a time
                form = nearest_unit(times, median(witness))
                if not _in_step(seconds := times.seconds(form), witness):
                    continue
            else:
                form = (
                    columns.chosen.get("unit")
                    or named_unit(header)
                    or _unit(times, name, median(last_split_s))
                )
                seconds = times.seconds(form)
            _refuse_other_times(seconds, name, columns, last_split_s)
            candidates.append(_Candidate(rank, name, form, seconds))
            if is_time and median(seconds) < _EARLIEST_TIME_OF_DAY_S:
                witness = seconds
        except InputError as doubt:
            doubts.append((rank, doubt))
    candidates.sort(key=lambda candidate: candidate.rank)
    for rank, reason in doubts:
        if not candidates or rank == 0 < candidates[0].rank:
            raise reason
    return _merge(candidates, columns) if candidates else np.full(columns.rows, np.nan)


def _is_ranking(times: Durations) -> bool:
    """Places, or a flag."""
    numbers = times.numbers[np.isfinite(times.numbers)]
    return not times.is_clock and bool((numbers == 1).any()) and not (numbers % 1).any()


def _in_step(seconds: np.ndarray, other: np.ndarray) -> bool:
    """Whether two columns differ by no more than net and gun times do."""
    both = np.isfinite(seconds) & np.isfinite(other)
    if not both.any():
        return True
    low, middle, high = np.quantile(np.log(seconds[both] / other[both]), [0.25, 0.5, 0.75])
    spread = np.ptp(np.quantile(np.log(other[both]), [0.25, 0.75]))
    return bool(abs(middle) < 0.4 and high - low < max(0.1, 0.7 * spread))


def _unit(times: Durations, name: str, last_split_s: float) -> str:
    if last_split_s > 0:
        return nearest_unit(times, 3 * last_split_s)  # a finish is one to nine times the last split
    typical = median(times.numbers)
    if not (times.grouped.any() and typical < 100):
        for unit, (low, high) in _UNIT_RANGES.items():
            if low <= typical <= high:
                return unit
    raise InputError(
        f"the unit of column {name!r} is unclear (a typical value is {typical:g}): "
        "give --column unit=seconds, minutes, hours or days, or another --column finish=COLUMN"
    )


def _from_clock(times: Durations, name: str, columns: Columns) -> tuple[str, np.ndarray]:
    """The unit, if given, is that of the first number in 3:45 or 25:31:00."""
    unit = columns.chosen.get("unit")
    has_numbers = np.isfinite(times.numbers).any()  # cells that a spreadsheet saved as days, say
    seconds = times.seconds("days" if has_numbers and median(times.numbers) < 1 else "seconds")
    long = times.clock >= 12 * 3600
    if long.sum() > 0.2 * times.count and not (seconds[long] % 60).any() and (seconds[long] % 300).any():
        if unit == "minutes":
            return "mm:ss:00", np.where(long, seconds / 60, seconds)
        if unit != "hours":
            raise InputError(
                f"times like {format_time(seconds[long][0])} in column {name!r} may be mm:ss that a "
                "spreadsheet took for hours: give --column unit=minutes if so, or else --column unit=hours"
            )
    if times.two_parts.sum() > times.count / 2:
        if unit == "hours":
            return "h:mm", np.where(times.two_parts, 60 * seconds, seconds)
        if unit != "minutes" and median(seconds) < _SHORTEST_MEDIAN_S:
            raise InputError(
                f"column {name!r} may hold h:mm, mm:ss or a pace: "
                "give --column unit=hours or unit=minutes, or another --column finish=COLUMN"
            )
        return "mm:ss", seconds
    return "h:mm:ss", seconds


def _refuse_other_times(seconds: np.ndarray, name: str, columns: Columns, last_split_s: np.ndarray) -> None:
    """Paces and times of day can hide under a finish time's name."""
    if "finish" in columns.chosen:
        return
    typical, fix = median(seconds), "name the finish with --column finish=COLUMN"
    if median(seconds / last_split_s) < 0.6 or (
        typical < _SHORTEST_MEDIAN_S and "unit" not in columns.chosen
    ):
        raise InputError(f"column {name!r} is too short for a finish (about {format_time(typical)}): {fix}")
    for column in columns.find("start"):
        start = read_durations(column).clock
        if median(start) > 5 * 3600 and median(seconds - start) > 0 and not (seconds < start).any():
            raise InputError(f"column {name!r} may be the time of day, as {column.name!r} is: {fix}")


def _merge(candidates: list[_Candidate], columns: Columns) -> np.ndarray:
    best, *others = candidates
    seconds = best.seconds
    columns.take("finish", f"{best.name} ({best.form})")
    for other in others:
        ratio = median(other.seconds / best.seconds)
        unlike = ratio < 0.7 or ratio > 1.4
        rivals = other.rank == best.rank and median(abs(other.seconds - best.seconds)) > 1
        if rivals or (unlike and best.rank > 0 and other.rank < 4):
            raise InputError(
                f"columns {best.name!r} and {other.name!r} differ, and either may be the finish time: "
                "choose with --column finish=COLUMN"
            )
        gaps = np.isnan(seconds) & np.isfinite(other.seconds)
        if gaps.any() and not unlike:
            seconds = np.where(gaps, other.seconds, seconds)
            columns.take("finish", f"{other.name} ({other.form}) in {gaps.sum():,} rows")
    return seconds
