"""Each runner's age, from an age, a year of birth or an age band."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.categories import OLDEST, YOUNGEST, categories_of
from gpusampler.data.cells import distinct_text, map_cells, plain_numbers
from gpusampler.data.headers import Columns, choice, name_key

_MOST_CATEGORIES = 100


def read_ages(columns: Columns, year: np.ndarray, *, needed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Inclusive (low, high) a row, from the most exact column that has a value. Placeholders are left in."""
    ages = np.full((2, columns.rows), np.nan)
    for description, found in _sources(columns, year):
        gaps = np.isnan(ages[0]) & ~np.isnan(found[0])
        if gaps.any():
            np.copyto(ages, found, where=gaps)
            columns.take("age", description)
        if not np.isnan(ages[0]).any():
            break
    if "age" not in columns.taken and (sections := columns.table.sections) and len(sections.titles) > 2:
        titles = categories_of([lines[-1] if lines else "" for lines in sections.titles])
        ages = np.array([(each.low, each.high) for each in titles]).T[:, sections.codes]
        if not np.isnan(ages).all():
            columns.take("age", "the title above each row")
    if needed and "age" not in columns.taken and np.isnan(year).all():
        for column in columns.find("birth"):
            if column.notna().any():
                raise InputError(
                    f"column {column.name!r} gives births, but the race's year is unknown: "
                    f"give it as {choice(year='2024')}, or put it in the file's name"
                )
    if not (ages[0] < ages[1]).any():  # then one array serves as both
        return (ages[0].copy(),) * 2
    return ages[0], ages[1]


def implausible_ages(low: np.ndarray) -> np.ndarray:
    """Placeholders. 99 is one too, unless it is all there is or the field has others near it."""
    lone_99 = (low == 99) & (low < 99).any() & ~((low >= 93) & (low < 99)).any()
    return (low < YOUNGEST) | (low > OLDEST) | lone_99


def four_digit_year(text: str) -> float:
    """The year in "1983", "1.983", "21/04/1983", "19830421" or a spreadsheet's day number, 30427."""
    if re.fullmatch(r"[1-5]\d{4}(\.\d+)?", text):
        return float((date(1899, 12, 30) + timedelta(float(text))).year)
    match = re.search(
        r"(?<!\d)(1[89]\d\d|20\d\d)(?:\d{4})?(?!\d)", re.sub(r"^([12])[., ](?=\d{3}\b)", r"\1", text)
    )
    return float(match[1]) if match else np.nan


def _sources(columns: Columns, year: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Rows of low and of high ends, or one row for both."""
    fields = ("age", "birth", "band")
    for field in [field for field in fields if columns.chosen.get(field)] or fields:
        for column in columns.find(field):
            if field == "birth" or _holds_years(column):
                age = _since_birth(column, year)
                yield f"{column.name} (birth)", age[None]
            elif field == "age" and ("age" in columns.chosen or not _means_age_group(str(column.name))):
                ages = _ages(column, columns)
                if "age" in columns.chosen or not _is_ranking(ages[0]):
                    yield str(column.name), ages
            else:
                yield (
                    f"{column.name} (bands)",
                    _bands(column, columns, chosen=bool(columns.chosen.get(field))),
                )


def _means_age_group(name: str) -> bool:
    """AG is an age group or an age grade, while Ag is "Age" cut to the width of its column."""
    return name_key(name) == "ag" and name != "Ag"


def _is_ranking(values: np.ndarray) -> bool:
    """Places within an age group, where 1 is the commonest value and 2 is close behind."""
    counts = np.bincount(values[values < OLDEST].astype(int), minlength=3)
    return bool(counts[1] == counts.max() and 2 * counts[2] >= counts[1] > 0)


def _holds_years(column: pd.Series) -> bool:
    numbers = plain_numbers(column.iloc[:200])
    return numbers is not None and ((numbers > 1900) & (numbers < 2100)).sum() > 0.8 * (numbers > 0).sum()


def _since_birth(column: pd.Series, year: np.ndarray) -> np.ndarray:
    """The age reached in the race's year. Two-digit years lie in the century before the race."""
    born = map_cells(column, written_year, float)
    born[(born >= 1899) & (born <= 1901) & (year > 1990)] = 1800  # day 0 of spreadsheets and databases
    if (born >= 100).sum() > (born < 100).sum():
        return np.where(born >= 100, year - born, np.nan)
    return (year - born) % 100


def written_year(text: str) -> float:
    """The year of a date, with two digits if it was written so."""
    short = re.fullmatch(r"(?:\d\d?[./]\d\d?[./]|\d\d?-[a-z]{3}-)?(\d\d|[1-9])", text)
    return float(short[1]) if short else four_digit_year(text)


def _ages(column: pd.Series, columns: Columns) -> np.ndarray:
    numbers = plain_numbers(column)
    if numbers is None:
        return _bands(column, columns, chosen=True, exact=True)
    return np.where(numbers > 0, np.floor(numbers), np.nan)[None]


def _bands(column: pd.Series, columns: Columns, *, chosen: bool, exact: bool = False) -> np.ndarray:
    cells, texts = distinct_text(column)
    about_age = chosen or bool(re.search("age|^ak$|alter|wiek|edad|leeftijd", name_key(str(column.name))))
    if len(texts) > _MOST_CATEGORIES and plain_numbers(column) is not None:  # places within a category
        return np.full((1, len(cells)), np.nan)
    found = categories_of(texts, about_age=about_age, exact=exact, own=columns.categories)
    return np.array([(each.low, each.high) for each in found], float).reshape(-1, 2).T[:, cells]
