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
        self.name, self.scored, self.unit = "finish_h", "the finishing time in hours", 3600
        if posterior.outcome:
            self.name, self.scored, self.unit = posterior.outcome, posterior.outcome, 1
        self._values = posterior.inputs["finish_s"]
        self.observed = self._values / self.unit
        self._by_race = posterior.model.form.weights == "race"
        self._conditions: tuple[int, Conditions] | None = None

    def log_likelihoods(self, rows: np.ndarray) -> np.ndarray:
        def of(conditions: Conditions, kinds: Kinds, values: np.ndarray) -> np.ndarray:
            if len(rows) <= _FEW_ROWS:
                return conditions.distributions(kinds).log_density(values)
            return conditions.tabulated_log_density(kinds, values)

        return self._apply(of, rows)

    def replicates(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        def of(conditions: Conditions, kinds: Kinds, values: np.ndarray) -> np.ndarray:
            mixture = conditions.distributions(kinds)
            centres = np.take_along_axis(
                mixture.means, choose_clusters(mixture.weights, values.shape[-1], rng), axis=2
            )
            noise = mixture.sigma[:, None, None] * rng.standard_normal(centres.shape)
            return mixture.to_seconds(centres + noise)

        return self._apply(of, rows) / self.unit

    def labels(self, rows: np.ndarray) -> pd.DataFrame:
        posterior, kinds = self.posterior, self.posterior.kinds.take(rows)
        second, races = str(posterior.inputs["axis_columns"][1]), np.array(posterior.race_names)
        labels = {} if posterior.outcome else {"race": races[posterior.inputs["race"][rows]]}
        if posterior.axes[0]:
            labels |= posterior.model.factors.named(kinds.sex)
        if posterior.axes[1]:
            labels[second] = age_column(kinds.low, kinds.high)
        return pd.DataFrame(labels, index=range(len(rows)))

    def _apply(
        self, function: Callable[[Conditions, Kinds, np.ndarray], np.ndarray], rows: np.ndarray
    ) -> np.ndarray:
        """(draws, rows), worked out race by race and kind by kind."""
        posterior = self.posterior
        result = np.empty((len(posterior.draws.sigma), len(rows)))
        races = posterior.inputs["race"][rows] * self._by_race
        for race, places in pd.Series(races).groupby(races).indices.items():
            kinds, kind = posterior.distinct(posterior.kinds.take(rows[places]))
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
    if pointwise.posterior.outcome:
        return pointwise.labels(rows).assign(**{pointwise.name: values})
    return pointwise.labels(rows).assign(finish_s=np.rint(values).clip(1).astype(int))
