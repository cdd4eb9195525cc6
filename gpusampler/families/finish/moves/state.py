"""The parameters that the moves pass along, and the posterior that they leave invariant."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.shifted_chains import extent, group_ends
from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.shifted import Field
from gpusampler.backends.shifted_chains import Evaluated, Held, Parameters, Structure
from gpusampler.core.protocols import Arrays, Backend
from gpusampler.families.finish.model import FinishModel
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

    def parameters(self) -> Parameters:
        return Parameters(**self.arrays())

    @classmethod
    def of(cls, arrays: Arrays) -> "State":
        log_spread = arrays.get("log_spread", np.zeros((len(arrays["sigma"]), 0)))  # 0.1.0 learned none
        return cls(Weights.of(arrays), arrays["location"], arrays["curve"], arrays["sigma"], log_spread)


class Target:
    """A model's data, or a sketch of them, on a back end. Those of one back end share what they hold."""

    def __init__(self, model: FinishModel, field: Field, backend: Backend) -> None:
        self.model, self.field = model, field
        self.chains = kernels_on(backend).chains(structure_of(model), field)

    def hold(self, state: State) -> Held:
        return self.chains.hold(state.parameters())

    def fetch(self, point: Held, *by_chain: Held) -> tuple[State, list[np.ndarray]]:
        parameters, numbers = self.chains.fetch(point, *by_chain)
        return State.of(parameters._asdict()), numbers

    def evaluate(self, point: Held, *, gradient: bool = True) -> Evaluated:
        return self.chains.evaluate(point, gradient=gradient)

    def metropolis(
        self, current: Evaluated, proposed: Evaluated, before: Held, after: Held, rng: np.random.Generator
    ) -> tuple[Evaluated, Held]:
        """Accept chain by chain, and give the chances. The energies have every term but the likelihoods."""
        return self.chains.accept(current, proposed, before, after, rng.random(len(before)))

    def extent(self, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest warped value under each set of coefficients."""
        warp = self.model.warp.coefficients(self.model.group_cohorts.design.curves(curve))
        return extent(warp, self.field.knots, group_ends(self.field))

    @cached_property
    def usual_span(self) -> float:
        low, high = self.extent(self.model.ridge_fit[0][None])
        return float(high[0] - low[0])


def structure_of(model: FinishModel) -> Structure:
    priors, cohorts, conjugate = model.priors, model.group_cohorts, model.conjugate_curves
    sizes = model.group_sizes if conjugate else model.group_sizes.sum(keepdims=True)
    return Structure(
        design=cohorts.design,
        warp=model.warp,
        set_sizes=model.set_sizes,
        tally_basis=cohorts.mean_basis[: len(sizes)],
        tally_rows=cohorts.design.rows if conjugate else np.zeros((1, 0)),
        tally_sizes=sizes,
        sigma_prior=(priors.sigma_shape, priors.sigma_scale),
        alpha_prior=(priors.alpha_shape, priors.alpha_rate),
    )
