"""A pacing fit's snapshots, pooled into one predictive mixture."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.core.family import Question
from gpusampler.core.protocols import Arrays
from gpusampler.families.forecasting import (
    is_first_release,
    on_fitted_courses,
    parts_of_segments,
    pooled_snapshots,
)
from gpusampler.families.pacing.groups import blend_groups
from gpusampler.families.pacing.inputs import runners_of
from gpusampler.families.pacing.mixture import DirichletMixture
from gpusampler.families.pacing.model import PacingModel
from gpusampler.trace.reading import inputs_of, sample_draws, settings_of

if TYPE_CHECKING:
    import xarray as xr

FIRST_RELEASE_COMPONENTS = 8000
SCORING_COMPONENTS = 20_000  # the density of an odd runner hangs on small clusters


class PacingForecaster:
    scored = "the fractions of time between a runner's mats"
    links_segments = False

    def __init__(
        self, fit: "xr.DataTree", km: np.ndarray | None = None, components: int | None = None
    ) -> None:
        self._fit, self._model = fit, PacingModel(inputs_of(fit), settings_of(fit))
        self.km = self._model.km if km is None else km
        self._components = components
        self._clusters = cache(self._read_clusters)

    def pooled(
        self, runners: pd.DataFrame, components: int | None = None
    ) -> tuple[DirichletMixture, np.ndarray]:
        """The posterior predictive mixture for these runners, and each one's row of its weights."""
        profiles, weights = self._clusters(components or self._components)
        kinds, blends = blend_groups(self._model.groups, on_fitted_courses(self._model.inputs, runners))
        mixture = self._model.mixture(profiles, blends @ weights)
        whole, share = parts_of_segments(self._model.km, self.km)
        return DirichletMixture(mixture.shapes[:, whole] * share, mixture.weights), kinds

    def forecast(
        self, runners: pd.DataFrame, times: np.ndarray, question: Question
    ) -> tuple[np.ndarray, np.ndarray]:
        mixture, kinds = self.pooled(runners)
        return mixture.forecast(times, kinds, question)

    def days_pooled(self, race: str, course: str) -> int:
        inputs = self._model.inputs
        own = (inputs["course_names"] == course)[inputs["group_course"]][inputs["group"]]
        races = inputs["race_names"][
            np.bincount(inputs["race"][own] if own.any() else inputs["race"]).nonzero()
        ]
        return 0 if list(races) == [race] else len(races)

    def log_densities(self, runners: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        mixture, kinds = self.pooled(runners, SCORING_COMPONENTS)
        return mixture.log_densities(times, kinds)

    def fitted_runners(self) -> pd.DataFrame:
        return runners_of(self._model.inputs)

    def _read_clusters(self, components: int | None) -> tuple[np.ndarray, np.ndarray]:
        if not is_first_release(self._model.inputs):
            return clusters_of(pooled_snapshots(self._fit, components))
        clusters = float(sample_draws(self._fit, 16)["clusters"].mean())
        draws = sample_draws(
            self._fit, max(round((components or FIRST_RELEASE_COMPONENTS) / clusters), 4), "snapshots"
        )
        return clusters_of({str(name): values.to_numpy() for name, values in draws.data_vars.items()})


def clusters_of(snapshots: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Their profiles, and their weights by group."""
    profiles, weights = snapshots["cluster_profile"], snapshots["cluster_weight"].swapaxes(0, 1)
    exists = ~np.isnan(profiles[:, :, 0])
    return profiles[exists], weights[:, exists].astype(float) / len(profiles)
