"""`patterns`: a pacing fit's main patterns, who runs them, and where the course is hard."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.analysis.pace_plan import (
    UNITS,
    SharesByFinish,
    every_unit,
    plan_columns,
    segment_names,
    split_table,
)
from gpusampler.analysis.race_day.starts import Time
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.output import append_columns, format_time
from gpusampler.data.segments import fastest_seconds, read_finishers, skip
from gpusampler.data.sources import Source
from gpusampler.data.times import parse_time
from gpusampler.families.forecasting import DAY_VARIATION, match_courses
from gpusampler.families.pacing.landmarks import Landmarks, fade
from gpusampler.families.pacing.model import PacingModel
from gpusampler.families.pacing.predictions import PacingForecaster
from gpusampler.families.remembered import remembered_columns
from gpusampler.trace.reading import (
    Fit,
    inputs_of,
    mark_convergence,
    open_fit,
    require_model,
    sample_draws,
    settings_of,
)

VIEWS = ("segment", "km", "mile", "group", "course", "runner")
HARD = 0.005  # a hard segment's pace is surely this much slower than the trend, and slower than the average

_PLANS = ("segment", "km", "mile")
_DRAWS = 4000
_INTERVAL = (0.05, 0.95)
_FADES = {"negative split": -0.01, "even": 0.035, "mild fade": 0.12, "fade": 0.22, "heavy fade": np.inf}


@dataclass(frozen=True)
class Course:
    """One course's part of the posterior. Draws are on the first axis."""

    index: int
    name: str
    km: np.ndarray
    groups: pd.DataFrame
    finish_s: float
    shares: np.ndarray  # (draws, groups, patterns)
    patterns: np.ndarray  # (draws, patterns, segments)
    profile: np.ndarray  # (draws, segments), of the whole field
    names: list[str]
    steadiest: int  # of the patterns

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.km, prepend=0)

    def elapsed_shares(self, km: np.ndarray) -> np.ndarray:
        """(patterns, km): the share of the time gone by each distance. The pace is level between mats."""
        elapsed = np.pad(self.patterns.mean(axis=0), ((0, 0), (1, 0))).cumsum(axis=1)
        return np.array([np.interp(km, np.r_[0, self.km], each / each[-1]) for each in elapsed])

    def segments(self) -> pd.DataFrame:
        edges = {"from_km": np.append(0, self.km[:-1]).round(4), "to_km": self.km.round(4)}
        return pd.DataFrame({"segment": segment_names(self.km), **edges})


def patterns(
    fit: Fit,
    sources: Source | Sequence[Source] | None = None,
    *,
    by: str | None = None,
    finish: Time | None = None,
    unit: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A table of a pacing fit's main patterns, for each of its courses.

    `by` chooses the rows:
      "segment"   each pattern's speed in each segment, for the time `finish` or else the median time
      "km", "mile"   the splits of the pattern that is most often run for that time
      "group"     each pattern's share of each sex and age band, with a 90% interval
      "course"    the field's speed in each segment, and which segments are hard
      "runner"    the likeliest pattern of each runner of `sources`, or of the fit; the default with `sources`

    With `finish`, the segments are a pace plan: the patterns come in order of `share_at_finish`, their share
    among the runners who reach that time, and paces are also given per `unit`, "km" or "mi".
    """
    tree = open_fit(fit)
    require_model(tree, ("pacing",), "patterns")
    by = by or ("segment" if sources is None else "runner")
    if by not in VIEWS:
        raise InputError(f"{option('by')} takes {', '.join(VIEWS)}, not {by!r}")
    if sources is not None and by != "runner":
        raise InputError(f"{option('by')} {by} describes the fit itself, and takes no file")
    if finish is not None and by in ("group", "runner"):
        raise InputError(f"{option('finish')} has no effect on {option('by')} {by}")
    if unit is not None and (by not in _PLANS or unit not in UNITS):
        raise InputError(f"{option('unit')} takes km or mi, and only for {option('by')} {', '.join(_PLANS)}")
    model = PacingModel(inputs_of(tree), settings_of(tree))
    if by == "runner":
        return mark_convergence(_by_runner(tree, model, sources, columns), tree)
    typical_s = float(np.median(inputs_of(tree)["times"][:, -1]))
    finish_s = None if finish is None else parse_time(finish, typical_s)
    if finish_s is not None and finish_s < fastest_seconds(model.km[-1]):
        raise InputError(f"a finish in {format_time(finish_s)} is faster than any human: write it as h:mm:ss")
    is_plan = by in ("km", "mile") or (by == "segment" and (finish is not None or unit is not None))
    tables, notes = [], [] if finish_s is None else [f"for a finish in {format_time(finish_s)}"]
    for course in courses_of(tree, model, finish_s):
        if is_plan:
            shares = SharesByFinish.of(tree, model, course.index)
            table = _plan(
                course, shares.at(course.finish_s), by, UNITS[unit or ("mile" if by == "mile" else "km")]
            )
            notes.append(shares.sentence(course.finish_s, course.name, course.names))
            if DAY_VARIATION not in model.inputs:  # a trace of 0.1.0 keeps its rows in their order
                table = table.sort_values("pattern", kind="stable")
        else:
            table = {"segment": _by_segment, "group": _by_group, "course": _by_course}[by](course)
        tables.append(table.assign(course=course.name))
    table = pd.concat(tables, ignore_index=True)
    table = table[["course", *table.columns[:-1]]]
    table.attrs["notes"] = notes
    return mark_convergence(table, tree)


def courses_of(fit: xr.DataTree, model: PacingModel, finish_s: float | None) -> Iterator[Course]:
    draws, inputs = sample_draws(fit, _DRAWS), model.inputs
    shares, by_pattern, by_group = (
        draws[name].transpose("sample", ...).to_numpy().astype(float)
        for name in ("pattern_share", "pattern_profile", "group_profile")
    )
    for index, landmarks in enumerate(model.landmarks):
        own, count = inputs["group_course"] == index, len(landmarks.shares)
        yield Course(
            index=index,
            name=str(inputs["course_names"][index]),
            km=model.km[landmarks.points],
            groups=model.groups[own],
            finish_s=finish_s or float(np.median(inputs["times"][own[inputs["group"]], -1])),
            shares=shares[:, own, :count],
            patterns=by_pattern[:, index, :count][:, :, landmarks.points],
            profile=np.average(by_group[:, own], 1, model.groups["runners"][own])[:, landmarks.points],
            names=_names(landmarks, model.km),
            steadiest=int(np.abs(fade(landmarks.fractions, model.km[landmarks.points])).argmin()),
        )


def _names(landmarks: Landmarks, all_km: np.ndarray) -> list[str]:
    """Such as "fade (+15%, slowest 35k to 40k)". They describe the landmarks, so no seed changes them."""
    km, names = all_km[landmarks.points], []
    for fractions in landmarks.fractions:
        slowing = float(fade(fractions, km))
        kind = next(kind for kind, limit in _FADES.items() if slowing < limit)
        slowest = segment_names(km)[np.argmax(fractions / np.diff(km, prepend=0))]
        names.append(f"{kind} ({round(100 * slowing):+}%, slowest {slowest})")
    return names


def _interval(draws: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(("low", "high"), np.quantile(draws, _INTERVAL, axis=0).round(4), strict=True))


def _by_segment(
    course: Course, ends_km: np.ndarray | None = None, names: list[str] | None = None
) -> pd.DataFrame:
    """By default, between the course's own mats."""
    shares = np.average(course.shares.mean(axis=0), 0, course.groups["runners"])
    ends_km = course.km if ends_km is None else ends_km
    tables = []
    for index, elapsed in enumerate(course.elapsed_shares(ends_km)):
        table = split_table(names or segment_names(ends_km), ends_km, course.finish_s * elapsed)
        about = {"pattern": index + 1, "name": course.names[index], "share": shares[index].round(4)}
        tables.append(pd.DataFrame(about, table.index).join(table))
    return pd.concat(tables, ignore_index=True)


def _plan(course: Course, shares: np.ndarray, by: str, unit: str) -> pd.DataFrame:
    """The commonest pattern first, or for single km or miles that one alone."""
    if by == "segment":
        table = _by_segment(course)
    else:
        table = _by_segment(course, *every_unit(course.km[-1], UNITS[by]))
        table = table[table["pattern"] == shares.argmax() + 1]
    own = shares[table["pattern"] - 1]
    table = table.assign(**plan_columns(table, unit), share_at_finish=own.round(4))
    return table.iloc[np.argsort(-own, kind="stable")]


def _by_group(course: Course) -> pd.DataFrame:
    group, pattern = np.indices(course.shares.shape[1:]).reshape(2, -1)
    shares = course.shares[:, group, pattern]
    return (
        course.groups[["sex", "age_band", "runners"]]
        .iloc[group]
        .assign(
            pattern=pattern + 1,
            name=np.array(course.names)[pattern],
            share=shares.mean(axis=0).round(4),
            **_interval(shares),
        )
    )


def _by_course(course: Course) -> pd.DataFrame:
    """Runners tire on any course, so a segment is judged by the steadiest pattern, against its own trend."""
    lengths, steady = course.lengths, course.patterns[:, course.steadiest]
    even = lengths / course.km[-1]
    speeds, middles = even / course.profile, course.km - lengths / 2
    slopes, intercepts = np.polyfit(middles, np.log(steady / even).T, 1, w=np.sqrt(lengths))
    excess = steady - even * np.exp(intercepts[:, None] + slopes[:, None] * middles)
    return course.segments().assign(
        relative_speed=speeds.mean(axis=0).round(4),
        **_interval(speeds),
        extra_s=(course.finish_s * excess).mean(axis=0).round(1) + 0.0,
        hard=(_interval(excess / steady)["low"] > HARD) & (steady.mean(axis=0) > even),
    )


def _by_runner(
    fit: xr.DataTree,
    model: PacingModel,
    sources: Source | Sequence[Source] | None,
    columns: Mapping[str, str] | None,
) -> pd.DataFrame:
    inputs, notes, forecaster = model.inputs, [], PacingForecaster(fit)
    if sources is None:
        runners, times = forecaster.fitted_runners().assign(skipped=""), inputs["times"]
        bands = model.groups["age_band"].to_numpy()[inputs["group"]]
        rows = runners[["race", "sex"]].assign(age_band=bands, finish_s=times[:, -1])
        courses = inputs["group_course"][inputs["group"]]
    else:
        columns = remembered_columns(fit, sources, columns)
        field = read_finishers(sources, columns, km=model.km, need=("finish",), keep_rows=True)
        courses = match_courses(inputs["course_names"], field.results.runners)
        results = skip(field.results, courses < 0, f"course is not {' or '.join(inputs['course_names'])}")
        results.require_usable()
        runners, times, rows = results.runners, field.times, results.rows
        left_out = [f"no pattern for {count:,}: {why}" for why, count in results.account()["skipped"].items()]
        notes = [*results.notes, *left_out]

    numbers, names, chances = (
        np.zeros(len(times), int),
        np.full(len(times), "", object),
        np.full(len(times), np.nan),
    )
    for course, landmarks in enumerate(model.landmarks):
        if (own := (courses == course) & (runners["skipped"] == "").to_numpy()).any():
            mixture, kinds = forecaster.pooled(runners[own], components=2000)
            memberships = landmarks.memberships(mixture.profiles, model.priors.tau)
            posterior = mixture.expect(memberships, times[own], kinds)
            numbers[own], chances[own] = posterior.argmax(axis=1) + 1, posterior.max(axis=1)
            names[own] = np.array(_names(landmarks, model.km))[numbers[own] - 1]
    added = {
        "pattern": pd.Series(numbers, dtype="Int64").mask(numbers == 0),
        "pattern_name": names,
        "pattern_chance": chances.round(3),
    }
    table = append_columns(rows, added)
    table.attrs["notes"] = notes
    return table
