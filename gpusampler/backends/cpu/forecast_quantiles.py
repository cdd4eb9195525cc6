"""Quantiles of each runner's mixture of normals, whose means are linear in the runner's splits."""

import math
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.simd import (
    LANES,
    Vec,
    exp2,
    inlined,
    kernel,
    largest,
    load,
    log2,
    maximum,
    splat,
    store,
    total,
    where_less,
)

NEGLIGIBLE = 1e-4  # a component this much less likely than a runner's likeliest is left out of the forecast
_LOG2_E = 1 / math.log(2)


class Scoring(NamedTuple):
    """A component's log weight is offset - power (ν + d)/2 · log(1 + distance/ν), for d known values."""

    distances: np.ndarray  # (runners, components)
    offsets: np.ndarray  # (sets, components), in lanes
    chosen: np.ndarray  # each runner's set
    power: float
    freedom: float  # ν, which may be infinite


def in_lanes(values: np.ndarray, filler: float = 0) -> np.ndarray:
    """As float32, with the last axis filled up to whole vectors."""
    count = values.shape[-1]
    padded = np.full((*values.shape[:-1], -(-count // LANES) * LANES), filler, np.float32)
    padded[..., :count] = values
    return padded


@kernel
def summarise_mixtures(
    scoring: Scoring,
    inputs: np.ndarray,
    lines: np.ndarray,
    scales: np.ndarray,
    levels: np.ndarray,
    normal_scores: np.ndarray,
    limits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`lines` (targets, inputs, components) and the inverse deviations `scales` are in lanes.

    `levels` and their `normal_scores` are shaped (runners, targets, levels), as the quantiles are.
    """
    (targets, axes, width), runners = lines.shape, len(inputs)
    quantiles, chances = np.empty(levels.shape), np.empty(runners)
    weights, means, kept = (
        np.zeros(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.uint32),
    )
    mixture = np.zeros((3, width + LANES), np.float32)  # weights, means and inverse deviations
    for runner in range(runners):
        _weigh(scoring, runner, axes - 1, weights)
        count = 0
        for component in range(width):
            kept[np.uint64(count)], mixture[0, np.uint64(count)] = component, weights[component]
            count += weights[component] > NEGLIGIBLE
        _normalise(mixture, count)

        for target in range(targets):
            for first in range(0, width, LANES):
                mean = splat(0)
                for axis in range(axes - 1, -1, -1):  # the intercept, which is large, comes last
                    mean += load(lines, (target * axes + axis) * width + first) * inputs[runner, axis]
                store(means, first, mean)
            for index in range(count):
                mixture[1, index], mixture[2, index] = means[kept[index]], scales[target, kept[index]]
            centre, spread = _moments(mixture, count)
            for level in range(levels.shape[2]):
                guess = centre + spread * normal_scores[runner, target, level]
                quantiles[runner, target, level] = _quantile(
                    mixture, count, levels[runner, target, level], guess
                )
        chances[runner] = min(_distribution(mixture, count, limits[runner])[0], 1.0)
    return quantiles, chances


@kernel
def _weigh(scoring: Scoring, runner: int, known: int, weights: np.ndarray) -> None:
    """Fill in each component's weight over the largest."""
    width, freedom, peak = len(weights), scoring.freedom, splat(-np.inf)
    weights[scoring.distances.shape[1] :] = 0
    for component in range(scoring.distances.shape[1]):
        weights[component] = scoring.distances[runner, component]
    for first in range(0, width, LANES):
        distance = maximum(load(weights, first), 0)
        score = load(scoring.offsets, scoring.chosen[runner] * width + first) * _LOG2_E
        if freedom < np.inf:
            score -= log2(1 + distance * (1 / freedom)) * (scoring.power * (freedom + known) / 2)
        else:
            score -= distance * (scoring.power / 2 * _LOG2_E)
        store(weights, first, score)
        peak = maximum(score, peak)
    highest = largest(peak)
    for first in range(0, width, LANES):
        store(weights, first, exp2(load(weights, first) - highest))


@kernel
def _normalise(mixture: np.ndarray, count: int) -> None:
    """Make the first `count` components a mixture by themselves."""
    store(mixture, count, splat(0))
    mass = splat(0)
    for index in range(0, count, LANES):
        mass += load(mixture, index)
    scale = 1 / total(mass)
    for index in range(0, count, LANES):
        store(mixture, index, load(mixture, index) * scale)


@kernel
def _moments(mixture: np.ndarray, count: int) -> tuple[float, float]:
    """The mean, and the root of the components' mean variance."""
    mean = variance = splat(0)
    for index in range(0, count, LANES):
        weight, scale = load(mixture, index), load(mixture, 2 * mixture.shape[1] + index)
        mean += weight * load(mixture, mixture.shape[1] + index)
        variance += weight / maximum(scale * scale, 1e-9)
    return total(mean), math.sqrt(total(variance))


@kernel
def _quantile(mixture: np.ndarray, count: int, level: float, guess: float) -> float:
    """Halley's method, kept inside a shrinking bracket."""
    low, high = guess - 30.0, guess + 30.0
    for _ in range(60):
        below, density, slope = _distribution(mixture, count, guess)
        low, high = (guess, high) if below < level else (low, guess)
        newton = (level - below) / density
        bend = newton * slope / density / 2
        step = min(max(newton / min(max(1 + bend, 0.5), 2), -0.5), 0.5)
        if abs(step) < 1e-5 or (abs(level - below) < 0.01 * min(level, 1 - level) and abs(bend) < 0.01):
            return guess + step
        guess = guess + step if low < guess + step < high else (low + high) / 2
    return guess


@kernel
def _distribution(mixture: np.ndarray, count: int, value: float) -> tuple[float, float, float]:
    """The distribution function of a mixture of normals, its density, and that density's slope."""
    below = density = slope = splat(0)
    for index in range(0, count, LANES):
        weight, scale = load(mixture, index), load(mixture, 2 * mixture.shape[1] + index)
        z = (value - load(mixture, mixture.shape[1] + index)) * scale
        bell = exp2(z * z * (-0.5 / math.log(2))) * (1 / math.sqrt(2 * math.pi))
        tail = bell * _mills_ratio(maximum(z, 0 - z))
        below += weight * where_less(z, 0, tail, 1 - tail)
        height = weight * scale * bell
        density += height
        slope -= height * scale * z
    return total(below), total(density) + 1e-30, total(slope)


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
        _normalise(mixture, count)
        for index, level in enumerate(levels):
            quantiles[chain, runner, index] = _quantile(mixture, count, level, means[runner, best])
    return quantiles
