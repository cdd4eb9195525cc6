"""The map between a finishing time and its standing in one race, under each draw.

A standing is held as a score, the normal quantile of the percentile. Scores are nearly linear in time, so
they interpolate and average well, far into both tails.
"""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from gpusampler.backends.cpu.piecewise import interpolate_rows
from gpusampler.families.finish.curve_tree import UNSEEN
from gpusampler.families.finish.distribution import Distributions
from gpusampler.families.finish.predictions.lattice import apply_by_kind
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races
from gpusampler.families.finish.time_scale import TimeScale
from gpusampler.families.finish.warps import warped

_SMALLEST_SHARE = 1e-9
_TILT = 1e-5  # score per latent hour: keeps the map one-to-one where the distribution function is flat
_FAR = 100.0  # latent hours
_STEPS_PER_SIGMA = 8
_DENSITY_STEPS_PER_SIGMA = 24
_MOST_STEPS = 4000
_MOST_KEPT = 300  # kinds


class Standing(Protocol):
    def scores(self, kinds: Kinds, seconds: np.ndarray) -> np.ndarray:
        """(draws, kinds, values), from times that broadcast to that shape."""

    def times(self, kinds: Kinds, scores: np.ndarray) -> np.ndarray:
        """The inverse of `scores`."""


class Conditions:
    """A fitted race, or several years of a course pooled by their sizes.

    With no `races` it has the shared curves, and pools every race. A `new_year` takes the weights that the
    races vary around.
    """

    def __init__(self, posterior: Posterior, races: Races | None, *, new_year: bool = False) -> None:
        self.model, self.draws = posterior.model, posterior.draws
        self._race = UNSEEN if races is None else races.indices[0]
        self._usual_year = new_year or (races is not None and len(races.indices) > 1)
        self._one_mixture = not self.model.form.cluster_curves and self.model.form.weights != "group"
        self._posterior, self._any_kind = posterior, posterior.reference
        if self.model.form.weights == "race":
            pooled = races.indices if races else np.arange(len(posterior.race_sizes))
            weights = np.average(self.draws.weights[:, pooled], 1, posterior.race_sizes[pooled])
            if new_year:
                weights = self.draws.weights[:, UNSEEN]
            self.draws = self.draws._replace(weights=weights[:, None])

    def distributions(self, kinds: Kinds, time_scale: TimeScale | None = None) -> Distributions:
        """Most of their cost is the same for one kind as for all, so those of single ages are kept."""
        is_single = not self.model.outcome and (kinds.low == kinds.high).all()
        if not is_single or len(self._posterior.every_kind.sex) > _MOST_KEPT:
            found = self._distributions(kinds)
            return replace(found, time_scale=time_scale or found.time_scale)
        every, cells = self._of_every_kind, self._posterior.cell_of(kinds)
        return replace(
            every,
            weights=every.weights.take(cells, axis=1),
            means=every.means.take(cells, axis=1),
            warp=every.warp.take(cells, axis=1),
            time_scale=time_scale or every.time_scale[cells],
        )

    @cached_property
    def _of_every_kind(self) -> Distributions:
        return self._distributions(self._posterior.every_kind)

    def _distributions(self, kinds: Kinds) -> Distributions:
        cohorts = self.model.cohorts(np.array(self._race), *kinds, usual_year=self._usual_year)
        if self.model.form.weights == "race":
            cohorts = cohorts._replace(weight_set=np.zeros_like(cohorts.weight_set))
        return self.model.distributions(self.draws, cohorts)

    def scores(self, kinds: Kinds, seconds: np.ndarray, time_scale: TimeScale | None = None) -> np.ndarray:
        distributions = self.distributions(kinds, time_scale)
        latent = distributions.to_latent(seconds)
        if self._one_mixture:
            return interpolate_draws(latent, *self._shared_table)
        return _scores(distributions, latent)

    def times(self, kinds: Kinds, scores: np.ndarray, time_scale: TimeScale | None = None) -> np.ndarray:
        if self._one_mixture:
            latent = interpolate_draws(scores, *self._shared_table[::-1])
        else:
            latent = np.empty(scores.shape)
            for index in range(len(kinds.sex)):
                table = self._table(kinds.take([index]))
                latent[:, index] = interpolate_draws(scores[:, index], *table[::-1])
        seconds = self.distributions(kinds, time_scale).to_seconds(latent)
        return seconds if self.model.outcome else np.maximum(seconds, 1.0)

    def lags(
        self,
        kinds: Kinds,
        kind: np.ndarray,
        seconds: np.ndarray,
        level: float = 0.5,
        time_scale: TimeScale | None = None,
    ) -> np.ndarray:
        """Each runner's log time, less that of the quantile at `level` for the runner's kind."""

        def quantiles(block: Kinds, levels: np.ndarray) -> np.ndarray:
            return np.median(self.distributions(block, time_scale).quantile(levels), axis=0).clip(1)

        count = len(kinds.sex)
        return np.log(
            seconds / apply_by_kind(quantiles, kinds, np.arange(count), np.full(count, level))[kind]
        )

    def tabulated_log_density(self, kinds: Kinds, seconds: np.ndarray) -> np.ndarray:
        """`Distributions.log_density` to about 1e-3, and much faster where all kinds share one mixture."""
        distributions = self.distributions(kinds)
        if self._one_mixture:
            steps, table = self._density_table
            latent, slope = warped(
                distributions.warp, distributions.knots, distributions.time_scale.values(seconds)
            )
            if (steps[:, :1, None] <= latent).all() and (latent <= steps[:, -1:, None]).all():
                jacobian = slope * distributions.time_scale.rate(seconds)
                return interpolate_draws(latent, steps, table) + np.log(jacobian)
        return distributions.log_density(seconds)

    @cached_property
    def _density_table(self) -> tuple[np.ndarray, np.ndarray]:
        mixture = self.distributions(self._any_kind)
        latent = _latent_steps(mixture, _DENSITY_STEPS_PER_SIGMA)
        return latent, mixture.latent_log_density(latent[:, None])[:, 0]

    @cached_property
    def _shared_table(self) -> tuple[np.ndarray, np.ndarray]:
        return self._table(self._any_kind)

    def _table(self, kind: Kinds) -> tuple[np.ndarray, np.ndarray]:
        """Latent values and their scores, each (draws, steps)."""
        mixture = self.distributions(kind)
        steps = _latent_steps(mixture, _STEPS_PER_SIGMA)
        latent = np.column_stack([steps[:, 0] - _FAR, steps, steps[:, -1] + _FAR])
        return latent, np.maximum.accumulate(_scores(mixture, latent[:, None])[:, 0], axis=1)


def _scores(mixture: Distributions, latent: np.ndarray) -> np.ndarray:
    """Where the shares become too small to tell, scores go on at a cluster's slope, so all draws count."""
    sigma = mixture.sigma[:, None, None]
    reach = -sigma * ndtri(_SMALLEST_SHARE / np.maximum(mixture.weights, _SMALLEST_SHARE))
    low, high = (mixture.means - reach).min(2, keepdims=True), (mixture.means + reach).max(2, keepdims=True)
    beyond = latent - latent.clip(low, high)
    return to_score(mixture.latent_cdf(latent)) + beyond / sigma + _TILT * latent


def _latent_steps(mixture: Distributions, per_sigma: int) -> np.ndarray:
    """(draws, steps): evenly spaced over all that one kind's mixture reaches."""
    means = np.where(mixture.weights > _SMALLEST_SHARE, mixture.means, np.nan)[:, 0]
    low, high = np.nanmin(means, 1) - 6.5 * mixture.sigma, np.nanmax(means, 1) + 6.5 * mixture.sigma
    steps = min(_MOST_STEPS, int(per_sigma * np.median((high - low) / mixture.sigma)))
    return np.linspace(low, high, steps, axis=1)


def to_score(share: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(share, _SMALLEST_SHARE, 1 - _SMALLEST_SHARE))


def interpolate_draws(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> np.ndarray:
    """`np.interp` with another table under each draw."""
    rows = (np.require(each, float, ("C", "W")).reshape(len(x), -1) for each in (x, known_x, known_y))
    return interpolate_rows(*rows).reshape(x.shape)
