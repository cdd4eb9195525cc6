"""One chain's Hamiltonian trajectory on the grid. `backends.shifted.Dynamics` states the Hamiltonian.

Slots are padded to whole vectors; the padding is integrated too, but nothing reads it.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.shifted_row_lanes import LOWEST_DENSITY, RowLanes, row_forces, start_bells
from gpusampler.backends.cpu.simd import (
    LANES,
    Vec,
    add,
    aligned_zeros,
    exp2,
    inlined,
    kernel,
    lane_numbers,
    load,
    log2,
    maximum,
    minimum,
    nearest_whole,
    splat,
    store,
    total,
    where_less,
)
from gpusampler.backends.shifted import GRID_WINDOW, Phase

LOG2_E, LN_2 = math.log2(math.e), math.log(2)
SMALLEST_SIZE = np.float32(1e-9)  # a smaller cluster exerts no force; with the two below, rules out denormals
LOWEST_BELL = -80.0
# log(1 + s) / s on [0, 1] within 5e-7, highest power first, less the constant 1.
LOG1P_RATIO = (-0.01012937, 0.04965563, -0.11533565, 0.18267158, -0.24678159, 0.33305934, -0.49999309)
NARROW_FROM = 0.365  # σ a grid point, from which half a window reaches over 4.2σ
REACH = (GRID_WINDOW - LANES) // 2  # the points on each side of a mean that a whole window is sure to hold
ROOTS_A_LOG = 8  # each is under 2¹⁵, so their product fits a float32


class Grid(NamedTuple):
    """One chain's warped data. Rows means_start[m] to means_start[m + 1] share their means."""

    data: np.ndarray  # (rows, points)
    row_weights: np.ndarray
    means_start: np.ndarray
    basis: np.ndarray  # those means are centre + basis[m] @ location, in grid points
    centre: float
    spacing: float
    runners: int


class ChainDynamics(NamedTuple):
    """One chain's part of `Dynamics`."""

    hierarchical: bool
    steps: int
    step_size: float
    atoms: int
    floor: float
    information: np.ndarray
    sigma_prior: tuple[float, float]  # shape and rate
    alpha_prior: tuple[float, float, float]  # rest, rate and power


class _Clusters(NamedTuple):
    """The clusters of rows that share their means, and the log-likelihood's derivatives."""

    atoms: int
    sizes: np.ndarray  # (sets of weights, slots)
    places: np.ndarray  # (slots,): the means, in grid points
    by_size: np.ndarray
    by_mean: np.ndarray  # by mean/σ


class _Scratch(NamedTuple):
    windows: np.ndarray  # (slots,): the first grid point that a cluster reaches
    offsets: np.ndarray  # (slots,): that point's distance from the mean, in σ
    bells: np.ndarray  # (slots, GRID_WINDOW): the Gaussian at each point of the window
    ratios: np.ndarray  # (rows, points): data over density


@inlined
def _unfold(u: Vec, floor: float) -> tuple[Vec, Vec, Vec, Vec]:
    """g = floor + softplus(u/2)², √(g - floor) / exp(min(u, 0) / 2), ρ = dlog g/du and dlog ρ/du."""
    half = 0.5 * u
    small = exp2(maximum(minimum(half, 0.0 - half) * LOG2_E, -40.0))
    c7, c6, c5, c4, c3, c2, c1 = LOG1P_RATIO
    square = small * small
    ratio = (1.0 + c1 * small) + square * (c2 + c3 * small)
    ratio += square * square * ((c4 + c5 * small) + square * (c6 + c7 * small))
    # softplus = factor · root, and the sigmoid = factor / (1 + small)
    factor = where_less(half, 0.0, small, 1.0)
    root = where_less(half, 0.0, ratio, half + small * ratio)
    rho = 1.0 / (root * (1.0 + small))
    softplus = factor * root
    size = floor + softplus * softplus
    free_rho = rho * (softplus * softplus / size) if floor else rho
    return size, root, free_rho, 0.5 * (1.0 - rho * (softplus - 1.0)) - free_rho


@kernel
def _drift(position: np.ndarray, momentum: np.ndarray, time: float) -> None:
    for at in range(0, position.size, LANES):
        add(position, at, time * load(momentum, at))


@kernel
def _glide(
    location: np.ndarray,
    momentum: np.ndarray,
    information: np.ndarray,
    runners: np.ndarray,
    time: float,
    by_runners: np.ndarray,
) -> None:
    """Move the locations, and add the impulse that their mass passes on, per runner in the cluster."""
    slots = len(runners)
    for dimension in range(len(information)):
        for slot in range(0, slots, LANES):
            at = dimension * slots + slot
            mobility = 1.0 / (1.0 + (load(runners, slot) + 1.0) * information[dimension])
            speed = load(momentum, at) * mobility
            add(location, at, time * speed)
            add(by_runners, slot, (speed * speed - mobility) * (0.5 * time * information[dimension]))


@inlined
def _bell(bells: np.ndarray, at: int, distance: Vec) -> None:
    store(bells, at, exp2(maximum(distance * distance * (-0.5 * LOG2_E), LOWEST_BELL)))


@kernel
def _grid_forces(grid: Grid, means: int, clusters: _Clusters, per_point: float, scratch: _Scratch) -> float:
    """Derivatives of the log-likelihood of the rows that have this set of `means`.

    Adds those by size, and sets those by mean/σ. Gives the expected sum of squared standard residuals.
    """
    data, row_weights, wide = grid.data, grid.row_weights, per_point < NARROW_FROM
    first_row, stop_row = np.uint64(grid.means_start[means]), np.uint64(grid.means_start[means + 1])
    atoms, sizes, places, by_size, by_mean = clusters
    windows, offsets, bells, ratios = scratch
    points, stride, leap = data.shape[1], lane_numbers() * per_point, np.float32(LANES * per_point)
    window, alignment = (GRID_WINDOW, LANES) if wide else (GRID_WINDOW // 2, LANES // 2)
    for slot in range(0, atoms, LANES):
        start = (load(places, slot) - (window - 1) / 2) * (1 / alignment)
        start = nearest_whole(minimum(maximum(start, 0), (points - window) // alignment)) * alignment
        store(windows, slot, start)
        store(offsets, slot, (start - load(places, slot)) * per_point)
    for atom in range(atoms):
        distance, at = stride + offsets[atom], atom * GRID_WINDOW
        _bell(bells, at, distance)
        _bell(bells, at + 16, distance + leap)
        if wide:
            _bell(bells, at + 32, distance + 2 * leap)
            _bell(bells, at + 48, distance + 3 * leap)
    first, stop = grid.means_start[means] * points, grid.means_start[means + 1] * points
    for at in range(0, stop - first, LANES):
        store(ratios, at, splat(LOWEST_DENSITY))
    for atom in range(atoms):
        own, at = atom * GRID_WINDOW, int(windows[atom])
        b0, b1 = load(bells, own), load(bells, own + 16)
        for row in range(first_row, stop_row):
            size = sizes[np.uint64(row_weights[row]), atom]
            if size > SMALLEST_SIZE:
                add(ratios, at, size * b0)
                add(ratios, at + 16, size * b1)
                if wide:
                    add(ratios, at + 32, size * load(bells, own + 32))
                    add(ratios, at + 48, size * load(bells, own + 48))
            at += points
    for at in range(0, stop - first, LANES):
        store(ratios, at, load(data, first + at) / load(ratios, at))
    squares = splat(0)
    for atom in range(atoms):
        own, at = atom * GRID_WINDOW, int(windows[atom])
        b0, b1 = load(bells, own), load(bells, own + 16)
        s0, s1, s2, s3 = splat(0), splat(0), splat(0), splat(0)
        for row in range(first_row, stop_row):
            group = np.uint64(row_weights[row])
            size = sizes[group, atom]
            if size > SMALLEST_SIZE:
                q0, q1 = b0 * load(ratios, at), b1 * load(ratios, at + 16)
                s0, s1, under = s0 + size * q0, s1 + size * q1, q0 + q1
                if wide:
                    q2, q3 = (
                        load(bells, own + 32) * load(ratios, at + 32),
                        load(bells, own + 48) * load(ratios, at + 48),
                    )
                    s2, s3, under = s2 + size * q2, s3 + size * q3, under + (q2 + q3)
                by_size[group, atom] += total(under)
            at += points
        d0 = stride + offsets[atom]
        d1 = d0 + leap
        pull = s0 * d0 + s1 * d1
        squares += s0 * d0 * d0 + s1 * d1 * d1
        if wide:
            d2, d3 = d0 + 2 * leap, d0 + 3 * leap
            pull += s2 * d2 + s3 * d3
            squares += s2 * d2 * d2 + s3 * d3 * d3
        by_mean[atom] = total(pull)
    return total(squares)


@kernel
def _kick_shapes(
    shape: np.ndarray,
    momentum: np.ndarray,
    log_sizes: np.ndarray,
    groups: int,
    dynamics: ChainDynamics,
    shapes: np.ndarray,
) -> None:
    """Kick v, given Σ_r log g, and leave a in `shapes`."""
    atoms, alpha_prior, floor, time = dynamics.atoms, dynamics.alpha_prior, dynamics.floor, dynamics.step_size
    alpha = splat(0)
    for slot in range(0, len(shape), LANES):
        store(shapes, slot, _unfold(load(shape, slot), floor)[0])
        alpha += where_less(lane_numbers(), atoms - slot, load(shapes, slot), 0.0)
    by_alpha = alpha_prior[2] / (alpha_prior[0] + total(alpha)) - alpha_prior[1]
    for slot in range(0, len(shape), LANES):
        a, _, rho, by_jacobian = _unfold(load(shape, slot), floor)
        far = a + 2.5  # ψ(a + 1) by two steps of the recurrence and the asymptotic series, within 2e-4
        digamma = log2(far) * LN_2 + 1.0 / (24.0 * far * far) - (2.0 * a + 3.0) / ((a + 1.0) * (a + 2.0))
        by_log_shape = groups + a * (load(log_sizes, slot) - groups * digamma + by_alpha)
        add(momentum, slot, time * (by_log_shape * rho + by_jacobian))


@kernel
def trajectory(grid: Grid, phase: Phase, dynamics: ChainDynamics, lanes: RowLanes | None) -> None:
    """Advance `phase` in place. Each of its parts stacks (position, momentum).

    `lanes`, where given, hold the same grid in a faster layout.
    """
    data, _, _, basis, centre, spacing, field_size = grid
    size, shape, location, log_sigma = phase
    hierarchical, steps, step_size, atoms, floor, information, sigma_prior, _ = dynamics
    u, u_momentum, v, v_momentum = size[0], size[1], shape[0], shape[1]
    where, where_momentum = location[0], location[1]
    groups, slots = u.shape
    sizes, rhos, by_jacobian, by_size = np.zeros_like(u), np.zeros_like(u), np.zeros_like(u), np.zeros_like(u)
    runners, log_sizes, shapes = np.zeros_like(v), np.zeros_like(v), np.zeros_like(v)
    by_runners, places, by_mean = np.zeros_like(v), np.zeros_like(v), np.zeros_like(v)
    windows, bells = np.zeros_like(v), aligned_zeros(slots, GRID_WINDOW)
    scratch = _Scratch(windows, np.zeros_like(v), bells, aligned_zeros(len(data), data.shape[1]))
    clusters = _Clusters(atoms, sizes, places, by_size, by_mean)
    for step in range(steps + 1):
        time = step_size / 2 if step in (0, steps) else step_size
        _drift(u, u_momentum, time)
        if hierarchical:
            _drift(v, v_momentum, time / groups)
        log_sigma[0] += time * log_sigma[1] / (2 * field_size)
        if step == steps:
            break

        for slot in range(0, slots, LANES):
            size_sum, log_sum, roots = splat(0), splat(0), splat(1)
            for group in range(groups):
                at = group * slots + slot
                g, root, rho, jacobian = _unfold(load(u, at), 0.0 if hierarchical else floor)
                store(sizes, at, g)
                store(rhos, at, rho)
                store(by_jacobian, at, jacobian)
                store(by_size, at, splat(-1))
                size_sum, log_sum, roots = size_sum + g, log_sum + minimum(load(u, at), 0.0), roots * root
                if hierarchical and (groups - 1 - group) % ROOTS_A_LOG == 0:
                    log_sum, roots = log_sum + log2(roots) * (2 * LN_2), splat(1)
            store(runners, slot, size_sum)
            store(log_sizes, slot, log_sum)
            store(by_runners, slot, splat(0))
        _glide(where, where_momentum, information, runners, step_size / 2, by_runners)

        per_point, squares = spacing * math.exp(-log_sigma[0]), 0.0
        sets_of_means = len(basis)
        if lanes is not None:  # noqa: SIM102  (Numba drops the branch only if this stands alone)
            if start_bells(lanes, atoms, where, per_point, REACH if per_point < NARROW_FROM else REACH // 2):
                squares = row_forces(lanes, atoms, sizes[0], per_point, step_size, by_size[0], where_momentum)
                sets_of_means = 0
        for means in range(sets_of_means):
            for slot in range(0, slots, LANES):
                place = splat(centre)
                for dimension in range(basis.shape[1]):
                    place += basis[means, dimension] * load(where, dimension * slots + slot)
                store(places, slot, place)
            squares += _grid_forces(grid, means, clusters, per_point, scratch)
            for slot in range(0, slots, LANES):
                impulse = load(by_mean, slot) * (step_size * per_point)
                for dimension in range(basis.shape[1]):
                    add(where_momentum, dimension * slots + slot, basis[means, dimension] * impulse)
        for at in range(0, where.size, LANES):
            add(where_momentum, at, -step_size * load(where, at))
        by_prior = 2 * sigma_prior[1] * (per_point / spacing) ** 2 - 2 * sigma_prior[0]
        log_sigma[1] += step_size * (squares - field_size + by_prior)
        if hierarchical:
            _kick_shapes(v, v_momentum, log_sizes, groups, dynamics, shapes)

        _glide(where, where_momentum, information, runners, step_size / 2, by_runners)
        for slot in range(0, slots, LANES):
            for at in range(slot, groups * slots, slots):
                by_g = step_size * load(by_size, at) + load(by_runners, slot)
                by_log_g = load(sizes, at) * by_g + step_size * load(shapes, slot)
                add(u_momentum, at, by_log_g * load(rhos, at) + step_size * load(by_jacobian, at))
