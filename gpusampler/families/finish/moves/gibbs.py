"""The assignment sweep, and the conjugate draws that follow it."""

import numpy as np

from gpusampler.core.protocols import Iteration
from gpusampler.families.finish.curve_tree import CurveTree
from gpusampler.families.finish.moves.state import State, Target
from gpusampler.mcmc.weights import HierarchicalDirichletProcess, carry


def gibbs_update(target: Target, state: State, iteration: Iteration) -> tuple[State, np.ndarray]:
    """Also gives the number of occupied clusters."""
    model, rng = target.model, iteration.rng
    counts, tables, sigma, location, curve = target.chains.conjugates(state.parameters(), iteration)
    if tables is not None and isinstance(model.weight_prior, HierarchicalDirichletProcess):
        weights, source = model.weight_prior.redraw_given_tables(state.weights, counts, tables, rng)
    else:
        weights, source = model.weight_prior.redraw(state.weights, counts, rng)
    location, fresh = carry(location, source), source < 0
    location[fresh] = rng.standard_normal((np.count_nonzero(fresh), location.shape[2]))
    log_spread = spreads_given_curves(model.tree, curve, state.log_spread, rng)
    return State(weights, location, curve, sigma, log_spread), np.count_nonzero(~fresh, axis=1)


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
