"""`predict`: the finish, and the arrival at later mats, from the splits so far."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from gpusampler.analysis.race_day.outlook import Outlook
from gpusampler.analysis.race_day.overdue import overdue_runners
from gpusampler.analysis.race_day.progress import Progress, View, read_progress, typed_progress, typical_times
from gpusampler.analysis.race_day.starts import Time
from gpusampler.core.errors import InputError
from gpusampler.core.family import Forecaster, Question
from gpusampler.core.spelling import option
from gpusampler.data.output import append_columns, format_time, format_times
from gpusampler.data.segments import last_points, point_names, skip
from gpusampler.data.sources import Source
from gpusampler.data.times import parse_time
from gpusampler.families.forecast.predictions import GaussianForecaster
from gpusampler.families.forecasting import is_first_release
from gpusampler.families.registry import family_of, models_with
from gpusampler.families.remembered import remembered_columns
from gpusampler.trace.reading import Fit, inputs_of, mark_convergence, open_fit, require_model

LEVELS = {"predicted": 0.5, "low": 0.05, "high": 0.95}
ASSUMPTION = "forecasts assume that the runner finishes; low and high bound a 90% interval"

_FAN_RUNNERS = {"steady": 0.15, "typical": 0.5, "fading": 0.9}  # by quantile of the fade


def predict(
    fit: Fit,
    sources: Source | Sequence[Source] | None = None,
    *,
    at: str | None = None,
    clock: Time | None = None,
    waves: Mapping[str, Time] | None = None,
    splits: Mapping[str, Time] | None = None,
    age: float | None = None,
    sex: str | None = None,
    course: str | None = None,
    target: Time | None = None,
    arrivals: bool | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The rows of `sources`, or one runner given by `splits`, `age` and `sex`, with forecasts of the finish.

    `predicted_s` is the median, and `low_s` and `high_s` bound a 90% interval, if the runner finishes. One
    who has finished gets that time. `at` hides the times after a checkpoint. `clock` is the time since the
    gun: it hides later times, and slows those who are overdue at a mat. Starts come from a column, or from
    `waves`. `target` adds the chance of beating that time. `arrivals`, the default for one runner, adds the
    same three columns for each later mat. Times are seconds, or text such as "1:45:00". `attrs["notes"]` says
    what was read and left out.
    """
    tree = open_forecasts(fit, "predict")
    inputs = inputs_of(tree)
    target_s = (
        np.nan if target is None else parse_time(target, float(typical_times(inputs, inputs["km"][-1])))
    )
    # A trace of 0.1.0 gives the answers that it gave, to the questions that it could be asked.
    as_released = is_first_release(inputs) and clock is None
    if sources is not None:
        columns = remembered_columns(tree, sources, columns)
    view = View(
        at=at,
        clock=clock,
        waves=waves or {},
        columns=columns or {},
        course=course,
        fitted_mats_only=as_released,
    )
    if (sources is None) == (not splits):
        raise InputError(
            "give either a file of runners, or one runner's splits, as in "
            f"{option('splits', {'half': '1:45:00'})}"
        )
    about = {name: value for name, value in (("sex", sex), ("age", age)) if value is not None}
    if sources is None:
        progress = typed_progress(inputs, splits or {}, about, view)
    elif about:
        raise InputError(
            f"{option('age')} and {option('sex')} describe a runner given by {option('splits')}: a file has "
            "its own columns"
        )
    else:
        progress = read_progress(inputs, sources, view)
    untimed, why = np.isnan(progress.times).all(axis=1), "no split yet" if at is None else f"no split by {at}"
    progress = replace(progress, results=skip(progress.results, untimed, why))
    reasons, km = progress.results.runners["skipped"], progress.km
    if sources is None and reasons.iloc[0]:
        raise InputError(f"no forecast: {reasons.iloc[0]}; write times since the start as h:mm:ss")

    arrivals = sources is None if arrivals is None else arrivals
    points = np.arange(0 if arrivals else len(km) - 1, len(km))
    question = Question(points, np.array(list(LEVELS.values())), np.full(len(reasons), target_s))
    with threadpool_limits(1):  # the matrices are small, so more BLAS threads would only spin
        quantiles, chances, remarks = _forecasts(tree, progress, question, as_released)

    added = _level_columns(quantiles[:, -1], "")
    added |= {f"{level}_time": format_times(added[f"{level}_s"]) for level in LEVELS}
    if target is not None:
        added["target_chance"] = chances.round(4)
    for point, name in enumerate(point_names(km)[:-1] if arrivals else ()):
        if not np.isnan(quantiles[:, point]).all():
            added |= _level_columns(quantiles[:, point], f"_{name}")
    added["forecast_from"] = np.where(
        progress.usable, np.array(point_names(km))[last_points(progress.times)], ""
    )
    added["forecast_note"] = np.where(progress.usable, remarks, "none: " + reasons.astype(str))
    assert progress.results.rows is not None
    table = append_columns(progress.results.rows, added)
    aim = [] if target is None else [f"target_chance is that of beating {format_time(target_s)}"]
    table.attrs["notes"] = [*progress.notes("forecast"), *aim, ASSUMPTION]
    return mark_convergence(table, tree)


def _forecasts(
    fit: xr.DataTree, progress: Progress, question: Question, as_released: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's quantiles, chance and note."""
    times, finish_s, forecaster = progress.times, progress.times[:, -1], forecaster_of(fit, progress.km)
    quantiles = np.full((len(times), len(question.points), len(LEVELS)), np.nan)
    chances, remarks = np.full(len(times), np.nan), np.full(len(times), "if they finish", object)
    done = progress.usable & ~np.isnan(finish_s)
    quantiles[done, -1], remarks[done] = finish_s[done, None], "finished"
    chances[done] = finish_s[done] < question.limit_s[done]
    if not len(rows := np.flatnonzero(progress.usable & ~done)):
        return quantiles, chances, remarks

    own = question._replace(limit_s=question.limit_s[rows])
    if as_released:
        learning = {"reweighted": True} if isinstance(forecaster, GaussianForecaster) else {}
        quantiles[rows], chances[rows] = forecaster.forecast(
            progress.results.runners.iloc[rows], times[rows], own, **learning
        )
        return quantiles, chances, remarks
    outlook = Outlook(forecaster, inputs_of(fit), progress)
    quantiles[rows], chances[rows] = outlook.forecast(rows, times[rows], own)
    for late in overdue_runners(outlook):
        quantiles[late.rows], chances[late.rows] = late.forecast(question)
        remarks[late.rows[late.passed > 0.5]] = (
            f"if they finish; overdue at {point_names(progress.km)[late.mat]}"
        )
    return quantiles, chances, remarks


def forecast_fan(fit: Fit) -> pd.DataFrame:
    """For three of the fit's own runners, the forecast of the finish as it stood at each of their mats."""
    tree = open_forecasts(fit, "predict")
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
    question = Question(np.array([len(km) - 1]), levels, np.full(len(rows), np.nan))
    quantiles, _ = forecaster.forecast(runners, so_far, question)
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


def open_forecasts(fit: Fit, purpose: str) -> xr.DataTree:
    tree = open_fit(fit)
    require_model(tree, models_with(lambda family: family.forecaster), purpose)
    return tree


def forecaster_of(
    fit: xr.DataTree, km: np.ndarray | None = None, components: int | None = None
) -> Forecaster:
    forecaster = family_of(fit.attrs["model"]).forecaster
    assert forecaster is not None
    return forecaster(fit, km, components)


def _level_columns(quantiles: np.ndarray, place: str) -> dict[str, np.ndarray]:
    return {f"{level}{place}_s": values.round(1) for level, values in zip(LEVELS, quantiles.T, strict=True)}
