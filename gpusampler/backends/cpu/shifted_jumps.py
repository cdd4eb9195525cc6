"""Both ends of a mixture's trajectory in NumPy: from weights to jumps and back, with their energies.

`shifted.Dynamics` gives H, and `families.finish.moves.mixture_move` the reasons for it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.cpu.log_variates import draw_tilt, log_gamma_variates, log_total, normalised
from gpusampler.backends.shifted import GRID_BLOCK, GRID_WINDOW, Dynamics, Phase
from gpusampler.backends.shifted_chains import (
    GRID_MARGIN,
    MOST_POINTS,
    Leapfrog,
    Parameters,
    Proposal,
    Structure,
)


class Auxiliary(NamedTuple):
    """All that a trajectory draws."""

    log_totals: np.ndarray  # (chains, sets): of the jumps, which are Gamma(runners + α)
    tilt: np.ndarray  # (chains,): `draw_tilt`, under an HDP
    normals: np.ndarray  # (chains, sets + dimensions + 2, slots): for u, the locations, v and σ


def draw_auxiliary(structure: Structure, given: Parameters, rng: np.random.Generator) -> Auxiliary:
    chains, slots, dimensions = given.location.shape
    runners = structure.set_sizes + np.zeros((chains, 1))
    return Auxiliary(
        log_gamma_variates(runners + given.alpha[:, None], rng),
        draw_tilt(given.alpha, runners, rng) if runners.shape[1] > 1 else np.zeros(chains),
        rng.standard_normal((chains, runners.shape[1] + dimensions + 2, slots), np.float32),
    )


def propose(
    structure: Structure,
    given: Parameters,
    drawn: Auxiliary,
    leapfrog: Leapfrog,
    extent: tuple[np.ndarray, np.ndarray],
    trajectory: Callable[[Phase, Phase, Dynamics], tuple[Phase, Phase]],
) -> Proposal:
    """`extent` is each chain's lowest and highest warped value."""
    hierarchical, floor, sets = len(structure.set_sizes) > 1, leapfrog.floor, len(structure.set_sizes)
    log_size = given.log_weights + drawn.log_totals[..., None]
    log_shape = (given.log_top + np.log(given.alpha)[:, None])[:, None]
    size_floor = 0.0 if hierarchical else floor
    moving = (log_shape if hierarchical else log_size)[:, 0] > np.log(floor)
    dynamics = _dynamics(structure, given, moving, drawn.tilt, leapfrog, extent)

    # The kernel takes the moving atoms packed to the front.
    packed = np.arange(max(dynamics.atoms.max(), 1)) < dynamics.atoms[:, None]
    start = Phase(
        fold(_pack(log_size, moving, packed), size_floor),
        fold(_pack(log_shape, moving, packed)[:, 0], floor - size_floor),
        _pack(given.location.mT, moving, packed),
        np.log(given.sigma),
    )
    masses = _masses(np.exp(unfold(start.size, size_floor)[0]), dynamics, structure)
    normals = drawn.normals[..., : packed.shape[1]]
    standard = normals[:, :sets], normals[:, -2], normals[:, sets:-2], normals[:, -1, 0]
    momentum = Phase(*(np.sqrt(mass) * part for mass, part in zip(masses, standard, strict=True)))
    end, end_momentum = (
        Phase(*(part.astype(float) for part in phase))
        for phase in trajectory(_single(start), _single(momentum), dynamics)
    )

    log_size = _unpack(log_size, unfold(end.size, size_floor)[0], moving, packed)
    location = _unpack(given.location.mT, end.location, moving, packed).mT
    moved = given._replace(log_weights=normalised(log_size), location=location, sigma=np.exp(end.log_sigma))
    if hierarchical:
        log_shape = _unpack(log_shape, unfold(end.shape, floor)[0][:, None], moving, packed)[:, 0]
        log_rest = given.log_rest + np.log(given.alpha)
        log_alpha = np.logaddexp(log_total(log_shape)[:, 0], log_rest)
        moved = moved._replace(
            log_top=log_shape - log_alpha[:, None], log_rest=log_rest - log_alpha, alpha=np.exp(log_alpha)
        )
    else:
        moved = moved._replace(log_top=moved.log_weights[:, 0])
    before = energy(structure, start, momentum, drawn.log_totals, packed, dynamics)
    after = energy(structure, end, end_momentum, log_total(log_size)[..., 0], packed, dynamics)
    return Proposal(moved, before, after)


def energy(
    structure: Structure,
    position: Phase,
    momentum: Phase,
    log_totals: np.ndarray,
    packed: np.ndarray,
    dynamics: Dynamics,
) -> np.ndarray:
    """H, less the log-likelihood under the normalised weights."""
    log_size, log_jacobian = unfold(position.size, 0.0 if dynamics.hierarchical else dynamics.floor)
    masses = _masses(np.exp(log_size), dynamics, structure)
    by_atom = (momentum.size**2 / 2 - log_jacobian).sum(axis=1)
    by_atom += (position.location**2 + momentum.location**2 / masses.location + np.log(masses.location)).sum(
        axis=1
    ) / 2
    total = (np.exp(log_totals) - structure.set_sizes * log_totals).sum(axis=1)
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


def _masses(sizes: np.ndarray, dynamics: Dynamics, structure: Structure) -> Phase:
    location = 1 + (sizes.sum(axis=1, keepdims=True) + 1) * dynamics.information[:, None]
    return Phase(np.array(1), np.array(sizes.shape[1]), location, np.array(2 * structure.set_sizes.sum()))


def _dynamics(
    structure: Structure,
    given: Parameters,
    moving: np.ndarray,
    tilt: np.ndarray,
    leapfrog: Leapfrog,
    extent: tuple[np.ndarray, np.ndarray],
) -> Dynamics:
    low, high = extent
    widest = (high - low).max()
    spacing = max(leapfrog.spacing, widest / MOST_POINTS)
    points = int(widest / spacing + GRID_MARGIN) // GRID_BLOCK * GRID_BLOCK + GRID_BLOCK
    return Dynamics(
        hierarchical=len(structure.set_sizes) > 1,
        steps=leapfrog.steps,
        step_size=leapfrog.step_size,
        atoms=np.count_nonzero(moving, axis=1),
        floor=leapfrog.floor,
        information=leapfrog.information,
        sigma_shape=structure.sigma_prior[0],
        sigma_rate=structure.sigma_prior[1],
        alpha_rest=given.alpha * (np.exp(given.log_top).sum(axis=1, where=~moving) + np.exp(given.log_rest)),
        alpha_rate=structure.alpha_prior[1] + tilt,
        alpha_power=structure.alpha_prior[0] - given.gamma,
        grid_origin=low - (GRID_MARGIN - 1) / 2 * spacing,
        grid_spacing=float(spacing),
        grid_points=max(points, GRID_WINDOW),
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
