"""Runners from a file, or one typed in, in the terms of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.axes import listed, with_axes
from gpusampler.data.cells import rows_by_code
from gpusampler.data.distances import RaceDistance
from gpusampler.data.headers import EXTRA_FIELDS
from gpusampler.data.losses import count_reasons
from gpusampler.data.results import Source, needed, read_results
from gpusampler.data.times import parse_time
from gpusampler.families.finish.factors import OTHERS
from gpusampler.families.finish.inputs import axis_values, pooled_labels
from gpusampler.families.finish.predictions.bands import parse_band
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, band_name, position
from gpusampler.families.remembered import remembered_columns

_UNKNOWN_GROUP = "the fit has no runners in this group"


@dataclass(frozen=True)
class Entrants:
    """Every input row, in order."""

    kinds: Kinds
    seconds: np.ndarray
    race: pd.Series
    course: pd.Series
    skipped: pd.Series  # why a row can have no result, or ""
    rows: pd.DataFrame | None = None
    distances: Mapping[str, RaceDistance] = field(default_factory=dict)  # by race
    loss: str | None = None  # why the usable rows do not stand for their whole field

    def by_race(self) -> dict[str, np.ndarray]:
        """The usable rows of each race."""
        usable = np.flatnonzero(self.skipped == "")
        found = rows_by_code(self.race.array.codes[usable])
        return {str(self.race.cat.categories[code]): usable[rows] for code, rows in found.items()}

    def account(self) -> str:
        """For the reader of their grades. Refuses rows of which none is usable."""
        reasons, rows = count_reasons(self.skipped), len(self.skipped)
        if not (usable := rows - sum(reasons.values())):
            raise InputError("no row can be graded: {} ({:,})".format(*next(iter(reasons.items()))))
        left = "".join(f"; {reason}: {count:,}" for reason, count in reasons.items())
        return f"Graded {usable:,} of {rows:,} rows{left}."


def read_entrants(
    posterior: Posterior,
    sources: Source | Sequence[Source],
    columns: Mapping[str, str] | None,
    *,
    distance: str | float | None = None,
    keep_rows: bool = False,
) -> Entrants:
    """A group or a covariate comes from the column that the fit used, unless `columns` names one."""
    chosen, columns = fitted_columns(posterior), columns or {}
    for axis in sorted(columns.keys() & EXTRA_FIELDS - chosen.keys()):
        made = f"this fit has no {axis}, as it was made without {option('columns', {axis: 'COLUMN'})}"
        raise InputError(made if axis in ("group", "covariate", "outcome") else "this fit has fewer groups")
    columns = {**chosen, **remembered_columns(posterior.fit, sources, columns)}
    need = needed(posterior.axes, columns)
    results = read_results(sources, columns=columns, distance=distance, need=need, keep_rows=keep_rows)
    results.require_usable()
    posterior.notes += results.notes
    runners, skipped = results.runners, results.runners["skipped"]
    labels, low, high = axis_values(runners, posterior.axes)
    sex = posterior.model.factors.cells_of(labels).astype(np.int32)
    sizes = np.bincount(sex + 1)[1:]
    for column, pooled in posterior.model.factors.named(np.arange(len(sizes))).items():
        if count := sizes[pooled == OTHERS].sum():
            posterior.notes.append(
                f"The fit has no curve for the {column} of {count:,} of the rows, which counts as {OTHERS}."
            )
    rows = "rows" if posterior.outcome else "runners"
    skipped = with_reason(skipped, sex < 0, f"the fit has no {rows} of this {posterior.axes[0]}")
    kinds, usable = Kinds(sex, low, high), (skipped == "").to_numpy()
    unknown = np.zeros(len(sex), bool)
    if posterior.model.form.weights == "group":
        unknown[usable] = ~posterior.knows(kinds.take(usable))
    skipped = with_reason(skipped, unknown, _UNKNOWN_GROUP)
    race, course = pooled_labels(runners, str(posterior.inputs.get("pooling", "")))
    seconds = runners["finish_s"].to_numpy(float)
    return Entrants(
        kinds, seconds, race, course, skipped, results.rows, results.distances, results.why_unfit()
    )


def fitted_columns(posterior: Posterior) -> dict[str, str]:
    """The outcome, covariate and groups of a fit, as the reader's `columns`."""
    covariate = str(posterior.inputs["axis_columns"][1]) if posterior.axes[1] == "covariate" else None
    groups = posterior.model.factors.columns if posterior.axes[0] == "group" else None
    return with_axes(None, posterior.outcome or None, covariate, groups)


def held_out_entrants(posterior: Posterior) -> Entrants:
    inputs, rows = posterior.inputs, posterior.inputs["held_out"]
    race, kinds = inputs["race"][rows], posterior.kinds.take(rows)
    return Entrants(
        kinds,
        inputs["finish_s"][rows],
        pd.Series(pd.Categorical.from_codes(race, posterior.race_names)),
        pd.Series(pd.Categorical.from_codes(inputs["race_course"][race], posterior.course_names)),
        pd.Series(pd.Categorical.from_codes(1 - posterior.knows(kinds), ["", _UNKNOWN_GROUP])),
    )


def beyond_ages(posterior: Posterior, kinds: Kinds) -> np.ndarray:
    return (kinds.high < posterior.ages[0]) | (kinds.low > posterior.ages[-1])


def typed_kind(posterior: Posterior, sex: object, age: object, *, reference: bool = False) -> Kinds:
    """One runner. The reference runner has a default on each axis, and must lie within the fitted ages."""
    prefix = "reference_" if reference else ""
    for axis, value, usual in zip(posterior.axes, (sex, age), ("sex", "age"), strict=True):
        if axis and value is None and not reference:
            raise InputError(f"give the runner's {axis} with {option(usual)}")
        if not axis and value is not None:
            raise InputError(f"this fit does not use {usual}: leave out {option(prefix + usual)}")
    default = posterior.reference
    index = default.sex[0] if sex is None else _typed_cell(posterior, listed(sex))
    low, high = (default.low[0], default.high[0]) if age is None else _typed_age(posterior, age)
    kind = Kinds.one(index, low, high)
    if reference and beyond_ages(posterior, kind)[0]:
        reach = band_name(posterior.ages[0], posterior.ages[-1])
        raise InputError(f"{option(prefix + 'age', age)} is outside the fitted {reach}")
    if not posterior.knows(kind)[0]:
        raise InputError(f"the fit has no {posterior.describe(kind)}")
    return kind


def sex_label(posterior: Posterior, name: object) -> object:
    """ "Women" as F."""
    return _as_read("sex", name)["sex"] if posterior.axes[0] == "sex" else name


def _typed_cell(posterior: Posterior, given: list[object]) -> int:
    factors = posterior.model.factors
    if len(given) != len(factors.columns):
        raise InputError(
            f"give {option('group')} once for each of {', '.join(factors.columns)}, in that order"
        )
    given = [str(sex_label(posterior, label)) for label in given]
    for column, label, known in zip(factors.columns, given, factors.labels, strict=True):
        if position(label, known) is None:
            if OTHERS not in known:
                whom = f"{'rows' if posterior.outcome else 'runners'} of {column}"
                raise InputError(f"the fit has no {whom} {label!r}: choose from {', '.join(known)}")
            posterior.notes.append(f"The fit has no {column} {label!r} of its own, so it counts as {OTHERS}.")
    return int(factors.cells_of(pd.DataFrame([given]))[0])


def _typed_age(posterior: Posterior, age: object) -> tuple[float, float]:
    if posterior.axes[1] == "covariate":
        return (parse_time(str(age)),) * 2 if ":" in str(age) else parse_band(age)
    runner = _as_read("age", age)
    if np.isnan(runner["age_low"]) or str(age).strip().startswith("-"):
        raise InputError(f"{age!r} is not a runner's age: write 45, or a band such as 45-49")
    return runner["age_low"], runner["age_high"]


def _as_read(field: str, value: object) -> pd.Series:
    """Typed values have the spellings that a file's cells may have."""
    return read_results(pd.DataFrame({field: [str(value)]}), need=()).runners.iloc[0]


def with_reason(skipped: pd.Series, rows: np.ndarray, reason: str) -> pd.Series:
    return skipped.cat.add_categories([reason] * (reason not in skipped.cat.categories)).mask(
        rows & (skipped == ""), reason
    )
