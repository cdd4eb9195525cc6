"""The held-out log density of a model of splits."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.analysis.prediction import forecaster_of
from gpusampler.data.segments import read_finishers
from gpusampler.data.sources import Source
from gpusampler.trace.reading import inputs_of


def log_densities(
    fit: xr.DataTree, sources: Source | Sequence[Source] | None, columns: Mapping[str, str] | None
) -> pd.DataFrame:
    """`log_density`, `skipped` and `race` for each row of `sources`, or for each held-out runner."""
    forecaster, inputs, notes = forecaster_of(fit), inputs_of(fit), []
    if sources is None:
        runners = forecaster.fitted_runners(fit)[inputs["held_out"]].assign(skipped="")
        times = inputs["times"][inputs["held_out"]]
    else:
        field = read_finishers(sources, columns, km=inputs["km"], need=("finish",))
        runners, times, notes = field.results.runners, field.times, field.results.notes
    usable = (runners["skipped"] == "").to_numpy()
    densities = np.full(len(runners), np.nan)
    if usable.any():
        densities[usable] = forecaster.log_densities(fit, runners[usable], times[usable])
    table = runners[["skipped", "race"]].reset_index(drop=True).assign(log_density=densities)
    table.attrs = {"of": forecaster.SCORED, "notes": notes}
    return table
