"""Race results in the one form that models and analyses read."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals

from gpusampler.core import limits
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.category_maps import read_category_map
from gpusampler.data.cells import TEXT, categories, to_text
from gpusampler.data.checkpoints import checkpoint_name
from gpusampler.data.distances import RaceDistance, parse_distance
from gpusampler.data.headers import (
    EXTRA_FIELDS,
    SETTINGS,
    Columns,
    IfPresent,
    checked_choices,
    choice,
    header_score,
)
from gpusampler.data.losses import count_reasons
from gpusampler.data.overlaps import refuse_overlaps
from gpusampler.data.rereading import once
from gpusampler.data.runners import Field, read_field
from gpusampler.data.sources import Source, expand_sources, refuse_repeats
from gpusampler.data.tables import Table, read_table

_BLOCK = 100_000  # cells

__all__ = ["Results", "Source", "needed", "read_on_axes", "read_results"]


@dataclass(frozen=True)
class Results:
    """Every input row, in order.

    `runners` has the columns
      race, course   categorical labels, such as "nyc-2010" and "nyc"
      sex            categorical M, F or X; missing where unknown
      age_low, age_high   inclusive whole years, equal for an exact age; NaN where unknown; inf for "80+"
      finish_s       seconds; NaN where there is none
      skipped        categorical: why the row lacks what was needed, or "" for a usable row
    and "covariate" (numbers) and "group" (categorical) where `columns` names them. With an "outcome" there,
    `finish_s` holds that, all rows are of one race, and there is no sex or age.
    """

    runners: pd.DataFrame
    splits: pd.DataFrame  # cumulative seconds, NaN where missed; one column a checkpoint, in course order
    checkpoints_km: np.ndarray
    rows: pd.DataFrame | None  # the files' own columns, unchanged, if they were asked for
    notes: list[str]  # the columns chosen, one line a file
    lacking: Sequence[str] = ()  # needed fields that some file has no column for
    distances: Mapping[str, RaceDistance] = dataclass_field(default_factory=dict)  # by race
    mixed: Sequence[str] = ()  # why a race seems to be two events
    losses: Sequence[str] = ()  # why a fit would miss many of a file's finishers, or one kind of them
    unread: str = ""  # the commonest values that could not be read

    def account(self) -> dict[str, Any]:
        """Rows read, used and skipped."""
        rows, skipped = len(self.runners), count_reasons(self.runners["skipped"])
        return {"rows": rows, "used": rows - sum(skipped.values()), "skipped": skipped, "notes": self.notes}

    def why_unusable(self) -> str | None:
        """One line on why the rows cannot be used, or None if they can."""
        account = self.account()
        if account["used"]:
            return next(iter(self.mixed), None)
        if not account["rows"]:
            return "no usable row: there is nothing below the header"
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in account["skipped"].items())
        advice = [self.unread] if self.unread else []
        if self.lacking:
            options = choice(**dict.fromkeys(self.lacking, "COLUMN"))
            advice.append(
                f"no column was found for {' or '.join(self.lacking)}: if there is one, give {options}"
            )
        if "sex" in self.lacking:
            advice.append(f"if all are of one sex, give {choice(sex='F')} or {choice(sex='M')}")
        if "age" in self.lacking:
            advice.append(f"without ages, a finishing-time model can be fitted with {option('group', 'sex')}")
        return "; ".join([f"no usable row: {reasons}", *advice])

    def why_unfit(self) -> str | None:
        """As `why_unusable`, and also if the usable rows do not stand for their field."""
        return self.why_unusable() or next(iter(self.losses), None)

    def require_fit(self) -> None:
        """Before the rows are fitted, or otherwise taken as a whole field."""
        if problem := self.why_unfit():
            raise InputError(problem)

    def require_usable(self) -> None:
        if problem := self.why_unusable():
            raise InputError(problem)


def read_results(
    sources: Source | Sequence[Source],
    *,
    columns: Mapping[str, Any] | None = None,
    distance: str | float | None = None,
    need: Sequence[str] = ("finish", "sex", "age"),
    keep_rows: bool = False,
) -> Results:
    """Read files, patterns or frames. `columns` maps a field ("finish", "covariate", ...) to its column.

    A usable row has each field in `need`. Without "finish" there, no row's fate depends on its finish time.
    `distance` is that of every race, as `parse_distance` reads it.
    """
    chosen = checked_choices(columns)
    own_categories = read_category_map(columns["categories"]) if columns and "categories" in columns else {}
    for name in EXTRA_FIELDS:
        if name in need and not chosen.get(name):
            raise InputError(f"name the {name} with {choice(**{name: 'COLUMN'})}")
    distance_km = None if distance is None else parse_distance(distance)
    items = expand_sources(sources)
    refuse_repeats(items)
    header_row = int(chosen["header"]) if "header" in chosen else None

    fields: list[Field] = []
    frames: list[pd.DataFrame] = []
    optional = {field for field, column in chosen.items() if isinstance(column, IfPresent)}
    never_found = set(chosen) - optional
    for item in items:
        path = item if isinstance(item, Path) else None
        score = partial(header_score, chosen=chosen)
        asked = path or id(item), *chosen.items()
        table = once(
            asked,
            partial(read_table, item, score, header_row=header_row, sheet=chosen.get("sheet"), coded=True),
        )
        pa.default_memory_pool().release_unused()  # or the parsed text would stay beside all that follows
        absent = _absent_choices(table, chosen) if len(items) > 1 else set()
        absent |= {field for field in optional if Columns(table, chosen).constant(field)}
        never_found &= absent
        try:
            own = {name: column for name, column in chosen.items() if name not in absent}
            read = partial(read_field, Columns(table, own, own_categories), path, need, distance_km)
            fields.append(once((asked, *need, distance_km), read))
        except InputError as error:
            raise InputError(f"{table.name}: {error}") from None
        limits.check_limit(sum(len(field.runners) for field in fields), limits.MAX_ROWS, "rows")
        if keep_rows:
            frames.append(_typed_frame(table.frame) if path and len(table.frame) else table.frame)
        del table, read
    for field in sorted(never_found):
        raise InputError(f"no file has a column {chosen[field]!r} for {field}")
    if "outcome" not in chosen:
        refuse_overlaps(fields)
    rows = None if not frames else frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    results = _joined(fields, rows)
    return replace(results, losses=()) if "unreadable" in chosen else results


def read_on_axes(
    sources: Source | Sequence[Source], columns: Mapping[str, str], distance: str | float | None
) -> tuple[Results, list[str]]:
    """As a finishing-time model reads them, and the fields in the place of sex and age; "" for none.

    Where the user replaces one of the two, the other is dropped if no runner has it.
    """
    usual = ("", "") if "outcome" in columns else ("sex", "age")
    axes = [
        own if own in columns else other for own, other in zip(("group", "covariate"), usual, strict=True)
    ]
    if "outcome" in columns and distance is not None:
        raise InputError(f"{option('distance')} is for races, not for {option('outcome')}")
    results = read_results(sources, columns=columns, distance=distance, need=needed(axes, columns))
    if "outcome" not in columns and ("group" in columns) != ("covariate" in columns):
        other, column = (1, "age_low") if "group" in columns else (0, "sex")
        if results.runners[column].isna().all():
            axes[other] = ""
            results = read_results(sources, columns=columns, distance=distance, need=needed(axes, columns))
    return results, axes


def needed(axes: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    """Among several groups a blank is a label too, as for a runner with no club."""
    return ["finish", *(axis for axis in axes if axis and not (axis == "group" and "group2" in columns))]


def _absent_choices(table: Table, chosen: Mapping[str, str]) -> set[str]:
    """Choices meant for another of the files. This one's own names decide those fields."""
    columns, for_all = Columns(table, chosen), ("sex", "year", *EXTRA_FIELDS, *SETTINGS)
    return {field for field in chosen if field not in for_all and columns.constant(field)}


def _typed_frame(frame: pd.DataFrame) -> pd.DataFrame:
    typed = pd.DataFrame({name: _typed(column) for name, column in frame.items()}, copy=False)
    pa.default_memory_pool().release_unused()
    return typed


def _typed(column: pd.Series) -> pd.Series:
    """Text as numbers, where writing those gives the same text again: 42, but not the postcode 02134."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.categories.dtype == TEXT:
        values = categories(column)
        values = _typed(values.reindex(range(len(values) + 1)) if column.hasnans else values)  # code -1
        return pd.Series(
            values.array.take(column.array.codes % np.int32(len(values))), column.index, copy=False
        )
    if isinstance(column.dtype, pd.StringDtype):
        text = to_text(column)
        for kind, dtype in ((pa.int64(), "Int64" if text.null_count else "int64"), (pa.float64(), "float64")):
            with suppress(pa.ArrowInvalid):
                text[:100].cast(kind)  # a cast that fails is slow, so fail on few cells
                numbers = text.cast(kind)
                blocks = (slice(start, start + _BLOCK) for start in range(0, len(text), _BLOCK))
                same = all(numbers[block].cast(text.type).equals(text[block]) for block in blocks)
                if same and pc.all(pc.is_finite(numbers)).as_py():
                    return pd.Series(pd.arrays.ArrowExtensionArray(numbers), column.index).astype(dtype)
    return column


def _joined(fields: list[Field], rows: pd.DataFrame | None) -> Results:
    runners = fields[0].runners
    if len(fields) > 1:
        runners = pd.DataFrame({name: _one_column(fields, name) for name in runners}, copy=False)
    limits.check_limit(len(runners["race"].cat.categories), limits.MAX_RACES, "races")

    distances = sorted({km for field in fields for km in field.splits})
    limits.check_limit(len(distances), limits.MAX_CHECKPOINTS, "checkpoints")
    seconds = np.full((len(distances), len(runners)), np.nan)
    start = 0
    for field in fields:
        for km, times in field.splits.items():
            seconds[distances.index(km), start : start + len(times)] = times
        start += len(field.runners)
    splits = pd.DataFrame(seconds.T, columns=[checkpoint_name(km) for km in distances], copy=False)
    lacking = list(dict.fromkeys(name for field in fields for name in field.lacking))
    fitted = set(runners["race"][runners["skipped"] == ""].unique())
    left_out = [
        f"{field.name}: left out, as no age is given or can be read: {', '.join(field.loss.ageless)}"
        for field in fields
        if field.loss.ageless
    ]
    return Results(
        runners,
        splits,
        np.array(distances),
        rows,
        [note for field in fields for note in field.notes] + (left_out if fitted else []),
        lacking,
        _best_distances(fields),
        [cause for field in fields for cause in field.mixed],
        [f"{field.name}: {cause}" for field in fields if (cause := _refusal(field, fitted))],
        next((field.loss.unread for field in fields if field.loss.unread), ""),
    )


def _one_column(fields: list[Field], name: str) -> pd.Categorical | np.ndarray:
    parts = [field.runners[name] for field in fields]
    if isinstance(parts[0].dtype, pd.CategoricalDtype):
        return union_categoricals(parts, sort_categories=name in ("race", "course"))
    return np.concatenate(parts)


def _refusal(field: Field, fitted: set[str]) -> str | None:
    """A race without ages may be left out whole, but not in part, as when its women's file lacks them."""
    if partly := fitted.intersection(field.loss.ageless):
        return (
            f"its part of {min(partly)} would be left out, as it has no ages: name their column with "
            f"{choice(age='COLUMN')}, or go on without it, with {choice(unreadable='skip')}"
        )
    return field.loss.refusal


def _best_distances(fields: list[Field]) -> dict[str, RaceDistance]:
    """Where files share a race, a stated distance comes before one that the largest file's times suggest."""
    found = [
        ((distance.stated, bool(distance.source), len(field.runners)), race, distance)
        for field in fields
        for race, distance in field.distances.items()
    ]
    return dict(sorted({race: distance for _, race, distance in sorted(found, key=itemgetter(0))}.items()))
