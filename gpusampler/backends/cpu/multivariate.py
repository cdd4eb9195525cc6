"""The CPU twins of kernels/multivariate.cu."""

from collections.abc import Sequence

import numpy as np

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
from gpusampler.backends.multivariate import FLOOR, LOG2_E, Points, kernel_terms
from gpusampler.backends.sweeps import SweepInput, SweepOutput

BLOCK = 4 * LANES  # four vectors share each broadcast entry of U
PART = 256 * BLOCK  # a thread's unit of work


class CpuMultivariate:
    def __init__(self, points: Points) -> None:
        self.points = points

    def sweep(
        self, chains: Sequence[SweepInput], seed: int, number: int, first_chain: int
    ) -> list[SweepOutput]:
        outputs = []
        for index, chain in enumerate(chains, first_chain):
            labels, statistics, log_densities = self.assign(chain, seed, number, index)
            outputs.append(SweepOutput(chain.shared, labels, statistics, log_densities.sum(dtype=float)))
        return outputs

    def assign(
        self, chain: SweepInput, seed: int, number: int, index: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One chain's new labels, their statistics, and the mixture's log density at each point."""
        count, dimensions = self.points.values.shape
        rows, offsets = kernel_terms(chain, dimensions)
        data = self.points.values, self.points.latent, chain.shared["imputed"]
        key = np.uint64(seed), number, index
        labels, log_densities = chain.labels.astype(np.int32), np.empty(count, np.float32)
        parts = np.zeros((-(-count // PART), len(rows), 1 + rows.shape[1]))

        def work(first: int, stop: int) -> None:
            for part in range(first, stop):
                start, end = part * PART, min(count, (part + 1) * PART)
                mixture = self.points.groups, rows, offsets, chain.free
                _assign(*data, *mixture, *key, start, end, labels, log_densities)
                add_statistics(*data, np.arange(start, end), labels[start:end], parts[part])

        run_split(work, len(parts))
        return labels, parts.sum(axis=0), log_densities


@kernel
def _assign(
    values: np.ndarray,
    latent: np.ndarray,
    imputed: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    free: int,
    seed: int,
    number: int,
    chain: int,
    start: int,
    end: int,
    labels: np.ndarray,
    log_densities: np.ndarray,
) -> None:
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
                block[axis, lane] = values[point, axis] if latent[point] < 0 else imputed[latent[point], axis]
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
            if results[0, lane] < free and labels[first + lane] < free:
                labels[first + lane] = results[0, lane]
            log_densities[first + lane] = results[1, lane]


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
def add_statistics(
    values: np.ndarray,
    latent: np.ndarray,
    imputed: np.ndarray,
    points: np.ndarray,
    labels: np.ndarray,
    statistics: np.ndarray,
) -> None:
    dimensions = values.shape[1]
    x = np.ones(1 + dimensions)
    left, right = np.zeros((2, statistics.shape[1]), np.uint32)
    left[: 1 + dimensions] = np.arange(1 + dimensions)
    column = 1 + dimensions
    for axis in range(1, 1 + dimensions):
        for other in range(1, axis + 1):
            left[column], right[column] = axis, other
            column += 1
    for index in range(len(points)):
        point, label = np.uint64(points[index]), np.uint64(labels[index])
        for axis in range(dimensions):
            x[1 + axis] = values[point, axis] if latent[point] < 0 else imputed[latent[point], axis]
        for column in range(len(left)):
            statistics[label, column] += x[left[column]] * x[right[column]]


@kernel
def squared_distances(
    values: np.ndarray,
    latent: np.ndarray,
    imputed: np.ndarray,
    points: np.ndarray,
    labels: np.ndarray,
    parameters: np.ndarray,
) -> np.ndarray:
    """‖U(x - mean)‖² of each point from the cluster that its label names, in float64."""
    dimensions = values.shape[1]
    centred, distances = np.empty(dimensions), np.empty(len(points))
    for index in range(len(points)):
        point, label = np.uint64(points[index]), np.uint64(labels[index])
        distance, column = 0.0, np.uint64(dimensions)
        for axis in range(dimensions):
            value = values[point, axis] if latent[point] < 0 else imputed[latent[point], axis]
            centred[axis] = value - parameters[label, axis]
            whitened = 0.0
            for other in range(axis + 1):
                whitened += parameters[label, column] * centred[other]
                column += np.uint64(1)
            distance += whitened * whitened
        distances[index] = distance
    return distances
