"""The shifted Gaussian log-likelihood on the CPU, at a cost a runner that does not grow with the clusters.

In units where a cluster's density is 2^(log weight - distance²), take the lattice point nearest to a value,
t away. With a_k each cluster's density there, d_k its distance and d̄ their mean under a,

    density = Σ a · 2^(2 d̄ t - t²) · Σ_n t^n / n! · E[(2 ln 2 (d - d̄))^n]

A point's coefficients are found when first needed, with Lagrange's bound on what eight terms leave out. Where
that exceeds float32's precision, as between clusters over 6σ apart, values are scored directly.
"""

import math

import numpy as np

from gpusampler.backends.cpu.lookups import add_at, look_up
from gpusampler.backends.cpu.shifted_runners import LOG2_E, ChainParameters, Runners, values_at, warp_values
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
    log2,
    maximum,
    minimum,
    nearest_whole,
    smallest,
    splat,
    store,
    total,
    where_less,
)
from gpusampler.backends.shifted import WARP_TERMS

SPACING = 0.25  # of the lattice, in those units: 0.29σ
TERMS = 8  # a point's: log2 Σ a, the slope of that, and the series from t² to t⁷
BLOCKS = 32  # of sixteen points, in a table that wraps around: 150σ, which few fields exceed
FARTHEST = 2.0**21  # points; a value beyond them has no density to speak of, and cannot be rounded
RATE = 2 * math.log(2) * SPACING
MOST_LEFT_OUT = 2.0**-23 * math.factorial(TERMS) * 2**TERMS  # as |t| is at most half a point
NEGLIGIBLE_BITS = 32  # below the density; hundreds of such clusters would not change a float32
DIRECT = 2.0**100  # in place of a point's level


@inlined
def _score(log_weights: np.ndarray, means: np.ndarray, points: Vec, logs: np.ndarray) -> tuple[Vec, Vec]:
    """log2 Σ a and d̄. Leaves each log2 a_k in `logs`."""
    peak, density, pull = splat(-np.inf), splat(0), splat(0)
    for slot in range(len(means)):
        distance = means[slot] - points
        store(logs, slot * LANES, log_weights[slot] - distance * distance)
        peak = maximum(peak, load(logs, slot * LANES))
    for slot in range(len(means)):
        share = exp2(load(logs, slot * LANES) - peak)
        density, pull = density + share, pull + share * (means[slot] - points)
    mean = pull / density
    return log2(density) + peak + 0.0 * mean, mean  # which passes on any NaN


@kernel
def _tabulate(
    table: np.ndarray, block: int, log_weights: np.ndarray, means: np.ndarray, logs: np.ndarray
) -> bool:
    """Gives whether any of the block's points is marked to be scored directly."""
    points = (lane_numbers() + block * LANES) * SPACING
    level, mean = _score(log_weights, means, points, logs)
    m2 = m3 = m4 = m5 = m6 = m7 = left_out = splat(0)
    for slot in range(len(means)):
        rate, log_share = (means[slot] - points - mean) * RATE, load(logs, slot * LANES) - level
        square, highest = rate * rate, log_share + maximum(rate, 0.0 - rate) * (LOG2_E / 2)
        if largest(highest) < -NEGLIGIBLE_BITS:
            continue
        left_out += exp2(minimum(maximum(highest, -60.0), 30.0)) * (square * square) * (square * square)
        second = exp2(maximum(log_share, -60.0)) * square  # any smaller would lead to slow denormals
        fourth = second * square
        sixth = fourth * square
        m2, m4, m6 = m2 + second, m4 + fourth, m6 + sixth
        m3, m5, m7 = m3 + second * rate, m5 + fourth * rate, m7 + sixth * rate
    level = where_less(MOST_LEFT_OUT, left_out, DIRECT, level)
    at, offsets = block % BLOCKS * LANES * TERMS, lane_numbers() * TERMS
    for part in range(TERMS):
        store(table, at + part * LANES, splat(0))
    add_at(table, at, offsets, (level, mean * (2 * SPACING), m2 * (1 / 2), m3 * (1 / 6)))
    add_at(table, at + 4, offsets, (m4 * (1 / 24), m5 * (1 / 120), m6 * (1 / 720), m7 * (1 / 5040)))
    return largest(level) == DIRECT


@inlined
def _nearest(place: Vec, low: float, high: float) -> Vec:
    return nearest_whole(minimum(maximum(place, low), high))


@kernel
def likelihood(runners: Runners, parameters: ChainParameters, out: np.ndarray) -> None:
    """out[chunk] = (Σ log2 of the unnormalised density, gradient of the natural log by warp coefficient).

    The gradient is skipped where `out` has no room for it.
    """
    values, weights, chunks, knots = runners
    warp, log_weights, means, slots, scale = parameters
    gradient, per_point = out.shape[1] > 1, scale / SPACING
    table, logs_by_slot = aligned_zeros(BLOCKS * LANES, TERMS), aligned_zeros(slots, LANES)
    by_bend, held = aligned_zeros(len(knots), LANES), np.empty(BLOCKS, np.int64)
    weights_at = means_at = -1
    own_weights, own_means, marked = log_weights, means, False
    for chunk in range(len(chunks)):
        start, stop, group = chunks[chunk, 0], chunks[chunk, 1], chunks[chunk, 2]
        if weights_at != chunks[chunk, 3] * slots or means_at != chunks[chunk, 4] * slots:
            weights_at, means_at = chunks[chunk, 3] * slots, chunks[chunk, 4] * slots
            own_weights = log_weights[weights_at : weights_at + slots]
            own_means, held[:], marked = means[means_at : means_at + slots], FARTHEST, False
        logs, by_shift, by_offset, by_slope = splat(0), splat(0), splat(0), splat(0)
        by_bend[:] = 0
        end = stop
        while start < stop:
            ends = where_less(lane_numbers(), 1.0, values[start], values[end - 1])
            ends = _nearest(warp_values(ends, warp, group, knots)[1] * per_point, -FARTHEST, FARTHEST)
            low, high = smallest(ends), largest(ends)
            first_block, last_block = int(low) // LANES, int(high) // LANES
            if last_block - first_block >= BLOCKS:
                end = (start + end) // 2
                continue
            for block in range(first_block, last_block + 1):
                if held[block % BLOCKS] != block:
                    held[block % BLOCKS] = block
                    marked |= _tabulate(table, block, own_weights, own_means, logs_by_slot)
            wrap = first_block // BLOCKS * BLOCKS * LANES
            for at in range(start, end, LANES):
                x, weight = values_at(values, weights, at, end)
                z, y, slope = warp_values(x, warp, group, knots)
                point = _nearest(y * per_point, low, high)
                t, place = y * per_point - point, point - wrap
                offsets = where_less(place, BLOCKS * LANES, place, place - BLOCKS * LANES) * TERMS
                level, rise, c2, c3 = look_up(table, 0, offsets)
                c4, c5, c6, c7 = look_up(table, 4, offsets)
                if marked and largest(level) == DIRECT:
                    level, mean = _score(own_weights, own_means, y * scale, logs_by_slot)
                    t, rise = splat(0), mean * (2 * SPACING)
                    c2 = c3 = c4 = c5 = c6 = c7 = splat(0)
                square = t * t
                series = 1.0 + square * ((c2 + t * c3) + square * ((c4 + t * c5) + square * (c6 + t * c7)))
                logs += weight * (level + t * (rise - t * SPACING**2) + log2(series * slope))
                if not gradient:
                    continue
                bent = t * (2 * c2 + t * (3 * c3 + t * (4 * c4 + t * (5 * c5 + t * (6 * c6 + t * (7 * c7))))))
                share = weight / (series * slope)
                score = (
                    weight * (rise - t * (2 * SPACING**2)) * (1 / LOG2_E) + share * slope * bent
                ) * per_point
                per_slope = share * series
                by_shift -= score * slope
                by_offset += score
                by_slope += score * z + per_slope
                steepening, half_score = splat(0), 0.5 * score
                for knot in range(len(knots)):
                    past = maximum(z - knots[knot], 0.0)
                    steepening += where_less(0.0, past, warp[group, WARP_TERMS + knot], 0.0)
                    add(by_bend, knot * LANES, past * (past * half_score + per_slope))
                by_shift -= per_slope * steepening
            start, end = end, stop
        out[chunk, 0] = total(logs)
        if gradient:
            out[chunk, 1], out[chunk, 2], out[chunk, 3] = total(by_shift), total(by_offset), total(by_slope)
            for knot in range(len(knots)):
                out[chunk, 1 + WARP_TERMS + knot] = total(load(by_bend, knot * LANES))
