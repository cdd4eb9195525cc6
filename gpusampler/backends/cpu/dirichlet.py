"""The Dirichlet sweep on the CPU; the twin of kernels/dirichlet.cu."""

from functools import reduce

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.cpu.labelled import CpuLabelled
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
from gpusampler.backends.dirichlet import (
    BITS,
    FIXED_POINT,
    LOWEST_LOG_PART,
    NEGLIGIBLE_BITS,
    TILE,
    Assignment,
    Runners,
    Terms,
    Tiles,
)
from gpusampler.backends.labelled import IMPUTATION_STREAM, Key

_NEVER = -1e32  # the score of padding

Padded = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # coefficients, offsets and log weights, by cluster in whole vectors
Tallies = tuple[np.ndarray, np.ndarray, np.ndarray]  # the counts, missed and sums of an Assignment
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]  # bounds, the clusters kept, and their scores


class CpuDirichlet:
    def __init__(self, runners: Runners) -> None:
        self._runners, self.labelled = runners, CpuLabelled(runners.points)
        places = runners.tiles.runners
        self._places = np.argsort(places, axis=None)[np.count_nonzero(places < 0) :]
        # Sets of mats have most intervals in common, so log Γ is taken once for each distinct one.
        intervals = np.cumsum(np.roll(runners.seen, 1, axis=1), axis=1)
        sets, ends = np.nonzero(runners.seen)
        covers, which = np.unique(intervals[sets] == intervals[sets, ends, None], axis=0, return_inverse=True)
        self._covers, self._intervals = covers.astype(float), np.zeros((len(intervals), len(covers)))
        self._intervals[sets, which.ravel()] = 1

    def offsets(self, shapes: np.ndarray) -> np.ndarray:
        """(sets of mats, clusters): the part of a score, in bits, that a runner's features do not set."""
        offsets = self._runners.log_centres @ shapes.T - self._intervals @ gammaln(self._covers @ shapes.T)
        return BITS * (offsets + gammaln(shapes.sum(axis=1)))

    def sweep(self, terms: Terms, key: Key) -> Assignment:
        runners, shapes, chains = self._runners, terms.shapes, len(terms.edges) - 1
        scores = terms.coefficients.T, self.offsets(shapes), terms.log_weights
        # Labels are written by tile, as threads that wrote them by runner would share cache lines.
        tiles, padded = len(runners.tiles.mats), _padded(scores, terms.edges)
        by_tile, log_totals = np.empty((chains, tiles, TILE), np.int32), np.empty((chains, tiles))

        def work(first: int, stop: int) -> Tallies:
            counts = np.zeros(terms.log_weights.shape[::-1], np.int32)
            tallies = counts, np.zeros(shapes.shape, np.int32), np.zeros(shapes.shape, np.int64)
            words, results = (np.uint64(key.seed), key.number, key.first_chain), (by_tile, log_totals)
            _assign_chains(
                runners.tiles, runners.seen, padded, terms.edges, (first, stop), words, tallies, results
            )
            return tallies

        counts, missed, sums = (reduce(np.add, parts) for parts in zip(*run_split(work, tiles), strict=True))
        self.labelled.labels = by_tile.reshape(chains, -1).take(self._places, axis=1)
        return Assignment(counts, missed, sums, log_totals.sum(axis=1))

    def impute(self, shapes: np.ndarray, key: Key) -> np.ndarray:
        runners, labels = self._runners, self.labelled.labels
        self.labelled.imputed = np.empty((len(labels), len(runners.incomplete), shapes.shape[1]), np.float32)
        data = runners.points.values, runners.incomplete, runners.mats, runners.seen
        sums = np.zeros(shapes.shape, np.int64)
        counter = [0, key.number, key.first_chain, IMPUTATION_STREAM]
        rng = np.random.Generator(np.random.Philox(key=key.seed, counter=counter))
        _impute(data, labels, shapes, self.labelled.imputed, sums, rng)
        return sums


def _padded(scores: Padded, edges: np.ndarray) -> Padded:
    """With the chains along a new first axis."""
    sizes = np.diff(edges)
    held = np.arange((sizes.max() // LANES + 1) * LANES) < sizes[:, None]

    def pad(values: np.ndarray, filler: float) -> np.ndarray:
        padded = np.full((len(sizes), len(values), held.shape[1]), filler, np.float32)
        padded.swapaxes(0, 1)[:, held] = values
        return padded

    return pad(scores[0], 0), pad(scores[1], 0), pad(scores[2], _NEVER)


@inlined
def _scratch(width: int) -> Scratch:
    return np.empty(width, np.float32), np.empty(width + 1, np.uint32), aligned_zeros(width, TILE)


@inlined
def _prune(layout: Tiles, terms: Padded, tile: int, bounds: np.ndarray, kept: np.ndarray) -> int:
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
def _score(layout: Tiles, terms: Padded, tile: int, scratch: Scratch) -> tuple[int, Vec, Vec]:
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
def _assign_chains(
    layout: Tiles,
    seen: np.ndarray,
    terms: Padded,
    edges: np.ndarray,
    tiles: tuple[int, int],
    key: tuple[int, int, int],
    tallies: Tallies,
    results: tuple[np.ndarray, np.ndarray],
) -> None:
    for chain in range(len(edges) - 1):
        own, words = (terms[0][chain], terms[1][chain], terms[2][chain]), (key[0], key[1], key[2] + chain)
        _assign(
            layout, seen, own, edges[chain], tiles, words, tallies, (results[0][chain], results[1][chain])
        )


@kernel
def _assign(
    layout: Tiles,
    seen: np.ndarray,
    terms: Padded,
    edge: int,
    tiles: tuple[int, int],
    key: tuple[int, int, int],
    tallies: Tallies,
    results: tuple[np.ndarray, np.ndarray],
) -> None:
    features, _, runners, mats, groups = layout
    (seed, number, chain), (counts, missed, sums), (labels, log_totals) = key, tallies, results
    scratch = _scratch(terms[0].shape[1])
    _, kept, scores = scratch
    chosen, log_total = np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    for tile in range(*tiles):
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
        crossed, group = seen[mats[tile]], np.uint32(groups[tile])
        complete = crossed.all()
        for place in range(TILE):
            if runners[tile, place] < 0:
                break
            labels[tile, place] = label = np.uint32(edge + kept[np.uint32(chosen[place])])
            log_totals[tile] += log_total[place]
            counts[label, group] += 1
            if complete:
                for axis in range(features.shape[1]):
                    sums[label, axis] += np.int64(features[tile, axis, place] * np.float32(FIXED_POINT))
            else:
                for axis in range(len(crossed)):
                    missed[label, axis] += not crossed[axis] or axis == len(crossed) - 1


@kernel
def _impute(
    data: tuple,
    labels: np.ndarray,
    shapes: np.ndarray,
    imputed: np.ndarray,
    sums: np.ndarray,
    rng: np.random.Generator,
) -> None:
    log_merged, incomplete, mats, seen = data
    gammas, smallest = np.empty(shapes.shape[1]), np.exp(LOWEST_LOG_PART)
    for chain, row in np.ndindex(imputed.shape[:2]):
        runner = incomplete[row]
        label, first, total = labels[chain, runner], 0, 0.0
        for axis in range(len(gammas)):
            ends = seen[mats[runner], axis]
            gammas[axis] = (
                1 if ends and first == axis else max(rng.standard_gamma(shapes[label, axis]), smallest)
            )
            total += gammas[axis]
            if ends:
                for part in range(first, axis + 1):
                    imputed[chain, row, part] = log_merged[runner, axis] + np.log(gammas[part] / total)
                    sums[label, part] += np.int64(imputed[chain, row, part] * np.float32(FIXED_POINT))
                first, total = axis + 1, 0.0
