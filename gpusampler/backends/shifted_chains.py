"""The steps that the finishing-time moves are made of, on chains that the back end holds.

What is `Held` lies where the kernels run, and only they read it. So a GPU can be given a whole iteration's
moves, Metropolis steps included, with one wait at their end. Held values never change, and any field's
kernels of one sampler take them.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from gpusampler.backends.curves import CurveMass, Design, Warp
from gpusampler.core.protocols import Iteration

Held = Any

MOST_POINTS = 4096  # bounds a step's cost where a wild value stretches the grid
GRID_MARGIN = 8  # points beyond the data, half at each end


class Structure(NamedTuple):
    """What a model fixes, whichever field stands for its data."""

    design: Design  # of the groups, each of which has a warp
    warp: Warp
    set_sizes: np.ndarray  # runners under each set of weights; several sets make an HDP
    tally_basis: np.ndarray  # (tallies, dimensions): a tally's means follow the locations through this
    tally_rows: np.ndarray  # (tallies, coefficients): and its shift the curves, if they are conjugate
    tally_sizes: np.ndarray
    sigma_prior: tuple[float, float]  # the shape and scale of σ²'s inverse gamma
    alpha_prior: tuple[float, float]  # shape and rate


class Parameters(NamedTuple):
    """A batch of chains on the host. The first five are those of `mcmc.weights.Weights`."""

    log_weights: np.ndarray
    log_top: np.ndarray
    log_rest: np.ndarray
    alpha: np.ndarray
    gamma: np.ndarray
    location: np.ndarray  # (chains, slots, dimensions)
    curve: np.ndarray  # (chains, coefficients, channels)
    sigma: np.ndarray
    log_spread: np.ndarray  # (chains, spreads)


class Evaluated(NamedTuple):
    point: Held
    value: Held  # each chain's log-likelihood, with the assignments summed out
    gradient: Held = None  # of that, if it was asked for


class Proposal(NamedTuple):
    """With each chain's energy at both ends: every term of -log density but the likelihood."""

    point: Held
    before: Held
    after: Held


class Conjugates(NamedTuple):
    """One draw of the assignments, and of the Gaussian parameters given them."""

    counts: np.ndarray  # (chains, sets of weights, slots)
    tables: np.ndarray | None  # (chains, slots): an HDP's, if the back end drew them
    sigma: np.ndarray
    location: np.ndarray
    curve: np.ndarray


class Leapfrog(NamedTuple):
    """The tuning of a mixture's trajectory."""

    steps: int
    step_size: np.ndarray  # (chains,)
    floor: float  # the smallest jump that moves
    information: np.ndarray  # (dimensions,)
    spacing: float  # of the grid, which is wider for a chain whose data would not fit
    usual_span: float  # of the warped data. It must not follow the chains, as it may set the grid's size


class CurveFlight(Protocol):
    """HMC on the curves and their spreads, from fresh momenta. A step is `drift` and then `kick`."""

    def drift(self) -> Held:
        """Half a kick and a whole drift. Gives the new point."""

    def kick(self, arrived: Evaluated) -> None:
        """Half a kick, from the gradient at the new point."""

    def energy(self) -> Held:
        """At the start or after a kick, less the likelihood's."""


class ChainKernels(Protocol):
    """For one field. Only `fetch`, `conjugates` and `curvature` wait for the device."""

    def hold(self, parameters: Parameters) -> Held:
        """A point."""

    def hold_numbers(self, by_chain: np.ndarray) -> Held: ...

    def fetch(self, point: Held, *by_chain: Held) -> tuple[Parameters, list[np.ndarray]]: ...

    def evaluate(self, point: Held, *, gradient: bool) -> Evaluated: ...

    def accept(
        self, current: Evaluated, proposed: Evaluated, before: Held, after: Held, uniforms: np.ndarray
    ) -> tuple[Evaluated, Held]:
        """Take the proposal where uniform < chance = min(1, exp(before - after) × the likelihood ratio).

        Also gives the chances, which are 0 where that is not finite. `proposed` may not be used again.
        """

    def conjugates(self, parameters: Parameters, iteration: Iteration) -> Conjugates:
        """A sweep; σ² ~ IG(a + N/2, b + Σ residual²/2); the locations and conjugate curves in one draw."""

    def propose_mixture(self, point: Held, leapfrog: Leapfrog, rng: np.random.Generator) -> Proposal:
        """Draw the jumps' totals and momenta, and follow `shifted.Dynamics` on this field's grid."""

    def propose_swap(self, point: Held, projections: np.ndarray, uniforms: np.ndarray) -> Proposal:
        """Two atoms that are neighbours in weight exchange a projection of their locations.

        `uniforms` are (chains, 2), and choose the atoms and the projection.
        """

    def curve_flight(
        self, current: Evaluated, mass: CurveMass, angle: np.ndarray, rng: np.random.Generator
    ) -> CurveFlight:
        """Each step turns a Gaussian through `angle`: kicks are tan(angle/2), and drifts sin(angle)."""

    def curvature(self, point: Held, nudge: float) -> np.ndarray:
        """(groups, channels, channels): the fall in each group's gradient when a channel of all is nudged.

        It is per unit of the nudge, and averaged over chains.
        """


class Probes(NamedTuple):
    """The cohorts whose distributions are recorded at every draw. Several may share a mixture."""

    warp: Warp
    design: Design
    mixture: np.ndarray  # of each cohort
    weight_set: np.ndarray  # of each mixture
    mean_basis: np.ndarray  # likewise
    mean_centre: float
    levels: np.ndarray
    values: np.ndarray  # (cohorts, levels): where the densities are taken
    table: Design | None  # other cohorts, of which only the unwarped `span` is wanted
    span: np.ndarray


class Summary(NamedTuple):
    """On the scale of a field's values."""

    quantiles: np.ndarray  # (draws, cohorts, levels)
    log_densities: np.ndarray  # likewise
    spans: np.ndarray | None  # (draws, the table's cohorts, span)


class Summariser(Protocol):
    def __call__(
        self, curve: np.ndarray, location: np.ndarray, weights: np.ndarray, sigma: np.ndarray
    ) -> Summary: ...
