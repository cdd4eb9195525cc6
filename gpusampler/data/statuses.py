"""Rows that are marked as something other than a finished run."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.data.categories import WOMAN
from gpusampler.data.cells import distinct_cells, holds_any, joined_bytes, matches, tidy, to_text, values_held
from gpusampler.data.headers import Columns, fields_named, name_key

WHEELS = "wheelchair or handcycle"
TIMED = "timed event, whose result is a distance"
_MARKS = {
    WHEELS: r"wheel[ -]?ch|\bwheel(s|ers?)?\b|hand[ -]?(cycl|bik|crank)|push[ -]?rim|rollstuhl"
    r"|fauteuil|silla de ruedas|rolstoel|rullstol|rullestol|carrozzin|wozk"
    r"|\b([mf]?(wc|wch|whc|hc)[mf]?|t3[34]|t5[1-4])\b",
    "disqualified": r"\b(dq|dsq|disq|dq'?d|d\.s?\.?q)\b|dis[qk]u?[vw]?al|descalif|squalif|dyskw",
    "did not start": r"\b(dns|d\.n\.s|no[ -]?show)\b|not ?start|non[ -]?(starter|partant)",
    "did not finish": r"\b(dnf|d\.n\.f|abd|ret|retired|wd)\b|not ?finish|non[ -]?finisher"
    r"|withdr[ae]w|abandon|dropped|aufgegeben|ritirat|retirad|uitgevallen|brutt$|brot$",
}
# What counts as a mark in a column of unknown meaning, or in a race's name, where WC is a world championship.
_PLAIN_MARK = (
    r"^(dnf|dns|dsq|dq|disqualified|did not \w+)$|wheel[ -]?ch|hand[ -]?(cycl|bik)|push[ -]?rim|rollstuhl"
)
_MARK_PARTS = (b"dnf", b"dns", b"dsq", b"dq", b"disq", b"did", b"wheel", b"hand", b"push", b"rollst")
_PERSONAL = re.compile("name|club|team|city|town|initial|short|affiliation|sponsor|charity")
_FEW_VALUES = 12
_COVERED = r"^\s*\d[\d., ]*(km|mi|miles?|laps?|runden|tours)\s*$"
_HOURS_LONG = (
    r"(^|\s)\d{1,3}[ -]?(h|hrs?|hours?|stunden(lauf)?|heures|horas|ore|uur|timmars?)(\s|$)|backyard ultra"
)
_MEASURED = r"\d ?(km?|mi|mile[sr]?)\b|marat"
_YES, _NO = r"^(1|1\.0|y|yes|true|x)$", r"^(0|0\.0|n|no|false)$"


def read_marks(columns: Columns, sex: np.ndarray, *, race_is_over: bool) -> dict[str, np.ndarray]:
    """Flags by reason. Only columns that can hold a mark are searched: a Mr Wheeler of Dns Road runs."""
    marks = {reason: np.zeros(columns.rows, bool) for reason in _MARKS}
    fields = (
        ["status", "band", "distance"]
        + ["place"] * ("status" not in columns.chosen)
        + ["finish"] * race_is_over
    )
    holders = {position for field in fields for position in columns.positions(field)}
    for position in sorted({*holders, *columns.positions("race"), *_other_labels(columns)}):
        column = columns.table.column(position)
        name = name_key(str(column.name))
        flags = [reason for reason in _MARKS if position in holders and re.search(_MARKS[reason], name)]
        finished = race_is_over and name in ("finished", "finisher")
        if not (flags or finished or _has_words(column)):
            continue
        cells, values = distinct_cells(column)
        text = pc.replace_substring(tidy(values), "_", " ")
        if position not in holders:
            text = pc.if_else(matches(text, _PLAIN_MARK), text, None)
        for reason, pattern in _MARKS.items():
            if reason in flags:
                pattern += f"|{_YES}"
            elif finished and reason == "did not finish":
                pattern += f"|{_NO}"
            if (found := matches(text, pattern)).any():
                marks[reason] |= found[cells]
    if (sections := columns.table.sections) and len(sections.titles) > 1:
        titles = pa.array([lines[-1] if lines else "" for lines in sections.titles])
        marks[WHEELS] |= matches(titles, _MARKS[WHEELS])[sections.codes]
    if race_is_over:
        marks[TIMED] = _timed_events(columns)
    for bibs in columns.find("bib"):
        marks[WHEELS] |= _wheelchair_bibs(bibs, sex)
    return marks


def _timed_events(columns: Columns) -> np.ndarray:
    """Rows of a 24-hour race and its like, whose result is in km or laps, or whose name gives its hours."""
    timed = np.zeros(columns.rows, bool)
    for column in filter(_has_words, columns.find("finish")):
        timed |= matches(to_text(column), _COVERED)
    by_hours, by_length = np.zeros((2, columns.rows), bool)
    for column in [] if "finish" in columns.chosen else columns.find("distance") + columns.find("race"):
        cells, values = distinct_cells(column)
        by_hours |= matches(values, _HOURS_LONG)[cells]
        by_length |= matches(values, _MEASURED)[cells]
    return timed | (by_hours & ~by_length)


def _other_labels(columns: Columns) -> list[int]:
    """Columns of a few labels, which may be a status under a name that nobody else uses."""
    if "status" in columns.chosen:
        return []
    finishes = columns.positions("finish")
    return [
        position
        for position, name in enumerate(columns.table.header)
        if not _PERSONAL.search(name_key(name))
        and not fields_named(name) & {"finish", "checkpoint", "runner"}
        and position not in finishes
        and _is_marked_label(columns.table.column(position))
    ]


def _is_marked_label(column: pd.Series) -> bool:
    if len(pc.unique(to_text(column.iloc[:1000]))) > _FEW_VALUES:
        return False
    joined = joined_bytes(values_held(column)).lower()  # one search here rules out nearly every column
    return any(part in joined for part in _MARK_PARTS)


def _has_words(column: pd.Series) -> bool:
    if column.dtype.kind in "iufm":
        return False
    return bool(joined_bytes(values_held(column)).translate(None, b"0123456789:.,/- "))


def _wheelchair_bibs(bibs: pd.Series, sex: np.ndarray) -> np.ndarray:
    """Boston's W12 and H3. Elsewhere W stands for women, or is one letter among many for start groups."""
    if not holds_any(text := to_text(bibs), b"Ww"):
        return np.zeros(len(bibs), bool)
    text = pc.utf8_trim_whitespace(text)
    chairs, cycles = matches(text, r"^wc?[ -]?\d+$"), matches(text, r"^hc?[ -]?\d+$")
    few = (chairs | cycles).sum() <= max(10, 0.15 * len(bibs))
    women = sex == WOMAN
    numbered_by_sex = matches(text, r"^m[ -]?\d+$").any() or chairs.sum() > women.sum() / 2
    for_women = numbered_by_sex and women[chairs].all()
    if chairs.any() and few and not for_women and not matches(text, r"^[abuv][ -]?\d+$").any():
        return chairs | cycles
    return np.zeros(len(bibs), bool)
