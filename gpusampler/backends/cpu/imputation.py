"""Moves on what a runner's row leaves open, given the runner's Gaussian cluster."""

import numpy as np

from gpusampler.backends.cpu.simd import kernel


@kernel
def _slope(precision: np.ndarray, axis: int, value: np.ndarray, mean: np.ndarray) -> float:
    """The derivative of minus the log density along an axis."""
    slope = 0.0
    for other in range(len(mean)):
        slope += precision[axis, other] * (value[other] - mean[other])
    return slope


@kernel
def move_ages(
    values: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    labels: np.ndarray,
    ranges: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw from the age's normal conditional until a draw lands in the band; after a few misses, stay."""
    for row, label in enumerate(labels):
        if ranges[row, 0] < ranges[row, 1]:
            variance = 1 / precisions[label, 0, 0]
            centre = values[row, 0] - variance * _slope(precisions[label], 0, values[row], means[label])
            for _ in range(4):
                age = centre + np.sqrt(variance) * rng.standard_normal()
                if ranges[row, 0] <= age < ranges[row, 1]:
                    values[row, 0] = age
                    break


@kernel
def move_mats(
    values: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    labels: np.ndarray,
    times: np.ndarray,
    lengths_km: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """A Metropolis step on the difference of the log paces around each missed mat, holding their total time.

    The map from two log paces to their difference and the log of the total has unit Jacobian.
    """
    for row, label in enumerate(labels):
        value, mean, precision = values[row], means[label], precisions[label]
        seen = -1
        for mat in range(len(lengths_km)):
            if not np.isnan(times[row, mat]):
                if mat > seen + 1:  # undo the rounding of stored values, so that the total cannot drift
                    total = 0.0
                    for segment in range(seen + 1, mat + 1):
                        total += lengths_km[segment] * np.exp(value[1 + segment])
                    known = times[row, mat] - (times[row, seen] if seen >= 0 else 0.0)
                    value[seen + 2 : mat + 2] += np.log(known / total)
                seen = mat
                continue
            a, b = mat + 1, mat + 2
            aa, ab, bb = precision[a, a], precision[a, b], precision[b, b]
            share = lengths_km[mat] / (lengths_km[mat] + lengths_km[mat + 1])
            curvature = aa * (1 - share) ** 2 - 2 * ab * share * (1 - share) + bb * share**2
            step = 2.4 / np.sqrt(curvature) * rng.standard_normal()
            odds = lengths_km[mat] / lengths_km[mat + 1] * np.exp(value[a] - value[b])
            after = np.log((1 + odds) / (1 + odds * np.exp(step)))
            before = after + step
            cost = before * _slope(precision, a, value, mean) + after * _slope(precision, b, value, mean)
            cost += (aa * before**2 + 2 * ab * before * after + bb * after**2) / 2
            if cost < rng.standard_exponential():
                value[a] += before
                value[b] += after
