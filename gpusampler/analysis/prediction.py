"""`predict`: the finish, and the arrival at later mats, from the splits so far."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.core.errors import InputError
from gpusampler.core.family import Forecaster
from gpusampler.core.spelling import option
from gpusampler.data.checkpoints import checkpoint_km
from gpusampler.data.output import append_columns, format_time, format_times
from gpusampler.data.results import Results, read_results
from gpusampler.data.segments import mat_names, point_names, skip, skip_impossible, splits_at
from gpusampler.data.sources import Source
from gpusampler.data.times import parse_time
from gpusampler.families.registry import family_of, models_with
from gpusampler.trace.reading import Fit, inputs_of, mark_convergence, open_fit, require_model

LEVELS = {"predicted": 0.5, "low": 0.05, "high": 0.95}
ASSUMPTION = "forecasts assume that the runner finishes; low and high bound a 90% interval"

_FAN_RUNNERS = {"steady": 0.15, "typical": 0.5, "fading": 0.9}  # by quantile of the fade

Time = str | float


def predict(
    fit: Fit,
    sources: Source | Sequence[Source] | None = None,
    *,
    at: str | None = None,
    splits: Mapping[str, Time] | None = None,
    age: float | None = None,
    sex: str | None = None,
    course: str | None = None,
    target: Time | None = None,
    arrivals: bool | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The rows of `sources`, or one runner given by `splits`, `age` and `sex`, with forecasts of the finish.

    `predicted_s` is the median, and `low_s` and `high_s` bound a 90% interval, if the runner finishes. They
    use the splits up to the checkpoint `at`, or all of them, and never the finish. `target` adds the chance
    of beating that time. `arrivals`, the default for one runner, adds the same three columns for each later
    mat. Times are seconds, or text such as "1:45:00". `attrs["notes"]` says what was read and left out.
    """
    tree = open_fit(fit)
    forecaster, km = forecaster_of(tree), inputs_of(tree)["km"]
    typical_s = np.nanmedian(inputs_of(tree)["times"], axis=0)
    target_s = np.nan if target is None else parse_time(target, typical_s[-1])
    if (sources is None) == (not splits):
        raise InputError(
            "give either a file of runners, or one runner's splits, as in "
            f"{option('splits', {'half': '1:45:00'})}"
        )
    if sources is None:
        results = _typed_runner(splits or {}, age, sex, km, typical_s)
    elif age is not None or sex is not None:
        raise InputError(
            f"{option('age')} and {option('sex')} describe a runner given by {option('splits')}: a file has "
            "its own columns"
        )
    else:
        results = read_results(sources, columns=columns, need=(), keep_rows=True)
    times, results = _splits_so_far(results, km, at)
    if sources is None and (reason := results.runners["skipped"].iloc[0]):
        raise InputError(f"no forecast: {reason}; write times since the start as h:mm:ss")

    runners = results.runners.drop(columns="finish_s")
    if course is not None:
        runners["course"] = _known_course(tree, course)
    arrivals = sources is None if arrivals is None else arrivals
    usable = (runners["skipped"] == "").to_numpy()
    quantiles, chances = np.full((len(times), len(km), len(LEVELS)), np.nan), np.full(len(times), np.nan)
    if usable.any():
        levels, targets = np.array(list(LEVELS.values())), np.full(usable.sum(), target_s)
        quantiles[usable], chances[usable] = forecaster.forecast(
            runners[usable], times[usable], levels, targets, arrivals
        )

    added = _level_columns(quantiles[:, -1], "")
    added |= {f"{level}_time": format_times(added[f"{level}_s"]) for level in LEVELS}
    if target is not None:
        added["target_chance"] = chances.round(4)
    for mat, name in enumerate(mat_names(km[:-1]) if arrivals else ()):
        if not np.isnan(quantiles[:, mat]).all():
            added |= _level_columns(quantiles[:, mat], f"_{name}")
    latest = np.where(np.isnan(times) | ~usable[:, None], -1, np.arange(times.shape[1])).max(axis=1)
    added["forecast_from"] = np.array([*mat_names(km[:-1]), ""])[latest]
    added["forecast_note"] = np.where(usable, "if they finish", "none: " + runners["skipped"].astype(str))
    assert results.rows is not None
    table = append_columns(results.rows, added)
    left_out = [f"no forecast for {count:,}: {why}" for why, count in results.account()["skipped"].items()]
    aim = [] if target is None else [f"target_chance is that of beating {format_time(target_s)}"]
    table.attrs["notes"] = [*results.notes, *left_out, *aim, ASSUMPTION]
    return mark_convergence(table, tree)


def forecast_fan(fit: Fit) -> pd.DataFrame:
    """For three of the fit's own runners, the forecast of the finish as it stood at each of their mats."""
    tree = open_fit(fit)
    forecaster, inputs = forecaster_of(tree), inputs_of(tree)
    times, km = inputs["times"], inputs["km"]
    crossed = np.count_nonzero(~np.isnan(times), axis=1)
    fullest = np.flatnonzero(crossed == crossed.max())
    fullest = fullest[np.argsort(np.nansum(-times[fullest] / times[fullest, -1:], axis=1))]
    chosen = fullest[(np.array(list(_FAN_RUNNERS.values())) * len(fullest)).astype(int)]
    runner, mat = np.nonzero(~np.isnan(times[chosen, :-1]))
    rows = chosen[runner]
    so_far = np.where(np.arange(len(km) - 1) <= mat[:, None], times[rows, :-1], np.nan)
    runners, levels = forecaster.fitted_runners().iloc[rows], np.array(list(LEVELS.values()))
    quantiles, _ = forecaster.forecast(runners, so_far, levels, np.full(len(rows), np.nan), False)
    return pd.DataFrame(
        {
            "runner": np.array(list(_FAN_RUNNERS))[runner],
            "checkpoint": np.array(point_names(km))[mat],
            "km": km[mat],
            "elapsed_s": times[rows, mat],
            **_level_columns(quantiles[:, -1], ""),
            "finish_s": times[rows, -1],
        }
    )


def forecaster_of(fit: xr.DataTree) -> Forecaster:
    require_model(fit, models_with(lambda family: family.forecaster), "predict")
    forecaster = family_of(fit.attrs["model"]).forecaster
    assert forecaster is not None
    return forecaster(fit)


def _level_columns(quantiles: np.ndarray, place: str) -> dict[str, np.ndarray]:
    return {f"{level}{place}_s": values.round(1) for level, values in zip(LEVELS, quantiles.T, strict=True)}


def _typed_runner(
    splits: Mapping[str, Time], age: float | None, sex: str | None, km: np.ndarray, typical_s: np.ndarray
) -> Results:
    known, row = mat_names(km[:-1]), {}
    for name, time in splits.items():
        mat = mat_names(np.array([checkpoint_km(name) or 0.0]))[0]
        if mat not in known:
            raise InputError(f"the fit has no mat {name!r}: choose from {', '.join(known)}")
        if mat in row:
            raise InputError(f"the split at {mat} is given twice")
        row[mat] = format_time(parse_time(time, typical_s[known.index(mat)]))
    given = {name: value for name, value in (("sex", sex), ("age", age)) if value is not None}
    frame = pd.DataFrame([given | {mat: row[mat] for mat in known if mat in row}])
    results = read_results(frame, need=tuple(given), keep_rows=True)
    if results.runners["skipped"].iloc[0]:
        described = " and ".join(f"{name} {value!r}" for name, value in given.items())
        raise InputError(f"cannot use {described}: sex is M, F or X, and age is in years")
    return replace(results, notes=[])


def _splits_so_far(results: Results, km: np.ndarray, at: str | None) -> tuple[np.ndarray, Results]:
    """Times at the fit's mats. Later splits are dropped first, so that no row's fate hangs on them."""
    reach = km[-1] - 1e-6
    if at is not None:
        reach = checkpoint_km(at) or 0.0
        if not km[0] <= reach < km[-1]:
            raise InputError(
                f"{option('at')} takes a checkpoint, not {at!r}: the fit has {', '.join(mat_names(km[:-1]))}"
            )
    if results.splits.columns.empty:
        raise InputError(
            f"no split times were found: name their columns, as in {option('columns', {'10k': 'COLUMN'})}"
        )
    passed = results.checkpoints_km <= reach
    results = replace(
        results, splits=results.splits.loc[:, passed], checkpoints_km=results.checkpoints_km[passed]
    )
    times, results = splits_at(results, km[:-1])
    results = skip(
        results, np.isnan(times).all(axis=1), "no split yet" if at is None else f"no split by {at}"
    )
    return times, skip_impossible(results, times, km[:-1])


def _known_course(fit: xr.DataTree, course: str) -> str:
    known = [str(name) for name in inputs_of(fit)["course_names"]]
    if (name := "-".join(course.casefold().split())) not in known:
        raise InputError(f"the fit has no course {course!r}: choose from {', '.join(known)}")
    return name
