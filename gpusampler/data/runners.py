"""One table's rows as runners, each usable or skipped for one reason."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.ages import implausible_ages, read_ages
from gpusampler.data.cells import distinct_text, fold, median, to_numbers, to_text
from gpusampler.data.checkpoints import checkpoint_km
from gpusampler.data.finish_times import impossible_times, read_finish
from gpusampler.data.headers import SETTINGS, Columns, fields_named
from gpusampler.data.races import categorical, read_races
from gpusampler.data.sexes import SEXES, read_sex
from gpusampler.data.splits import read_splits, widen
from gpusampler.data.statuses import read_marks
from gpusampler.data.tables import Table
from gpusampler.data.times import read_durations

Splits = dict[float, np.ndarray]


@dataclass(frozen=True)
class Field:
    """The runners of one table, as `Results` describes them."""

    runners: pd.DataFrame
    splits: Splits
    note: str
    lacking: list[str]  # needed fields that no column gives
    identity: str  # its races, as far as renaming the file could not change them


def read_field(table: Table, path: Path | None, chosen: Mapping[str, str], need: Sequence[str]) -> Field:
    positions = [
        name for field, name in chosen.items() if field not in (*SETTINGS, "year") and name.isdecimal()
    ]
    if not table.has_header and not positions:
        raise InputError(_no_header_message(table))
    columns, further_rows = widen(Columns(table, chosen))
    race, course, year = read_races(columns, path)
    sex = read_sex(columns, path, needed="sex" in need)
    age_low, age_high = read_ages(columns, year, needed="age" in need)
    splits = read_splits(columns)
    marks = read_marks(columns, sex, race_is_over="finish" in need)
    finish = _finish(columns, splits, needed="finish" in need)
    marked = np.logical_or.reduce([table.overlong, *marks.values()])
    impossible = _impossible(np.where(marked, np.nan, finish), sex, race, splits)
    implausible = implausible_ages(age_low)

    runners = pd.DataFrame({"race": race, "course": course, "sex": pd.Categorical.from_codes(sex, SEXES)})
    runners["age_low"] = np.where(implausible, np.nan, age_low)
    runners["age_high"] = np.where(implausible, np.nan, age_high)
    runners["finish_s"] = np.where(impossible, np.nan, finish)
    if chosen.get("covariate"):
        runners["covariate"] = _covariate(columns, runners, splits)
    if chosen.get("group"):
        runners["group"] = _group(columns, runners)

    faults = {"another split of a runner above": further_rows, "more cells than the header": table.overlong}
    faults |= marks
    by_need = {
        "finish": {"no finish time": np.isnan(finish), "impossible time": impossible},
        "sex": {"no sex": sex < 0},
        "age": {"no age": np.isnan(age_low), "implausible age": implausible},
    }
    for field in need:
        faults |= by_need.get(field) or {f"no {field}": runners[field].isna().to_numpy()}
    reason = np.select(list(faults.values()), np.arange(1, len(faults) + 1, dtype=np.int8), 0)
    runners["skipped"] = pd.Categorical.from_codes(reason, ["", *faults])

    lacking = [field for field in need if field not in columns.taken]
    parts = [f"{field} = {source}" for field, source in columns.taken.items()]
    parts += [f"no {field} found" for field in lacking]
    from_name = columns.taken["race"].endswith("(file name)")
    identity = str(np.nanmax(year, initial=0) if from_name else list(race.categories))
    return Field(runners, splits, f"{table.name}: {'; '.join(parts)}", lacking, identity)


def _no_header_message(table: Table) -> str:
    cells = [to_text(column.iloc[:1]).to_pylist() for _, column in table.frame.items()]
    first_row = ", ".join(
        f"{at}={cell[0][:12]!r}" for at, cell in enumerate(cells[:30], 1) if cell and cell[0]
    )
    return (
        "there is no header row: give columns by position, as in "
        f"--column finish=N --column sex=N --column age=N --column 10k=N (the first row has {first_row})"
    )


def _finish(columns: Columns, splits: Splits, *, needed: bool) -> np.ndarray:
    """Where the finish is not needed, it cannot refuse the file or change its checkpoints."""
    last = max(splits, default=None)
    columns.positions("finish")  # a misspelt choice is refused in either case
    try:
        finish = read_finish(columns, splits[last] if last else np.full(columns.rows, np.nan))
    except InputError:
        if needed:
            raise
        columns.taken.pop("finish", None)
        return np.full(columns.rows, np.nan)
    if needed and last and median(abs(finish - splits[last])) < 1:
        del splits[last]  # the "10K" column of a 10 km race
    return finish


def _impossible(finish: np.ndarray, sex: np.ndarray, race: pd.Categorical, splits: Splits) -> np.ndarray:
    flags = np.zeros(len(finish), bool)
    for rows in pd.Series(finish).groupby(race.codes).indices.values():
        reached = (km for km in reversed(splits) if np.isfinite(splits[km][rows]).mean() > 0.5)
        flags[rows] = impossible_times(finish[rows], sex[rows] == SEXES.index("F"), next(reached, 0.0))
    return flags


def _field_meant(columns: Columns, field: str) -> str | None:
    """The reader's own field that a covariate or group stands for, whatever the file calls it."""
    name = columns.chosen[field]
    columns.take(field, name)
    position = columns.position(name)
    if position is None:
        return fold(name) if fold(name) in ("sex", "age", "race", "course") else None
    header = str(columns.table.frame.columns[position])
    meant = (field for field in ("sex", "age") if field in fields_named(header) or field in columns.chosen)
    return next((field for field in meant if columns.taken.get(field) == header), None)


def _covariate(columns: Columns, runners: pd.DataFrame, splits: Splits) -> np.ndarray:
    """Numbers: seconds for a time, 1 for women and 0 for men, and the middle of an age band."""
    meant, km = _field_meant(columns, "covariate"), checkpoint_km(columns.chosen["covariate"])
    if meant == "sex":
        return np.array([0.0, 1.0, np.nan, np.nan])[runners["sex"].cat.codes]
    if meant == "age":
        low, high = runners["age_low"].to_numpy(), runners["age_high"].to_numpy()
        return np.where(np.isinf(high), low, (low + high) / 2)
    if km in splits:
        return splits[km]
    column = columns.find("covariate")[0]
    times = read_durations(column)
    values = times.clock if times.is_clock and times.count else to_numbers(column)
    if np.isnan(values).all() and column.notna().any():
        raise InputError(f"the covariate must hold numbers or times, and column {column.name!r} has none")
    return values


def _group(columns: Columns, runners: pd.DataFrame) -> pd.Categorical:
    """Labels that differ only in case, spacing, accents or a final stop are one group."""
    meant = _field_meant(columns, "group")
    if meant in ("sex", "race", "course"):
        return runners[meant].cat.remove_unused_categories().array
    codes, texts = distinct_text(columns.find("group")[0])
    keys = [re.sub(r"\.0*$", "", fold(text)) for text in texts]
    spelling: dict[str, str] = {}
    for index in np.argsort(-np.bincount(codes, minlength=len(texts)), kind="stable"):
        spelling.setdefault(keys[index], texts[index].strip())
    return categorical(codes, [spelling[key] for key in keys])
