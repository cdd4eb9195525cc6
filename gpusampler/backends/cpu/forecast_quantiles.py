"""Quantiles of each runner's mixture of normals, whose means are linear in the runner's splits."""

import math

import numpy as np

from gpusampler.backends.cpu.simd import (
    LANES,
    Vec,
    exp2,
    inlined,
    kernel,
    load,
    maximum,
    splat,
    total,
    where_less,
)

NEGLIGIBLE = 1e-4  # a component this much less likely than a runner's likeliest is left out of the forecast


@kernel
def summarise_mixtures(
    scores: np.ndarray,
    inputs: np.ndarray,
    lines: np.ndarray,
    deviations: np.ndarray,
    levels: np.ndarray,
    normal_scores: np.ndarray,
    limits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`levels` and their `normal_scores` are shaped (runners, targets, levels), as the quantiles are."""
    runners, components = scores.shape
    quantiles, chances = np.empty(levels.shape), np.empty(runners)
    kept = np.empty(components, np.uint32)
    mixture = np.zeros((3, components + LANES), np.float32)  # weights, means and inverse deviations
    for runner in range(runners):
        peak, count = scores[runner].max(), 0
        for component in range(components):
            kept[count] = component
            count += scores[runner, component] > peak + math.log(NEGLIGIBLE)
        mixture[0, count : count + LANES] = 0
        for index in range(count):
            mixture[0, index] = math.exp(np.float32(scores[runner, kept[index]] - peak))
        mixture[0, :count] /= mixture[0, :count].sum()

        for target in range(lines.shape[1]):
            first = second = 0.0
            for index in range(count):
                mean, deviation = 0.0, deviations[kept[index], target]
                for axis in range(inputs.shape[1]):
                    mean += lines[kept[index], target, axis] * inputs[runner, axis]
                mixture[1, index], mixture[2, index] = mean, 1 / deviation
                first += mixture[0, index] * mean
                second += mixture[0, index] * deviation**2
            for level in range(levels.shape[2]):
                guess = first + math.sqrt(second) * normal_scores[runner, target, level]
                quantiles[runner, target, level] = _quantile(
                    mixture, count, levels[runner, target, level], guess
                )
        chances[runner] = min(_distribution(mixture, count, limits[runner])[0], 1.0)
    return quantiles, chances


@kernel
def _quantile(mixture: np.ndarray, count: int, level: float, guess: float) -> float:
    """Newton's method, kept inside a shrinking bracket."""
    low, high = guess - 30.0, guess + 30.0
    for _ in range(60):
        below, density = _distribution(mixture, count, guess)
        low, high = (guess, high) if below < level else (low, guess)
        step = min(max((level - below) / density, -0.5), 0.5)
        if abs(step) < 1e-5:
            return guess + step
        guess = guess + step if low < guess + step < high else (low + high) / 2
    return guess


@kernel
def _distribution(mixture: np.ndarray, count: int, value: float) -> tuple[float, float]:
    """The distribution function and the density of a mixture of normals."""
    below = density = splat(0)
    for index in range(0, count, LANES):
        weight, scale = load(mixture, index), load(mixture, 2 * mixture.shape[1] + index)
        z = (value - load(mixture, mixture.shape[1] + index)) * scale
        bell = exp2(z * z * (-0.5 / math.log(2))) * (1 / math.sqrt(2 * math.pi))
        tail = bell * _mills_ratio(maximum(z, 0 - z))
        below += weight * where_less(z, 0, tail, 1 - tail)
        density += weight * scale * bell
    return total(below), total(density) + 1e-30


@inlined
def _mills_ratio(z: Vec) -> Vec:
    """Abramowitz and Stegun 26.2.17, which gives the normal tail within 1e-7."""
    t = 1 / (1 + 0.2316419 * z)
    return t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))


@kernel
def quantiles_by_chain(
    scores: np.ndarray, means: np.ndarray, deviations: np.ndarray, edges: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """(chains, runners, levels), from log weights and means shaped (runners, components of all chains)."""
    quantiles = np.empty((len(edges) - 1, len(scores), len(levels)))
    mixture = np.zeros((3, len(deviations) + LANES), np.float32)
    for chain, runner in np.ndindex(quantiles.shape[:2]):
        best, count = edges[chain] + scores[runner, edges[chain] : edges[chain + 1]].argmax(), 0
        for component in range(edges[chain], edges[chain + 1]):
            score = scores[runner, component] - scores[runner, best]
            if score > math.log(NEGLIGIBLE):
                mixture[0, count], mixture[1, count] = math.exp(score), means[runner, component]
                mixture[2, count] = 1 / deviations[component]
                count += 1
        mixture[0, count : count + LANES] = 0
        mixture[0, :count] /= mixture[0, :count].sum()
        for index, level in enumerate(levels):
            quantiles[chain, runner, index] = _quantile(mixture, count, level, means[runner, best])
    return quantiles
