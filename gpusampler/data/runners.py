"""One table's rows as runners, each usable or skipped for one reason."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.ages import implausible_ages, read_ages
from gpusampler.data.axes import group_fields
from gpusampler.data.categories import SEXES
from gpusampler.data.cells import fold, median, rows_by_code, to_text
from gpusampler.data.checkpoints import checkpoint_km
from gpusampler.data.distances import RaceDistance, distance_name
from gpusampler.data.finish_times import read_finish
from gpusampler.data.headers import SETTINGS, Columns, choice, fields_named
from gpusampler.data.losses import (
    IMPLAUSIBLE,
    IMPOSSIBLE,
    NO_AGE,
    NO_FINISH,
    NO_SEX,
    OVERLONG,
    Loss,
    first_reasons,
    judge_loss,
)
from gpusampler.data.measurements import read_labels, read_measurements, read_numbers
from gpusampler.data.output import format_time
from gpusampler.data.plausibility import Times, impossible_times, race_distance, two_events
from gpusampler.data.races import claimed_distances, read_races
from gpusampler.data.sexes import read_sex
from gpusampler.data.splits import read_splits, widen
from gpusampler.data.statuses import read_marks
from gpusampler.data.tables import Table

Splits = dict[float, np.ndarray]

_LISTED = 5
_SOURCES = {
    "option": "as given",
    "column": "from its column",
    "name": "from its name",
    "splits": "from the splits",
    "times": "judged from the times",
}


@dataclass(frozen=True)
class Field:
    """The runners of one table, as `Results` describes them."""

    name: str
    runners: pd.DataFrame
    splits: Splits
    distances: dict[str, RaceDistance]
    notes: list[str]
    lacking: list[str]  # needed fields that no column gives
    mixed: list[str]  # why a race seems to be two events
    loss: Loss
    year: np.ndarray
    named_by_file: bool


@dataclass(frozen=True)
class _Verdict:
    """On the races of one table."""

    distances: dict[str, RaceDistance]
    too_fast: np.ndarray
    too_slow: np.ndarray
    mixed: list[str]


def read_field(columns: Columns, path: Path | None, need: Sequence[str], distance_km: float | None) -> Field:
    table, chosen = columns.table, columns.chosen
    positions = [
        name for field, name in chosen.items() if field not in (*SETTINGS, "year") and name.isdecimal()
    ]
    if not table.has_header and not positions:
        raise InputError(_no_header_message(table))
    if "outcome" in chosen:
        runners, refusal = read_measurements(columns)
        note = f"{table.name}: " + "; ".join(f"{field} = {name}" for field, name in columns.taken.items())
        return Field(table.name, runners, {}, {}, [note], [], [], Loss(refusal, [], ""), np.zeros(0), False)
    columns, further_rows = widen(columns)
    races = read_races(columns, path)
    sex = read_sex(columns, path, needed="sex" in need)
    age_low, age_high = read_ages(columns, races.year, needed="age" in need)
    splits = read_splits(columns)
    marks = read_marks(columns, sex, race_is_over="finish" in need)
    finish = _finish(columns, splits, needed="finish" in need)
    marked = np.logical_or.reduce([table.overlong, *marks.values()])
    implausible = implausible_ages(age_low)

    age_low[implausible] = age_high[implausible] = np.nan
    kinds = {"sex": pd.Categorical.from_codes(sex, SEXES), "age_low": age_low, "age_high": age_high}
    runners = pd.DataFrame({"race": races.race, "course": races.course, **kinds}, copy=False)
    claims = claimed_distances(columns, path, races)
    if distance_km is not None:
        claims = [[RaceDistance(distance_km, "option")]] * len(claims)
    verdict = _judge(runners, np.where(marked, np.nan, finish), splits, claims)
    impossible = verdict.too_fast | verdict.too_slow
    runners["finish_s"] = pd.Series(np.where(impossible, np.nan, finish), copy=False)
    if chosen.get("covariate"):
        runners["covariate"] = _covariate(columns, runners, splits)
    for field in group_fields(chosen):
        runners[field] = _group(columns, runners, field)

    faults = {"another split of a runner above": further_rows, OVERLONG: table.overlong}
    faults |= marks
    by_need = {
        "finish": {NO_FINISH: np.isnan(finish), IMPOSSIBLE: impossible},
        "sex": {NO_SEX: sex < 0},
        "age": {NO_AGE: np.isnan(age_low) & ~implausible, IMPLAUSIBLE: implausible},
    }
    for field in need:
        faults |= by_need.get(field) or {f"no {field}": runners[field].isna().to_numpy()}
    faults["repeats a runner above"] = _repeats(columns, runners, marked | further_rows)
    runners["skipped"] = first_reasons(faults)

    lacking = [field for field in need if field not in columns.taken]
    parts = [f"{field} = {source}" for field, source in columns.taken.items()]
    parts += [f"no {field} found" for field in lacking]
    if "finish" in need:
        parts += _distance_notes(verdict, finish)
    loss = judge_loss(columns, runners)
    notes = [f"{table.name}: {'; '.join(parts)}"]
    mixed = [f"{table.name}: {cause}" for cause in verdict.mixed if "finish" in need]
    return Field(
        table.name,
        runners,
        splits,
        verdict.distances,
        notes,
        lacking,
        mixed,
        loss,
        races.year,
        races.named_by_file,
    )


def _no_header_message(table: Table) -> str:
    cells = [to_text(column.iloc[:1]).to_pylist() for _, column in table.frame.items()]
    first_row = ", ".join(
        f"{at}={cell[0][:12]!r}" for at, cell in enumerate(cells[:30], 1) if cell and cell[0]
    )
    return (
        "there is no header row: give columns by position, as in "
        f"{choice(**dict.fromkeys(('finish', 'sex', 'age', '10k'), 'N'))} (the first row has {first_row})"
    )


def _finish(columns: Columns, splits: Splits, *, needed: bool) -> np.ndarray:
    """Where the finish is not needed, it cannot refuse the file or change its checkpoints."""
    last = max(splits, default=None)
    columns.positions("finish")  # a misspelt choice is refused in either case
    try:
        finish = read_finish(
            columns, splits[last] if last else np.broadcast_to(np.nan, columns.rows), last or np.nan
        )
    except InputError:
        if needed:
            raise
        columns.taken.pop("finish", None)
        return np.full(columns.rows, np.nan)
    if needed and last and median(abs(finish - splits[last])) < 1:
        del splits[last]  # the "10K" column of a 10 km race
    return finish


def _repeats(columns: Columns, runners: pd.DataFrame, marked: np.ndarray) -> np.ndarray:
    """Rows with the name, bib, race, sex, age and time of an earlier one, as below the prize winners."""
    names = columns.find("bib") + columns.find("runner")
    if not names or all(name.iloc[:1000].nunique() < min(columns.rows, 1000) / 4 for name in names):
        return np.zeros(columns.rows, bool)  # "Anonymous" tells nobody apart
    kind = (runners["race"].cat.codes.astype(np.int64) * 4 + runners["sex"].cat.codes) * 128
    result = 1e7 * (kind + runners["age_low"].fillna(0)) + runners["finish_s"].mask(marked)
    tied = np.flatnonzero(result.duplicated(keep=False) & result.notna())  # few, so names are read only there
    keys = pd.DataFrame({index: pd.factorize(name.iloc[tied])[0] for index, name in enumerate(names)})
    is_named = (keys >= 0).any(axis=1)
    repeats = np.zeros(columns.rows, bool)
    repeats[tied] = keys.assign(result=result.to_numpy()[tied]).duplicated() & is_named
    return repeats


def _judge(
    runners: pd.DataFrame, finish: np.ndarray, splits: Splits, claims: list[list[RaceDistance]]
) -> _Verdict:
    verdict = _Verdict({}, np.zeros(len(finish), bool), np.zeros(len(finish), bool), [])
    sex = np.array([*SEXES, ""])[runners["sex"].cat.codes]
    low, high, race = runners["age_low"].to_numpy(), runners["age_high"].to_numpy(), runners["race"].cat
    for code, rows in rows_by_code(race.codes.to_numpy()).items():
        name, times = str(race.categories[code]), Times(finish[rows], sex[rows], low[rows], high[rows])
        distance = race_distance(times, claims[code], {km: seconds[rows] for km, seconds in splits.items()})
        verdict.distances[name] = distance
        verdict.too_fast[rows], verdict.too_slow[rows] = impossible_times(times, distance)
        slow = np.count_nonzero(verdict.too_slow[rows])
        sound = times.ordered[times.ordered.searchsorted(times.median_s / 10) : len(times.ordered) - slow]
        if cause := two_events(sound, distance):
            verdict.mixed.append(f"{name} {cause}")
    return verdict


def _distance_notes(verdict: _Verdict, finish: np.ndarray) -> list[str]:
    """The distances that were found, and the times that they rule out."""
    found = dict.fromkeys(distance for distance in verdict.distances.values() if distance.source)
    names = [f"{distance_name(each.km)} ({_SOURCES[each.source]})" for each in found]
    notes = [f"distance = {', '.join(names[:_LISTED])}{', ...' * (len(names) > _LISTED)}"] if names else []
    if verdict.too_fast.any():
        times = np.sort(finish[verdict.too_fast])
        listed = ", ".join(map(format_time, times[:_LISTED])) + ", ..." * (len(times) > _LISTED)
        notes.append(f"too fast for the race, sex and age: {listed}")
    if any(each.source == "name" for each in found) or (
        verdict.too_fast.any() and not any(each.source == "option" for each in found)
    ):
        notes[-1] += f" (if the race has another length, give {option('distance')})"
    return notes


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
    return read_numbers(columns.find("covariate")[0], "covariate")


def _group(columns: Columns, runners: pd.DataFrame, field: str) -> pd.Categorical:
    meant = _field_meant(columns, field)
    if meant in ("sex", "race", "course"):
        return runners[meant].cat.remove_unused_categories().array
    return read_labels(columns.find(field)[0])
