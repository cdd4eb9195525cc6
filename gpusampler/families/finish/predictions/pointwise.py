"""A finishing-time fit's own rows under each draw: their likelihoods, and new values in their place."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.lattice import apply_by_kind
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior
from gpusampler.families.simulation import age_column, choose_clusters, one_draw

if TYPE_CHECKING:
    import xarray as xr

_FEW_ROWS = 500  # of a race, for which a table of the density would cost more than it saves


class FinishPointwise:
    def __init__(self, fit: "xr.DataTree", draws: "xr.Dataset") -> None:
        self.posterior = posterior = Posterior(fit, "this")
        posterior.draws = posterior.model.draws_of(draws)
        self.name = posterior.outcome or "finish_h"
        self.scored = posterior.outcome or "the finishing time in hours"
        self.unit = 1 if posterior.outcome else 3600
        model, self._values = posterior.model, posterior.inputs["finish_s"].copy()
        self.observed = self._values / self.unit
        self._step = model.outcome.step if model.outcome else 0
        if model.outcome:  # importance weights need the likelihood of the very values that were fitted
            self._values[model.fitted] = model.outcome.unrounded(self._values[model.fitted])
        self._by_race = posterior.model.form.weights == "race"
        self._conditions: tuple[int, Conditions] | None = None

    def log_likelihoods(self, rows: np.ndarray) -> np.ndarray:
        def of(conditions: Conditions, kinds: Kinds, values: np.ndarray) -> np.ndarray:
            if len(rows) <= _FEW_ROWS:
                return conditions.distributions(kinds).log_density(values)
            return conditions.tabulated_log_density(kinds, values)

        # An outcome's covariate is fitted at the nearest point of its grid, and predicted between them.
        kinds, grid = self.posterior.kinds.take(rows), self.posterior.model.ages
        fitted = Kinds(kinds.sex, *(grid.points[grid.nearest(ends)] for ends in (kinds.low, kinds.high)))
        return self._apply(of, rows, fitted)

    def replicates(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        def of(conditions: Conditions, kinds: Kinds, values: np.ndarray) -> np.ndarray:
            mixture = conditions.distributions(kinds)
            centres = np.take_along_axis(
                mixture.means, choose_clusters(mixture.weights, values.shape[-1], rng), axis=2
            )
            noise = mixture.sigma[:, None, None] * rng.standard_normal(centres.shape)
            return mixture.to_seconds(centres + noise)

        values = self._apply(of, rows, self.posterior.kinds.take(rows)) / self.unit
        anchor = self.observed[0]  # a coarse outcome is rounded as the data were
        return anchor + self._step * np.rint((values - anchor) / self._step) if self._step else values

    def labels(self, rows: np.ndarray) -> pd.DataFrame:
        posterior, kinds = self.posterior, self.posterior.kinds.take(rows)
        labels = {}
        if not posterior.outcome:
            labels["race"] = np.array(posterior.race_names)[posterior.inputs["race"][rows]]
        if posterior.axes[0]:
            labels |= posterior.model.factors.named(kinds.sex)
        if posterior.axes[1]:
            labels[str(posterior.inputs["axis_columns"][1])] = age_column(kinds.low, kinds.high)
        return pd.DataFrame(labels, index=range(len(rows)))

    def _apply(
        self,
        function: Callable[[Conditions, Kinds, np.ndarray], np.ndarray],
        rows: np.ndarray,
        of_rows: Kinds,
    ) -> np.ndarray:
        """(draws, rows), worked out race by race and kind by kind."""
        posterior = self.posterior
        result = np.empty((len(posterior.draws.sigma), len(rows)))
        races = posterior.inputs["race"][rows] * self._by_race
        for race, places in pd.Series(races).groupby(races).indices.items():
            kinds, kind = posterior.distinct(of_rows.take(places))
            order = np.argsort(kind, kind="stable")
            in_race = partial(function, self._conditions_of(race))
            result[:, places[order]] = apply_by_kind(
                in_race, kinds, kind[order], self._values[rows[places[order]]]
            )
        return result

    def _conditions_of(self, race: int) -> Conditions:
        """The last is kept with its table, as rows come race by race."""
        if self._conditions is None or self._conditions[0] != race:
            self._conditions = race, Conditions(self.posterior, self.posterior.race(race))
        return self._conditions[1]


def simulate(fit: "xr.DataTree", rows: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The rows keep their race, sex and age."""
    pointwise = FinishPointwise(fit, one_draw(fit, rng))
    values = pointwise.replicates(rows, rng)[0] * pointwise.unit
    outcome, table = pointwise.posterior.outcome, pointwise.labels(rows)
    table[outcome or "finish_s"] = values if outcome else np.rint(values).clip(1).astype(int)
    return table
