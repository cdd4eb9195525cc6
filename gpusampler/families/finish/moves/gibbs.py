"""The assignment sweep, and the conjugate draws that follow it."""

import numpy as np

from gpusampler.backends.shifted import Tallies
from gpusampler.core.protocols import Iteration
from gpusampler.families.finish.curve_tree import CurveTree
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves.arrow import ArrowFactor
from gpusampler.families.finish.moves.state import State, Target
from gpusampler.mcmc.weights import carry


def gibbs_update(target: Target, state: State, iteration: Iteration) -> tuple[State, np.ndarray]:
    """Also gives the number of occupied clusters."""
    model, rng = target.model, iteration.rng
    tallies = target.kernels.sweep(target.warp(state), target.mixture(state), iteration)
    sigma = sigma_given_residuals(model, tallies, rng)
    location, curve = means_given_assignments(model, state._replace(sigma=sigma), tallies, rng)
    weights, source = model.weight_prior.redraw(state.weights, tallies.counts, rng)
    location, fresh = carry(location, source), source < 0
    location[fresh] = rng.standard_normal((np.count_nonzero(fresh), location.shape[2]))
    log_spread = spreads_given_curves(model.tree, curve, state.log_spread, rng)
    return State(weights, location, curve, sigma, log_spread), np.count_nonzero(~fresh, axis=1)


def sigma_given_residuals(model: FinishModel, tallies: Tallies, rng: np.random.Generator) -> np.ndarray:
    """σ² ~ IG(a + N/2, b + Σ residual²/2)."""
    shape = model.priors.sigma_shape + model.set_sizes.sum() / 2
    return np.sqrt(
        (model.priors.sigma_scale + tallies.squares / 2) / rng.standard_gamma(shape, len(tallies.squares))
    )


def spreads_given_curves(
    tree: CurveTree, curve: np.ndarray, log_spread: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A Metropolis step on each λ = log spread, under N(λ | 0, prior²) · Π N(coefficient | 0, exp(2λ))."""
    if not log_spread.size:
        return log_spread
    flat, prior = curve.reshape(len(curve), -1), np.array(tree.spread_prior)
    squares, counts = tree.by_spread(flat**2), tree.by_spread(np.ones_like(flat[:1]))

    def cost(log_spread: np.ndarray) -> np.ndarray:
        return ((log_spread / prior) ** 2 + squares * np.exp(-2 * log_spread)) / 2 + counts * log_spread

    # 2.4 standard deviations are the best random-walk step in one dimension.
    proposed = log_spread + 2.4 / np.sqrt(prior**-2 + 2 * counts) * rng.standard_normal(log_spread.shape)
    return np.where(
        cost(proposed) - cost(log_spread) < rng.standard_exponential(log_spread.shape), proposed, log_spread
    )


def means_given_assignments(
    model: FinishModel, state: State, tallies: Tallies, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The locations and the additive curves in one Gaussian draw, as only their sum is identified."""
    chains, tally_count, slots = tallies.sizes.shape
    own = model.group_cohorts.mean_basis[:tally_count]
    shared = model.group_cohorts.design.rows if model.conjugate_curves else np.zeros((tally_count, 0))
    dimensions, coefficients = own.shape[1], shared.shape[1]
    precision, sizes, pulls = state.sigma[:, None] ** -2, tallies.sizes, tallies.residuals
    every = np.ones(slots)  # a product with it sums over the slots, several times faster than `sum`

    def by_cluster(other: np.ndarray) -> np.ndarray:
        products = (own[:, :, None] * other[:, None]).reshape(tally_count, -1)
        sums = sizes.mT @ products * precision[..., None]
        return sums.reshape(chains, slots, dimensions, other.shape[1])

    # A tally's size is the same in every chain.
    prior = np.exp(-2 * model.tree.by_coefficient(state.log_spread)[:, :coefficients])
    corner = (
        np.eye(coefficients) * prior[:, None] + shared.T * (sizes[0] @ every) @ shared * precision[..., None]
    )
    factor = ArrowFactor(corner, np.eye(dimensions) + by_cluster(own), by_cluster(shared))
    now = np.hstack([state.curve[:, :coefficients, 0], state.location.reshape(chains, -1)])
    gradient = np.hstack([pulls @ every @ shared, (pulls.mT @ own).reshape(chains, -1)]) * precision
    gradient -= np.hstack([prior * now[:, :coefficients], now[:, coefficients:]])
    drawn = now + factor.colour(factor.whiten(gradient) + rng.standard_normal(now.shape))
    curve = drawn[:, :coefficients, None] if model.conjugate_curves else state.curve
    return drawn[:, coefficients:].reshape(state.location.shape), curve
