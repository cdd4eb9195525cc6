"""A user's own map from category to sex and ages."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.categories import UNKNOWN, Category, sexes_of, span_of
from gpusampler.data.cells import fold, is_missing, to_text
from gpusampler.data.headers import fields_named
from gpusampler.data.sources import expand_sources
from gpusampler.data.tables import read_table


def read_category_map(given: Any) -> dict[str, Category]:
    """By folded label, from a mapping, the text "Vet A=M 35-44,Vet B=45+", or a file or frame.

    A table has the labels in its first column, and then the sex, the ages, or both. The label "" is a blank.
    """
    if isinstance(given, Mapping):
        pairs = [(str(label), meaning) for label, meaning in given.items()]
    elif isinstance(given, str) and "=" in given and not os.path.isfile(given):
        pairs = [pair.rpartition("=")[::2] for pair in re.split("[,;]", given) if pair.strip()]
    else:
        pairs = _table_pairs(given)
    return {"" if is_missing(label) else fold(label): _meaning(label, meaning) for label, meaning in pairs}


def map_advice(example: str) -> str:
    """The option that gives the label `example` a meaning."""
    return option("columns", {"categories": "FILE"}) + f" (rows such as {example},F,35-44)"


def _table_pairs(source: Any) -> list[tuple[str, object]]:
    def is_header(cells: list[str]) -> int:
        return sum(bool(fields_named(cell) & {"band", "sex", "age"}) for cell in cells) * (len(cells) > 1)

    (item, *_) = expand_sources([source])
    frame = read_table(item, is_header, header_row=None if isinstance(item, pd.DataFrame) else 0).frame
    rows = list(zip(*(to_text(column).fill_null("").to_pylist() for _, column in frame.items()), strict=True))
    if (
        rows
        and not isinstance(item, pd.DataFrame)
        and is_header(list(rows[0]))
        and not re.search(r"\d", "".join(rows[0]))
    ):
        rows = rows[1:]
    return [(label, rest) for label, *rest in rows]


def _meaning(label: str, meaning: object) -> Category:
    """Of "F 35-44", ("F", 35, 44) or "45+". An empty upper end after a number is open."""
    parts = [
        "" if part is None else str(part)
        for part in (meaning if isinstance(meaning, tuple | list) else [meaning])
    ]
    text = re.sub(r"(?<=\d)\.0\b", "", fold(" ".join(parts)))
    if len(parts) > 1 and parts[-2].strip()[-1:].isdigit() and parts[-1].strip() in ("", "inf"):
        text = f"{text.removesuffix('inf')}+"
    text = re.sub(r"(?<=\d) (?=\d)", "-", text)
    word = re.search(r"\b(?!under|over|to|and|up|u\d)[a-z][a-z-]*", text)
    sex, age = sexes_of([word[0]], "")[0] if word else UNKNOWN, re.fullmatch(r"\D*(\d{1,2})\D*", text)
    ages = span_of(text) or ((int(age[1]),) * 2 if age else (np.nan, np.nan))
    if (word and sex == UNKNOWN) or (np.isnan(ages[0]) and (not word or re.search(r"\d", text))):
        raise InputError(
            f"the category {label!r} is given as {text!r}: write a sex, ages or both, as in F 35-44"
        )
    return Category(sex, *ages)
