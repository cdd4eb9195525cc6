"""`grade`: each runner's percentile, equivalent time and rank, across sexes and ages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.analysis.margins import margin
from gpusampler.analysis.outcome_grading import grade_rows, grade_values
from gpusampler.analysis.tables.fairness import departing, grouped, top_shares
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.axes import Groups, with_axes
from gpusampler.data.cells import without_unused
from gpusampler.data.distances import (
    are_too_fast,
    distance_name,
    parse_distance,
    refuse_impossible_time,
)
from gpusampler.data.output import LongTable, format_time, time_column
from gpusampler.data.results import Source
from gpusampler.data.sources import expand_sources
from gpusampler.data.times import parse_time
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.entrants import (
    Entrants,
    beyond_ages,
    read_entrants,
    typed_kind,
    with_reason,
)
from gpusampler.families.finish.predictions.equating import Columns, Equating
from gpusampler.families.finish.predictions.lattice import Finishes, Lattice, spanning
from gpusampler.families.finish.predictions.matching import (
    Baseline,
    baseline_for,
    stated_field,
    warn,
)
from gpusampler.families.finish.predictions.own_field import OwnField, OwnPace
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races, band_name, opened
from gpusampler.trace.file import is_meant_as_trace
from gpusampler.trace.reading import Fit, fitted_files, is_converged, mark_convergence

_IMPOSSIBLE = "impossible time"
_RELATIVE = (
    "A percentile is relative to the field of its own race, and low is fast. Fields differ: Boston's, for "
    "one, is selected by qualifying time."
)


class GradedField(NamedTuple):
    """`grade`'s table, beside the runners as they were read."""

    table: pd.DataFrame
    entrants: Entrants
    posterior: Posterior
    upsets: dict[str, pd.Series]  # by race: `Equating.upsets` of its leaders


def grade(
    fit: Fit | Posterior | Source | Sequence[Source] | None = None,
    sources: Source | Sequence[Source] | None = None,
    *,
    time: str | float | None = None,
    sex: Groups = None,
    age: str | float | None = None,
    outcome: str | float | None = None,
    covariate: str | float | None = None,
    group: Groups = None,
    distance: str | float | None = None,
    race: str | None = None,
    in_race: str | None = None,
    reference_sex: Groups = None,
    reference_age: str | float | None = None,
    reference_group: Groups = None,
    reference_covariate: str | float | None = None,
    standard: Source | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Grade every row of `sources`, or one runner given by `time`, `sex` and `age`.

    The rows come back in order with `percentile` (0-100, low is fast), `graded_s` (the reference runner's
    time at that percentile) and `graded_rank` (within the race), each with a 90% interval, and `reason` where
    there is no result. `in_race` adds `equivalent_s`, the same effort in another race. One runner also gets
    `margin_s` inside the qualifying time of `standard`, which in a marathon is by default Boston's latest.

    With no fit, as in `grade("results.csv")`, the curves are the reference's at `distance`. A whole field
    outside the fit is graded against its own rows, unless `race` names the fitted race or course that they
    were run in. A few runners are graded against the fit's largest course, or the reference field.

    A fit of an outcome gives `centile` and `z_score` instead. `outcome`, `covariate` and `group` name the
    columns of `sources` where those are not the fit's own, or with no `sources` give one row's values.
    `attrs["notes"]` has remarks for the reader.
    """
    return grade_in_blocks(**locals()).whole()


def grade_in_blocks(
    fit: Fit | Posterior | Source | Sequence[Source] | None = None,
    sources: Source | Sequence[Source] | None = None,
    *,
    time: str | float | None = None,
    sex: Groups = None,
    age: str | float | None = None,
    outcome: str | float | None = None,
    covariate: str | float | None = None,
    group: Groups = None,
    distance: str | float | None = None,
    race: str | None = None,
    in_race: str | None = None,
    reference_sex: Groups = None,
    reference_age: str | float | None = None,
    reference_group: Groups = None,
    reference_covariate: str | float | None = None,
    standard: Source | None = None,
    columns: Mapping[str, str] | None = None,
) -> LongTable:
    """`grade`, with its table still to be made."""
    fit, sources = fit_and_sources(fit, sources)
    if sources is not None:
        columns = with_axes(columns, outcome, covariate, group)
    elif group is not None or covariate is not None:
        sex, age = _either(sex=sex, group=group), _either(age=age, covariate=covariate)
    reference_sex = _either(reference_sex=reference_sex, reference_group=reference_group)
    reference_age = _either(reference_age=reference_age, reference_covariate=reference_covariate)
    fit = fit if fit is None else opened(fit, "grade")
    if fit and fit.outcome:
        fit.refuse_race_options(time=time, distance=distance, race=race, in_race=in_race, standard=standard)
        fit.refuse_race_options(reference_sex=reference_sex, reference_age=reference_age)
        if sources is not None and (sex, age) != (None, None):
            raise InputError("grade takes either a file or one row's values")
        table = grade_values(fit, outcome, age, sex) if sources is None else grade_rows(fit, sources, columns)
        return _noted(LongTable(table), fit, [fit])
    if outcome is not None:
        raise InputError(f"{option('outcome')} needs a fit that was made with it")
    if (sources is None) == (time is None) or (sources is not None and (sex, age) != (None, None)):
        raise InputError(
            f"grade takes either a results file, or one runner as {option('time')}, {option('sex')} and "
            f"{option('age')}"
        )
    if standard is not None and time is None:
        raise InputError(
            f"{option('standard')} is for one runner: `standards` shows what it admits of a field"
        )
    posterior = opened(fit, "grade", distance)
    races, km = (
        None if race is None else posterior.races(race),
        np.nan if distance is None else parse_distance(distance),
    )
    grader = _Grader(posterior, typed_kind(posterior, reference_sex, reference_age, reference=True), in_race)
    if sources is None:
        if races:
            posterior.require_distance(races, km)
        kind, baseline = typed_kind(posterior, sex, age), stated_field(posterior, races, km)
        runner = grader.one_runner(kind, time, baseline, standard)
        runner.attrs |= {"peers": posterior.describe(kind), "reference": posterior.describe(grader.reference)}
        graded = LongTable(runner)
    else:
        entrants = read_entrants(posterior, sources, columns, distance=distance, keep_rows=True)
        graded = grader.every_row(entrants, races)
    posterior.notes += grader.remarks()
    return _noted(graded, posterior, grader.used)


def _noted(table: LongTable, posterior: Posterior, used: list[Posterior]) -> LongTable:
    """At another distance the reference answers alone, and it is then no matter how the fit ended."""
    source = posterior if posterior in used else used[0]
    marks = mark_convergence(posterior.noted(pd.DataFrame()), source.fit, stacklevel=5)
    marks.attrs["fitted_files"] = fitted_files(posterior.fit)
    rows, results = table.rows.copy(deep=False), table.results
    rows.attrs |= marks.attrs
    return LongTable(rows, lambda block: {**results(block), **dict.fromkeys(marks, False)})


def _either(**names: Any) -> Any:
    """The value of an option that has two names."""
    given = [value for value in names.values() if value is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(map(option, names))} are the same option: give one")
    return given[0] if given else None


def grade_field(
    fit: Fit | Posterior | None,
    sources: Source | Sequence[Source],
    leaders: int,
    *,
    distance: str | float | None,
    race: str | None,
    columns: Mapping[str, str] | None,
) -> GradedField:
    """`grade` of a file, for a command that also needs each runner's sex, age and race."""
    posterior = opened(fit, "awards", distance)
    races = None if race is None else posterior.races(race)
    entrants = read_entrants(posterior, sources, columns, distance=distance, keep_rows=True)
    grader = _Grader(posterior, posterior.reference, None, leaders)
    table = grader.every_row(entrants, races)
    posterior.notes.append(f"Graded times are those of {posterior.describe(posterior.reference)}.")
    return GradedField(_noted(table, posterior, grader.used).whole(), entrants, posterior, grader.upsets)


def fit_and_sources(
    first: Fit | Posterior | Source | Sequence[Source] | None, rest: Source | Sequence[Source] | None
) -> tuple[Fit | Posterior | None, Source | Sequence[Source] | None]:
    """For a command whose first argument is a fit, or else the first of its results."""
    if first is None or isinstance(first, Posterior | xr.DataTree):
        return first, rest
    if isinstance(first, str | PathLike) and is_meant_as_trace(first):
        return first, rest
    return None, [*expand_sources(first), *(() if rest is None else expand_sources(rest))]


def grade_grid(fit: Fit | Posterior, race: str | None = None) -> xr.Dataset:
    """`grade` for every sex and age at about 80 times, to be interpolated linearly in seconds."""
    posterior = opened(fit, "grade")
    races, kinds = posterior.races(race), posterior.every_kind
    run = posterior.inputs["finish_s"][posterior.rows_of(races)]
    seconds = spanning(0.95 * run.min(), run.max())
    kind = np.repeat(np.arange(len(kinds.sex)), len(seconds))
    lattice = Lattice(kinds, kind, np.tile(seconds, len(kinds.sex)))
    equating = Equating(Conditions(posterior, races), lattice, posterior.reference)
    coords = {"sex": posterior.sex_names, "age": posterior.ages, "seconds": seconds}
    shape, known = (len(posterior.sex_names), len(posterior.ages), len(seconds)), posterior.knows(kinds)[kind]
    found = equating.percentiles() | equating.graded_times()
    arrays = {name: (list(coords), np.where(known, x, np.nan).reshape(shape)) for name, x in found.items()}
    facts = {
        "race": races.name,
        "reference": posterior.describe(posterior.reference),
        "converged": is_converged(posterior.fit),
    }
    return xr.Dataset(arrays, coords, facts)


class _Grader:
    def __init__(self, posterior: Posterior, reference: Kinds, in_race: str | None, leaders: int = 0) -> None:
        self.posterior, self.reference = posterior, reference
        posterior.note_if_extrapolated(reference)
        self.in_race = None if in_race is None else posterior.races(in_race)
        if self.in_race and posterior.model.form.weights != "race" and len(posterior.race_names) > 1:
            raise InputError(
                f"{option('in_race')} needs a fit that tells races apart, such as fair or h-addp, "
                f"and this {posterior.model.settings.model} fit pools them"
            )
        self.leaders = leaders
        self.used: list[Posterior] = []
        self.upsets: dict[str, pd.Series] = {}
        self.other = self.in_race and Conditions(posterior, self.in_race)

    def one_runner(
        self, kind: Kinds, time: object, baseline: Baseline, standard: Source | None
    ) -> pd.DataFrame:
        """The rank is the place that the percentile takes in a field of the race's size."""
        posterior, races, km = self._comparable(baseline)
        assert races is not None
        kind, reference = (self._in_terms_of(posterior, each) for each in (kind, self.reference))
        try:
            seconds = np.array([parse_time(time, posterior.typical_s(races))])
        except InputError as error:
            if np.isnan(km):
                raise
            raise InputError(
                f"{error}, and give {option('distance')} if the race was no {distance_name(km)}"
            ) from None
        if posterior.axes == ["sex", "age"]:
            refuse_impossible_time(
                seconds[0], km, posterior.sex_names[kind.sex[0]], kind.low[0], kind.high[0]
            )
        posterior.note_field(races)
        lattice = Lattice(kind, np.zeros(1, int), seconds)
        found = self._columns(Equating(Conditions(posterior, races), lattice, reference))
        size = posterior.race_sizes[races.indices].mean()
        for end in ("", "_low", "_high"):
            found[f"graded_rank{end}"] = 1 + np.floor(found[f"percentile{end}"] / 100 * size)
        runner = posterior.labels(kind.sex, age=band_name(kind.low[0], kind.high[0]))
        runner |= {"race": races.name, "finish_s": seconds, "finish_time": format_time(seconds[0])}
        remarks = {
            "relative_to": posterior.field_name(races),
            "flag": self._age_flag() if beyond_ages(posterior, kind)[0] else "",
        }
        against = margin(baseline, kind, seconds[0], standard)
        return pd.DataFrame(runner | _presented(found) | against | remarks)

    def every_row(self, entrants: Entrants, races: Races | None) -> LongTable:
        count = len(entrants.seconds)
        baselines = {
            name: baseline_for(self.posterior, entrants, name, rows, races)
            for name, rows in entrants.by_race().items()
        }
        entrants = self._without_impossible(entrants, baselines)
        account, by_race = entrants.account(), entrants.by_race()
        found: Columns = {}  # by distinct finish, after one that stands for the rows without a result
        finish, filled = np.zeros(count, np.int32), 1
        fields, field = {"": 0}, np.zeros(count, np.int16)
        flags = {self._age_flag(): beyond_ages(self.posterior, entrants.kinds) & (entrants.skipped == "")}
        for name in list(by_race):
            rows = _as_slice(by_race.pop(name))
            course = str(entrants.course.array[rows][0])
            runners = entrants.kinds.take(rows), entrants.seconds[rows]
            values, index, label, race_flags = self._race(name, course, *runners, baselines[name])
            for column, own in values.items():
                if column not in found:  # memory is taken only as it is filled
                    found[column] = np.empty(count + 1, own.dtype)
                    found[column][0] = 0 if "rank" in column else np.nan
                found[column][filled : filled + len(own)] = own
            finish[rows] = index
            finish[rows] += filled
            filled += len(own)
            field[rows] = fields.setdefault(label, len(fields))
            for flag, flagged in race_flags.items():
                flags.setdefault(flag, np.zeros(count, bool))[rows] = flagged
        remarks = {
            "relative_to": pd.Categorical.from_codes(field, list(fields)),
            "flag": _joined(flags),
            "reason": without_unused(entrants.skipped.array),
        }
        self.posterior.notes.append(account)
        assert entrants.rows is not None

        def results(rows: slice) -> dict[str, Any]:
            numbers = {name: values.take(finish[rows]) for name, values in found.items()}
            return _presented(numbers) | {name: labels[rows] for name, labels in remarks.items()}

        return LongTable(entrants.rows, results)

    def remarks(self) -> list[str]:
        remarks = [f"Graded times are those of {self.posterior.describe(self.reference)}.", _RELATIVE]
        if self.in_race:
            remarks.append(
                f"An equivalent time has the same percentile in {self.in_race.name}, so it reflects who runs "
                "there as well as the course and the weather."
            )
        return remarks

    def _without_impossible(self, entrants: Entrants, baselines: dict[str, Baseline]) -> Entrants:
        """The reader cannot judge rows whose distance is known only from their baseline."""
        if self.posterior.axes != ["sex", "age"]:
            return entrants
        impossible, names = np.zeros(len(entrants.seconds), bool), np.array(self.posterior.sex_names)
        for name, usable in entrants.by_race().items():
            if baselines[name].races:
                rows = _as_slice(usable)
                sex, low, high = entrants.kinds.take(rows)
                impossible[rows] = are_too_fast(
                    entrants.seconds[rows], baselines[name].km, names[sex], low, high
                )
        return replace(entrants, skipped=with_reason(entrants.skipped, impossible, _IMPOSSIBLE))

    def _comparable(self, baseline: Baseline) -> Baseline:
        if self.in_race and baseline.posterior is not self.posterior:
            raise InputError(f"{option('in_race')} needs times of a distance that the fit has")
        self.used.append(baseline.posterior)
        return baseline

    def _in_terms_of(self, other: Posterior, kinds: Kinds) -> Kinds:
        """The reference may list the sexes otherwise than the fit does."""
        if other.sex_names == self.posterior.sex_names:
            return kinds
        places = [other.sex_names.index(name) for name in self.posterior.sex_names]
        return kinds._replace(sex=np.array(places)[kinds.sex])

    def _race(
        self, name: str, course: str, runners: Kinds, seconds: np.ndarray, baseline: Baseline
    ) -> tuple[Columns, np.ndarray, str, Columns]:
        """One race's distinct results, each runner's index in them, their field, and the flags."""
        posterior, races, _ = self._comparable(baseline)
        kinds, kind = posterior.distinct(self._in_terms_of(posterior, runners))
        finishes, reference = Finishes.of(kind, seconds), self._in_terms_of(posterior, self.reference)
        lattice = Lattice(kinds, finishes.kind, finishes.seconds)
        if races:
            posterior.note_field(races)
            equating = Equating(Conditions(posterior, races), lattice, reference)
            return self._ranked(name, equating, finishes), finishes.of_runner, posterior.field_name(races), {}
        pace = OwnPace(baseline, posterior.course_named(course), kinds, kind, seconds)
        found = self._ranked(name, OwnField(pace, lattice, reference, finishes.counts), finishes)
        posterior.notes.append(
            f"The reference's curves grade {name} against its own {len(kind):,} rows, taken as its whole "
            "field."
            if posterior.is_reference
            else f"{name} is not in the fit, so the curves grade it against its own {len(kind):,} rows. "
            f"If those were run in a fitted race, name it with {option('race')}."
        )
        flags = self._own_flags(name, runners, found["percentile"][finishes.of_runner])
        return found, finishes.of_runner, f"the {name} rows given", flags

    def _own_flags(self, name: str, runners: Kinds, percentile: np.ndarray) -> Columns:
        bands = choose_bands(self.posterior, None)
        groups, group = grouped(self.posterior, bands, runners)
        off = departing(top_shares(self.posterior, bands, runners, percentile))
        if len(off):
            worst = (abs(off["top_50"] - 50) * np.sqrt(off["runners"])).idxmax()
            warn(
                f"{name} does not follow the fitted curves in {len(off)} of its groups, whose rows are "
                f"flagged: {self.posterior.describe(groups.take([worst]))} have {off['top_10'][worst]:.0f}% "
                f"in the top tenth and {off['top_50'][worst]:.0f}% in the top half. "
                "A fit that includes this race would grade it better."
            )
        return {
            "this group does not follow the fitted curves": np.isin(group, off.index),
        }

    def _ranked(self, name: str, equating: Equating, finishes: Finishes) -> Columns:
        ranks = equating.ranks(finishes.counts)
        if self.leaders:
            leaders = np.flatnonzero((ranks["graded_rank"] <= self.leaders)[finishes.of_runner])
            self.upsets[name] = pd.Series(equating.upsets(finishes.of_runner[leaders]), leaders)
        return self._columns(equating) | ranks

    def _columns(self, equating: Equating) -> Columns:
        found = equating.percentiles() | equating.graded_times()
        return found | equating.equivalent_times(self.other) if self.other else found

    def _age_flag(self) -> str:
        ages = self.posterior.ages
        return f"graded at the nearest {self.posterior.axes[1]} in the fitted {band_name(ages[0], ages[-1])}"


def _presented(found: Columns) -> dict[str, Any]:
    """Rounded, with whole ranks of which 0 is none, and with each time in h:mm:ss too."""
    shown: dict[str, Any] = {}
    for name, values in found.items():
        if name.endswith("_s"):
            shown[name] = values.round(1)
        else:
            shown[name] = (
                pd.arrays.IntegerArray(values.astype(np.int64), values == 0)
                if "rank" in name
                else values.round(6)
            )
    return shown | {f"{name[:-2]}_time": time_column(shown[name]) for name in found if name.endswith("_s")}


def _as_slice(rows: np.ndarray) -> np.ndarray | slice:
    """Ascending rows, in a form that copies nothing if they lie together."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows


def _joined(flags: Columns) -> pd.Categorical:
    """Each row's flags as one text."""
    codes = sum(np.asarray(flagged, np.int8) << bit for bit, flagged in enumerate(flags.values()))
    texts = [
        "; ".join(flag for bit, flag in enumerate(flags) if code >> bit & 1)
        for code in range(2 ** len(flags))
    ]
    return without_unused(pd.Categorical.from_codes(codes, texts))
