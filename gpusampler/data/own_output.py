"""Telling our own output from users' files, by content. A new table needs one line in `_TABLES`."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpusampler.data.encoders import AUTHOR


class Kind(NamedTuple):
    name: str
    has_runners: bool = False  # it may be the only copy of some results, so only its own kind replaces it


_FIGURES = Kind("figures")
# How each table's header ends. A column that a user has added after those makes the file theirs.
_TABLES = {
    "percentile,.*,graded_s,.*,relative_to,flag,reason": Kind("graded results", True),
    "predicted_s,.*,forecast_from,forecast_note": Kind("runners' forecasts", True),
    "graded_rank,tied,too_close": Kind("winners", True),
    "pattern,pattern_name,pattern_chance": Kind("runners' patterns", True),
    "centile,centile_low,centile_high,z_score,z_low,z_high,flag,reason": Kind("centiles of rows", True),
    "centile,.+,low,high(,course)?": _FIGURES,
    "percentile,.*,graded_s,.*,relative_to,flag": _FIGURES,
    "(shift|shift_min|gap_min|peak_age),low,high(,scale,scale_low,scale_high)?(,course)?": _FIGURES,
    "cluster,mean_s,(low_s,high_s(,course)?|.*,weight_low,weight_high)": _FIGURES,
    "time_s,density,low,high,observed(,course)?": _FIGURES,
    "runners,top_1,top_10,top_50": _FIGURES,
    "share,share_low,share_high,admitted,race(,flag)?": _FIGURES,
    "relative_speed,(low,high,extra_s,hard|pace_s_per_km,elapsed_s,elapsed_time)": _FIGURES,
    "elapsed_time,(to_mi,pace_s_per_mi,pace_per_mi|pace_per_km),share_at_finish": _FIGURES,
    "runners,pattern,name,share,low,high": _FIGURES,
    "bearing_deg,minutes,visits,longest_min": _FIGURES,
    "status,converged,.*,device,action,trace,error": _FIGURES,
    "race,slower_min,low,high": _FIGURES,
    "from_s,to_s,expected,low,high": _FIGURES,
    "simulated": Kind("a simulated field", True),
    "row,(.*,)?log_density,reason": _FIGURES,
    "mean_log_density,difference,standard_error": _FIGURES,
}
_PAGE = re.compile(
    rb'\s*<!doctype html>.*(<meta name="generator" content="|<footer[^>]*>Made by )gpusampler', re.DOTALL
)
_GEOJSON = re.compile(rb'\{\n "type": "FeatureCollection",\n "converged": ')
_PICTURE = re.compile(
    rb"\x89PNG.{,200}tEXtSoftware\0gpusampler|<\?xml.{,1500}<cc:Agent>\s*<dc:title>gpusampler<", re.DOTALL
)
_HEAD_BYTES = 1 << 24  # more than any page or header of ours


def kind_of_table(columns: Sequence[str]) -> Kind | None:
    header = ",".join(columns).removesuffix(",fit_converged")
    return next((kind for end, kind in _TABLES.items() if re.search(f"(^|,){end}$", header)), None)


def kind_of_file(path: Path) -> Kind | None:
    """None unless we wrote it, and no other program has saved it since, as far as its content shows."""
    try:
        with path.open("rb") as raw:
            head = (gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw).read(
                _HEAD_BYTES
            )
        if head.startswith(b"PK\x03\x04"):
            return kind_of_table(_workbook_header(path))
        if head.startswith(b"PAR1"):
            from pyarrow.parquet import read_schema

            return kind_of_table(read_schema(path).names)
        if _PAGE.match(head) or _GEOJSON.match(head) or _PICTURE.match(head):
            return _FIGURES
        lines = io.TextIOWrapper(io.BytesIO(head), "utf-8", newline="")
        saved_by_a_spreadsheet = head.startswith(b"\xef\xbb\xbf") or head.endswith(b"\r\n")
        return None if saved_by_a_spreadsheet else kind_of_table(next(csv.reader(lines), []))
    except (OSError, EOFError, ValueError, KeyError, csv.Error, zlib.error, zipfile.BadZipFile):
        return None


def _workbook_header(path: Path) -> list[str]:
    """Spreadsheets change the last editor when they save, and libraries drop the company."""
    from python_calamine import CalamineWorkbook

    with zipfile.ZipFile(path) as parts:
        properties = (parts.read("docProps/core.xml") + parts.read("docProps/app.xml")).decode()
    if not all(f"{field}>{AUTHOR}<" in properties for field in ("lastModifiedBy", "Company")):
        return []
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if len(book.sheet_names) > 1:
        return []
    return list(map(str, book.get_sheet_by_index(0, load_merged_cells=False).to_python(nrows=1)[0]))
