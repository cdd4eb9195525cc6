"""HMC on the curves, with the assignments summed out and the posterior's curvature as the mass.

Its steps turn through an exact angle where the posterior is Gaussian. One step of a quarter turn is a
Fisher-scoring proposal, which serves the additive shifts; the stretch of `fair` takes a few smaller ones.
"""

import numpy as np

from gpusampler.backends.shifted import LogLikelihood
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.moves.arrow import ArrowFactor
from gpusampler.families.finish.moves.state import Evaluated, Target, metropolis

NUDGE = 0.01  # for finite differences, in hours or log scale


def curve_move(
    target: Target,
    current: Evaluated,
    mass: ArrowFactor,
    angle: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Evaluated, np.ndarray]:
    model, (state, likelihood) = target.model, current
    design, mixture = model.group_cohorts.design, target.mixture(state)
    kick, drift = np.tan(angle / 2)[:, None], np.sin(angle)[:, None]

    def force(curve: np.ndarray, curves: np.ndarray, likelihood: LogLikelihood) -> np.ndarray:
        gradient = (
            design.T @ model.warp.pull_back(curves, likelihood.gradient) @ model.warp.channels.T - curve
        )
        return mass.whiten(gradient.reshape(len(curve), -1))

    def energy(curve: np.ndarray, momentum: np.ndarray) -> np.ndarray:
        return ((curve**2).sum(axis=(1, 2)) + (momentum**2).sum(axis=1)) / 2

    curve, push = state.curve, force(state.curve, target.curves(state), likelihood)
    momentum = rng.standard_normal(push.shape)
    before = energy(curve, momentum)
    for _ in range(steps):
        momentum = momentum + kick * push
        curve = curve + mass.colour(drift * momentum).reshape(curve.shape)
        curves = model.curves(curve, design)
        likelihood = target.kernels.likelihood(model.warp.coefficients(curves), mixture, gradient=True)
        push = force(curve, curves, likelihood)
        momentum = momentum + kick * push
    proposed = Evaluated(state._replace(curve=curve), likelihood)
    return metropolis(current, proposed, before - energy(curve, momentum), rng)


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


def curve_mass(model: FinishModel, curvature: np.ndarray) -> ArrowFactor:
    """The prior's precision plus the positive part of each group's curvature. Courses are the blocks."""
    values, vectors = np.linalg.eigh(curvature)
    vectors = model.warp.channels @ vectors
    by_group = (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT
    coefficients, channels = model.basis.shape[2], len(model.warp.channels)
    size, shared_share = coefficients * channels, model.mixing[0, 0]
    rows = model.group_cohorts.design[:, :coefficients]
    by_course = np.empty((model.courses, size, size))
    for course, information in enumerate(by_course):
        own = model.groups[0] == course
        products = np.tensordot(rows[own, :, None] * rows[own, None], by_group[own], (0, 0))
        information[...] = products.swapaxes(1, 2).reshape(size, size)
    corner = np.eye(size) + by_course.sum(axis=0)
    blocks = by_course[: model.mixing.shape[1] - 1]
    ratio = model.mixing[0, 1:].sum() / shared_share  # of a course's own part to the shared one
    return ArrowFactor(corner[None], (np.eye(size) + ratio**2 * blocks)[None], ratio * blocks[None])
