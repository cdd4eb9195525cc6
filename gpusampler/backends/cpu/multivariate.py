"""The CPU twins of kernels/multivariate.cu."""

from functools import reduce

import numpy as np

from gpusampler.backends.cpu.labelled import CpuLabelled, fill_features
from gpusampler.backends.cpu.philox import uniforms
from gpusampler.backends.cpu.simd import (
    LANES,
    aligned_zeros,
    exp2,
    kernel,
    load,
    log2,
    maximum,
    splat,
    store,
    where_less,
)
from gpusampler.backends.cpu.threads import run_split
from gpusampler.backends.labelled import Key, Mixtures, Points, Swept
from gpusampler.backends.multivariate import FLOOR, LOG2_E, kernel_terms

BLOCK = 4 * LANES  # four vectors share each broadcast entry of U
PART = 256 * BLOCK  # points that are summed together, so that threads do not change the order of a sum


class CpuMultivariate:
    def __init__(self, points: Points) -> None:
        self.labelled = CpuLabelled(points)

    def sweep(self, mixtures: Mixtures, key: Key) -> Swept:
        points, clusters = self.labelled.points, len(mixtures.parameters)
        self.labelled.labels, log_densities = assign(points, mixtures, key)
        parts = np.zeros((-(-len(points.values) // PART), clusters, points.feature_count))

        def work(first: int, stop: int) -> np.ndarray:
            counts = np.zeros((clusters, points.group_count), np.int32)
            for part in range(first, stop):
                _tally(points.values, points.groups, self.labelled.labels, part * PART, counts, parts[part])
            return counts

        counts = reduce(np.add, run_split(work, len(parts)))
        return Swept(mixtures.parameters, counts, parts.sum(axis=0), log_densities.sum(axis=1, dtype=float))


def assign(points: Points, mixtures: Mixtures, key: Key) -> tuple[np.ndarray, np.ndarray]:
    """A drawn label and the mixture's log density, each shaped (chains, points)."""
    count, dimensions = points.values.shape
    terms = *kernel_terms(mixtures, dimensions), mixtures.edges
    shape, words = (len(mixtures.edges) - 1, count), (np.uint64(key.seed), key.number, key.first_chain)
    results = np.empty(shape, np.int32), np.empty(shape, np.float32)

    def work(first: int, stop: int) -> None:
        _assign_chains(
            (points.values, points.groups), terms, words, (first * PART, min(stop * PART, count)), results
        )

    run_split(work, -(-count // PART))
    return results


@kernel
def _assign_chains(data: tuple, terms: tuple, key: tuple, span: tuple[int, int], results: tuple) -> None:
    (rows, offsets, edges), (seed, number, first_chain), (labels, log_densities) = terms, key, results
    for chain in range(len(labels)):
        first, stop = edges[chain], edges[chain + 1]
        own = rows[first:stop], offsets[:, first:stop].copy()
        _assign(data, own, (seed, number, first_chain + chain), span, labels[chain], log_densities[chain])
        labels[chain, span[0] : span[1]] += first


@kernel
def _assign(
    data: tuple,
    terms: tuple,
    key: tuple,
    span: tuple[int, int],
    labels: np.ndarray,
    log_densities: np.ndarray,
) -> None:
    (values, groups), (rows, offsets), (seed, number, chain), (start, end) = data, terms, key, span
    dimensions, clusters = values.shape[1], len(rows)
    block = aligned_zeros(dimensions, BLOCK)
    centred = aligned_zeros(dimensions, BLOCK)
    scores = aligned_zeros(clusters, BLOCK)
    results = aligned_zeros(2, BLOCK)
    no_offsets = np.zeros(clusters, np.float32)
    for first in range(start, end, BLOCK):
        size, one_group = min(BLOCK, end - first), True
        for lane in range(size):
            point = first + lane
            one_group &= groups[point] == groups[first]
            for axis in range(dimensions):
                block[axis, lane] = values[point, axis]
        _score(block, rows, offsets[groups[first]] if one_group else no_offsets, centred, scores)
        if not one_group:
            for lane in range(size):
                for cluster in range(clusters):
                    scores[cluster, lane] += offsets[groups[first + lane], cluster]

        for lane in range(0, size, LANES):
            peak = splat(FLOOR)
            for cluster in range(clusters):
                peak = maximum(load(scores, cluster * BLOCK + lane), peak)
            mass = splat(0)
            for cluster in range(clusters):
                mass += exp2(load(scores, cluster * BLOCK + lane) - peak)
                store(scores, cluster * BLOCK + lane, mass)
            target, passed = mass * uniforms(seed, first + lane, number, chain, 0), splat(0)
            for cluster in range(clusters - 1):
                passed += where_less(load(scores, cluster * BLOCK + lane), target, 1, 0)
            store(results, lane, passed)
            store(results, BLOCK + lane, (peak + log2(mass)) / LOG2_E)

        for lane in range(size):
            labels[first + lane], log_densities[first + lane] = results[0, lane], results[1, lane]


@kernel
def _score(
    block: np.ndarray, rows: np.ndarray, offsets: np.ndarray, centred: np.ndarray, scores: np.ndarray
) -> None:
    dimensions = len(block)
    for cluster in range(len(rows)):
        a = b = c = d = splat(offsets[cluster])
        column = np.uint64(dimensions)
        for axis in range(dimensions):
            at, mean, diagonal = axis * BLOCK, rows[cluster, axis], rows[cluster, column + np.uint64(axis)]
            p, q = load(block, at) - mean, load(block, at + LANES) - mean
            r, s = load(block, at + 2 * LANES) - mean, load(block, at + 3 * LANES) - mean
            store(centred, at, p)
            store(centred, at + LANES, q)
            store(centred, at + 2 * LANES, r)
            store(centred, at + 3 * LANES, s)
            p, q, r, s = p * diagonal, q * diagonal, r * diagonal, s * diagonal
            for earlier in range(0, at, BLOCK):
                entry = rows[cluster, column]
                p += load(centred, earlier) * entry
                q += load(centred, earlier + LANES) * entry
                r += load(centred, earlier + 2 * LANES) * entry
                s += load(centred, earlier + 3 * LANES) * entry
                column += np.uint64(1)  # unsigned, which spares the test for a negative index
            column += np.uint64(1)
            a, b, c, d = a - p * p, b - q * q, c - r * r, d - s * s
        store(scores, cluster * BLOCK, a)
        store(scores, cluster * BLOCK + LANES, b)
        store(scores, cluster * BLOCK + 2 * LANES, c)
        store(scores, cluster * BLOCK + 3 * LANES, d)


@kernel
def _tally(
    values: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    start: int,
    counts: np.ndarray,
    statistics: np.ndarray,
) -> None:
    features = np.empty(statistics.shape[1])
    for point in range(start, min(start + PART, len(values))):
        fill_features(values, point, features)
        for chain in range(len(labels)):
            label = np.uint64(labels[chain, point])
            counts[label, groups[point]] += 1
            for column in range(len(features)):
                statistics[label, column] += features[column]
