"""Which course and year each row belongs to, from columns or else from the file's name."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.data.ages import four_digit_year, written_year
from gpusampler.data.categories import SEX_IN_NAME
from gpusampler.data.cells import distinct_text, first_rows_of, fold, map_cells, to_numbers
from gpusampler.data.distances import RaceDistance, distance_in, distance_name
from gpusampler.data.headers import Columns, choice, name_key

_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?:[-_.]?[01]\d[-_.]?[0-3]\d)?(?![\dkm])")
_EXTENSIONS = re.compile(r"(\.[a-z][a-z\d]{1,6}){1,2}$", re.IGNORECASE)
# Parts of a file's name that tell nothing of the course.
_GENERIC = re.compile(
    rf"(?<![a-z])(results?|ergebnisse|data|export|download|copy|(part|page)[ _-]?\d+)(?![a-z])|\(\d\)"
    rf"|{SEX_IN_NAME.pattern}",
    re.IGNORECASE,
)
# Words of an event's name that any course may use: who starts, and how far they go.
_ENTRANTS = re.compile(
    rf"{SEX_IN_NAME.pattern}|\b(mass|elite|open|run|runners?|race|wheelchairs?|handcycles?)\b"
)
_DISTANCE = re.compile(r"((full|half|marathon|ultra|[\d.]+|km?|m|mi|miles?)-?)*")
_BIRTH_YEAR_NAMES = ("anno", "ar", "rok")  # in Italy, Scandinavia and Poland, "year" is that of birth


@dataclass(frozen=True)
class Races:
    """Each row's race label ("boston-2014"), course label ("boston") and year (NaN where unknown)."""

    race: pd.Categorical
    course: pd.Categorical
    year: np.ndarray
    named_by_file: bool  # renaming the file would rename its races


def read_races(columns: Columns, path: Path | None) -> Races:
    year = _years(columns)
    file_course, file_year = _from_file_name(path, _distinct(year))
    codes, names = _course_names(columns, file_course)
    undated = np.isnan(year)
    year[undated] = np.array([_year_in(name) for name in names])[codes[undated]]
    if np.isnan(year).all() and not np.isnan(file_year) and columns.chosen.get("year") != "":
        year[:] = file_year
        columns.take("year", f"{file_year:.0f} (file name)")
    elif np.isfinite(year).any() and np.nanmin(year) == np.nanmax(year):
        year[:] = np.nanmin(year)

    cells, pairs = pd.factorize(codes * 10_000 + np.fmax(year, 0).astype(np.int32))
    years = pairs % 10_000
    courses = [_label(names[pair // 10_000], [y] if y else []) for pair, y in zip(pairs, years, strict=True)]
    named = set(courses) - {""}
    if not named:
        columns.take("race", f"{file_course} (file name)" if path else file_course)
    courses = [course or (min(named) if len(named) == 1 else file_course) for course in courses]
    races = [f"{course}-{y}" if y else course for course, y in zip(courses, years, strict=True)]
    limits.check_limit(len(set(races)), limits.MAX_RACES, "races")
    return Races(categorical(cells, races), categorical(cells, courses), year, not named)


def claimed_distances(columns: Columns, path: Path | None, races: Races) -> list[list[RaceDistance]]:
    """For each race, the distances that its columns and names give, the most trusted first."""
    first_rows = first_rows_of(races.race.codes)
    claims: list[list[RaceDistance]] = [[] for _ in first_rows]
    for field, source in (("distance", "column"), ("race", "name")):
        for column in columns.find(field):
            unit = re.search(r"(km|mi|miles?|m)\W*$", fold(str(column.name))) if field == "distance" else None
            km = map_cells(column, partial(_distance_of, unit=unit[1] if unit else ""), float)
            if np.isnan(km).all():
                continue
            spread = pd.Series(km).groupby(races.race.codes).agg(["min", "max"]).to_numpy()
            for race_claims, (least, most) in zip(claims, spread, strict=True):
                race_claims += [RaceDistance(float(least), source)] if least == most else []
    own_name = [path.name] if path and len(races.course.categories) == 1 else []
    sections = columns.table.sections
    titled = sections.distances_km()[sections.codes[first_rows]] if sections else np.full(len(claims), np.nan)
    for race_claims, course, title_km in zip(claims, races.course[first_rows], titled, strict=True):
        named = [distance_in(course), float(title_km), *map(distance_in, own_name)]
        race_claims += [RaceDistance(km, "name") for km in named]
    return claims


def _distance_of(text: str, unit: str) -> float:
    return distance_in(text + unit if re.fullmatch(r"[\d.,]+", text) else text)


def categorical(codes: np.ndarray, labels: list[str]) -> pd.Categorical:
    """`labels[code]` a row. Labels may repeat, and an empty one is missing."""
    categories = pd.Index(sorted(set(labels) - {""}), dtype=str)
    return pd.Categorical.from_codes(categories.get_indexer(labels).astype(np.int32)[codes], categories)


def _label(name: str, years: Collection[float] = ()) -> str:
    """One spelling for "New York 2011", "new_york" and "NEW YORK".

    Where the race's `years` are known, a number far from them is part of its name, as in "Trail 2000".
    """

    def unless_a_name(date: re.Match[str]) -> str:
        is_name = len(date[0]) == 4 and len(years) and all(abs(int(date[0]) - year) > 1 for year in years)
        return date[0] if is_name else " "

    text = _DATE.sub(unless_a_name, unicodedata.normalize("NFKC", name)).casefold()
    return "-".join(re.findall(r"(?:[^\W_]|(?<=\d)\.(?=\d))+", text))


def _year_in(name: str) -> float:
    years = {match[:4] for match in _DATE.findall(name)}
    return float(years.pop()) if len(years) == 1 else np.nan


def _from_file_name(path: Path | None, years: Collection[float]) -> tuple[str, float]:
    """A name like results-2014.csv says nothing of the course, so its folders are asked."""
    if path is None:
        return "race", np.nan
    names = [_EXTENSIONS.sub("", path.name)]
    folders = [folder.name for folder in path.absolute().parents][:2]
    while folders and not _label(_GENERIC.sub(" ", names[-1])):
        names.append(folders.pop(0))
    dated = names + [folder for folder in folders[:1] if folder.isdecimal()]
    year = next((year for year in map(_year_in, dated) if not np.isnan(year)), np.nan)
    return _label(_GENERIC.sub(" ", names[-1]), years if len(years) == 1 else ()) or "race", year


def _course_names(columns: Columns, file_course: str) -> tuple[np.ndarray, list[str]]:
    """The first race column with values, and any further one that splits it, as a distance does."""
    codes, names = np.zeros(columns.rows, np.int64), [""]
    if given := columns.chosen.get("race_name"):
        columns.take("race", given)
        return codes, [given]
    distances = [] if "race" in columns.chosen else columns.find("distance")
    for index, column in enumerate((races := columns.find("race")) + distances):
        if "race" not in columns.chosen and _holds_measurements(column):
            continue
        cells, texts = distinct_text(column)
        if "race" not in columns.chosen and not re.match("race$|course", name_key(str(column.name))):
            texts = _distinguished(texts, "" if any(names) else file_course)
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
    if not any(names) and (sections := columns.table.sections) and len(sections.titles) > 1:
        distances_km = sections.distances_km()
        if len(set(distances_km[np.isfinite(distances_km)])) > 1:
            columns.take("race", "the title above each row")
            return sections.codes, [
                f"{file_course} {distance_name(km) if km > 0 else ''}" for km in distances_km
            ]
    return codes, names


def _holds_measurements(column: pd.Series) -> bool:
    """Times under the name "Marathon", or places under "Race"."""
    top = column.iloc[:200]
    numbers = [text for text in distinct_text(top)[1] if re.fullmatch(r"[\d:.,]+", text) and _label(text)]
    return any(":" in text for text in numbers) or len(numbers) > max(3, 0.8 * len(top))


def _distinguished(events: list[str], course: str) -> list[str]:
    """Many courses hold a "Marathon" or a "Mass race", so such events go by the course of their file."""
    distances = [_label(_ENTRANTS.sub(" ", event.casefold())) for event in events]
    if not all(map(_DISTANCE.fullmatch, distances)) or any(map(_DATE.search, events)):
        return events
    several = len(set(distances) - {""}) > 1
    return [f"{course} {distance}" if several and distance else "" for distance in distances]


def _years(columns: Columns) -> np.ndarray:
    if (given := columns.constant("year")) and not np.isnan(four_digit_year(given)):
        columns.take("year", given)
        return np.full(columns.rows, four_digit_year(given))
    for column in columns.find("year"):
        year = map_cells(column, _race_year, float)
        if np.isfinite(year).any() and ("year" in columns.chosen or not _is_birth(column, year, columns)):
            columns.take("year", column.name)
            return year
    return np.full(columns.rows, np.nan)


def _distinct(year: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(year[np.isfinite(year)].astype(int))).astype(float)


def _race_year(text: str) -> float:
    """Two digits make a year only within a date: alone they may be a school year."""
    year = four_digit_year(text) if text.isdecimal() else written_year(text)
    return 1970 + (year - 70) % 100 if year < 100 else year


def _is_birth(column: pd.Series, year: np.ndarray, columns: Columns) -> bool:
    """Some lists head the year of birth "Year"."""
    if columns.chosen.get("birth"):
        return columns.find("birth")[0].name == column.name
    distinct = _distinct(year)
    if len(distinct) < 4 or columns.find("birth"):
        return False
    for ages in columns.find("age"):
        step = max(1, len(year) // 5000)
        sums = pd.Series(year[::step] + to_numbers(ages.iloc[::step]))
        return bool(sums.quantile(0.9) - sums.quantile(0.1) <= 1)
    if (
        name_key(str(column.name)) in _BIRTH_YEAR_NAMES
        and distinct[0] < 1995
        and distinct[-1] - distinct[0] > 15
    ):
        columns.chosen = {**columns.chosen, "birth": str(column.name)}
        return True
    if distinct[0] < 1995 or not columns.find("band"):
        raise InputError(
            f"column {column.name!r} may be the year of the race or of birth: "
            f"give {choice(year=str(column.name))} or {choice(birth=str(column.name))}"
        )
    return False
