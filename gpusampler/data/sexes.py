"""Each runner's sex, from its own column, from a category such as W40, or from a title."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.categories import MAN, SEXES, UNKNOWN, WOMAN, categories_of, sex_in_title, sexes_of
from gpusampler.data.cells import distinct_text, fold, plain_numbers
from gpusampler.data.headers import Columns, choice, name_key

_FLAGS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
_AGREEING = 0.97  # of a code's runners are in categories of one sex; a few enter the wrong one


def read_sex(columns: Columns, path: Path | None, *, needed: bool) -> np.ndarray:
    """Positions in SEXES, UNKNOWN where no source has one."""
    if (
        (word := columns.constant("sex"))
        and word.replace("-", "").isalpha()
        and (code := sexes_of([word], "")[0]) != UNKNOWN
    ):
        columns.take("sex", f"{word} for all")
        return np.full(columns.rows, code, np.int8)
    sex = np.full(columns.rows, UNKNOWN, np.int8)
    for description, found in _sources(columns, path):
        gaps = (sex == UNKNOWN) & (found != UNKNOWN)
        if gaps.any():
            sex[gaps] = found[gaps]
            columns.take("sex", description)
        if (sex != UNKNOWN).all():
            break
    for column in [] if "sex" in columns.taken else columns.find("sex"):
        codes = sorted(set(distinct_text(column)[1]) - {""})
        if needed and _is_coded(column):
            raise InputError(
                f"column {column.name!r} holds the codes {', '.join(codes)}: "
                f"say which stands for women with {choice(women='CODE')}"
            )
        if codes and "sex" in columns.chosen:
            raise InputError(f"column {column.name!r} does not hold sexes such as M, F and X")
    return sex


def _sources(columns: Columns, path: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    """A title speaks for all its rows, and so only where no column does."""
    unread = []
    for column in columns.find("sex"):
        sex = _read_codes(column, columns.chosen.get("women"))
        if sex is not None or (sex := _read(column, columns, in_category=False)) is not None:
            yield str(column.name), sex
        elif _is_coded(column):
            unread.append(column)
    if "sex" in columns.chosen:
        return
    for column in columns.find("band") + columns.find("age"):
        if (sex := _read(column, columns, in_category=True)) is not None:
            for coded in unread:
                yield f"{coded.name} (coded as in {column.name})", _decoded(coded, sex)
            yield str(column.name), sex
    for position in [] if "sex" in columns.taken else _unnamed_sexes(columns):
        column = columns.table.column(position)
        cells, texts = distinct_text(column)
        yield str(column.name), np.array(sexes_of(texts, ""), np.int8)[cells]
    if "sex" in columns.taken or unread:
        return
    named = sex_in_title(path.name) if path else UNKNOWN
    if (sections := columns.table.sections) and (named == UNKNOWN or len(sections.titles) > 1):
        yield "the title above each row", sections.sexes()
    if "sex" not in columns.taken:
        yield f"{SEXES[named]} for all (file name)", np.full(columns.rows, named, np.int8)


def _unnamed_sexes(columns: Columns) -> list[int]:
    """A column without a name that holds M and F or W, and nothing else, can only be the sex."""
    unnamed = [
        at for at, name in enumerate(columns.table.header[:50]) if not name or name.startswith("Unnamed: ")
    ]
    found = {at: set(distinct_text(columns.table.column(at).iloc[:1000])[1]) - {"", "X"} for at in unnamed}
    return [
        at for at, values in found.items() if values in ({"M", "F"}, {"M", "W"}) and columns.table.has_header
    ][:1]


def _is_coded(column: pd.Series) -> bool:
    return 2 <= len(codes := set(distinct_text(column)[1]) - {""}) <= 3 and len(codes) < len(column) / 2


def _decoded(column: pd.Series, by_category: np.ndarray) -> np.ndarray:
    """Each code is the sex of its runners' categories, where those agree."""
    cells, texts = distinct_text(column)
    known = by_category != UNKNOWN
    counts = np.zeros((len(texts), len(SEXES)))
    np.add.at(counts, (cells[known], by_category[known]), 1)
    clear = (counts.max(axis=1) > _AGREEING * counts.sum(axis=1)) & np.array(list(map(bool, texts)))
    sexes = np.where(clear, counts.argmax(axis=1), UNKNOWN)
    is_shared = np.array([np.count_nonzero(sexes == sex) > 1 for sex in sexes])
    return np.where(is_shared, UNKNOWN, sexes)[cells]


def _read_codes(column: pd.Series, women: str | None) -> np.ndarray | None:
    """A flag such as `is_female`, or codes of which `women` is one and the commonest other is men."""
    flagged = {"female": WOMAN, "woman": WOMAN, "male": MAN, "man": MAN}.get(
        name_key(str(column.name)).removeprefix("is")
    )
    if flagged is None and not women:
        return None
    cells, texts = distinct_text(column)
    texts = [fold(text).removesuffix(".0") for text in texts]
    if flagged is not None and set(texts) - {""} <= set(_FLAGS):
        return np.array([_FLAGS[text] == flagged if text else UNKNOWN for text in texts], np.int8)[cells]
    if not women or fold(women) not in texts or len(set(texts) - {""}) > 4:
        return None
    by_count = (texts[index] for index in np.argsort(-np.bincount(cells), kind="stable"))
    men = next((text for text in by_count if text not in ("", fold(women))), None)
    return np.array([{men: MAN, fold(women): WOMAN}.get(text, UNKNOWN) for text in texts], np.int8)[cells]


def _read(column: pd.Series, columns: Columns, *, in_category: bool) -> np.ndarray | None:
    """None for a column that holds something else, such as ranks within a sex."""
    if not columns.categories and column.iloc[:200].notna().any() and plain_numbers(column) is not None:
        return None
    cells, texts = distinct_text(column)
    if in_category:
        sexes = [category.sex for category in categories_of(texts, own=columns.categories)]
    else:
        sexes = sexes_of(texts, str(column.name))
    own = [columns.categories.get(fold(text)) for text in texts]
    sex = np.array(
        [mine.sex if mine and mine.sex >= 0 else sex for mine, sex in zip(own, sexes, strict=True)], np.int8
    )[cells]
    filled = np.array([bool(text) for text in texts], bool)[cells]
    return sex if (sex != UNKNOWN).sum() > filled.sum() * (0.25 if in_category else 0.1) else None
