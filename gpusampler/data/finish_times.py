"""Which column is the finish time, and in which unit."""

import re
from dataclasses import dataclass

import numpy as np

from gpusampler.core.errors import InputError
from gpusampler.data.cells import median
from gpusampler.data.checkpoints import checkpoint_km
from gpusampler.data.cross_checks import Finish, refuse_disagreement
from gpusampler.data.headers import (
    Columns,
    choice,
    finish_rank,
    may_name_a_pace,
    named_unit,
    names_a_duration,
)
from gpusampler.data.output import format_time
from gpusampler.data.times import UNIT_SECONDS, Durations, nearest_unit, read_durations

_SHORTEST_MEDIAN_S = 12 * 60  # under the 5 km record, and over nearly every field's pace per mile
_EARLIEST_TIME_OF_DAY_S = 8 * 3600  # at which half of a field has finished
_OTHER_LEG = re.compile(r"swim|schwimm|\bbike|bike_?time", re.IGNORECASE)
_RUN_LEG = re.compile("run(?!ner)|lauf|course", re.IGNORECASE)
# The typical bare number that only one unit explains, for races from 5 km.
_UNIT_RANGES = {
    "days": (0.009, 0.3),
    "hours": (1.0, 4.9),  # above that lie the usual paces, in minutes a km or a mile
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


def read_finish(columns: Columns, last_split_s: np.ndarray, last_split_km: float) -> np.ndarray:
    """Seconds from the best column, and from the next best where that is empty.

    `last_split_s` is each runner's time at the furthest checkpoint, or NaN.
    """
    found = []
    is_multisport = "finish" not in columns.chosen and any(map(_OTHER_LEG.search, columns.table.header))
    for position in columns.positions("finish"):
        column, header = columns.table.column(position), columns.table.header[position]
        if is_multisport and _RUN_LEG.search(header):
            continue
        times = read_durations(column)
        is_pace = may_name_a_pace(header) and len(columns.positions("finish")) > 1 and _is_pace(times)
        if times.count and ("finish" in columns.chosen or not (is_pace or _is_ranking(times))):
            found.append((times.is_clock or names_a_duration(header), str(column.name), header, times))
    candidates: list[_Candidate] = []
    doubts, witness = [], None
    for is_time, name, header, times in sorted(found, key=lambda item: not item[0]):
        rank = finish_rank(header) or 0
        if rank == 4 and not (times.is_clock or checkpoint_km(header) or "finish" in columns.chosen):
            continue  # "Overall" is a place, unless it shows a time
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
            if may_name_a_pace(header) and _is_pace(times) and not {"finish", "unit"} & columns.chosen.keys():
                raise InputError(
                    f"column {name!r} may be a pace: name the finish with {choice(finish='COLUMN')}"
                )
            candidates.append(_Candidate(rank, name, form, seconds))
            if is_time and median(seconds) < _EARLIEST_TIME_OF_DAY_S:
                witness = seconds
        except InputError as doubt:
            doubts.append((rank, doubt))
    candidates.sort(key=lambda candidate: (candidate.rank, candidate.form in UNIT_SECONDS))
    for rank, reason in doubts:
        if not candidates or rank == 0 < candidates[0].rank:
            raise reason
    if not candidates:
        return np.full(columns.rows, np.nan)
    best = candidates[0]
    if "finish" not in columns.chosen:
        has_unit = best.form not in UNIT_SECONDS or bool(named_unit(best.name)) or "unit" in columns.chosen
        refuse_disagreement(columns, Finish(best.name, best.seconds, has_unit), last_split_s, last_split_km)
    return _merge(candidates, columns)


def _is_pace(times: Durations) -> bool:
    typical = median(times.clock) if times.is_clock else 60 * median(times.numbers)
    return typical < _SHORTEST_MEDIAN_S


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
        f"give {choice(unit='seconds')} (or minutes, hours or days), or another {choice(finish='COLUMN')}"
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
                f"spreadsheet took for hours: give {choice(unit='minutes')} if so, "
                f"or else {choice(unit='hours')}"
            )
    if times.two_parts.sum() > times.count / 2:
        if unit == "hours":
            return "h:mm", np.where(times.two_parts, 60 * seconds, seconds)
        if unit != "minutes" and median(seconds) < _SHORTEST_MEDIAN_S:
            raise InputError(
                f"column {name!r} may hold h:mm, mm:ss or a pace: "
                f"give {choice(unit='hours')} or {choice(unit='minutes')}, "
                f"or another {choice(finish='COLUMN')}"
            )
        return "mm:ss", seconds
    return "h:mm:ss", seconds


def _refuse_other_times(seconds: np.ndarray, name: str, columns: Columns, last_split_s: np.ndarray) -> None:
    """Paces and times of day can hide under a finish time's name."""
    if "finish" in columns.chosen:
        return
    typical, fix = median(seconds), f"name the finish with {choice(finish='COLUMN')}"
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
        is_total = (
            other.rank == 4 and ratio > 1.4 and not checkpoint_km(other.name)
        )  # and the best is one leg
        if rivals or is_total or (unlike and best.rank > 0 and other.rank < 4):
            raise InputError(
                f"columns {best.name!r} and {other.name!r} differ, and either may be the finish time: "
                f"choose with {choice(finish='COLUMN')}"
            )
        gaps = np.isnan(seconds) & np.isfinite(other.seconds)
        # A column that shares no row with the best one has nothing to vouch for it but its form.
        is_clock = not {best.form, other.form} & UNIT_SECONDS.keys()
        if gaps.any() and not unlike and (np.isfinite(ratio) or is_clock or other.form == best.form):
            seconds = np.where(gaps, other.seconds, seconds)
            columns.take("finish", f"{other.name} ({other.form}) in {gaps.sum():,} rows")
    return seconds
