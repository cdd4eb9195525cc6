"""Rows that are marked as something other than a finished run."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpusampler.data.cells import matches, tidy, to_text
from gpusampler.data.headers import Columns, name_key
from gpusampler.data.sexes import SEXES

WHEELS = "wheelchair or handcycle"
_MARKS = {
    WHEELS: r"wheel|hand[ -]?(cycl|bik|crank)|push[ -]?rim|rollstuhl|fauteuil|silla de ruedas"
    r"|\b([mf]?(wc|wch|whc|hc)[mf]?|t3[34]|t5[1-4])\b",
    "disqualified": r"\b(dq|dsq|disq|dq'?d|d\.s?\.?q)\b|disqual",
    "did not start": r"\b(dns|d\.n\.s|no[ -]?show)\b|not start|non[ -]?starter",
    "did not finish": r"\b(dnf|d\.n\.f|abd|ret|retired|wd)\b|did not finish"
    r"|withdr[ae]w|abandon|dropped|aufgegeben",
}
_YES, _NO = r"^(1|1\.0|y|yes|true|x)$", r"^(0|0\.0|n|no|false)$"


def read_marks(columns: Columns, sex: np.ndarray, *, race_is_over: bool) -> dict[str, np.ndarray]:
    """Flags by reason. Only columns that can hold a mark are searched: a Mr Wheeler of Dns Road runs."""
    marks = {reason: np.zeros(columns.rows, bool) for reason in _MARKS}
    fields = ("status", "finish", "band", "race", "distance")
    holders = {position for field in fields for position in columns.positions(field)}
    for position in sorted(holders):
        column = columns.table.column(position)
        name = pa.array([name_key(str(column.name))])
        flags = [reason for reason, pattern in _MARKS.items() if matches(name, pattern)[0]]
        finished = race_is_over and name[0].as_py() in ("finished", "finisher")
        if column.dtype.kind in "iufm" and not (flags or finished):
            continue
        cells, values = pd.factorize(column, use_na_sentinel=False)
        text = pc.replace_substring(tidy(to_text(pd.Series(values))), "_", " ")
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


def _wheelchair_bibs(bibs: pd.Series, sex: np.ndarray) -> np.ndarray:
    """Boston's W12 and H3. Elsewhere W stands for women, or is one letter among many for start groups."""
    text = pc.utf8_trim_whitespace(to_text(bibs))
    chairs, cycles = matches(text, r"^wc?[ -]?\d+$"), matches(text, r"^hc?[ -]?\d+$")
    few = (chairs | cycles).sum() <= max(10, 0.15 * len(bibs))
    women = sex == SEXES.index("F")
    numbered_by_sex = matches(text, r"^m[ -]?\d+$").any() or chairs.sum() > women.sum() / 2
    for_women = numbered_by_sex and women[chairs].all()
    if chairs.any() and few and not for_women and not matches(text, r"^[abuv][ -]?\d+$").any():
        return chairs | cycles
    return np.zeros(len(bibs), bool)
