"""A pacing fit's snapshots, pooled into one predictive mixture."""

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.models.pacing.groups import blend_groups
from gpusampler.models.pacing.inputs import runners_of
from gpusampler.models.pacing.mixture import Mixture
from gpusampler.trace.reading import inputs_of, model_of, sample_draws

COMPONENTS = 8000  # a fit of few runners has few clusters, and so gets the many draws that it needs
SCORING_COMPONENTS = 20_000  # the density of an odd runner hangs on small clusters
SCORED = "the fractions of time between a runner's mats"


def pooled_mixture(
    fit: xr.DataTree, runners: pd.DataFrame, components: int = COMPONENTS
) -> tuple[Mixture, np.ndarray]:
    """The posterior predictive mixture for these runners, and each one's row of its weights."""
    model = model_of(fit)
    clusters = float(sample_draws(fit, 16)["clusters"].mean())
    draws = sample_draws(fit, max(round(components / clusters), 4), "snapshots")
    profiles = draws["cluster_profile"].transpose("sample", "cluster", "segment").to_numpy()
    weights = draws["cluster_weight"].transpose("group", "sample", "cluster").to_numpy()
    exists = ~np.isnan(profiles[:, :, 0])
    kinds, blends = blend_groups(model.groups, runners)
    return model.mixture(profiles[exists], blends @ weights[:, exists] / len(profiles)), kinds


def forecast(
    fit: xr.DataTree,
    runners: pd.DataFrame,
    times: np.ndarray,
    levels: np.ndarray,
    target_s: np.ndarray,
    later_mats: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of arrival (runners, mats and finish, levels), and the chances of beating `target_s`."""
    mixture, kinds = pooled_mixture(fit, runners)
    return mixture.forecast(times, kinds, levels, target_s, later_mats=later_mats)


def log_densities(fit: xr.DataTree, runners: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    mixture, kinds = pooled_mixture(fit, runners, SCORING_COMPONENTS)
    return mixture.log_densities(times, kinds)


def fitted_runners(fit: xr.DataTree) -> pd.DataFrame:
    return runners_of(inputs_of(fit))
