"""Where each runner has got to: the splits that may be used, by a checkpoint or by the clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gpusampler.analysis.race_day.starts import FIELDS, Clock, Time, read_clock
from gpusampler.core.errors import InputError
from gpusampler.core.protocols import Arrays
from gpusampler.core.spelling import option
from gpusampler.data.checkpoints import checkpoint_km, checkpoint_name
from gpusampler.data.headers import finish_rank
from gpusampler.data.output import format_time
from gpusampler.data.results import Results, read_results
from gpusampler.data.segments import fastest_seconds, last_points, mat_names, skip, skip_impossible, splits_at
from gpusampler.data.sources import Source
from gpusampler.data.times import parse_time


@dataclass(frozen=True, kw_only=True)
class View:
    """What the user asked to be seen of a race."""

    at: str | None = None
    clock: Time | None = None
    waves: Mapping[str, Time] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    course: str | None = None
    wanted_km: Sequence[float] = ()  # points to forecast that need not be mats
    # A trace of 0.1.0 keeps its answers, for which a file's finishes and other mats were never read.
    fitted_mats_only: bool = False


@dataclass(frozen=True)
class Progress:
    """Every input row. Those that cannot be used are skipped in `results`."""

    results: Results
    km: np.ndarray  # the fit's points, and any others that are timed or wanted; the finish is last
    times: np.ndarray  # (rows, points), NaN where unknown or hidden
    listed: np.ndarray  # by point: whether the input has a column for it, however empty
    untimed: np.ndarray  # by point: whether it is hidden, or no mat at all
    clock: Clock | None

    @property
    def usable(self) -> np.ndarray:
        return (self.results.runners["skipped"] == "").to_numpy()

    @property
    def elapsed_s(self) -> np.ndarray:
        """Each runner's own time now, which is negative before their start, and NaN without a clock."""
        return self.clock.now_s - self.clock.starts_s if self.clock else np.full(len(self.times), np.nan)

    def notes(self, lacking: str) -> list[str]:
        """What was read, and why some rows get no `lacking`."""
        skipped = self.results.account()["skipped"]
        left_out = [f"no {lacking} for {count:,}: {why}" for why, count in skipped.items()]
        return [*self.results.notes, *([self.clock.note] if self.clock else []), *left_out]


def read_progress(inputs: Arrays, sources: Source | Sequence[Source], view: View) -> Progress:
    columns = {name: column for name, column in view.columns.items() if name not in FIELDS}
    results = read_results(
        sources, columns=columns, distance=float(inputs["km"][-1]), need=(), keep_rows=True
    )
    assert results.rows is not None
    # Early in a race a file's splits are all empty, and the clock still says something.
    awaited = view.clock is not None and any(checkpoint_km(str(name)) for name in results.rows)
    if results.splits.columns.empty and not awaited:
        raise InputError(
            f"no split times were found: name their columns, as in {option('columns', {'10k': 'COLUMN'})}"
        )
    return _progress(inputs, results, view)


def typed_progress(
    inputs: Arrays, splits: Mapping[str, Time], about: Mapping[str, object], view: View
) -> Progress:
    """One runner, whose sex and age are in `about` if they are known."""
    km, seconds = inputs["km"], {}
    for name, time in splits.items():
        distance = point_km(option("splits"), name, km)
        if distance in seconds:
            raise InputError(f"the split at {checkpoint_name(distance)} is given twice")
        seconds[distance] = round(parse_time(time, float(typical_times(inputs, distance))))
    mats = np.array(sorted(seconds))
    finish_s = seconds.get(km[-1], np.nan)
    times = pd.DataFrame([{checkpoint_name(mat): float(seconds[mat]) for mat in mats[mats < km[-1]]}])
    frame = pd.DataFrame([dict(about)]).join(times.map(format_time))
    results = read_results(frame.assign(finish=format_time(finish_s)), need=tuple(about))
    if results.runners["skipped"].iloc[0]:
        described = " and ".join(f"{name} {value!r}" for name, value in about.items())
        raise InputError(f"cannot use {described}: sex is M, F or X, and age is in years")
    unnamed = pd.Categorical([""])  # so that it is no fitted race
    runners = results.runners.assign(race=unnamed, finish_s=finish_s)
    results = replace(
        results, runners=runners, splits=times, checkpoints_km=mats[mats < km[-1]], rows=frame, notes=[]
    )
    progress = _progress(inputs, results, replace(view, fitted_mats_only=False))
    if progress.clock and (late := [mat for mat in mats if seconds[mat] > progress.clock.now_s]):
        raise InputError(f"the time at {checkpoint_name(late[0])} is later than the clock")
    if np.isfinite(finish_s) and view.at is None and np.isnan(progress.times[0, -1]):
        raise InputError(f"a finish in {format_time(finish_s)} is too soon after the start or the last split")
    return progress


def point_km(what: str, name: str, km: np.ndarray) -> float:
    """The distance of "20mi", "half" or "finish", on a course with the points `km`."""
    distance = checkpoint_km(str(name)) or (None if finish_rank(str(name)) is None else km[-1])
    if distance is None or distance > km[-1] + 1e-6:
        raise InputError(
            f"{what} takes a distance within the race's {km[-1]:g} km, such as "
            f"{checkpoint_name(km[0])} or {max(int(km[-1] / 2), 1)}mi, not {name!r}"
        )
    return _snapped(distance, km)


def typical_times(inputs: Arrays, km: np.ndarray | float) -> np.ndarray:
    """The fitted runners' median times at any distances."""
    times = inputs["times"][:: -(-len(inputs["times"]) // 5000)]
    paces = (pd.DataFrame(times).median() / inputs["km"]).dropna()
    return km * np.interp(km, inputs["km"][paces.index], paces)


def _snapped(distance: float, km: np.ndarray) -> float:
    """The fit's own number for a point that is the same but for rounding."""
    return float(next((point for point in km if abs(point - distance) < 1e-6), distance))


def _progress(inputs: Arrays, results: Results, view: View) -> Progress:
    fitted, rows = inputs["km"], results.rows
    assert rows is not None
    listed_km = [
        fitted[-1] if finish_rank(name) is not None else checkpoint_km(name) for name in map(str, rows)
    ]
    if view.course is not None:
        results = replace(results, runners=results.runners.assign(course=_known_course(inputs, view.course)))
    reach = np.inf if view.at is None else _reach(view.at, fitted)
    # Later splits are dropped first, so that no row's fate hangs on them.
    passed = results.checkpoints_km <= min(reach, fitted[-1] - 1e-6)
    results = replace(
        results, splits=results.splits.loc[:, passed], checkpoints_km=results.checkpoints_km[passed]
    )
    others = [_snapped(each, fitted) for each in results.checkpoints_km]
    ignores_others = view.fitted_mats_only and np.isin(others, fitted).any()
    km = np.unique([*fitted, *view.wanted_km, *([] if ignores_others else others)])
    splits, results = splits_at(results, km[:-1])
    hidden = km > reach
    hidden[-1] |= view.fitted_mats_only
    times = np.where(hidden, np.nan, np.column_stack([splits, results.runners["finish_s"]]))

    clock = None
    if view.clock is not None:
        clock = read_clock(view.clock, rows, view.columns, view.waves, float(typical_times(inputs, km[-1])))
        times[times > (clock.now_s - clock.starts_s)[:, None]] = np.nan
        results = skip(results, np.isnan(clock.starts_s), "no start time")
    elif view.waves:
        raise InputError(f"{option('waves')} needs {option('clock')}")
    _drop_false_finishes(times, km)
    # A finish stands whatever is wrong with the splits before it, which then say nothing about the day.
    finished = ~np.isnan(times[:, -1])
    results = skip_impossible(results, np.where(finished[:, None], np.nan, times[:, :-1]), km[:-1])
    backwards = (times[:, 1:] <= np.fmax.accumulate(times, axis=1)[:, :-1]).any(axis=1)
    times[finished & backwards, :-1] = np.nan
    listed = np.isin(km, [_snapped(each, km) for each in listed_km if each])
    return Progress(results, km, times, listed, hidden | ~np.isin(km, [*fitted, *others]) & ~listed, clock)


def _drop_false_finishes(times: np.ndarray, km: np.ndarray) -> None:
    """A live feed's "time" is often the time so far, which nobody could have finished in."""
    last = last_points(times[:, :-1])
    so_far, covered = np.where(last < 0, 0, [times[np.arange(len(times)), last], km[last]])
    times[times[:, -1] - so_far < fastest_seconds(km[-1] - covered), -1] = np.nan


def _reach(at: str, km: np.ndarray) -> float:
    reach = checkpoint_km(at) or 0.0
    if not 0 < reach < km[-1]:
        raise InputError(
            f"{option('at')} takes a checkpoint, not {at!r}: the fit has {', '.join(mat_names(km[:-1]))}"
        )
    return reach + 1e-6


def _known_course(inputs: Arrays, course: str) -> str:
    known = [str(name) for name in inputs["course_names"]]
    if (name := "-".join(course.casefold().split())) not in known:
        raise InputError(f"the fit has no course {course!r}: choose from {', '.join(known)}")
    return name
