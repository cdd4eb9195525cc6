"""The known formats that are not tables, told by how a file starts. None is ever parsed as CSV."""

import re
from typing import NamedTuple

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option

HEAD_BYTES = 1 << 16


class Format(NamedTuple):
    name: str
    start: bytes  # a pattern, matched after any byte-order mark and white space
    advice: str | None = None  # what to do instead; None for the GPS formats that `gps_formats` reads


def _xml(root: str) -> bytes:
    return rb"(?><[?].*?>\s*|<!--.*?-->\s*|<!DOCTYPE.*?>\s*)*<(\w+:)?" + root.encode() + rb"\b"


GPX = Format("GPX", _xml("gpx"))
GEOLIFE = Format("a GeoLife trajectory", rb"Geolife trajectory")
OWNTRACKS = Format("an OwnTracks log", rb'\d{4}-\S+\t[^\t\n]*\t\{[^\n]*"_type"')
GOOGLE_RECORDS = Format("Google's location records", rb'\{\s*"locations"\s*:\s*\[(\s*\]|.*"latitudeE7")')
GOOGLE_TIMELINE = Format(
    "a Google Timeline", rb'\{\s*"(semanticSegments|rawSignals|timelineObjects)"|\[\s*\{.*"geo:-?\d'
)

_AS_GPX = "export the track as GPX, or convert it with GPSBabel"
FORMATS = (
    GPX,
    GEOLIFE,
    OWNTRACKS,
    GOOGLE_RECORDS,
    GOOGLE_TIMELINE,
    Format("KML", _xml("kml"), _AS_GPX),
    Format("KMZ", rb"PK\x03\x04.{26}[^\0]{0,100}\.kml", _AS_GPX),
    Format("a TCX activity", _xml("TrainingCenterDatabase"), _AS_GPX),
    Format("a FIT activity", rb".{6,8}\.FIT", _AS_GPX),
    Format("an NMEA log", rb"([^\n]*\n)?\$[A-Z]{4,8},[^\n]*\*[0-9A-Fa-f]{2}\s", _AS_GPX),
    Format("an IGC flight log", rb"A[A-Z]{3}[^\n]*\nH[FO]", _AS_GPX),
    Format("an OziExplorer file", rb"OziExplorer ", _AS_GPX),
    Format(
        "GeoJSON", rb'\{.*"type"\s*:\s*"Feature(Collection)?"', "export GPX, or a CSV of time, lat and lon"
    ),
    Format("Google's Timeline edits", rb'\{\s*"timelineEdits"', "export the Timeline itself, on the phone"),
)


def recognise(data: bytes) -> Format | None:
    head = data[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        head = head.decode("utf-16", "ignore").encode().lstrip()
    return next((known for known in FORMATS if re.match(known.start, head, re.DOTALL)), None)


def refuse_known_format(data: bytes) -> None:
    if known := recognise(data):
        advice = known.advice or f"it holds GPS fixes, which {option('model', 'places')} fits"
        raise InputError(f"this is {known.name}, not a table: {advice}")
