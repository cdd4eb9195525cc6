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
_EXPORT, _UNPACK = "export the results as CSV or Excel", "unpack it first"
_NEITHER_GPS_NOR_TABLE = (
    Format("a trace or another HDF5 file", rb"\x89HDF\r\n\x1a\n", "give the results file"),
    Format("a PDF", rb"%PDF", "ask the timer for CSV or Excel, or save the results page as HTML"),
    Format("an RTF document", rb"\{\\rtf", "save it as plain text"),
    Format(
        "a Word document",
        rb"PK\x03\x04.*word/(document|_rels)",
        "paste its table into a spreadsheet, and save that",
    ),
    Format("an OpenDocument text", rb"PK\x03\x04.*opendocument\.text", "paste its table into a spreadsheet"),
    Format("an Apple Numbers or Pages file", rb"PK\x03\x04.*Index/\w+\.iwa", _EXPORT),
    Format(
        "an image or a video", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyp", _EXPORT
    ),
    Format("an SQLite database", rb"SQLite format 3", _EXPORT),
    Format("an Access database", rb"\0\x01\0\0Standard (Jet|ACE)", _EXPORT),
    Format("an Arrow or Feather file", rb"ARROW1|FEA1", "save it as Parquet or CSV"),
    Format("a Python pickle", rb"\x80[\x02-\x05]", "save it as Parquet or CSV"),
    Format("a NumPy array", rb"\x93NUMPY", "save it as CSV, with a header"),
    Format("an R data file", rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]", "save it with write.csv"),
    Format("a Stata file", rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0", _EXPORT),
    Format("an SPSS file", rb"\$FL[23]@", _EXPORT),
    Format("a SAS file", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", _EXPORT),
    Format("a MATLAB file", rb"MATLAB \d", _EXPORT),
    Format("a bzip2 archive", rb"BZh[1-9]1AY", _UNPACK),
    Format("an xz archive", rb"\xfd7zXZ\0", _UNPACK),
    Format("a Zstandard archive", rb"\x28\xb5\x2f\xfd", _UNPACK),
    Format("a 7-Zip archive", rb"7z\xbc\xaf", _UNPACK),
    Format("a RAR archive", rb"Rar!\x1a", _UNPACK),
    Format("a tar archive", rb".{257}ustar[\0 ]", _UNPACK),
    Format(
        "a web archive (MHTML or Safari)", rb"bplist00|From: <Saved by|MIME-Version:", "save the page as HTML"
    ),
    Format("a Git LFS pointer", rb"version https://git-lfs", "fetch the file with git lfs pull"),
    Format("an Excel 2003 XML workbook", _xml("Workbook"), "save it as .xlsx or CSV"),
)
_MARKUP = re.compile(r"\s*<[?!a-zA-Z][^<>]*>(?![,;\t])")
_HTML = re.compile(r"<(!doctype html|html|head|body|meta|table|div|pre|h[1-6]|p|t[rd])[\s>]", re.IGNORECASE)
_JSON = re.compile(r"\s*(?:(?:```|//).*\n\s*)?(\{\s*[\"}]|\[\s*[\[{\]])")


def recognise(data: bytes, among: tuple[Format, ...] = FORMATS) -> Format | None:
    head = data[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        head = head.decode("utf-16", "ignore").encode().lstrip()
    return next((known for known in among if re.match(known.start, head, re.DOTALL)), None)


def refuse_known_format(data: bytes) -> None:
    if known := recognise(data, FORMATS + _NEITHER_GPS_NOR_TABLE):
        advice = known.advice or f"it holds GPS fixes, which {option('model', 'places')} fits"
        raise InputError(f"this is {known.name}, not a table: {advice}")


def text_format(text: str) -> str:
    """One of "json", "html" and "plain". Other markup, and bytes that are no text, are refused."""
    head = text[:HEAD_BYTES]
    if _MARKUP.match(head):
        if not _HTML.search(head):
            raise InputError(f"this is XML, not a table: {_EXPORT}")
        return "html"
    if sum(letter < "\t" for letter in head[:1000].replace("\0", "")) > 3:
        raise InputError("this is not CSV, TSV, text, JSON, HTML, Parquet or Excel")
    return "json" if _JSON.match(head) else "plain"
