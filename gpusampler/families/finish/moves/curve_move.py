"""HMC on the curves, with the assignments summed out and the posterior's curvature as the mass.

Its steps turn through an exact angle where the posterior is Gaussian. One step of a quarter turn is a
Fisher-scoring proposal, which serves the additive shifts; the stretch of `fair` takes a few smaller ones.

The learned spreads move too. In place of a coefficient x with log spread λ, the move holds
u = x · exp(-w (λ - typical λ)), where w is the prior's share of its precision. So a coefficient that the data
fix stays put as its spread changes, and one that they say nothing of follows it.
"""

import numpy as np

from gpusampler.backends.shifted import LogLikelihood
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves.state import Evaluated, Target, metropolis
from gpusampler.families.finish.tree_factor import TreeFactor

NUDGE = 0.01  # for finite differences, in hours or log scale


class CurveMass:
    """The prior's precision plus the positive part of each group's curvature."""

    def __init__(self, model: FinishModel, curvature: np.ndarray, typical_log_spread: np.ndarray) -> None:
        tree, (values, vectors) = model.tree, np.linalg.eigh(curvature)
        self.typical = typical_log_spread
        self.factor = TreeFactor(
            model.group_cohorts.design,
            (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT,
            np.exp(-2 * tree.by_coefficient(typical_log_spread)[0]),
        )
        self.follows = share = self.factor.prior_share
        information = tree.by_spread((share * (1 - share) + 2 * (1 - share) ** 2)[None])
        self.spread_sd = (np.array(tree.spread_prior) ** -2.0 + information) ** -0.5


def curve_move(
    target: Target,
    current: Evaluated,
    mass: CurveMass,
    angle: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Evaluated, np.ndarray]:
    model, (state, likelihood) = target.model, current
    tree, design, mixture = model.tree, model.group_cohorts.design, target.mixture(state)
    kick, drift = np.tan(angle / 2)[:, None], np.sin(angle)[:, None]
    count, follows, prior = state.curve[0].size, mass.follows, np.array(tree.spread_prior)

    def log_factor(log_spread: np.ndarray) -> np.ndarray:
        """log(x / u)."""
        return follows * tree.by_coefficient(log_spread - mass.typical)

    def force(x: np.ndarray, log_spread: np.ndarray, curves: np.ndarray, at: LogLikelihood) -> np.ndarray:
        pull = design.pull_back(model.warp.pull_back(curves, at.gradient))
        restoring = x * np.exp(-2 * tree.by_coefficient(log_spread))
        on_spreads = tree.by_spread(follows * x * pull + (1 - follows) * (x * restoring - 1))
        on_coefficients = mass.factor.whiten((pull - restoring) * np.exp(log_factor(log_spread)))
        return np.hstack([on_coefficients, mass.spread_sd * (on_spreads - log_spread / prior**2)])

    def energy(x: np.ndarray, log_spread: np.ndarray, momentum: np.ndarray) -> np.ndarray:
        own = tree.by_coefficient(log_spread)
        of_coefficients = (x * np.exp(-own)) ** 2 / 2 + own - log_factor(log_spread)
        return of_coefficients.sum(axis=1) + (np.hstack([log_spread / prior, momentum]) ** 2).sum(axis=1) / 2

    x, log_spread = state.curve.reshape(-1, count), state.log_spread
    u, push = x * np.exp(-log_factor(log_spread)), force(x, log_spread, target.curves(state), likelihood)
    momentum = rng.standard_normal(push.shape)
    before = energy(x, log_spread, momentum)
    for _ in range(steps):
        momentum = momentum + kick * push
        u = u + mass.factor.colour(drift * momentum[:, :count])
        log_spread = log_spread + mass.spread_sd * drift * momentum[:, count:]
        x = u * np.exp(log_factor(log_spread))
        curves = design.curves(x.reshape(state.curve.shape))
        likelihood = target.kernels.likelihood(model.warp.coefficients(curves), mixture, gradient=True)
        push = force(x, log_spread, curves, likelihood)
        momentum = momentum + kick * push
    proposed = Evaluated(
        state._replace(curve=x.reshape(state.curve.shape), log_spread=log_spread), likelihood
    )
    return metropolis(current, proposed, before - energy(x, log_spread, momentum), rng)


def group_curvature(target: Target, current: Evaluated) -> np.ndarray:
    """Minus the log-likelihood's Hessian in each group's channels, averaged over chains.

    Groups do not interact, so one pass nudges a channel of all of them.
    """
    warp, curves, mixture = target.model.warp, target.curves(current.state), target.mixture(current.state)
    gradient, columns = warp.pull_back(curves, current.likelihood.gradient), []
    for nudge in NUDGE * np.eye(curves.shape[2]):
        nudged = target.kernels.likelihood(warp.coefficients(curves + nudge), mixture, gradient=True)
        columns.append((gradient - warp.pull_back(curves + nudge, nudged.gradient)).mean(axis=0) / NUDGE)
    curvature = np.stack(columns, axis=-1)
    return (curvature + curvature.mT) / 2
