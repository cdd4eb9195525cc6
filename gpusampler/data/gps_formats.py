"""The GPS formats that are not tables. Each reader gives `lat`, `lon` and `time`, and may give more."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data import formats

VISIT_STEP_S = 240.0  # a visit's made-up fixes are closer than the shortest stay, of five minutes

_FIX = ["lat", "lon", "time"]
_Fix = tuple[Any, Any, Any, Any]  # latitude, longitude, time and accuracy in metres
_Visit = tuple[float, float, float, float]  # latitude, longitude, start and end


def format_of(path: Path) -> formats.Format | None:
    """None for a table, and for a file whose fault the reader of tables will name."""
    try:
        return formats.recognise(_read(path, formats.HEAD_BYTES)) if path.is_file() else None
    except (OSError, EOFError, zlib.error):
        return None


def read_format(path: Path, known: formats.Format) -> pd.DataFrame:
    if known.advice:
        raise InputError(f"this is {known.name}, which is not read: {known.advice}")
    try:
        return _READERS[known](_read(path).removeprefix(b"\xef\xbb\xbf").lstrip(), path).reset_index(
            drop=True
        )
    except (
        OSError,
        EOFError,
        zlib.error,
        SyntaxError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(f"cannot be read as {known.name}: it is damaged or cut off ({error})") from error


def _read(path: Path, size: int = -1) -> bytes:
    with path.open("rb") as raw:
        return (gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw).read(size)


def _gpx(data: bytes, path: Path) -> pd.DataFrame:
    """The track points, or failing those the route points and waypoints."""
    points: dict[str, list[tuple[str | None, ...]]] = {"trkpt": [], "rtept": [], "wpt": []}
    for _, element in ElementTree.iterparse(io.BytesIO(data)):
        if (kind := element.tag.rpartition("}")[2]) in points:
            points[kind].append((element.get("lat"), element.get("lon"), element.findtext("{*}time")))
            element.clear()
    return pd.DataFrame(points["trkpt"] or points["rtept"] + points["wpt"], columns=_FIX)


def _geolife(data: bytes, path: Path) -> pd.DataFrame:
    """Six lines of preamble, then a fix a line. A person's files lie in the folder PERSON/Trajectory."""
    names = ["lat", "lon", "zero", "feet", "days", "date", "time"]
    fixes = pd.read_csv(io.BytesIO(data), skiprows=6, names=names, encoding="latin-1")
    folder = path.absolute().parent
    fixes = fixes[[*_FIX, "date"]]
    return fixes.assign(user=folder.parent.name) if folder.name == "Trajectory" else fixes


def _owntracks(data: bytes, path: Path) -> pd.DataFrame:
    """A line holds the time of arrival, a topic and a JSON message, of which only some are fixes."""
    messages = (json.loads(line.split(b"\t", 2)[-1]) for line in data.splitlines() if line.strip())
    fixes = pd.DataFrame(messages, columns=["_type", "lat", "lon", "tst", "acc"])
    return fixes[fixes.pop("_type") == "location"].set_axis([*_FIX, "accuracy"], axis=1)


def _google_records(data: bytes, path: Path) -> pd.DataFrame:
    def shrink(record: dict[str, Any]) -> Any:
        """Years of records, with their Wi-Fi scans, would not fit in memory as dictionaries."""
        if "locations" in record:
            return record["locations"]
        return (
            *_from_e7(record),
            record.get("timestamp") or record.get("timestampMs"),
            record.get("accuracy"),
        )

    return pd.DataFrame(json.loads(data, object_hook=shrink), columns=[*_FIX, "accuracy"])


def _google_timeline(data: bytes, path: Path) -> pd.DataFrame:
    """Google keeps few fixes of a visit, so its own position stands for them from its start to its end."""
    export = json.loads(data)
    if isinstance(export, list):  # from an iPhone
        export = {"semanticSegments": export}
    measured = pd.DataFrame(_timeline_fixes(export), columns=[*_FIX, "accuracy"], dtype=float)
    visits = np.array(list(_timeline_visits(export))).reshape(-1, 4)
    lat, lon, start, end = visits[np.argsort(visits[:, 2])].T
    visit_ends = np.r_[-np.inf, np.maximum.accumulate(end)]
    times = measured["time"].to_numpy()
    outside = times > visit_ends[np.searchsorted(start, times, side="right")]
    counts = 1 + np.ceil((end - start).clip(0) / VISIT_STEP_S).astype(int)
    visit = np.repeat(np.arange(len(visits)), counts)
    step = np.arange(len(visit)) - (counts.cumsum() - counts)[visit]
    times = np.minimum(start[visit] + VISIT_STEP_S * step, end[visit])
    return pd.concat([measured[outside], pd.DataFrame({"lat": lat[visit], "lon": lon[visit], "time": times})])


def _timeline_fixes(export: dict[str, Any]) -> Iterator[_Fix]:
    for segment in export.get("semanticSegments", ()):
        for point in segment.get("timelinePath", ()):
            offset_s = 60 * float(point.get("durationMinutesOffsetFromStartTime", 0))
            time_s = _seconds(point.get("time") or segment["startTime"]) + offset_s
            yield *_from_text(point.get("point")), time_s, np.nan
    for signal in export.get("rawSignals", ()):
        if fix := signal.get("position"):
            yield *_from_text(fix.get("LatLng")), _seconds(fix["timestamp"]), fix.get("accuracyMeters")


def _timeline_visits(export: dict[str, Any]) -> Iterator[_Visit]:
    for segment in export.get("semanticSegments", ()):
        visit = segment.get("visit", {})
        place = visit.get("topCandidate", {}).get("placeLocation")
        if place and not int(visit.get("hierarchyLevel", 0)):  # a higher level repeats a visit, as its shop
            position = _from_text(place.get("latLng") if isinstance(place, dict) else place)
            yield *position, _seconds(segment["startTime"]), _seconds(segment["endTime"])
    for item in export.get("timelineObjects", ()):  # Takeout's monthly files, until 2024
        if visit := item.get("placeVisit"):
            span = {name.removesuffix("Ms"): time for name, time in visit["duration"].items()}
            start, end = _seconds(span["startTimestamp"]), _seconds(span["endTimestamp"])
            yield *_from_e7(visit.get("location", {})), start, end


def _from_e7(record: dict[str, Any]) -> tuple[float, float]:
    """Some exports wrote south and west as unsigned 32-bit integers."""
    lat, lon = record.get("latitudeE7", np.nan), record.get("longitudeE7", np.nan)
    return (lat - 2**32 * (lat >= 2**31)) / 1e7, (lon - 2**32 * (lon >= 2**31)) / 1e7


def _from_text(point: str | None) -> tuple[float, float]:
    """From `46.11°, 7.21°` or `geo:46.11,7.21`."""
    lat, lon = re.findall(r"-?[\d.]+(?:[eE]-?\d+)?", point) if point else (np.nan, np.nan)
    return float(lat), float(lon)


def _seconds(time: str) -> float:
    return int(time) / 1000 if time.isdecimal() else datetime.fromisoformat(time).timestamp()


_READERS = {
    formats.GPX: _gpx,
    formats.GEOLIFE: _geolife,
    formats.OWNTRACKS: _owntracks,
    formats.GOOGLE_RECORDS: _google_records,
    formats.GOOGLE_TIMELINE: _google_timeline,
}
