"""Rows that are marked as something other than a finished run."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.data.cells import distinct_cells, holds_any, joined_bytes, matches, tidy, to_text
from gpusampler.data.headers import Columns, fields_named, name_key
from gpusampler.data.sexes import SEXES

WHEELS = "wheelchair or handcycle"
_MARKS = {
    WHEELS: r"wheel[ -]?ch|\bwheel(s|ers?)?\b|hand[ -]?(cycl|bik|crank)|push[ -]?rim|rollstuhl"
    r"|fauteuil|silla de ruedas|\b([mf]?(wc|wch|whc|hc)[mf]?|t3[34]|t5[1-4])\b",
    "disqualified": r"\b(dq|dsq|disq|dq'?d|d\.s?\.?q)\b|disqual",
    "did not start": r"\b(dns|d\.n\.s|no[ -]?show)\b|not ?start|non[ -]?(starter|partant)",
    "did not finish": r"\b(dnf|d\.n\.f|abd|ret|retired|wd)\b|not ?finish|non[ -]?finisher"
    r"|withdr[ae]w|abandon|dropped|aufgegeben",
}
# What counts as a mark in a column of unknown meaning, or in a race's name, where WC is a world championship.
_PLAIN_MARK = (
    r"^(dnf|dns|dsq|dq|disqualified|did not \w+)$|wheel[ -]?ch|hand[ -]?(cycl|bik)|push[ -]?rim|rollstuhl"
)
_PERSONAL = re.compile("name|club|team|city|town|initial|short|affiliation|sponsor|charity")
_FEW_VALUES = 12
_YES, _NO = r"^(1|1\.0|y|yes|true|x)$", r"^(0|0\.0|n|no|false)$"


def read_marks(columns: Columns, sex: np.ndarray, *, race_is_over: bool) -> dict[str, np.ndarray]:
    """Flags by reason. Only columns that can hold a mark are searched: a Mr Wheeler of Dns Road runs."""
    marks = {reason: np.zeros(columns.rows, bool) for reason in _MARKS}
    fields = ("status", "band", "distance", "finish") if race_is_over else ("status", "band", "distance")
    holders = {position for field in fields for position in columns.positions(field)}
    for position in sorted({*holders, *columns.positions("race"), *_other_labels(columns)}):
        column = columns.table.column(position)
        name = pa.array([name_key(str(column.name))])
        flags = [reason for reason in _MARKS if position in holders and matches(name, _MARKS[reason])[0]]
        finished = race_is_over and name[0].as_py() in ("finished", "finisher")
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
    for bibs in columns.find("bib"):
        marks[WHEELS] |= _wheelchair_bibs(bibs, sex)
    return marks


def _other_labels(columns: Columns) -> list[int]:
    """Columns of a few labels, which may be a status under a name that nobody else uses."""
    if "status" in columns.chosen:
        return []
    return [
        position
        for position, name in enumerate(columns.table.header)
        if not _PERSONAL.search(name_key(name))
        and not fields_named(name) & {"finish", "checkpoint", "runner"}
        and position not in columns.positions("finish")
        and len(pc.unique(to_text(columns.table.column(position).iloc[:1000]))) <= _FEW_VALUES
    ]


def _has_words(column: pd.Series) -> bool:
    if column.dtype.kind in "iufm":
        return False
    return bool(joined_bytes(to_text(column)).translate(None, b"0123456789:.,/- "))


def _wheelchair_bibs(bibs: pd.Series, sex: np.ndarray) -> np.ndarray:
    """Boston's W12 and H3. Elsewhere W stands for women, or is one letter among many for start groups."""
    if not holds_any(text := to_text(bibs), b"Ww"):
        return np.zeros(len(bibs), bool)
    text = pc.utf8_trim_whitespace(text)
    chairs, cycles = matches(text, r"^wc?[ -]?\d+$"), matches(text, r"^hc?[ -]?\d+$")
    few = (chairs | cycles).sum() <= max(10, 0.15 * len(bibs))
    women = sex == SEXES.index("F")
    numbered_by_sex = matches(text, r"^m[ -]?\d+$").any() or chairs.sum() > women.sum() / 2
    for_women = numbered_by_sex and women[chairs].all()
    if chairs.any() and few and not for_women and not matches(text, r"^[abuv][ -]?\d+$").any():
        return chairs | cycles
    return np.zeros(len(bibs), bool)
