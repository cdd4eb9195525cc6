"""One person's GPS fixes, from tables or GPX."""

import gzip
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.cells import distinct_text, fold, to_numbers
from gpusampler.data.headers import Columns, name_key
from gpusampler.data.sources import Source, expand_sources, refuse_repeats
from gpusampler.data.tables import Table, read_table
from gpusampler.data.timestamps import read_timestamps

_UNIT = "(deg(rees)?|dd|e7|wgs84|[ne])?"
_NAMES = {
    "lat": rf"(gps|position|location|decimal)?(lat|latitud[eo]?|latitudine|breite(ngrad)?){_UNIT}",
    "lon": rf"(gps|position|location|decimal)?(lon|lng|long|longitud[eo]?|longitudine|lange(ngrad)?){_UNIT}",
    "time": r"(gps|utc|local|unix|fix|location)?(time|timestamp|datetime|epoch|zeit|ts|tst)"
    r"(utc|local|iso|ms|s)?|(recorded|tracked|created)(at)?",
    "date": r"(gps|utc|local)?(date|day|datum)(utc|local)?",
    "user": r"(user|person|participant|subject|individual|respondent)(id|name|localidentifier)?|uid",
}
_SETTINGS = ("header", "sheet", "dates")
_SYNONYMS = {"latitude": "lat", "longitude": "lon"}
_LISTED = 8


@dataclass(frozen=True)
class Fixes:
    """The usable fixes in time order."""

    time_s: np.ndarray  # since 1970
    positions: np.ndarray  # (fixes, 2): latitude and longitude
    account: dict[str, Any]  # rows read, used and skipped, and notes


def read_fixes(
    sources: Source | Sequence[Source], columns: Mapping[str, str] | None = None, user: str | None = None
) -> Fixes:
    """All the files belong to one person, or `user` picks one by the user column."""
    chosen = {_SYNONYMS.get(fold(field), fold(field)): str(name) for field, name in (columns or {}).items()}
    if unknown := sorted(chosen.keys() - {*_NAMES, *_SETTINGS}):
        raise InputError(
            f"--column has no field {unknown[0]!r} for GPS: use {', '.join([*_NAMES, *_SETTINGS])}"
        )
    items = expand_sources(sources)
    refuse_repeats(items)
    frames, notes = zip(*(_read_one(item, chosen) for item in items), strict=True)
    rows = pd.concat(frames, ignore_index=True)
    lat, lon = rows["lat"], rows["lon"]
    faults = {
        "another person": _of_others(rows["user"], user),
        "more cells than the header": rows["overlong"],
        "no position": lat.isna()
        | lon.isna()
        | ((lat == 0) & (lon == 0)),  # loggers write 0, 0 without a fix
        "position out of range": (lat.abs() > 90) | (lon < -180) | (lon > 360),
        "no time": rows["time_s"].isna(),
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
    return Fixes(kept["time_s"].to_numpy(), kept[["lat", "lon"]].to_numpy(), account)


def _of_others(users: pd.Series, wanted: str | None) -> np.ndarray:
    """Files without a user column count as the chosen person's."""
    names = [name for name in users.unique() if name]
    listed = ", ".join(names[:_LISTED]) + (
        f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    )
    if wanted is None:
        if len(names) > 1:
            raise InputError(
                f"places are found for one person at a time, and there are {len(names):,} users ({listed}): "
                "choose one with --option user=NAME, or give --column user= if they are all one person"
            )
        return np.zeros(len(users), bool)
    found = [wanted] if wanted in names else [name for name in names if fold(name) == fold(wanted)]
    if not found:
        raise InputError(
            f"there is no user {wanted!r}: {f'there are {listed}' if names else 'no column names one'}"
        )
    return ~users.isin([*found, ""]).to_numpy()


def _read_one(source: Path | pd.DataFrame, chosen: Mapping[str, str]) -> tuple[pd.DataFrame, str]:
    header = chosen.get("header", "").replace("none", "0")
    if header and not header.isdecimal():
        raise InputError(f"--column header= takes a row number or none, not {header!r}")
    if isinstance(source, pd.DataFrame):
        table = read_table(source.reset_index() if any(source.index.names) else source, len)
    elif ".gpx" in (suffix.lower() for suffix in source.suffixes):
        table, chosen = replace(read_table(_read_gpx(source), len), name=str(source)), {}
    else:
        score = partial(_header_score, chosen=chosen)
        table = read_table(
            source, score, header_row=int(header) if header else None, sheet=chosen.get("sheet")
        )
    try:
        return _fixes_of(table, chosen)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None


def _header_score(cells: list[str], chosen: Mapping[str, str]) -> int:
    keys, wanted = (
        set(map(name_key, cells)),
        {name_key(name) for name in chosen.values() if not name.isdecimal()},
    )
    known = sum(
        key in wanted or any(re.fullmatch(name, key) for name in _NAMES.values()) for key in keys - {""}
    )
    return known if known > 1 else 0


def _fixes_of(table: Table, chosen: Mapping[str, str]) -> tuple[pd.DataFrame, str]:
    found: dict[str, pd.Series] = {}
    for field, pattern in _NAMES.items():
        named = [
            table.column(at) for at, name in enumerate(table.header) if re.fullmatch(pattern, name_key(name))
        ]
        candidates = Columns(table, chosen).find(field) if field in chosen else named
        if field in ("lat", "lon") and any(not other.equals(candidates[0]) for other in candidates[1:]):
            names = " and ".join(repr(column.name) for column in candidates)
            raise InputError(f"{names} may each hold {field}: choose with --column {field}=COLUMN")
        if candidates:
            found[field] = candidates[0]
    if "time" not in found and "date" in found:
        found["time"] = found.pop("date")
    if lacking := [field for field in ("lat", "lon", "time") if field not in found]:
        options = " ".join(f"--column {field}=COLUMN" for field in lacking)
        where = (
            f"among {', '.join(table.frame.columns[:20])}" if table.has_header else "as there is no header"
        )
        raise InputError(f"no column was found for {' or '.join(lacking)} {where}: give {options}")
    codes, users = distinct_text(found.get("user", pd.Series("", table.frame.index)))
    fixes = {
        "lat": _degrees(found["lat"]),
        "lon": _degrees(found["lon"]),
        "time_s": read_timestamps(found["time"], found.get("date"), chosen.get("dates")),
        "user": np.array([normalize("NFKC", user).strip() for user in users], object)[codes],
        "overlong": table.overlong,
    }
    return pd.DataFrame(fixes), f"{table.name}: " + "; ".join(f"{f} = {c.name}" for f, c in found.items())


def _degrees(column: pd.Series) -> np.ndarray:
    """Decimal degrees, perhaps written as 4.94° W, or as the integers of a column such as latitudeE7."""
    if column.dtype.kind in "iuf":
        values = to_numbers(column)
    else:
        text = column.astype("string[pyarrow]").str.strip()
        signs = np.where(text.str.contains(r"^[SW]|\d°? ?[SW]$", na=False), -1, 1)
        values = signs * to_numbers(text.str.strip("NSEW° "))
    return values / 1e7 if name_key(str(column.name)).endswith("e7") else values


def _read_gpx(path: Path) -> pd.DataFrame:
    """The track points, or failing those the route points and waypoints."""
    points: dict[str, list[tuple[str | None, ...]]] = {"trkpt": [], "rtept": [], "wpt": []}
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            for _, element in ElementTree.iterparse(stream):
                if (kind := element.tag.rpartition("}")[2]) in points:
                    points[kind].append((element.get("lat"), element.get("lon"), element.findtext("{*}time")))
                    element.clear()
    except (ElementTree.ParseError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as GPX: {error}") from error
    return pd.DataFrame(points["trkpt"] or points["rtept"] + points["wpt"], columns=["lat", "lon", "time"])
