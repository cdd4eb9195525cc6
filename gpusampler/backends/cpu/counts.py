"""Counts of labels, and of an HDP's tables."""

import numpy as np

from gpusampler.backends.cpu.simd import kernel

SMALLEST_SHAPE = 1e-30  # a gamma variate of this shape is zero to any precision, and its log fits float32


@kernel
def draw_tables(counts: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tables by (chain, slot), summed over groups. Customer i opens one with chance a / (a + i).

    That chance only falls, so geometric skips with thinning cost a step a table and not a step a customer.
    """
    tables = np.zeros(shapes.shape, np.int64)
    for chain, group, slot in np.ndindex(counts.shape):
        customers, shape = counts[chain, group, slot], max(float(shapes[chain, slot]), SMALLEST_SHAPE)
        tables[chain, slot] += customers > 0
        seated = 1.0
        while seated < customers:
            candidate = seated + np.floor(rng.standard_exponential() / np.log1p(shape / seated))
            if candidate < customers and rng.random() * (shape + candidate) < shape + seated:
                tables[chain, slot] += 1
            seated = candidate + 1
    return tables


@kernel
def count_labels(groups: np.ndarray, labels: np.ndarray, group_count: int, clusters: int) -> np.ndarray:
    counts = np.zeros((group_count, clusters), np.int64)
    for point in range(len(labels)):
        counts[groups[point], labels[point]] += 1
    return counts


@kernel
def locate_levels(weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where the running share of the weights reaches each of the sorted levels."""
    whole = 0.0
    for weight in weights:
        whole += weight
    places, place, passed = np.empty(len(levels), np.int64), 0, np.float64(weights[0])
    for index, level in enumerate(levels):
        while passed < level * whole and place < len(weights) - 1:
            place += 1
            passed += weights[place]
        places[index] = place
    return places


@kernel
def relabel(labels: np.ndarray, place: np.ndarray) -> np.ndarray:
    moved = np.empty_like(labels)
    for point in range(len(labels)):
        moved[point] = place[labels[point]]
    return moved
