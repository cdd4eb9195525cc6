"""What the models of splits share: their held-out density, and how they treat a course outside the fit."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.core.family import Forecaster
from gpusampler.core.protocols import Arrays
from gpusampler.data.segments import read_finishers
from gpusampler.data.sources import Source
from gpusampler.trace.reading import inputs_of

if TYPE_CHECKING:
    import xarray as xr


def log_densities(
    forecaster_of: Callable[["xr.DataTree"], Forecaster],
    fit: "xr.DataTree",
    sources: Source | Sequence[Source] | None,
    columns: Mapping[str, str] | None,
) -> pd.DataFrame:
    """`log_density`, `skipped` and `race` for each row of `sources`, or for each held-out runner."""
    forecaster, inputs, notes = forecaster_of(fit), inputs_of(fit), []
    if sources is None:
        runners = forecaster.fitted_runners()[inputs["held_out"]].assign(skipped="")
        times = inputs["times"][inputs["held_out"]]
    else:
        field = read_finishers(sources, columns, km=inputs["km"], need=("finish",))
        runners, times, notes = field.results.runners, field.times, field.results.notes
    usable = (runners["skipped"] == "").to_numpy()
    densities = np.full(len(runners), np.nan)
    if usable.any():
        densities[usable] = forecaster.log_densities(runners[usable], times[usable])
    table = runners[["skipped", "race"]].reset_index(drop=True).assign(log_density=densities)
    table.attrs = {"of": forecaster.scored, "notes": notes}
    return table


def match_courses(courses: np.ndarray, runners: pd.DataFrame) -> np.ndarray:
    """Each runner's place in a fit's `courses`, or -1. A fit of one course takes any name for it."""
    if len(courses) == 1:
        return np.zeros(len(runners), int)
    return pd.Index(courses).get_indexer(runners["course"].astype(str))


def on_fitted_courses(inputs: Arrays, runners: pd.DataFrame) -> pd.DataFrame:
    """The runners with `course` as the fit names it. It is "" for an unseen one, which pools all courses."""
    known = inputs["course_names"]
    place = match_courses(known, runners)
    if unseen := sorted(set(runners["course"][place < 0].astype(str))):
        message = f"the fit has no course {', '.join(unseen)}, so its courses are pooled: {', '.join(known)}"
        warnings.warn(message, stacklevel=2)
    return runners.assign(course=np.append(known, "")[place])
