"""A trajectory's forces where many rows have means of their own and share one set of weights.

Sixteen neighbouring rows fill a vector, so no sum crosses lanes. A cluster's bell is then followed outwards
along the grid by two products a point, in place of an exponential: with d the distance in σ and h the
spacing, bell(d + h) = bell(d) · exp(-dh - h²/2), and that factor shrinks by exp(-h²) at each point.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.shifted_runners import LOG2_E
from gpusampler.backends.cpu.simd import (
    LANES,
    Vec,
    add,
    exp2,
    inlined,
    kernel,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
)

FARTHEST = 9.5  # σ from where a bell starts; any further, and it would start from below LOWEST_BELL
WIDEST = 9  # σ between a block's means: all whose bells reach the grid then start within FARTHEST
LOWEST_BELL, LOWEST_DENSITY = 2.0**-70, 1e-20  # keep clear of slow denormals


class RowLanes(NamedTuple):
    """One chain's rows, in blocks of sixteen. The last row fills the last block, with no data."""

    data: np.ndarray  # (blocks, points, lanes)
    basis: np.ndarray  # (blocks, dimensions, lanes), in grid points
    basis_by_row: np.ndarray  # (blocks × lanes, dimensions in whole pairs of vectors)
    centre: float
    ratios: np.ndarray  # (points, lanes): data over density
    bells: np.ndarray  # (blocks, slots, 4, lanes): the start's distance and height, and each way's factor
    spans: np.ndarray  # (blocks, slots, 2): a bell's lowest point, and the middle one from which it starts
    pulls: np.ndarray  # (slots, blocks × lanes): the derivatives by mean/σ
    forces: np.ndarray  # a row of `basis_by_row`

    @classmethod
    def of(cls, data: np.ndarray, basis: np.ndarray, centre: float, slots: int) -> "RowLanes":
        (rows, points), dimensions = data.shape, basis.shape[1]
        data = np.pad(data, ((0, -rows % LANES), (0, 0)))
        basis = basis[np.minimum(np.arange(len(data)), rows - 1)]
        by_row = np.pad(basis, ((0, 0), (0, -dimensions % (2 * LANES))))
        return cls(
            np.ascontiguousarray(data.reshape(-1, LANES, points).mT),
            np.ascontiguousarray(basis.reshape(-1, LANES, dimensions).mT),
            by_row,
            centre,
            np.empty((points, LANES), np.float32),
            np.empty((len(data) // LANES, slots, 4, LANES), np.float32),
            np.empty((len(data) // LANES, slots, 2), np.int64),
            np.empty((slots, len(data)), np.float32),
            np.empty(by_row.shape[1], np.float32),
        )


@inlined
def _on_grid(point: Vec, points: int) -> Vec:
    return minimum(maximum(point, 0.0), points - 1)


@kernel
def start_bells(lanes: RowLanes, atoms: int, location: np.ndarray, per_point: float, reach: int) -> bool:
    """Of `reach` points a side. False if a cluster's means lie too far apart to share a start."""
    data, basis, _, centre, _, bells, spans, _, _ = lanes
    (blocks, points, _), dimensions, spacing = data.shape, len(location), np.float32(per_point)
    for block in range(blocks):
        for atom in range(atoms):
            place = splat(centre)
            for dimension in range(dimensions):
                place += location[dimension, atom] * load(basis, (block * dimensions + dimension) * LANES)
            store(bells, (block * bells.shape[1] + atom) * 4 * LANES, place)
    for block in range(blocks):
        for atom in range(atoms):
            at = (block * bells.shape[1] + atom) * 4 * LANES
            place = load(bells, at)
            if (largest(place) - smallest(place)) * spacing > WIDEST:
                return False
            lowest, highest = smallest(_on_grid(place, points)), largest(_on_grid(place, points))
            low = max(int(lowest) - reach, 0)
            start = (low + min(int(highest) + reach + 1, points - 1)) // 2
            spans[block, atom, 0], spans[block, atom, 1] = low, start
            distance = minimum(maximum((start - place) * spacing, -FARTHEST), FARTHEST)
            store(bells, at, distance)
            store(bells, at + LANES, exp2(distance * distance * (-0.5 * LOG2_E)))
            store(bells, at + 2 * LANES, exp2((distance + 0.5 * spacing) * (-LOG2_E * spacing)))
            store(bells, at + 3 * LANES, exp2((distance - 0.5 * spacing) * (LOG2_E * spacing)))
    return True


@kernel
def row_forces(
    lanes: RowLanes,
    atoms: int,
    sizes: np.ndarray,
    per_point: float,
    step_size: float,
    by_size: np.ndarray,
    momentum: np.ndarray,
) -> float:
    """After `start_bells`, adds the log-likelihood's derivatives to `by_size`, and its impulse to `momentum`.

    Gives the expected sum of squared standard residuals.
    """
    data, _, basis_by_row, _, ratios, bells, spans, pulls, forces = lanes
    (blocks, points, _), spacing = data.shape, np.float32(per_point)
    shrink, squares = np.float32(math.exp(-per_point * per_point)), 0.0
    for block in range(blocks):
        for at in range(0, points * LANES, LANES):
            store(ratios, at, splat(LOWEST_DENSITY))
        for atom in range(atoms):
            low, start = spans[block, atom, 0], spans[block, atom, 1]
            at = (block * bells.shape[1] + atom) * 4 * LANES
            above = below = sizes[atom] * load(bells, at + LANES)
            up, down = load(bells, at + 2 * LANES), load(bells, at + 3 * LANES)
            add(ratios, start * LANES, above)
            for step in range(1, start - low + 1):
                above, below = maximum(above * up, LOWEST_BELL), maximum(below * down, LOWEST_BELL)
                up, down = up * shrink, down * shrink
                add(ratios, (start + step) * LANES, above)
                add(ratios, (start - step) * LANES, below)
        for at in range(0, points * LANES, LANES):
            store(ratios, at, load(data, block * points * LANES + at) / load(ratios, at))
        block_squares = splat(0)
        for atom in range(atoms):
            low, start = spans[block, atom, 0], spans[block, atom, 1]
            at = (block * bells.shape[1] + atom) * 4 * LANES
            above = below = load(bells, at + LANES)
            up, down = load(bells, at + 2 * LANES), load(bells, at + 3 * LANES)
            # Moments in points from the start.
            under, first, second = above * load(ratios, start * LANES), splat(0), splat(0)
            for step in range(1, start - low + 1):
                above, below = maximum(above * up, LOWEST_BELL), maximum(below * down, LOWEST_BELL)
                up, down = up * shrink, down * shrink
                upper, lower = (
                    above * load(ratios, (start + step) * LANES),
                    below * load(ratios, (start - step) * LANES),
                )
                under += upper + lower
                first += (upper - lower) * np.float32(step)
                second += (upper + lower) * np.float32(step * step)
            distance, first = load(bells, at), first * spacing
            pull = first + distance * under
            by_size[atom] += total(under)
            store(pulls, (atom * blocks + block) * LANES, sizes[atom] * pull)
            block_squares += sizes[atom] * (second * (spacing * spacing) + distance * (first + pull))
        squares += total(block_squares)
    width = basis_by_row.shape[1]
    for atom in range(atoms):
        for at in range(0, width, 2 * LANES):
            first = second = splat(0)
            for row in range(blocks * LANES):
                first += pulls[atom, row] * load(basis_by_row, row * width + at)
                second += pulls[atom, row] * load(basis_by_row, row * width + at + LANES)
            store(forces, at, first)
            store(forces, at + LANES, second)
        for dimension in range(len(momentum)):
            momentum[dimension, atom] += np.float32(step_size * per_point) * forces[dimension]
    return squares
