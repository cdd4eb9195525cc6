"""One person's GPS fixes, from tables or the formats of `gps_formats`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.cells import distinct_cells, fold, map_cells, plain_numbers, to_numbers
from gpusampler.data.gps_formats import format_of, read_format
from gpusampler.data.headers import Columns, name_key
from gpusampler.data.sources import Source, expand_sources, refuse_repeats
from gpusampler.data.tables import Table, read_table
from gpusampler.data.timestamps import is_wall_clock, read_timestamps

_UNIT = "(deg(rees)?|dd|e7|wgs84|[ne]|ns|ew)?"
_NAMES = {
    "lat": rf"(gps|position|location|decimal)?(lat|latitud[eo]?|latitudine|breite(ngrad)?){_UNIT}",
    "lon": rf"(gps|position|location|decimal)?(lon|lng|long|longitud[eo]?|longitudine|lange(ngrad)?){_UNIT}",
    "time": r"(gps|utc|local|unix|fix|location)?(time|timestamp|datetime|epoch|zeit|ts|tst)"
    r"(utc|local|iso|ms|s)?|(recorded|tracked|created)(at)?",
    "date": r"(gps|utc|local)?(date|day|datum)(utc|local)?",
    "user": r"(user|person|participant|subject|individual|respondent)(id|name|localidentifier)?|uid",
    "north_south": r"ns|lat(itude)?(ref|dir|direction|hem|hemisphere)",
    "east_west": r"ew|(lon|lng|long|longitude)(ref|dir|direction|hem|hemisphere)",
}
_SETTINGS = ("header", "sheet", "dates")
_SYNONYMS = {"latitude": "lat", "longitude": "lon"}
_LISTED = 8
_LATEST_S = 2.0**33  # the year 2242
WORST_ACCURACY_M = 200.0  # worse fixes come from masts, and a mast would pass for a place


@dataclass(frozen=True)
class Fixes:
    """The usable fixes in time order."""

    time_s: np.ndarray  # since 1970
    positions: np.ndarray  # (fixes, 2): latitude and longitude
    account: dict[str, Any]  # rows read, used and skipped, and notes
    users: dict[str, int]  # fixes by person, where the files name any


def read_fixes(
    sources: Source | Sequence[Source],
    columns: Mapping[str, str] | None = None,
    user: str | None = None,
    *,
    everyone: bool = False,
) -> Fixes:
    """All the files belong to one person, or `user` picks one by the user column, or `everyone` is kept."""
    chosen = _chosen(columns)
    items = expand_sources(sources)
    refuse_repeats(items)
    frames, notes = zip(*(_read_one(item, chosen) for item in items), strict=True)
    rows = pd.concat(frames, ignore_index=True)
    lat, lon = rows["lat"], rows["lon"]
    faults = {
        "another person": np.zeros(len(rows), bool) if everyone else _of_others(rows["user"], user),
        "more cells than the header": rows["overlong"],
        "no position": lat.isna()
        | lon.isna()
        | ((lat == 0) & (lon == 0)),  # loggers write 0, 0 without a fix
        "position out of range": (lat.abs() > 90) | (lon < -180) | (lon > 360),
        "no time": ~rows["time_s"].between(-_LATEST_S, _LATEST_S),
        f"accuracy worse than {WORST_ACCURACY_M:.0f} m": rows["accuracy_m"] > WORST_ACCURACY_M,
    }
    reason = np.select(list(faults.values()), np.arange(1, len(faults) + 1), 0)
    used, *counts = np.bincount(reason, minlength=len(faults) + 1).tolist()
    skipped = {name: count for name, count in zip(faults, counts, strict=True) if count}
    if skipped.get("position out of range", 0) > used:
        raise InputError(
            "most positions are not degrees of latitude and longitude: check their columns and unit"
        )
    if not used:
        reasons = ", ".join(f"{name} ({count:,})" for name, count in skipped.items())
        raise InputError(f"no usable fix: {reasons or 'there are no rows'}")
    kept = rows[reason == 0].sort_values("time_s", kind="stable")
    account = {"rows": len(rows), "used": used, "skipped": skipped, "notes": list(notes)}
    account["wall_clock"] = bool(kept["wall_clock"].all())
    users = {str(name): int(count) for name, count in kept["user"].value_counts().items() if name}
    return Fixes(kept["time_s"].to_numpy(), kept[["lat", "lon"]].to_numpy(), account, users)


def holds_fixes(source: Path | pd.DataFrame, columns: Mapping[str, Any] | None = None) -> bool:
    """Whether this is a GPS format that we read, or a table of positions that has no runners."""
    if isinstance(source, Path) and (known := format_of(source)):
        return known.advice is None
    try:
        chosen = _chosen(columns)
        table = _read_table(source, chosen)
    except InputError:
        return False
    has_runners = any(name_key(name) in ("sex", "gender", "age") for name in table.header)  # and home towns
    return not has_runners and all(field in chosen or _named(table, field) for field in ("lat", "lon"))


def _chosen(columns: Mapping[str, Any] | None) -> dict[str, str]:
    chosen = {_SYNONYMS.get(fold(field), fold(field)): str(name) for field, name in (columns or {}).items()}
    if unknown := sorted(chosen.keys() - {*_NAMES, *_SETTINGS}):
        raise InputError(
            f"{option('columns')} has no field {unknown[0]!r} for GPS: use {', '.join([*_NAMES, *_SETTINGS])}"
        )
    return chosen


def _of_others(users: pd.Series, wanted: str | None) -> np.ndarray:
    """Files without a user column count as the chosen person's. A blank among several people does not."""
    names = [name for name in users.dropna().unique() if name]
    listed = ", ".join(names[:_LISTED]) + (
        f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    )
    if wanted is None:
        if len(names) > 1:
            raise InputError(
                f"places are found for one person at a time, and there are {len(names):,} users ({listed}): "
                f"choose one with {option('options', {'user': 'NAME'})}, "
                f"or give {option('columns', {'user': ''})} if they are all one person"
            )
        return np.zeros(len(users), bool)
    found = [wanted] if wanted in names else [name for name in names if fold(name) == fold(wanted)]
    if not found:
        raise InputError(
            f"there is no user {wanted!r}: {f'there are {listed}' if names else 'no column names one'}"
        )
    return (users.notna() & ~users.isin(found)).to_numpy() & (len(names) > 1)


def _read_one(source: Path | pd.DataFrame, chosen: Mapping[str, str]) -> tuple[pd.DataFrame, str]:
    if isinstance(source, Path) and (known := format_of(source)):
        with _naming(source):
            fields = dict(read_format(source, known).items())
            if chosen.get("user") == "":
                fields.pop("user", None)
            return _fixes_of(fields, None).assign(overlong=False, wall_clock=False), f"{source}: {known.name}"
    table = _read_table(source, chosen)
    with _naming(table.name):
        fields = _find_columns(table, chosen)
        is_columbus = name_key(str(fields["lat"].name)) == "latitudens"  # loggers that write dates as yymmdd
        in_digits = "date" in fields and plain_numbers(fields["date"]) is not None
        fixes = _fixes_of(fields, chosen.get("dates", "year-first" if is_columbus and in_digits else None))
    note = "; ".join(f"{field} = {column.name}" for field, column in fields.items())
    fixes = fixes.assign(overlong=table.overlong, wall_clock=is_wall_clock(fields["time"]))
    return fixes, f"{table.name}: {note}"


@contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _read_table(source: Path | pd.DataFrame, chosen: Mapping[str, str]) -> Table:
    header = chosen.get("header", "").replace("none", "0")
    if header and not header.isdecimal():
        raise InputError(f"{option('columns', {'header': header})} must be a row number or none")
    if isinstance(source, pd.DataFrame):
        return read_table(source.reset_index() if any(source.index.names) else source, len)
    score = partial(_header_score, chosen=chosen)
    return read_table(source, score, header_row=int(header) if header else None, sheet=chosen.get("sheet"))


def _header_score(cells: list[str], chosen: Mapping[str, str]) -> int:
    keys, wanted = (
        set(map(name_key, cells)),
        {name_key(name) for name in chosen.values() if not name.isdecimal()},
    )
    known = sum(
        key in wanted or any(re.fullmatch(name, key) for name in _NAMES.values()) for key in keys - {""}
    )
    return known if known > 1 else 0


def _named(table: Table, field: str) -> list[pd.Series]:
    pattern = re.compile(_NAMES[field])
    return [table.column(at) for at, name in enumerate(table.header) if pattern.fullmatch(name_key(name))]


def _find_columns(table: Table, chosen: Mapping[str, str]) -> dict[str, pd.Series]:
    found: dict[str, pd.Series] = {}
    for field in _NAMES:
        candidates = Columns(table, chosen).find(field) if field in chosen else _named(table, field)
        if field in ("lat", "lon") and any(not other.equals(candidates[0]) for other in candidates[1:]):
            names = " and ".join(repr(column.name) for column in candidates)
            raise InputError(
                f"{names} may each hold {field}: choose with {option('columns', {field: 'COLUMN'})}"
            )
        if candidates:
            found[field] = candidates[0]
    if "time" not in found and "date" in found:
        found["time"] = found.pop("date")
    if lacking := [field for field in ("lat", "lon", "time") if field not in found]:
        where = (
            f"among {', '.join(table.frame.columns[:20])}" if table.has_header else "as there is no header"
        )
        raise InputError(
            f"no column was found for {' or '.join(lacking)} {where}: "
            f"give {option('columns', dict.fromkeys(lacking, 'COLUMN'))}"
        )
    return found


def _fixes_of(fields: Mapping[Any, pd.Series], date_order: str | None) -> pd.DataFrame:
    fixes = {
        "lat": _degrees(fields["lat"], fields.get("north_south")),
        "lon": _degrees(fields["lon"], fields.get("east_west")),
        "time_s": read_timestamps(fields["time"], fields.get("date"), date_order),
        "accuracy_m": to_numbers(fields["accuracy"]) if "accuracy" in fields else np.nan,
        "user": None,
    }
    if "user" in fields:
        codes, users = distinct_cells(fields["user"])  # as written: 007 is not 7, and NA may be initials
        fixes["user"] = np.array([normalize("NFKC", user).strip() for user in users.to_pylist()], object)[
            codes
        ]
    return pd.DataFrame(fixes)


def _degrees(column: pd.Series, hemispheres: pd.Series | None) -> np.ndarray:
    """Decimal degrees, perhaps written as 4.94° W, or as the integers of a column such as latitudeE7."""
    values = plain_numbers(column)
    if values is None:
        text = column.astype("string[pyarrow]").str.strip(" \0").str.upper()
        values = to_numbers(text.str.strip("NSEW° "))
        values = np.where(text.str.contains(r"^[SW]|\d°? ?[SW]$", na=False), -abs(values), values)
    if hemispheres is not None:
        values = np.where(
            map_cells(hemispheres, lambda side: side.startswith(("s", "w")), bool), -abs(values), values
        )
    return values / 1e7 if name_key(str(column.name)).endswith("e7") else values
