"""A field drawn from a pacing fit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.families.pacing.groups import UNKNOWN
from gpusampler.families.pacing.inputs import runners_of
from gpusampler.families.pacing.model import PacingModel
from gpusampler.families.simulation import age_column, clusters_by_group, one_draw, split_columns
from gpusampler.trace.reading import inputs_of, settings_of

if TYPE_CHECKING:
    import xarray as xr


def simulate(fit: "xr.DataTree", rows: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The rows keep their group and their finishing time, as the model is of fractions of that time."""
    inputs, draw = inputs_of(fit), one_draw(fit, rng, "snapshots").isel(sample=0)
    profiles, weights = draw["cluster_profile"].to_numpy(), draw["cluster_weight"].to_numpy()
    exists = ~np.isnan(profiles[:, 0])
    mixture = PacingModel(inputs, settings_of(fit)).mixture(profiles[exists], weights[:, exists])
    parts = rng.gamma(mixture.shapes[clusters_by_group(mixture.weights, inputs["group"][rows], rng)])
    segment_s = inputs["times"][rows, -1:] * parts / parts.sum(axis=1, keepdims=True)
    runners = runners_of(inputs).iloc[rows]
    labels = {
        "race": runners["race"].to_numpy(),
        "sex": runners["sex"].replace(UNKNOWN, "").to_numpy(),
        "age_band": age_column(runners["age_low"].to_numpy(), runners["age_high"].to_numpy()),
    }
    return pd.DataFrame(labels | split_columns(segment_s, inputs["km"]))
