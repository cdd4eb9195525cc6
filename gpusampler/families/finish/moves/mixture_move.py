"""Riemannian HMC on the weights, locations and σ, with the assignments summed out.

The weights are seen as the jumps g of a gamma process whose total is drawn afresh as Gamma(N + α), so that
g counts runners. In u, where g = softplus(u/2)², a runner's information is at most one whatever a cluster's
size, and a location's mass follows its cluster's size. Jumps below a floor stay as they are. For the
others u measures the excess over it, so that they never reach it; reflecting there would cost accuracy.
The trajectory runs on a grid, and the target's likelihood decides. `Dynamics` gives H.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.shifted import GRID_BLOCK, GRID_WINDOW, Dynamics, Phase
from gpusampler.families.finish.moves.state import Evaluated, Target, metropolis
from gpusampler.mcmc.weights import Weights, draw_tilt, log_gamma_variates, log_total, normalised

# The runners (DP) or tables (HDP) expected in the smallest atom that moves. Smaller ones barely touch the
# likelihood, and the sweep draws them afresh.
FLOOR = 0.02
POINTS_PER_SIGMA = 4  # a cluster's window of 24 points a side then reaches 6σ
MOST_POINTS = 4096  # bounds a step's cost where a wild value stretches the grid


class MixtureTuning(NamedTuple):
    step_size: float
    steps: int
    typical_sigma: float  # sets the masses and the grid; it must not follow the current σ


class Jumps(NamedTuple):
    """A state's weights before they are normalised."""

    log_size: np.ndarray  # (chains, sets, slots): log g
    log_shape: np.ndarray  # (chains, slots): log αβ


def mixture_move(
    target: Target, current: Evaluated, tuning: MixtureTuning, rng: np.random.Generator
) -> tuple[Evaluated, np.ndarray]:
    model, state, weights = target.model, current.state, current.state.weights
    totals = log_gamma_variates(model.set_sizes + weights.alpha[:, None], rng)
    jumps = Jumps(weights.log_weights + totals[..., None], weights.log_top + np.log(weights.alpha)[:, None])
    floor = FLOOR / (np.log1p(model.set_sizes).sum() if model.hierarchical else 1)
    size_floor = 0.0 if model.hierarchical else floor
    moving = (jumps.log_shape if model.hierarchical else jumps.log_size[:, 0]) > np.log(floor)
    warp = target.warp(state)
    dynamics = _dynamics(target, warp, weights, moving, floor, tuning, rng)

    # The kernel takes the moving atoms packed to the front.
    packed = np.arange(max(dynamics.atoms.max(), 1)) < dynamics.atoms[:, None]
    start = Phase(
        fold(_pack(jumps.log_size, moving, packed), size_floor),
        fold(_pack(jumps.log_shape[:, None], moving, packed)[:, 0], floor - size_floor),
        _pack(state.location.mT, moving, packed),
        np.log(state.sigma),
    )
    masses = _masses(np.exp(unfold(start.size, size_floor)[0]), dynamics, target.field.runners)
    momentum = Phase(
        *(np.sqrt(m) * rng.standard_normal(part.shape) for m, part in zip(masses, start, strict=True))
    )
    end, end_momentum = (
        Phase(*(part.astype(float) for part in phase))
        for phase in target.kernels.trajectory(warp, _single(start), _single(momentum), dynamics)
    )

    log_size = _unpack(jumps.log_size, unfold(end.size, size_floor)[0], moving, packed)
    log_weights = normalised(log_size)
    if model.hierarchical:
        log_shape = _unpack(jumps.log_shape[:, None], unfold(end.shape, floor)[0][:, None], moving, packed)[
            :, 0
        ]
        log_rest = weights.log_rest + np.log(weights.alpha)
        log_alpha = np.logaddexp(log_total(log_shape)[:, 0], log_rest)
        top, rest = log_shape - log_alpha[:, None], log_rest - log_alpha
        moved = Weights(log_weights, top, rest, np.exp(log_alpha), weights.gamma)
    else:
        moved = Weights(log_weights, log_weights[:, 0], weights.log_rest, weights.alpha, weights.gamma)
    location = _unpack(state.location.mT, end.location, moving, packed).mT
    proposed = target.evaluate(state._replace(weights=moved, location=location, sigma=np.exp(end.log_sigma)))

    before = energy(target, start, momentum, totals, packed, dynamics)
    after = energy(target, end, end_momentum, log_total(log_size)[..., 0], packed, dynamics)
    return metropolis(current, proposed, before - after, rng)


def energy(
    target: Target,
    position: Phase,
    momentum: Phase,
    log_totals: np.ndarray,
    packed: np.ndarray,
    dynamics: Dynamics,
) -> np.ndarray:
    """H, less the log-likelihood under the normalised weights."""
    log_size, log_jacobian = unfold(position.size, 0.0 if dynamics.hierarchical else dynamics.floor)
    masses = _masses(np.exp(log_size), dynamics, target.field.runners)
    by_atom = (momentum.size**2 / 2 - log_jacobian).sum(axis=1)
    by_atom += (position.location**2 + momentum.location**2 / masses.location + np.log(masses.location)).sum(
        axis=1
    ) / 2
    total = (np.exp(log_totals) - target.model.set_sizes * log_totals).sum(axis=1)
    total += 2 * dynamics.sigma_shape * position.log_sigma + dynamics.sigma_rate * np.exp(
        -2 * position.log_sigma
    )
    total += momentum.log_sigma**2 / (2 * masses.log_sigma)
    if dynamics.hierarchical:
        log_shape, log_jacobian = unfold(position.shape, dynamics.floor)
        shape = np.exp(log_shape)
        by_atom += log_size.shape[1] * gammaln(shape) - shape * log_size.sum(axis=1) - log_jacobian
        by_atom += momentum.shape**2 / (2 * masses.shape)
        alpha = dynamics.alpha_rest + shape.sum(axis=1, where=packed)
        total += dynamics.alpha_rate * alpha - dynamics.alpha_power * np.log(alpha)
    return total + by_atom.sum(axis=1, where=packed)


def fold(log_size: np.ndarray, floor: float) -> np.ndarray:
    """u, from log g. Below -80 the two are equal, and the exponentials would underflow."""
    log_excess = np.log(np.exp(log_size) - floor) if floor else log_size
    root = np.exp(np.maximum(log_excess, -80) / 2)
    return np.where(log_excess > -80, 2 * (root + np.log(-np.expm1(-root))), log_excess)


def unfold(u: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """log g, and the log of dlog g/du."""
    half = np.maximum(u, -80) / 2
    root = np.logaddexp(0, half)
    log_root = np.log(root)
    log_excess = np.where(u > -80, 2 * log_root, u)
    log_size = np.logaddexp(log_excess, np.log(floor)) if floor else log_excess
    return log_size, half - root - log_root + (log_excess - log_size)


def _masses(sizes: np.ndarray, dynamics: Dynamics, runners: int) -> Phase:
    location = 1 + (sizes.sum(axis=1, keepdims=True) + 1) * dynamics.information[:, None]
    return Phase(np.array(1), np.array(sizes.shape[1]), location, np.array(2 * runners))


def _dynamics(
    target: Target,
    warp: np.ndarray,
    weights: Weights,
    moving: np.ndarray,
    floor: float,
    tuning: MixtureTuning,
    rng: np.random.Generator,
) -> Dynamics:
    model, priors = target.model, target.model.priors
    low, high = target.extent(warp)
    widest = (high - low).max()
    spacing = max(tuning.typical_sigma / POINTS_PER_SIGMA, widest / MOST_POINTS)
    tilt = (
        draw_tilt(weights.alpha, model.set_sizes + 0 * low[:, None], rng) if model.hierarchical else 0 * low
    )
    return Dynamics(
        hierarchical=model.hierarchical,
        steps=tuning.steps,
        step_size=tuning.step_size * rng.uniform(0.7, 1.1, len(low)),
        atoms=np.count_nonzero(moving, axis=1),
        floor=float(floor),
        information=model.location_information / tuning.typical_sigma**2,
        sigma_shape=priors.sigma_shape,
        sigma_rate=priors.sigma_scale,
        alpha_rest=weights.alpha
        * (np.exp(weights.log_top).sum(axis=1, where=~moving) + np.exp(weights.log_rest)),
        alpha_rate=priors.alpha_rate + tilt,
        alpha_power=priors.alpha_shape - weights.gamma,
        grid_origin=low - 3.5 * spacing,
        grid_spacing=float(spacing),
        grid_points=max(int(widest / spacing + 8) // GRID_BLOCK * GRID_BLOCK + GRID_BLOCK, GRID_WINDOW),
    )


def _pack(values: np.ndarray, moving: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """(chains, rows, slots) with the moving slots first, and zeros after them."""
    out = np.zeros((*values.shape[:2], packed.shape[1]))
    out.mT[packed] = values.mT[moving]
    return out


def _unpack(values: np.ndarray, moved: np.ndarray, moving: np.ndarray, packed: np.ndarray) -> np.ndarray:
    out = values.copy()
    out.mT[moving] = moved.mT[packed]
    return out


def _single(phase: Phase) -> Phase:
    return Phase(*(part.astype(np.float32) for part in phase))
