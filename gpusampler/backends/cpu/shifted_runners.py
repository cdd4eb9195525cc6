"""CPU kernels that pass over the runners of the shifted Gaussian likelihood.

Each call handles one chain and some chunks. A chunk is a run of one cell, and has outputs of its own. Values
are sorted, so a tile of neighbours lies near few clusters and skips the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.lookups import add_at
from gpusampler.backends.cpu.philox import uniforms
from gpusampler.backends.cpu.simd import (
    LANES,
    Vec,
    add,
    aligned_zeros,
    exp2,
    inlined,
    kernel,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    nearest_whole,
    smallest,
    splat,
    store,
    total,
    where_less,
)
from gpusampler.backends.shifted import GRID_NODES, INTERPOLATION, WARP_TERMS

TILE = 128  # runners: enough to repay the search for near clusters, and few enough to lie close together
# A tile whose densities span less than this shares one reference exponent. With the bits that the sweep
# keeps below a runner's likeliest cluster, that stays above the clamp of `exp2`.
SHARED_PEAK_BITS = 40
LOG2_E = math.log2(math.e)


class Runners(NamedTuple):
    values: np.ndarray  # padded by a vector
    weights: np.ndarray  # padded likewise, or empty where each value is one runner
    chunks: np.ndarray  # rows of (first runner, stop, warp, set of weights, set of means)
    knots: np.ndarray


class ChainParameters(NamedTuple):
    """In units where log2 density = log weight - distance²."""

    warp: np.ndarray
    log_weights: np.ndarray  # (sets of weights × slots,)
    means: np.ndarray  # (sets of means × slots,)
    slots: int  # whole vectors
    scale: float  # from warped values to those units


@inlined
def warp_values(x: Vec, warp: np.ndarray, group: int, knots: np.ndarray) -> tuple[Vec, Vec, Vec]:
    """z, y and dy/dx."""
    z = x - warp[group, 0]
    y, slope = warp[group, 1] + warp[group, 2] * z, splat(warp[group, 2])
    for knot in range(len(knots)):
        past = maximum(z - knots[knot], 0.0)
        bent = past * warp[group, WARP_TERMS + knot]
        y += 0.5 * past * bent
        slope += bent
    return z, y, slope


@inlined
def values_at(values: np.ndarray, weights: np.ndarray, at: int, stop: int) -> tuple[Vec, Vec]:
    """Sixteen values and their weights, which are one if none are given, and zero from `stop` on."""
    weight = where_less(lane_numbers(), stop - at, load(weights, at) if len(weights) else splat(1), 0.0)
    return where_less(0.0, weight, load(values, at), values[stop - 1]), weight


@inlined
def _find_near(
    ends: Vec,
    log_weights: np.ndarray,
    weights_at: int,
    means: np.ndarray,
    means_at: int,
    bits: float,
    near: np.ndarray,
    near_slots: np.ndarray,
) -> tuple[int, float, bool]:
    """List the clusters within `bits` of the likeliest, anywhere between the ends of a tile, last slot first.

    Means and ends are scaled so that log2 density = log weight - distance². Fills near[0] with log weights
    and near[1] with means. Gives their number, the highest exponent, and whether it serves the whole tile.
    """
    slots = near.shape[1]
    low, high = smallest(ends), largest(ends)
    highest, assured = splat(-np.inf), splat(-np.inf)
    for slot in range(0, slots, LANES):
        log_weight, mean = load(log_weights, weights_at + slot), load(means, means_at + slot)
        nearest, farthest = mean - minimum(maximum(mean, low), high), maximum(mean - low, high - mean)
        best_case = log_weight - nearest * nearest
        store(near, 2 * slots + slot, best_case)
        highest = maximum(highest, best_case)
        assured = maximum(assured, log_weight - farthest * farthest)
    peak, least = largest(highest), largest(assured)
    count, cutoff = 0, least - np.float32(bits)
    for slot in range(slots - 1, -1, -1):
        near_slots[count] = slot
        near[0, count], near[1, count] = log_weights[weights_at + slot], means[means_at + slot]
        count += near[2, slot] >= cutoff
    return count, peak, peak - least < SHARED_PEAK_BITS


@inlined
def _own_peaks(scaled: Vec, near: np.ndarray, count: int) -> Vec:
    peak = splat(-np.inf)
    for index in range(count):
        distance = near[1, index] - scaled
        peak = maximum(peak, near[0, index] - distance * distance)
    return peak


@inlined
def _tile_ends(values: np.ndarray, start: int, stop: int) -> Vec:
    return where_less(lane_numbers(), 1.0, values[start], values[stop - 1])


@kernel
def sweep(
    runners: Runners,
    parameters: ChainParameters,
    bits: float,
    key: np.ndarray,
    out: np.ndarray,
    squares: np.ndarray,
) -> None:
    """out[chunk, (size, Σ scaled residual), slot], and Σ scaled residual²; key = (seed, iteration, chain)."""
    values, weights, chunks, knots = runners
    warp, log_weights, means, slots, scale = parameters
    near, near_slots = np.empty((3, slots), np.float32), np.empty(slots, np.int64)
    cumulative, sums = aligned_zeros(slots, TILE), aligned_zeros(2 * slots, LANES)
    targets, offsets = aligned_zeros(1, TILE), aligned_zeros(1, TILE)
    for chunk in range(len(chunks)):
        first, stop, group = chunks[chunk, 0], chunks[chunk, 1], chunks[chunk, 2]
        weights_at, means_at = chunks[chunk, 3] * slots, chunks[chunk, 4] * slots
        sums[:] = 0
        square_sum = splat(0)
        for start in range(first, stop, TILE):
            end = min(start + TILE, stop)
            ends = warp_values(_tile_ends(values, start, end), warp, group, knots)[1] * scale
            count, tile_peak, shared = _find_near(
                ends, log_weights, weights_at, means, means_at, bits, near, near_slots
            )
            centre, unplaced, unplaced_sum = 0.5 * (smallest(ends) + largest(ends)), splat(0), splat(0)
            for at in range(0, end - start, LANES):
                x, present = values_at(values, weights, start + at, end)
                scaled = warp_values(x, warp, group, knots)[1] * scale
                peak = splat(tile_peak) if shared else _own_peaks(scaled, near, count)
                density = splat(0)
                for index in range(count):
                    distance = near[1, index] - scaled
                    density += exp2(near[0, index] - peak - distance * distance)
                    store(cumulative, index * TILE + at, density)
                offset = present * (scaled - centre)
                store(targets, at, present * density * uniforms(key[0], start + at, key[1], key[2], 0))
                store(offsets, at, offset)
                unplaced, unplaced_sum = unplaced + present, unplaced_sum + offset
                square_sum += offset * offset
            # A cluster takes the runners whose targets lie beyond the one before it, and not beyond its own.
            for index in range(count):
                beyond, beyond_sum = splat(0), splat(0)
                for at in range(0, end - start, LANES):
                    reached, target = load(cumulative, index * TILE + at), load(targets, at)
                    beyond = where_less(reached, target, beyond + 1.0, beyond)
                    beyond_sum = where_less(reached, target, beyond_sum + load(offsets, at), beyond_sum)
                size, offset_sum, mean = unplaced - beyond, unplaced_sum - beyond_sum, near[1, index] - centre
                residual = offset_sum - size * mean
                add(sums, 2 * near_slots[index] * LANES, size)
                add(sums, (2 * near_slots[index] + 1) * LANES, residual)
                square_sum -= mean * (offset_sum + residual)
                unplaced, unplaced_sum = beyond, beyond_sum
        for slot in range(slots):
            out[chunk, 0, slot] = total(load(sums, 2 * slot * LANES))
            out[chunk, 1, slot] = total(load(sums, (2 * slot + 1) * LANES))
        squares[chunk] = total(square_sum)


@kernel
def spread(
    runners: Runners, rows: np.ndarray, warp: np.ndarray, origin: float, spacing: float, moments: np.ndarray
) -> None:
    """Add to moments[row, point] the weighted sums of t⁰..t⁵, t being the fraction past that grid point."""
    values, weights, chunks, knots = runners
    _, points, powers = moments.shape
    for chunk in range(len(chunks)):
        first, stop, group = chunks[chunk, 0], chunks[chunk, 1], chunks[chunk, 2]
        start = rows[chunk] * points * powers
        for at in range(first, stop, LANES):
            x, weight = values_at(values, weights, at, stop)
            place = (warp_values(x, warp, group, knots)[1] - origin) * (1 / spacing)
            place = minimum(maximum(place, 0.0), points - 1)
            point = nearest_whole(place - 0.5)
            t = place - point
            once, square = weight * t, t * t
            twice, thrice = weight * square, once * square
            add_at(moments, start, point * powers, (weight, once, twice, thrice))
            add_at(moments, start + 4, point * powers, (twice * square, thrice * square, splat(0), splat(0)))


@kernel
def add_rows(values: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """out[targets[i]] += values[i], in order."""
    for row in range(len(values)):
        target = targets[row]
        for column in range(values.shape[1]):
            out[target, column] += values[row, column]


@kernel
def moments_to_nodes(moments: np.ndarray) -> np.ndarray:
    (rows, points, _), powers = moments.shape, len(GRID_NODES)
    weights = np.zeros((rows, points), np.float32)
    for row in range(rows):
        for point in range(-GRID_NODES[0], points - GRID_NODES[-1]):
            if moments[row, point, 0] != 0:
                for node in range(powers):
                    weight = 0.0
                    for power in range(powers):
                        weight += INTERPOLATION[node, power] * moments[row, point, power]
                    weights[row, point + GRID_NODES[node]] += weight
    return weights
