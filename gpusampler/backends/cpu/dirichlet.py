"""The Dirichlet sweep on the CPU; the twin of kernels/dirichlet.cu."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from gpusampler.backends.cpu.philox import uniforms
from gpusampler.backends.cpu.simd import (
    LANES,
    Vec,
    aligned_zeros,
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
    where_less,
)
from gpusampler.backends.cpu.threads import run_split
from gpusampler.backends.dirichlet import FIXED_POINT, NEGLIGIBLE_BITS, TILE, Assignment, Terms, Tiles
from gpusampler.core.protocols import Iteration

_NEVER = -1e32  # the score of padding

Padded = tuple[np.ndarray, np.ndarray, np.ndarray]  # Terms, with clusters last and in whole vectors
Layout = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # the fields of Tiles
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]  # bounds, the clusters kept, and their scores


class CpuDirichlet:
    def __init__(self, tiles: Tiles) -> None:
        self._layout = tuple(vars(tiles).values())
        self._places = np.argsort(tiles.runners, axis=None)[np.count_nonzero(tiles.runners < 0) :]

    def sweep(
        self,
        terms: Sequence[Terms],
        labels: Sequence[np.ndarray],
        free: Sequence[int],
        iteration: Iteration,
        number: int,
    ) -> list[Assignment]:
        keys = [(np.uint64(iteration.seed), number, chain) for chain in iteration.chains]
        return [self._sweep(*chain) for chain in zip(terms, labels, free, keys, strict=True)]

    def _sweep(self, terms: Terms, labels: np.ndarray, free: int, key: tuple[object, ...]) -> Assignment:
        # New labels are written by tile, as threads that wrote them by runner would share cache lines.
        padded, tiles = _padded(terms), len(self._layout[0])
        by_tile, log_totals = np.empty((tiles, TILE), np.int32), np.empty(tiles)

        def work(first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            totals = np.zeros(terms.offsets.shape, np.int32), np.zeros(terms.coefficients.shape, np.int64)
            _assign(self._layout, padded, first, stop, free, *key, labels, by_tile, *totals, log_totals)
            return totals

        sizes, sums = (reduce(np.add, parts) for parts in zip(*run_split(work, tiles), strict=True))
        return Assignment(by_tile.take(self._places), sizes, sums, log_totals.sum())


def _padded(terms: Terms) -> Padded:
    def pad(values: np.ndarray, filler: float) -> np.ndarray:
        padded = np.full((len(values), (values.shape[1] // LANES + 1) * LANES), filler, np.float32)
        padded[:, : values.shape[1]] = values
        return padded

    return pad(terms.coefficients.T, 0), pad(terms.offsets, 0), pad(terms.log_weights, _NEVER)


@inlined
def _scratch(width: int) -> Scratch:
    return np.empty(width, np.float32), np.empty(width + 1, np.uint32), aligned_zeros(width, TILE)


@inlined
def _prune(layout: Layout, terms: Padded, tile: int, bounds: np.ndarray, kept: np.ndarray) -> int:
    """List the clusters that may matter anywhere in the tile's box, and then one of padding."""
    _, boxes, _, mats, groups = layout
    coefficients, offsets, log_weights = terms
    dimensions, width = coefficients.shape
    peaks, places = splat(_NEVER), splat(0)
    for first in range(0, width, LANES):
        score = load(offsets, mats[tile] * width + first) + load(log_weights, groups[tile] * width + first)
        for axis in range(dimensions):
            score += load(coefficients, axis * width + first) * boxes[tile, 0, axis]
        store(bounds, first, score)
        places = where_less(peaks, score, lane_numbers() + first, places)
        peaks = maximum(peaks, score)
    peak = largest(peaks)
    best = np.uint32(largest(where_less(peaks, peak, 0, places)))

    count = np.uint32(0)
    for first in range(0, width, LANES):
        bound = load(bounds, first) - peak
        for axis in range(dimensions):
            slope = load(coefficients, axis * width + first) - coefficients[axis, best]
            bound += maximum(slope, 0 - slope) * boxes[tile, 1, axis]
        if largest(bound) > -NEGLIGIBLE_BITS:
            store(bounds, first, bound)
            for cluster in range(np.uint32(first), np.uint32(first + LANES)):
                kept[count] = cluster
                count += np.uint32(bounds[cluster] > -NEGLIGIBLE_BITS)
    kept[count] = width - 1
    return int(np.int64(count))


@inlined
def _score(layout: Layout, terms: Padded, tile: int, scratch: Scratch) -> tuple[int, Vec, Vec]:
    """Score the tile against the clusters that matter. Gives their number, and each runner's best score."""
    features, _, _, mats, groups = layout
    coefficients, offsets, log_weights = terms
    bounds, kept, scores = scratch
    count, dimensions = _prune(layout, terms, tile, bounds, kept), len(coefficients)
    mat, group = np.uint32(mats[tile]), np.uint32(groups[tile])
    low_peak = high_peak = splat(_NEVER)
    for index in range(0, count, 2):  # two clusters at a time halve the loads
        a, b = kept[index], kept[index + 1]
        a_low = a_high = splat(offsets[mat, a] + log_weights[group, a])
        b_low = b_high = splat(offsets[mat, b] + log_weights[group, b])
        for axis in range(dimensions):
            start = (tile * dimensions + axis) * TILE
            low, high = load(features, start), load(features, start + LANES)
            a_low, a_high = a_low + low * coefficients[axis, a], a_high + high * coefficients[axis, a]
            b_low, b_high = b_low + low * coefficients[axis, b], b_high + high * coefficients[axis, b]
        for part, values in enumerate((a_low, a_high, b_low, b_high)):
            store(scores, index * TILE + part * LANES, values)
        low_peak = maximum(low_peak, maximum(a_low, b_low))
        high_peak = maximum(high_peak, maximum(a_high, b_high))
    return count, low_peak, high_peak


@kernel
def _assign(
    layout: Layout,
    terms: Padded,
    first_tile: int,
    stop_tile: int,
    free: int,
    seed: int,
    number: int,
    chain: int,
    labels: np.ndarray,
    by_tile: np.ndarray,
    sizes: np.ndarray,
    sums: np.ndarray,
    log_totals: np.ndarray,
) -> None:
    features, _, runners, mats, _ = layout
    scratch = _scratch(terms[0].shape[1])
    _, kept, scores = scratch
    chosen, log_total = np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    for tile in range(first_tile, stop_tile):
        count, low_peak, high_peak = _score(layout, terms, tile, scratch)
        for half, peak in enumerate((low_peak, high_peak)):
            lane, running, passed = half * LANES, splat(0), splat(0)
            for index in range(count):
                running += exp2(load(scores, index * TILE + lane) - peak)
                store(scores, index * TILE + lane, running)
            target = running * uniforms(seed, tile * TILE + lane, number, chain, 0)
            for index in range(count - 1):
                passed += where_less(load(scores, index * TILE + lane), target, 1, 0)
            store(chosen, lane, passed)
            store(log_total, lane, peak + log2(running))

        log_totals[tile] = 0
        mat = np.uint32(mats[tile])
        for place in range(TILE):
            runner = runners[tile, place]
            if runner < 0:
                break
            drawn, label = kept[np.uint32(chosen[place])], np.uint32(labels[runner])
            by_tile[tile, place] = label = drawn if max(drawn, label) < free else label
            log_totals[tile] += log_total[place]
            sizes[mat, label] += 1
            for axis in range(features.shape[1]):
                sums[label, axis] += np.int64(features[tile, axis, place] * np.float32(FIXED_POINT))
