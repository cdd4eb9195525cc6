"""Split times, from one column a checkpoint or from one row a checkpoint."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.data.cells import fold, map_cells, median
from gpusampler.data.checkpoints import checkpoint_km, checkpoint_name
from gpusampler.data.distances import fastest_possible_s
from gpusampler.data.headers import Columns, choice, fields_named, finish_rank, may_name_a_pace, named_unit
from gpusampler.data.times import Durations, nearest_unit, read_durations

_TYPICAL_S_PER_KM = 380
_SLOWEST_S_PER_KM = 900


def read_splits(columns: Columns) -> dict[float, np.ndarray]:
    """Seconds by distance in km, in course order. A column without any time is no checkpoint."""
    header = columns.table.header
    named = [(checkpoint_km(header[position]), position) for position in columns.positions("checkpoint")]
    chosen = {km: columns.positions(field) for field in columns.chosen if (km := checkpoint_km(field))}
    spoken_for = {position for positions in chosen.values() for position in positions}
    spoken_for.update(columns.positions("finish"))
    found = [
        (km, position) for km, position in named if km and km not in chosen and position not in spoken_for
    ]
    found += [(km, position) for km, positions in chosen.items() for position in positions]
    limits.check_limit(len({km for km, _ in found}), limits.MAX_CHECKPOINTS, "checkpoints")

    times = [(km, at, read_durations(columns.table.column(at))) for km, at in sorted(found)]
    times = [
        (km, at, cells) for km, at, cells in times if cells.count and not _is_pace(header[at], km, cells)
    ]
    # Bare numbers share one unit, so that a column of wrong values does not get a unit of its own.
    votes = Counter(
        nearest_unit(cells, km * _TYPICAL_S_PER_KM) for km, _, cells in reversed(times) if not cells.is_clock
    )
    shared_unit = votes.most_common(1)[0][0] if votes else "seconds"
    splits, names = {}, []
    has_rivals = len({km for km, _, _ in times}) < len(times)
    for km, position, cells in sorted(times, key=_preference) if has_rivals else times:
        if km not in splits:
            splits[km] = cells.seconds(named_unit(header[position]) or shared_unit)
            if columns.chosen.get("unit") == "hours" and median(splits[km]) < 60 * km:
                splits[km] = np.where(cells.two_parts, 60 * splits[km], splits[km])
            names.append(columns.table.frame.columns[position])
    if names:
        columns.take("splits", ", ".join(names) + (f" ({shared_unit})" if votes else ""))
    return splits


def _is_pace(name: str, km: float, cells: Durations) -> bool:
    return may_name_a_pace(name) and not median(cells.clock) > fastest_possible_s(km)


def _preference(split: tuple[float, int, Durations]) -> tuple[float, bool, float]:
    """Of several columns for one mat: the time since the start, not a place, a lap or the time of day."""
    km, _, cells = split
    typical = median(cells.clock)
    return km, not cells.is_clock, -typical if typical < _SLOWEST_S_PER_KM * km else 0.0


def widen(columns: Columns) -> tuple[Columns, np.ndarray]:
    """Where each row is one split, gather a runner's times in their first row. Also flags the other rows."""
    candidates = columns.find("split")
    if (distances := columns.find("distance")) and "split" not in columns.chosen and _bibs_repeat(columns):
        candidates += distances
    for column in candidates:
        unit = re.search("(km|mi|miles?)\\W*$", fold(str(column.name)))
        km = map_cells(column, partial(_distance, unit=unit[1] if unit else ""), float)
        if np.isfinite(km).any() and (~np.isnan(km)).sum() > column.notna().sum() / 2:
            return _pivot(columns, km, str(column.name))
    return columns, np.zeros(columns.rows, bool)


def _bibs_repeat(columns: Columns) -> bool:
    """Whether a race has three rows or more for each bib, so that its distances are mats and not events."""
    bibs = columns.find("bib")[:1]
    keys = pd.DataFrame(dict(enumerate(bibs + columns.find("race") + columns.find("year"))))
    return bool(bibs) and bibs[0].nunique() > 1 and 3 * len(keys.drop_duplicates()) < columns.rows


def _distance(label: str, unit: str) -> float:
    """In km; infinite for the finish. `unit` is that of a bare number."""
    if re.fullmatch(r"[\d.,]+", label):
        label += unit
    if re.fullmatch(r"(finish|ziel|end|arrivee|meta)\w*( \w+)?", label) or finish_rank(label) is not None:
        return np.inf
    return checkpoint_km(label) or np.nan


def _pivot(columns: Columns, km: np.ndarray, split_name: str) -> tuple[Columns, np.ndarray]:
    table = columns.table
    keys = (
        columns.find("runner") if "runner" in columns.chosen else columns.find("bib") + columns.find("runner")
    )
    sources = sorted(columns.positions("finish"), key=lambda at: finish_rank(table.header[at]) or 0)
    if not keys or not sources:
        raise InputError(
            f"each row is one split (column {split_name!r}): "
            f"give {choice(runner='COLUMN')} for who it belongs to, "
            f"and {choice(finish='COLUMN')} for its time"
        )
    keys_and_race = keys + columns.find("race") + columns.find("year")
    parts = pd.DataFrame({index: pd.factorize(key)[0] for index, key in enumerate(keys_and_race)})
    runner = parts.groupby(list(parts.columns), sort=False).ngroup().to_numpy()
    first_row = np.unique(runner, return_index=True)[1][runner]
    distances = np.unique(km[np.isfinite(km)])
    limits.check_limit(len(distances), limits.MAX_CHECKPOINTS, "checkpoints")

    time = table.column(sources[0])
    frame, header, chosen = table.frame.copy(deep=False), list(table.header), dict(columns.chosen)
    if "distance" in fields_named(split_name):
        chosen["distance"] = ""
    for distance in [*distances, np.inf]:
        rows = np.flatnonzero(km == distance)
        if len(np.unique(runner[rows])) < len(rows):
            raise InputError(
                f"each row is one split, but column {keys[0].name!r} does not tell the runners apart: "
                f"give {choice(runner='COLUMN')}"
            )
        origin = np.full(columns.rows, -1)
        origin[first_row[rows]] = rows
        field = "finish" if np.isinf(distance) else checkpoint_name(distance)
        chosen[field] = f"{time.name} at {field}"
        frame[chosen[field]] = time.array.take(origin, allow_fill=True)
        header.append(table.header[sources[0]])
    wide = Columns(replace(table, frame=frame, header=header), chosen, columns.categories)
    wide.take("runner", f"{keys[0].name} (one row for each {split_name})")
    return wide, first_row != np.arange(columns.rows)
