"""The parameters that the moves pass along, and the posterior that they leave invariant."""

from typing import NamedTuple

import numpy as np

from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.shifted import Field, LogLikelihood, ShiftedMixture
from gpusampler.core.protocols import Arrays, Backend
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.warps import warped
from gpusampler.mcmc.weights import Weights


class State(NamedTuple):
    """Assignments are not part of it: the sweep draws them afresh, and only its own update reads them."""

    weights: Weights
    location: np.ndarray  # (chains, slots, dimensions)
    curve: np.ndarray  # (chains, coefficients, channels)
    sigma: np.ndarray  # (chains,)
    log_spread: np.ndarray  # (chains, learned spreads of the curves)

    def arrays(self) -> Arrays:
        return self.weights.arrays() | dict(zip(self._fields[1:], self[1:], strict=True))

    @classmethod
    def of(cls, arrays: Arrays) -> "State":
        log_spread = arrays.get("log_spread", np.zeros((len(arrays["sigma"]), 0)))  # 0.1.0 learned none
        return cls(Weights.of(arrays), arrays["location"], arrays["curve"], arrays["sigma"], log_spread)


class Evaluated(NamedTuple):
    state: State
    likelihood: LogLikelihood


class Target:
    """A model's data, or a sketch of them, on a back end."""

    def __init__(self, model: FinishModel, field: Field, backend: Backend) -> None:
        self.model, self.field, self.backend = model, field, backend
        self.kernels = kernels_on(backend).shifted(field)
        self.group_ends = np.tile([np.inf, -np.inf], (len(model.group_sizes), 1))
        np.minimum.at(self.group_ends[:, 0], field.cell_warp, field.values[field.cell_start[:-1]])
        np.maximum.at(self.group_ends[:, 1], field.cell_warp, field.values[field.cell_start[1:] - 1])

    def curves(self, state: State) -> np.ndarray:
        return self.model.group_cohorts.design.curves(state.curve)

    def warp(self, state: State) -> np.ndarray:
        return self.model.warp.coefficients(self.curves(state))

    def mixture(self, state: State) -> ShiftedMixture:
        means = self.model.means(state.location, self.field.mean_basis)
        return ShiftedMixture(state.weights.log_weights, means, state.sigma)

    def evaluate(self, state: State, *, gradient: bool = True) -> Evaluated:
        likelihood = self.kernels.likelihood(self.warp(state), self.mixture(state), gradient=gradient)
        return Evaluated(state, likelihood)

    def extent(self, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each chain's lowest and highest warped value."""
        ends = warped(warp, self.field.knots, self.group_ends)[0]
        return ends[..., 0].min(axis=1), ends[..., 1].max(axis=1)


def metropolis(
    current: Evaluated, proposed: Evaluated, log_ratio: np.ndarray, rng: np.random.Generator
) -> tuple[Evaluated, np.ndarray]:
    """Accept chain by chain, and give the chances. `log_ratio` has every term but the likelihoods."""
    log_ratio = log_ratio + proposed.likelihood.value - current.likelihood.value
    chance = np.where(np.isfinite(log_ratio), np.exp(np.minimum(log_ratio, 0)), 0)
    return choose(rng.random(len(chance)) < chance, proposed, current), chance


def choose(taken: np.ndarray, new: Evaluated, old: Evaluated) -> Evaluated:
    if taken.all() or not taken.any():
        return new if taken[0] else old

    def pick(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where(taken.reshape(-1, *[1] * (first.ndim - 1)), first, second)

    kept = old.state.arrays()
    state = State.of({name: pick(value, kept[name]) for name, value in new.state.arrays().items()})
    return Evaluated(state, LogLikelihood(*map(pick, new.likelihood, old.likelihood)))
