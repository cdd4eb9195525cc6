"""The Gaussian parameters of the shifted likelihood given the assignments, in NumPy."""

import numpy as np

from gpusampler.backends.cpu.arrow import ArrowFactor
from gpusampler.backends.shifted import Tallies
from gpusampler.backends.shifted_chains import Parameters, Structure


def sigma_given_residuals(structure: Structure, tallies: Tallies, rng: np.random.Generator) -> np.ndarray:
    """σ² ~ IG(a + N/2, b + Σ residual²/2)."""
    shape, scale = structure.sigma_prior
    variates = rng.standard_gamma(shape + structure.set_sizes.sum() / 2, len(tallies.squares))
    return np.sqrt((scale + tallies.squares / 2) / variates)


def means_given_assignments(
    structure: Structure, state: Parameters, tallies: Tallies, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The locations and the additive curves in one Gaussian draw, as only their sum is identified.

    `normals` are (chains, coefficients + slots × dimensions).
    """
    chains, tally_count, slots = tallies.sizes.shape
    own, shared = structure.tally_basis, structure.tally_rows
    dimensions, coefficients = own.shape[1], shared.shape[1]
    precision, sizes, pulls = state.sigma[:, None] ** -2, tallies.sizes, tallies.residuals
    every = np.ones(slots)  # a product with it sums over the slots, several times faster than `sum`

    def by_cluster(other: np.ndarray) -> np.ndarray:
        products = (own[:, :, None] * other[:, None]).reshape(tally_count, -1)
        sums = sizes.mT @ products * precision[..., None]
        return sums.reshape(chains, slots, dimensions, other.shape[1])

    prior = np.exp(-2 * structure.design.tree.by_coefficient(state.log_spread)[:, :coefficients])
    corner = (
        np.eye(coefficients) * prior[:, None]
        + shared.T * structure.tally_sizes @ shared * precision[..., None]
    )
    factor = ArrowFactor(corner, np.eye(dimensions) + by_cluster(own), by_cluster(shared))
    now = np.hstack([state.curve[:, :coefficients, 0], state.location.reshape(chains, -1)])
    gradient = np.hstack([pulls @ every @ shared, (pulls.mT @ own).reshape(chains, -1)]) * precision
    gradient -= np.hstack([prior * now[:, :coefficients], now[:, coefficients:]])
    drawn = now + factor.colour(factor.whiten(gradient) + normals)
    curve = drawn[:, :coefficients, None] if coefficients else state.curve
    return drawn[:, coefficients:].reshape(state.location.shape), curve
