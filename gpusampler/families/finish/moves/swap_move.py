"""For `cluster-shifts`: two clusters exchange their curves for one sex.

A cluster has one weight but a curve for each sex, and the curves can pair up in several ways.
"""

import numpy as np

from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves.state import Evaluated, Target, metropolis


def sex_projections(model: FinishModel) -> np.ndarray:
    """(sexes, dimensions, dimensions): each keeps a location's curve for its sex, and zeroes the others.

    They are projections exactly, which makes the swap its own inverse, with unit Jacobian.
    """
    projections = np.zeros((len(model.cluster_basis), *model.rotation.shape))
    for basis, projection in zip(model.cluster_basis, projections, strict=True):
        own = np.flatnonzero(basis.any(axis=0))
        level = np.full(len(basis), np.sqrt(model.priors.mu_variance))
        ridge = basis[:, own].T @ basis[:, own] + 1e-3 * np.eye(len(own))
        projection[1 + own, 1 + own] = 1
        projection[1 + own, 0] = np.linalg.solve(ridge, basis[:, own].T @ level)
    return model.rotation.T @ projections @ model.rotation


def swap_move(
    target: Target, current: Evaluated, projections: np.ndarray, rng: np.random.Generator
) -> tuple[Evaluated, np.ndarray]:
    """Pairs are neighbours in weight, which the swap leaves alone."""
    state = current.state
    chain, log_top = np.arange(len(state.sigma)), state.weights.log_top
    candidates = np.maximum(np.count_nonzero(log_top > -np.log(target.field.runners), axis=1), 2)
    order, rank = np.argsort(-log_top, axis=1), rng.integers(candidates - 1)
    first, second = order[chain, rank], order[chain, np.minimum(rank + 1, state.weights.held.sum(axis=1) - 1)]
    projection = projections[rng.integers(len(projections), size=len(chain))]
    exchange = (projection @ (state.location[chain, second] - state.location[chain, first])[..., None])[
        ..., 0
    ]
    location = state.location.copy()
    location[chain, first] += exchange
    location[chain, second] -= exchange
    log_prior_ratio = (state.location**2 - location**2).sum(axis=(1, 2)) / 2
    return metropolis(current, target.evaluate(state._replace(location=location)), log_prior_ratio, rng)
