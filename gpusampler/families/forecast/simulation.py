"""A field drawn from a forecast fit."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.families.dpcluster.draws import mixtures_of
from gpusampler.families.forecast.inputs import SEXES, age_ranges, groups_of
from gpusampler.families.simulation import one_draw, split_columns
from gpusampler.trace.reading import inputs_of

if TYPE_CHECKING:
    import xarray as xr


def simulate(fit: "xr.DataTree", rows: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The rows keep their race and sex. Ages are drawn with the paces, and kept within those fitted."""
    inputs, (mixture,) = inputs_of(fit), mixtures_of(one_draw(fit, rng, "snapshots"))
    groups, races, sexes = groups_of(inputs)
    race, sex = inputs["race"][rows], inputs["sex"][rows]
    # A race and sex that were wholly held out take the last set: that of the whole field.
    weights = np.vstack([mixture.weights, np.average(mixture.weights, 0, np.bincount(groups))])
    group = pd.MultiIndex.from_arrays([races, sexes]).get_indexer(pd.MultiIndex.from_arrays([race, sex]))
    values = np.empty((len(rows), mixture.means.shape[1]))
    for each, members in pd.Series(group).groupby(group).indices.items():
        values[members] = replace(mixture, weights=weights[None, each]).sample(len(members), rng)
    labels = {"race": inputs["race_names"][race], "sex": np.array([*SEXES[:-1], ""])[sex]}
    if not np.isnan(inputs["age_low"]).all():
        ranges = age_ranges(inputs["age_low"], inputs["age_high"])
        labels["age"] = values[:, 0].clip(ranges.min(), ranges.max() - 1).astype(int)
    segment_s = np.exp(values[:, 1:]) * np.diff(inputs["km"], prepend=0)
    return pd.DataFrame(labels | split_columns(segment_s, inputs["km"]))
