"""For `cluster-shifts`: two clusters exchange their curves for one sex.

A cluster has one weight but a curve for each sex, and the curves can pair up in several ways.
"""

import numpy as np

from gpusampler.backends.shifted_chains import Evaluated, Held
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves.state import Target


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
) -> tuple[Evaluated, Held]:
    """Pairs are neighbours in weight, which the swap leaves alone."""
    uniforms = rng.random((len(current.value), 2))
    point, before, after = target.chains.propose_swap(current.point, projections, uniforms)
    return target.metropolis(current, target.evaluate(point), before, after, rng)
