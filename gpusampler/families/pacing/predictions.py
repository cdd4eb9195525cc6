"""A pacing fit's snapshots, pooled into one predictive mixture."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.families.forecasting import on_fitted_courses
from gpusampler.families.pacing.groups import blend_groups
from gpusampler.families.pacing.inputs import runners_of
from gpusampler.families.pacing.mixture import DirichletMixture
from gpusampler.families.pacing.model import PacingModel
from gpusampler.trace.reading import inputs_of, sample_draws, settings_of

if TYPE_CHECKING:
    import xarray as xr

COMPONENTS = 8000  # a fit of few runners has few clusters, and so gets the many draws that it needs
SCORING_COMPONENTS = 20_000  # the density of an odd runner hangs on small clusters


class PacingForecaster:
    scored = "the fractions of time between a runner's mats"

    def __init__(self, fit: "xr.DataTree") -> None:
        self._fit, self._model = fit, PacingModel(inputs_of(fit), settings_of(fit))

    def pooled(
        self, runners: pd.DataFrame, components: int = COMPONENTS
    ) -> tuple[DirichletMixture, np.ndarray]:
        """The posterior predictive mixture for these runners, and each one's row of its weights."""
        clusters = float(sample_draws(self._fit, 16)["clusters"].mean())
        draws = sample_draws(self._fit, max(round(components / clusters), 4), "snapshots")
        profiles = draws["cluster_profile"].transpose("sample", "cluster", "segment").to_numpy()
        weights = draws["cluster_weight"].transpose("group", "sample", "cluster").to_numpy()
        exists = ~np.isnan(profiles[:, :, 0])
        kinds, blends = blend_groups(self._model.groups, on_fitted_courses(self._model.inputs, runners))
        return self._model.mixture(profiles[exists], blends @ weights[:, exists] / len(profiles)), kinds

    def forecast(
        self,
        runners: pd.DataFrame,
        times: np.ndarray,
        levels: np.ndarray,
        target_s: np.ndarray,
        later_mats: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        mixture, kinds = self.pooled(runners)
        return mixture.forecast(times, kinds, levels, target_s, later_mats=later_mats)

    def log_densities(self, runners: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        mixture, kinds = self.pooled(runners, SCORING_COMPONENTS)
        return mixture.log_densities(times, kinds)

    def fitted_runners(self) -> pd.DataFrame:
        return runners_of(self._model.inputs)
