"""Tempered transitions (Neal, 1996) on the partition of a block of points, in one compiled loop.

The target is a stand-in for the posterior: an HDP mixture of unit normals with their means summed out,

    p(labels | β) · Π_clusters γ/β · n^(-freedom/2) · exp(power · (reward - scatter/2))

which is heated by lowering `power` from 1. A cluster is a lane of a vector, so a block has at most LANES.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.simd import (
    LANES,
    add,
    exp2,
    inlined,
    kernel,
    lane_numbers,
    largest,
    load,
    log2,
    maximum,
    splat,
    store,
    total,
    where_less,
)

MOST_ANCHORS = 4
_BITS = 1 / math.log(2)


class Block(NamedTuple):
    """What no move changes."""

    positions: np.ndarray  # (points, dimensions) float32, centred
    groups: np.ndarray  # (points,) from 0
    keys: np.ndarray  # points, with repeats, among which anchors are drawn; every cluster must hold one
    is_key: np.ndarray  # (points,)
    group_count: int
    freedom: int  # the dimensions that positions really vary in
    largest: int  # no cluster may grow beyond this
    reward: float
    alpha: float
    gamma: float


# A table has a column for each cluster. Its rows: size, keys held, αβ, sums of positions, sizes by group.
_SIZE, _KEYS, _SHAPE, _SUMS = 0, 1, 2, 3


@kernel
def temper(
    block: Block,
    labels: np.ndarray,
    log_top: np.ndarray,
    ladder: np.ndarray,
    proposals: int,
    rng: np.random.Generator,
) -> float:
    """Heat along the `ladder` of powers and cool again, changing `labels` and `log_top` (LANES,) in place.

    Returns the log of the acceptance ratio, less the change in the stand-in's log marginal likelihood.
    Adding the change in the true one gives the ratio for the true posterior.
    """
    table = np.empty((_SUMS + block.positions.shape[1] + block.group_count, LANES), np.float32)
    spare, chances = np.empty_like(table), np.empty(LANES, np.float32)
    members, dealt = np.empty(len(labels), np.int64), np.empty(len(labels), np.int64)
    _tally(block, labels, log_top, table)
    log_ratio = _log_marginal(block, table, 1.0)
    for step in range(1, 2 * len(ladder) - 1):
        heating = step < len(ladder)
        at = step if heating else 2 * len(ladder) - 1 - step
        power, colder = ladder[at], ladder[at - 1]
        # Cooling undoes the order of heating, as the method requires.
        if heating:
            log_ratio += _log_marginal(block, table, power) - _log_marginal(block, table, colder)
            _sweep(block, labels, table, power, 1, chances, rng)
        for _ in range(proposals):
            if _regroup(block, labels, log_top, table, power, (spare, chances, members, dealt), rng):
                _tally(block, labels, log_top, table)
        if not heating:
            _sweep(block, labels, table, power, -1, chances, rng)
            log_ratio += _log_marginal(block, table, colder) - _log_marginal(block, table, power)
    return log_ratio - _log_marginal(block, table, 1.0)


@inlined
def _seat(block: Block, table: np.ndarray, point: int, cluster: int, sign: float) -> None:
    """Add a point to a cluster, or take it out. Whole vectors are stored, as the next loads need them."""
    distance = lane_numbers() - cluster
    step = where_less(distance * distance, 0.5, sign, 0)
    dimensions = block.positions.shape[1]
    add(table, _SIZE * LANES, step)
    add(table, _KEYS * LANES, step * block.is_key[point])
    add(table, (_SUMS + dimensions + block.groups[point]) * LANES, step)
    for axis in range(dimensions):
        add(table, (_SUMS + axis) * LANES, step * block.positions[point, axis])


@inlined
def _weigh(block: Block, table: np.ndarray, point: int, power: float, chances: np.ndarray) -> float:
    """Fill in how likely an unseated point is to join each cluster, and return the sum."""
    dimensions, sizes = block.positions.shape[1], load(table, _SIZE * LANES)
    some, squares = maximum(sizes, 1), splat(0)
    for axis in range(dimensions):
        gap = load(table, (_SUMS + axis) * LANES) - sizes * block.positions[point, axis]
        squares += gap * gap
    weights = load(table, (_SUMS + dimensions + block.groups[point]) * LANES) + load(table, _SHAPE * LANES)
    scores = log2(weights) + block.freedom / 2 * log2(some / (some + 1))
    scores -= squares * (power * _BITS / 2) / (some * (some + 1))
    scores = where_less(sizes, 0.5, -1e30, where_less(sizes, block.largest - 0.5, scores, -1e30))
    odds = where_less(scores, -1e29, 0, exp2(scores - largest(scores)))
    store(chances, 0, odds)
    return total(odds)


@inlined
def _choose(chances: np.ndarray, target: float) -> int:
    passed, chosen = np.float32(0), 0
    for cluster in range(LANES):
        chosen = cluster if (passed <= target) & (chances[cluster] > 0) else chosen
        passed += chances[cluster]
    return chosen


@kernel
def _tally(block: Block, labels: np.ndarray, log_top: np.ndarray, table: np.ndarray) -> None:
    table[:] = 0
    for cluster in range(LANES):
        table[_SHAPE, cluster] = max(block.alpha * math.exp(log_top[cluster]), 1e-30)
    for point in range(len(labels)):
        _seat(block, table, point, labels[point], 1)


@kernel
def _sweep(
    block: Block,
    labels: np.ndarray,
    table: np.ndarray,
    power: float,
    direction: int,
    chances: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Gibbs draws of the labels in turn. A cluster's last key stays."""
    for index in range(len(labels)):
        point = index if direction > 0 else len(labels) - 1 - index
        if table[_KEYS, labels[point]] > block.is_key[point]:
            _seat(block, table, point, labels[point], -1)
            labels[point] = _choose(chances, rng.random() * _weigh(block, table, point, power, chances))
            _seat(block, table, point, labels[point], 1)


@kernel
def _log_marginal(block: Block, table: np.ndarray, power: float) -> float:
    """Of the stand-in, but for the points' own squares, which no move changes."""
    log_marginal = 0.0
    for cluster, size in enumerate(table[_SIZE]):
        if size:
            squares = 0.0
            for axis in range(block.positions.shape[1]):
                squares += np.float64(table[_SUMS + axis, cluster]) ** 2
            log_marginal += power * (block.reward + squares / (2 * size)) - block.freedom / 2 * math.log(size)
    return log_marginal


@kernel
def _regroup(
    block: Block,
    labels: np.ndarray,
    log_top: np.ndarray,
    table: np.ndarray,
    power: float,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> bool:
    """Deal the points of the anchors' clusters afresh, with the first two anchors parted or joined."""
    spare, chances, members, dealt = scratch
    anchors = _draw_anchors(block, rng)
    homes = labels[anchors]
    joined = homes[0] == homes[1]
    involved = 0
    for home in homes[int(joined) :]:
        if involved >> home & 1:
            return False
        involved |= 1 << home
    vacant = np.argmin(table[_SIZE])
    if anchors[0] == anchors[1] or (joined and table[_SIZE, vacant]):
        return False

    count = 0
    dealt[:] = labels
    dealt[anchors] = LANES
    for point in range(len(labels)):
        members[count] = point
        count += involved >> dealt[point] & 1
    for index in range(count - 1, 0, -1):
        other = int(rng.random() * (index + 1))
        members[index], members[other] = members[other], members[index]

    mass = 0.0
    for home in homes[int(joined) :]:
        mass += math.exp(log_top[home])
    log_mass = math.log(max(mass, 1e-300))
    dealt[anchors] = homes
    dealt[anchors[0]] = vacant if joined else homes[1]
    new_top = log_top.copy()
    new = _deal(block, anchors, members[:count], dealt, new_top, log_mass, power, True, spare, chances, rng)
    old = _deal(block, anchors, members[:count], labels, log_top, log_mass, power, False, spare, chances, rng)
    if not new - old > -rng.standard_exponential():
        return False
    labels[:], log_top[:] = dealt, new_top
    return True


@kernel
def _draw_anchors(block: Block, rng: np.random.Generator) -> np.ndarray:
    """A key, and others that are each the nearest to it of a few drawn at random."""
    anchors = np.empty(2 + int(rng.random() * (MOST_ANCHORS - 1)), np.int64)
    anchors[0] = block.keys[int(rng.random() * len(block.keys))]
    for index in range(1, len(anchors)):
        nearest, start = np.inf, int(rng.random() * len(block.keys))
        for offset in range(int((16 / index) ** rng.random()) + 1):
            key, distance = block.keys[(start + offset) % len(block.keys)], 0.0
            for axis in range(block.positions.shape[1]):
                distance += (block.positions[key, axis] - block.positions[anchors[0], axis]) ** 2
            distance = 1e30 if key == anchors[0] else distance
            if distance < nearest:
                anchors[index], nearest = key, distance
    return anchors


@kernel
def _deal(
    block: Block,
    anchors: np.ndarray,
    members: np.ndarray,
    labels: np.ndarray,
    log_top: np.ndarray,
    log_mass: float,
    power: float,
    draw: bool,
    table: np.ndarray,
    chances: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Allocate the members in turn and share out the mass, or retrace that. Gives log(target / proposal)."""
    table[:] = 0
    table[_SHAPE] = max(block.alpha * math.exp(log_mass) / len(anchors), 1e-30)
    for anchor in anchors:
        _seat(block, table, anchor, labels[anchor], 1)
    log_weight, chance = 0.0, 1.0
    for point in members:
        whole = _weigh(block, table, point, power, chances)
        if not whole:  # every cluster is full
            return -np.inf
        if draw:
            labels[point] = _choose(chances, rng.random() * whole)
        chance *= chances[labels[point]] / whole
        if chance < 1e-200:
            log_weight, chance = log_weight - math.log(chance), 1.0
        _seat(block, table, point, labels[point], 1)
    log_weight += _log_marginal(block, table, power) - math.log(chance)

    # The shares of the mass are proposed as Dirichlet, by each cluster's likely number of tables.
    counts, points = table[_SUMS + block.positions.shape[1] :], len(anchors) + len(members)
    tables, drawn = chances, 0.0
    for cluster in range(LANES):
        tables[cluster] = 0
        if table[_SIZE, cluster]:
            shape = block.alpha * math.exp(log_mass) * table[_SIZE, cluster] / points
            for count in counts[:, cluster]:
                tables[cluster] += 1 + shape * math.log1p((count - 1) / (shape + 0.5)) if count > 1 else count
            if draw:
                log_top[cluster] = rng.standard_gamma(np.float64(tables[cluster]))
                drawn += log_top[cluster]
    log_weight -= math.lgamma(tables.astype(np.float64).sum())
    for cluster in range(LANES):
        if table[_SIZE, cluster]:
            if draw:
                log_top[cluster] = log_mass + math.log(log_top[cluster] / drawn)
            log_share, shape = log_top[cluster] - log_mass, block.alpha * math.exp(log_top[cluster])
            log_weight += (
                math.log(block.gamma) + math.lgamma(np.float64(tables[cluster])) - tables[cluster] * log_share
            )
            log_shape, first = math.log(block.alpha) + log_top[cluster], math.lgamma(shape + 1)
            for count in counts[:, cluster]:
                log_weight += (
                    log_shape + math.lgamma(shape + count) - first if count > 1 else log_shape * count
                )
    return log_weight
