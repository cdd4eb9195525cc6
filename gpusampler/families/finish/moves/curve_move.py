"""HMC on the curves, with the assignments summed out and the posterior's curvature as the mass.

Its steps turn through an exact angle where the posterior is Gaussian. One step of a quarter turn is a
Fisher-scoring proposal, which serves the additive shifts; the stretch of `fair` takes a few smaller ones.

The learned spreads move too. In place of a coefficient x with log spread λ, the move holds
u = x · exp(-w (λ - typical λ)), where w is the prior's share of its precision. So a coefficient that the data
fix stays put as its spread changes, and one that they say nothing of follows it.
"""

import numpy as np

from gpusampler.backends.curves import CurveMass
from gpusampler.backends.shifted_chains import Evaluated, Held
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves.state import Target
from gpusampler.families.finish.tree_factor import TreeFactor

NUDGE = 0.01  # for finite differences, in hours or log scale


def curve_mass(model: FinishModel, curvature: np.ndarray, typical_log_spread: np.ndarray) -> CurveMass:
    """The prior's precision plus the positive part of each group's curvature."""
    tree, (values, vectors) = model.tree, np.linalg.eigh(curvature)
    factor = TreeFactor(
        model.group_cohorts.design,
        (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT,
        np.exp(-2 * tree.by_coefficient(typical_log_spread)[0]),
        np.float32,
    )
    share = factor.prior_share
    information = tree.by_spread((share * (1 - share) + 2 * (1 - share) ** 2)[None])
    return CurveMass(
        factor, share, typical_log_spread, (np.array(tree.spread_prior) ** -2.0 + information) ** -0.5
    )


def curve_move(
    target: Target,
    current: Evaluated,
    mass: CurveMass,
    angle: np.ndarray,
    steps: int,
    rng: np.random.Generator,
    *,
    uphill: bool = False,
) -> tuple[Evaluated, Held]:
    """With `uphill` the likelihood alone decides, which is no move of the posterior and only finds it."""
    flight = target.chains.curve_flight(current, mass, angle, rng)
    before = flight.energy()
    for _ in range(steps):
        proposed = target.evaluate(flight.drift())
        flight.kick(proposed)
    return target.metropolis(current, proposed, before, before if uphill else flight.energy(), rng)


def group_curvature(target: Target, current: Evaluated) -> np.ndarray:
    """Minus the log-likelihood's Hessian in each group's channels, averaged over chains."""
    curvature = target.chains.curvature(current.point, NUDGE)
    return (curvature + curvature.mT) / 2
