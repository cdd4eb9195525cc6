"""Each runner's sex, from its own column or from a category such as W40."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.cells import distinct_text, fold
from gpusampler.data.headers import Columns, name_key

SEXES = ("M", "F", "X")
_SPELLINGS = (
    "m male males man men mens boy boys masculine masculino masculin maschile mannlich manner h homme hommes "
    "hombre hombres herren heren uomo mann",
    "f w female females woman women womens girl girls l lady ladies feminine feminino femenino feminin "
    "femminile weiblich frau frauen femme femmes mujer mujeres dame damen dames donna "
    "v vrouw k kvinne kvinna",
    "x nb nonbinary enby divers diverse other",
)
_CODES = {word: code for code, words in enumerate(_SPELLINGS) for word in words.split()}
# Senior, veteran, junior and under-age categories: SM, MV40, VW50, FU20, MH.
_CATEGORY = re.compile(r"[svj]([mfwl])|([mfwl])(?:[svjuh]|ju|sen|vet|open)")
_FLAGS = {
    "1": True,
    "true": True,
    "yes": True,
    "y": True,
    "0": False,
    "false": False,
    "no": False,
    "n": False,
}
SEX_IN_NAME = re.compile(r"(?<![a-z])(?:(?P<women>women|female|ladies)|men|male)(?:'?s)?(?![a-z])")


def read_sex(columns: Columns, path: Path | None, *, needed: bool) -> np.ndarray:
    """Positions in SEXES, -1 where unknown."""
    if (word := columns.constant("sex")) and fold(word) in _CODES:
        columns.take("sex", f"{word} for all")
        return np.full(columns.rows, _CODES[fold(word)], np.int8)
    for column in columns.find("sex"):
        sex = _read_codes(column, columns.chosen.get("women"))
        if sex is not None or (sex := _read(column, in_category=False)) is not None:
            columns.take("sex", column.name)
            return sex
    if "sex" not in columns.chosen:
        for column in columns.find("band") + columns.find("age"):
            if (sex := _read(column, in_category=True)) is not None:
                columns.take("sex", column.name)
                return sex
        named = {bool(match["women"]) for match in SEX_IN_NAME.finditer(fold(path.name if path else ""))}
        if len(named) == 1:
            code = int(named.pop())
            columns.take("sex", f"{SEXES[code]} for all (file name)")
            return np.full(columns.rows, code, np.int8)
    for column in columns.find("sex"):
        codes = sorted(set(distinct_text(column)[1]) - {""})
        if needed and 2 <= len(codes) <= 3 and len(codes) < columns.rows / 2:
            raise InputError(
                f"column {column.name!r} holds the codes {', '.join(codes)}: "
                "say which stands for women with --column women=CODE"
            )
        if codes and "sex" in columns.chosen:
            raise InputError(f"column {column.name!r} does not hold sexes such as M, F and X")
    return np.full(columns.rows, -1, np.int8)


def _read_codes(column: pd.Series, women: str | None) -> np.ndarray | None:
    """A flag such as `is_female`, or codes of which `women` is one and the commonest other is men."""
    flagged = _CODES.get(name_key(str(column.name)).removeprefix("is"))
    if flagged is None and not women:
        return None
    cells, texts = distinct_text(column)
    texts = [fold(text).removesuffix(".0") for text in texts]
    if flagged is not None and set(texts) - {""} <= set(_FLAGS):
        return np.array([_FLAGS[text] == flagged if text else -1 for text in texts], np.int8)[cells]
    if not women or fold(women) not in texts or len(set(texts) - {""}) > 4:
        return None
    by_count = (texts[index] for index in np.argsort(-np.bincount(cells), kind="stable"))
    men = next((text for text in by_count if text not in ("", fold(women))), None)
    return np.array([{men: 0, fold(women): 1}.get(text, -1) for text in texts], np.int8)[cells]


def _read(column: pd.Series, *, in_category: bool) -> np.ndarray | None:
    """None for a column that holds something else, such as ranks within a sex."""
    if column.dtype.kind in "iuf":
        return None
    cells, texts = distinct_text(column)
    words = [re.findall("[a-z]+", re.sub(r"non\W*b", "nonb", fold(text))) for text in texts]
    seen = {word for group in words for word in group}
    codes = _CODES | {"d": 2 if seen & {"w", "f"} else 1}  # divers beside weiblich; Damen beside Herren
    if "h" in seen and not seen & {"f", "w", "d"}:
        codes["m"] = 1  # mujer beside hombre
    if in_category:  # V40 is a veteran, and single letters may be start groups
        codes = {word: code for word, code in codes.items() if word not in ("v", "k", "l", "other")}
        if seen & {"a", "b", "c"}:
            return None
    sex = np.array([_code(group, codes) for group in words], np.int8)[cells]
    filled = np.array([bool(text) for text in texts], bool)[cells]
    return sex if (sex >= 0).sum() > filled.sum() * (0.5 if in_category else 0.1) else None


def _code(words: list[str], codes: dict[str, int]) -> int:
    for word in words:
        if word in codes:
            return codes[word]
        if match := _CATEGORY.fullmatch(word):
            return _CODES[match[1] or match[2]]
    return -1
