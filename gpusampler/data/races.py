"""Which course and year each row belongs to, from columns or else from the file's name."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler import limits
from gpusampler.data.ages import four_digit_year
from gpusampler.data.cells import distinct_text, map_cells, plain_numbers
from gpusampler.data.headers import Columns
from gpusampler.errors import InputError

_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?:[-_.]?[01]\d[-_.]?[0-3]\d)?(?![\dkm])")
_EXTENSIONS = re.compile(r"(\.[a-z][a-z\d]{1,6}){1,2}$", re.IGNORECASE)
_GENERIC = re.compile(r"(?<![a-z])(results?|ergebnisse|data|export|download)(?![a-z])|\(\d\)", re.IGNORECASE)


def read_races(columns: Columns, path: Path | None) -> tuple[pd.Categorical, pd.Categorical, np.ndarray]:
    """Race labels ("boston-2014"), course labels ("boston") and years (NaN where unknown)."""
    file_course, file_year = _from_file_name(path)
    codes, names = _course_names(columns)
    year = _years(columns)
    year = np.where(np.isnan(year), np.array([_year_in(name) for name in names])[codes], year)
    if np.isnan(year).all() and not np.isnan(file_year) and columns.chosen.get("year") != "":
        year[:] = file_year
        columns.take("year", f"{file_year:.0f} (file name)")
    elif np.isfinite(year).any() and np.nanmin(year) == np.nanmax(year):
        year[:] = np.nanmin(year)
    courses = [_label(name) for name in names]
    named = set(courses) - {""}
    if not named:
        columns.take("race", f"{file_course} (file name)" if path else file_course)
    default = named.pop() if len(named) == 1 else file_course

    cells, pairs = pd.factorize(codes * 10_000 + np.nan_to_num(year).astype(int))
    course_of = [courses[pair // 10_000] or default for pair in pairs]
    race_of = [f"{course}-{y}" if y else course for course, y in zip(course_of, pairs % 10_000, strict=True)]
    limits.check_limit(len(set(race_of)), limits.MAX_RACES, "races")
    return categorical(cells, race_of), categorical(cells, course_of), year


def categorical(codes: np.ndarray, labels: list[str]) -> pd.Categorical:
    """`labels[code]` a row. Labels may repeat, and an empty one is missing."""
    categories = pd.Index(sorted(set(labels) - {""}), dtype=str)
    return pd.Categorical.from_codes(categories.get_indexer(labels)[codes], categories)


def _label(name: str) -> str:
    """One spelling for "New York 2011", "new_york" and "NEW YORK"."""
    text = _DATE.sub(" ", unicodedata.normalize("NFKC", name)).casefold()
    return "-".join(re.findall(r"(?:[^\W_]|(?<=\d)\.(?=\d))+", text))


def _year_in(name: str) -> float:
    years = {match[:4] for match in _DATE.findall(name)}
    return float(years.pop()) if len(years) == 1 else np.nan


def _from_file_name(path: Path | None) -> tuple[str, float]:
    """A name like results-2014.csv says nothing of the course, so its folders are asked."""
    if path is None:
        return "race", np.nan
    names = [_EXTENSIONS.sub("", path.name)]
    folders = [folder.name for folder in path.absolute().parents][:2]
    while folders and not _label(_GENERIC.sub(" ", names[-1])):
        names.append(folders.pop(0))
    year = next((year for year in map(_year_in, names) if not np.isnan(year)), np.nan)
    return _label(_GENERIC.sub(" ", names[-1])) or "race", year


def _course_names(columns: Columns) -> tuple[np.ndarray, list[str]]:
    """The first race column with values, and any further one that splits it, as a distance does."""
    codes, names = np.zeros(columns.rows, np.int64), [""]
    distances = [] if "race" in columns.chosen else columns.find("distance")
    for index, column in enumerate((races := columns.find("race")) + distances):
        cells, texts = distinct_text(column)
        labels = {_label(text) for text in texts} - {""}
        joint, pairs = pd.factorize(codes * len(texts) + cells)
        if any(names) or index >= len(races):
            wanted = 1 < len(labels) <= 20 and len(pairs) > len(names)
        else:
            wanted = any(texts)
        if wanted:
            limits.check_limit(len(labels), limits.MAX_RACES, f"races in column {column.name!r}")
            codes, names = (
                joint,
                [f"{names[pair // len(texts)]} {texts[pair % len(texts)]}" for pair in pairs],
            )
            columns.take("race", column.name, joiner=" and ")
    return codes, names


def _years(columns: Columns) -> np.ndarray:
    if (given := columns.constant("year")) and not np.isnan(four_digit_year(given)):
        columns.take("year", given)
        return np.full(columns.rows, four_digit_year(given))
    for column in columns.find("year"):
        year = map_cells(column, four_digit_year, float)
        if np.isfinite(year).any() and ("year" in columns.chosen or not _is_birth(column, year, columns)):
            columns.take("year", column.name)
            return year
    return np.full(columns.rows, np.nan)


def _is_birth(column: pd.Series, year: np.ndarray, columns: Columns) -> bool:
    """Some lists head the year of birth "Year"."""
    if columns.chosen.get("birth"):
        return columns.find("birth")[0].name == column.name
    distinct = np.unique(year[np.isfinite(year)])
    if len(distinct) < 4 or columns.find("birth"):
        return False
    for ages in columns.find("age"):
        age = plain_numbers(ages)
        return age is not None and pd.Series(year + age).quantile([0.1, 0.9]).diff().iloc[1] <= 1
    if distinct[0] < 1995 or not columns.find("band"):
        raise InputError(
            f"column {column.name!r} may be the year of the race or of birth: "
            f"give --column year={column.name} or --column birth={column.name}"
        )
    return False
