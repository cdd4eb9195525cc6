"""The kernels of the shifted Gaussian likelihood, which all finishing-time models share.

Runners who are treated alike form a cell. A cell's values x are warped to y, and y follows a mixture:

    z = x - shift,   y = offset + slope · z + Σ_s bend_s · max(z - knot_s, 0)² / 2
    p(x) = dy/dx · Σ_k weight_k · N(y | mean_k, σ²)

A plain shift has offset 0, slope 1 and no knots. Arrays have the batch's chains on the first axis.
The CPU's passes take NumPy's, as here, and a GPU's do the same work on the chains of `shifted_chains`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gpusampler.core.protocols import Iteration

WARP_TERMS = 3  # a warp's coefficients are (shift, offset, slope, *bends)

GRID_BLOCK = 16  # a grid is a whole number of vectors long
GRID_WINDOW = 64  # a cluster reaches this many grid points, which include the 24 on each side of its mean
GRID_NODES = np.arange(-2, 4)  # a value is spread over these neighbours of the point below it
# INTERPOLATION[node] @ (1, t, ..., t⁵) is the node's Lagrange weight, t being the fraction past that point.
INTERPOLATION = np.linalg.inv(np.vander(GRID_NODES, increasing=True)).T

# Clusters this many bits below a runner's likeliest may be left out of the likelihood: float32 holds 24.
LIKELIHOOD_BITS = 28
# And out of the sweep, where they lie this many bits below one in all runners: such a cluster would have
# gained one runner in 260,000 sweeps.
SWEEP_MARGIN_BITS = 18


@dataclass(frozen=True)
class Field:
    """The data, sorted by cell and then by value. A row is one mixture: a set of weights and of means."""

    values: np.ndarray  # (runners,) float32, centred
    cell_start: np.ndarray  # (cells + 1,); no cell is empty
    cell_warp: np.ndarray  # (cells,): which warp
    cell_tally: np.ndarray  # (cells,): where the sweep adds up its sizes and residuals
    cell_row: np.ndarray  # (cells,), ascending
    row_weights: np.ndarray  # (rows,): which set of weights
    row_means: np.ndarray  # (rows,), ascending: which set of means
    knots: np.ndarray  # (bends,)
    mean_basis: np.ndarray  # (sets of means, dimensions): means = mean_centre + mean_basis @ location
    mean_centre: float
    weights: np.ndarray | None = None  # float32: the runners that each value stands for, where not one each

    @cached_property
    def runners(self) -> int:
        return len(self.values) if self.weights is None else round(self.weights.sum(dtype=float))


class ShiftedMixture(NamedTuple):
    log_weights: np.ndarray  # (chains, sets of weights, slots); -inf in unused slots
    means: np.ndarray  # (chains, sets of means, slots)
    sigma: np.ndarray  # (chains,)


class Tallies(NamedTuple):
    """Sufficient statistics of one draw of the assignments. A residual is y - mean."""

    counts: np.ndarray  # (chains, sets of weights, slots)
    sizes: np.ndarray  # (chains, tallies, slots)
    residuals: np.ndarray  # (chains, tallies, slots): their sum
    squares: np.ndarray  # (chains,): the sum of their squares


class LogLikelihood(NamedTuple):
    """With the assignments summed out."""

    value: np.ndarray  # (chains,): Σ log p(x)
    gradient: np.ndarray  # (chains, warps, coefficients); no coefficients unless it was asked for


class Phase(NamedTuple):
    """Positions or momenta of a trajectory, in float32. A chain uses its first `atoms` slots."""

    size: np.ndarray  # (chains, sets of weights, slots): u, for a cluster of g = softplus(u/2)² runners
    shape: np.ndarray  # (chains, slots): v, for a = αβ = softplus(v/2)²; unused under a DP, where a = 0
    location: np.ndarray  # (chains, dimensions, slots), standard normal under the prior
    log_sigma: np.ndarray  # (chains,)


class Dynamics(NamedTuple):
    """What stays fixed along a trajectory. With R sets of weights, N runners and n_k = Σ_r g_rk,

    H = -Σ_rows Σ_grid W log Σ_k g exp(-(y - mean)²/2σ²) + (N + 2 sigma_shape) log σ + sigma_rate/σ²
        + Σ_rk [g - a log g - log(dlog g/du) + p_u²/2] + p_σ²/4N
        + Σ_dk [location²/2 + p²/2m + (log m)/2],   where m = 1 + (n_k + 1) information_d
        + Σ_k [R log Γ(a) - log(dlog a/dv) + p_v²/2R] + alpha_rate α - alpha_power log α   (HDP only)

    and α = alpha_rest + Σ_k a. W is the warped data spread onto the grid.
    Under a DP `floor` is added to every g, and under an HDP to every a.
    """

    hierarchical: bool
    steps: int
    step_size: np.ndarray  # (chains,)
    atoms: np.ndarray  # (chains,)
    floor: float
    information: np.ndarray  # (dimensions,)
    sigma_shape: float
    sigma_rate: float
    alpha_rest: np.ndarray  # (chains,)
    alpha_rate: np.ndarray  # (chains,)
    alpha_power: np.ndarray  # (chains,)
    grid_origin: np.ndarray  # (chains,): point i lies at origin + i · spacing
    grid_spacing: float
    # A multiple of GRID_BLOCK, and at least GRID_WINDOW. All warped values lie 3 points inside.
    grid_points: int


class ShiftedKernels(Protocol):
    """`warp` is (chains, warps, coefficients). Non-finite parameters give non-finite results, not faults."""

    def sweep(self, warp: np.ndarray, mixture: ShiftedMixture, iteration: Iteration) -> Tallies:
        """Assign every runner, with the uniform of (seed, runner, iteration, chain, stream 0).

        Chances accumulate from the last slot to the first, so that the tiny weights of new atoms, which
        come last, survive float32. The field must have no weights.
        """

    def likelihood(self, warp: np.ndarray, mixture: ShiftedMixture, *, gradient: bool) -> LogLikelihood: ...

    def trajectory(
        self, warp: np.ndarray, position: Phase, momentum: Phase, dynamics: Dynamics
    ) -> tuple[Phase, Phase]:
        """Spread the data onto the grid and integrate H, reversibly and preserving volume.

        H has three parts with exact flows: the kinetic energy of the locations (glide), that of all else
        (drift), and the potential (kick). A step is drift(ε/2) glide(ε/2) kick(ε) glide(ε/2) drift(ε/2).
        """


def split_cells(field: Field, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Runs of at most `most` runners of one cell: their starts, followed by the end, and their cells."""
    pieces = -(-np.diff(field.cell_start) // most)
    cell = np.repeat(np.arange(len(pieces)), pieces)
    rank = np.arange(len(cell)) - (pieces.cumsum() - pieces)[cell]
    return np.append(field.cell_start[cell] + most * rank, field.cell_start[-1]), cell
