"""Gibbs draws of single labels, births and deaths included, with the clusters' precisions summed out.

A small cluster's drawn mean and precision fit its own points so well that a blocked sweep never frees them.
The prior on μ is not conjugate, so μ cannot be summed out as S is. The scan holds u = √n (μ - x̄) fixed
instead, so that a mean follows its points. In coordinates where λ = 0 and R = I, a cluster then weighs

    N(x̄ + u/√n | 0, I) · n^(-D/2) π^(-nD/2) · Γ_D((β + n)/2) |βW|^(β/2) / (Γ_D(β/2) |T|^((β + n)/2))

with T = βW + scatter + uuᵀ, which one point changes by rank one. A new cluster's u is an auxiliary variable,
as in Neal's (2000) Algorithm 8, drawn from the Student t that cancels all but the first factor.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu import small_matrices
from gpusampler.backends.cpu.counts import count_labels
from gpusampler.backends.cpu.simd import (
    LANES,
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
)
from gpusampler.backends.multivariate import FLOOR, LOG2_E
from gpusampler.families.dpcluster import algebra
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood
from gpusampler.mcmc.mixture.chain import Chain

# `_Clusters.lanes` has these rows, then for each axis the mean, a row of the root, and the part of the next μ
# that the joining point does not set.
_OFFSET, _POWER, _SHARE, _TOP, _AXES = range(5)


class _Clusters(NamedTuple):
    """One row a slot. A slot with no point is vacant."""

    sizes: np.ndarray
    averages: np.ndarray
    held: np.ndarray  # u
    roots: np.ndarray  # lower triangular, with rootᵀ root = T⁻¹
    log_roots: np.ndarray  # their log determinants
    log_top: np.ndarray
    seated: np.ndarray  # (groups, slots) float32: the counts over α under an HDP, and 0 under a DP
    lanes: np.ndarray  # (slots / LANES, rows, LANES) float32


class _Prior(NamedTuple):
    degrees: float
    factor: np.ndarray  # of βW, by Cholesky
    root: np.ndarray  # its inverse
    count_weight: float
    gamma: float


def reseat(
    chain: Chain, likelihood: GaussianLikelihood, hierarchical: bool, visits: int, rng: np.random.Generator
) -> Chain:
    """Redraw the labels of `visits` points, chosen with repeats, and then every precision."""
    shared, groups, dimensions = chain.shared, likelihood.points.groups, likelihood.dimensions
    points, order = np.unique(chain.draw(visits, rng), return_inverse=True)
    frame = small_matrices.cholesky(shared["centre_precision"])
    sizes, averages, scatters = small_matrices.moments(chain.statistics, dimensions)
    held = np.sqrt(sizes)[:, None] * (chain.parameters[:, :dimensions] - averages) @ frame
    prior_scatter = frame.T @ (shared["degrees"] * shared["spread"]) @ frame
    roots = small_matrices.inverse_root(
        prior_scatter + frame.T @ scatters @ frame + algebra.outer(held, held)
    )
    factor, count_weight = small_matrices.cholesky(prior_scatter), hierarchical / chain.alpha
    prior = _Prior(
        float(shared["degrees"]), factor, small_matrices.invert_lower(factor), count_weight, chain.gamma
    )
    before, after = chain.labels[points], chain.labels[points]
    means, log_top, log_rest = _scan(
        (likelihood.values(shared, points) - shared["centre"]) @ frame,
        groups[points], after, rng.permutation(order),
        sizes, (averages - shared["centre"]) @ frame, held, roots, chain.log_top, chain.counts,
        chain.log_rest, prior, rng,
    )  # fmt: skip

    wide, moved = chain.widened(len(means) - chain.clusters), after != before
    points = points[moved]
    wide.labels[points] = after[moved]
    for labels, sign in ((before[moved], -1), (after[moved], 1)):
        wide.statistics[:] += sign * likelihood.statistics(shared, points, labels, len(means))
        wide.counts[:] += sign * count_labels(groups[points], labels, *wide.counts.shape)
    wide.parameters[:, :dimensions] = shared["centre"] + means @ small_matrices.invert_lower(frame)
    chain = replace(wide, log_top=log_top, log_rest=log_rest).occupied()
    means = chain.parameters[:, :dimensions]
    roots = likelihood.draw_roots(shared, means, chain.statistics, rng)
    return replace(chain, parameters=algebra.pack(means, roots))


@kernel
def _scan(
    values: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    sizes: np.ndarray,
    averages: np.ndarray,
    held: np.ndarray,
    roots: np.ndarray,
    log_top: np.ndarray,
    counts: np.ndarray,
    log_rest: float,
    prior: _Prior,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Redraw `labels` in place. Returns every slot's μ and top weight, and the weight left over."""
    used, dimensions = averages.shape
    slots = ((used + len(values)) // LANES + 1) * LANES
    rows = _AXES + dimensions * (dimensions + 5) // 2
    clusters = _Clusters(
        np.zeros(slots),
        np.empty((slots, dimensions)),
        np.empty((slots, dimensions)),
        np.empty((slots, dimensions, dimensions)),
        np.empty(slots),
        np.empty(slots),
        np.zeros((len(counts), slots), np.float32),
        np.empty((slots // LANES, rows, LANES), np.float32),
    )
    clusters.sizes[:used], clusters.averages[:used], clusters.held[:used] = sizes, averages, held
    clusters.roots[:used], clusters.log_top[:used] = roots, log_top
    clusters.seated[:, :used] = counts * prior.count_weight
    for slot in range(-(-used // LANES) * LANES):
        if slot < used:
            clusters.log_roots[slot] = np.log(np.diag(roots[slot])).sum()
        _publish(clusters, slot, prior.degrees)

    odds, centred = np.empty(slots, np.float32), np.empty((dimensions, LANES), np.float32)
    fresh, gap, work = np.empty(dimensions), np.empty(dimensions), np.empty(dimensions)
    for point in order:
        x, group, home = values[point], groups[point], labels[point]
        width = -(-used // LANES) * LANES
        _score(clusters, x, group, width, centred, odds)
        alone = clusters.sizes[home] == 1
        if alone:
            odds[home], log_spare = FLOOR, np.logaddexp(log_rest, clusters.log_top[home])
        else:
            odds[home], log_spare = LOG2_E * _log_staying(clusters, home, x, group, prior), log_rest
        peak, whole = _exponentiate(odds, width)

        # The log odds of a new cluster are `margin` less |μ|²/2, so most visits need not draw its u.
        margin = log_spare - dimensions / 2 * math.log(2 * math.pi) - peak / LOG2_E - math.log(whole)
        margin += rng.logistic()
        if margin > 0:
            if alone:
                fresh[:] = clusters.held[home]
            else:
                _draw_held(prior, fresh, rng)
            for axis in range(dimensions):
                margin -= (x[axis] + fresh[axis]) ** 2 / 2
        choice = -1 if margin > 0 else _choose(odds, width, whole * rng.random())
        if choice == home or (alone and choice < 0):
            continue

        clusters.seated[group, home] = max(clusters.seated[group, home] - prior.count_weight, 0.0)
        if alone:
            clusters.sizes[home], log_rest = 0, log_spare
            clusters.seated[:, home] = 0
        else:
            _move(clusters, home, x, -1, gap, work)
        _publish(clusters, home, prior.degrees)
        if choice >= 0:
            _move(clusters, choice, x, 1, gap, work)
        else:
            choice = np.argmin(clusters.sizes[: used + 1])
            used = max(used, choice + 1)
            for slot in range(width, -(-used // LANES) * LANES):
                _publish(clusters, slot, prior.degrees)
            drop = rng.standard_exponential() / prior.gamma  # a Beta(1, γ) share of the rest
            clusters.log_top[choice], log_rest = log_rest + math.log(-math.expm1(-drop)), log_rest - drop
            clusters.sizes[choice], clusters.averages[choice], clusters.held[choice] = 1, x, fresh
            clusters.roots[choice], clusters.log_roots[choice] = prior.root, np.log(np.diag(prior.root)).sum()
            _add_outer(clusters, choice, fresh, 1.0, work)
        labels[point] = choice
        clusters.seated[group, choice] += prior.count_weight
        _publish(clusters, choice, prior.degrees)

    sizes = clusters.sizes[:used]
    means = clusters.averages[:used] + clusters.held[:used] / np.sqrt(np.maximum(sizes, 1)).reshape(-1, 1)
    return means, np.where(sizes > 0, clusters.log_top[:used], -np.inf), log_rest


@inlined
def _log_constant(size: float, degrees: float, dimensions: int) -> float:
    """The part of a joining point's log density that only the cluster's size sets."""
    half = (degrees + size + 1) / 2
    shrink = dimensions / 2 * math.log(size / (size + 1) / math.pi)
    return math.lgamma(half) - math.lgamma(half - dimensions / 2) + shrink


@inlined
def _publish(clusters: _Clusters, slot: int, degrees: float) -> None:
    """Copy what a joining point needs into the slot's lane."""
    lanes, block, lane = clusters.lanes, slot // LANES, slot % LANES
    size, dimensions = clusters.sizes[slot], clusters.averages.shape[1]
    if not size:
        lanes[block, :, lane] = 0
        lanes[block, _OFFSET, lane], lanes[block, _TOP, lane] = FLOOR, 1
        return
    share, now, row, squares = 1 / (size + 1), 1 / math.sqrt(size), _AXES, 0.0
    then = math.sqrt(share)
    for axis in range(dimensions):
        average, held = clusters.averages[slot, axis], clusters.held[slot, axis]
        squares += (average + held * now) ** 2
        lanes[block, row, lane] = average
        for column in range(axis + 1):
            lanes[block, row + 1 + column, lane] = clusters.roots[slot, axis, column]
        lanes[block, row + axis + 2, lane] = average * (1 - share) + held * then
        row += axis + 3
    offset = _log_constant(size, degrees, dimensions) + clusters.log_roots[slot] + squares / 2
    lanes[block, _OFFSET, lane], lanes[block, _POWER, lane] = LOG2_E * offset, (degrees + size + 1) / 2
    lanes[block, _SHARE, lane], lanes[block, _TOP, lane] = share, math.exp(max(clusters.log_top[slot], -80))


@inlined
def _score(
    clusters: _Clusters, x: np.ndarray, group: int, width: int, centred: np.ndarray, odds: np.ndarray
) -> None:
    """log2 of the odds that a point joins each cluster, as if it were in none of them."""
    lanes = clusters.lanes
    for first in range(0, width, LANES):
        start = first * lanes.shape[1]
        share, at = load(lanes, start + _SHARE * LANES), start + _AXES * LANES
        distance = squares = splat(0)
        for axis in range(len(x)):
            store(centred, axis * LANES, x[axis] - load(lanes, at))
            whitened = splat(0)
            for column in range(axis + 1):
                whitened += load(lanes, at + (1 + column) * LANES) * load(centred, column * LANES)
            mean = load(lanes, at + (axis + 2) * LANES) + share * x[axis]
            distance, squares = distance + whitened * whitened, squares + mean * mean
            at += (axis + 3) * LANES
        weight = load(lanes, start + _TOP * LANES) + load(clusters.seated, group * len(odds) + first)
        score = load(lanes, start + _OFFSET * LANES) + log2(weight) - squares * (LOG2_E / 2)
        store(odds, first, score - load(lanes, start + _POWER * LANES) * log2(1 + (1 - share) * distance))


@inlined
def _log_staying(clusters: _Clusters, slot: int, x: np.ndarray, group: int, prior: _Prior) -> float:
    """The log odds that a member joins the rest of its own cluster."""
    size, distance, squares = clusters.sizes[slot], 0.0, 0.0
    now, then = 1 / math.sqrt(size), 1 / math.sqrt(size - 1)
    for axis in range(len(x)):
        average, held, whitened = clusters.averages[slot, axis], clusters.held[slot, axis], 0.0
        for column in range(axis + 1):
            whitened += clusters.roots[slot, axis, column] * (x[column] - clusters.averages[slot, column])
        distance += whitened**2
        without = average + (average - x[axis]) * then * then + held * then
        squares += (average + held * now) ** 2 - without**2
    seated = max(clusters.seated[group, slot] - prior.count_weight, 0.0)
    left = max(1 - distance * size / (size - 1), small_matrices.SMALLEST_PIVOT)
    return (
        math.log(math.exp(clusters.log_top[slot]) + seated)
        + _log_constant(size - 1, prior.degrees, len(x))
        + clusters.log_roots[slot]
        + (prior.degrees + size - 1) / 2 * math.log(left)
        - squares / 2
    )


@inlined
def _draw_held(prior: _Prior, held: np.ndarray, rng: np.random.Generator) -> None:
    scale = 1 / math.sqrt(max(rng.chisquare(prior.degrees - len(held) + 1), algebra.SMALLEST_CHI_SQUARE))
    held[:] = 0
    for column in range(len(held)):
        noise = scale * rng.standard_normal()
        for axis in range(column, len(held)):
            held[axis] += prior.factor[axis, column] * noise


@inlined
def _exponentiate(odds: np.ndarray, width: int) -> tuple[float, float]:
    """Turn log2 odds into odds against the largest. Returns that one's log2, and the sum."""
    peaks, sums = splat(FLOOR), splat(0)
    for first in range(0, width, LANES):
        peaks = maximum(load(odds, first), peaks)
    peak = largest(peaks)
    for first in range(0, width, LANES):
        store(odds, first, exp2(load(odds, first) - peak))
        sums += load(odds, first)
    return peak, total(sums)


@inlined
def _choose(odds: np.ndarray, width: int, target: float) -> int:
    first = 0
    while first + LANES < width:
        passed = total(load(odds, first))
        if target < passed:
            break
        first, target = first + LANES, target - passed
    for slot in range(first, first + LANES):
        target -= odds[slot]
        if target < 0:
            return slot
    return np.argmax(odds[:width]).item()  # only by rounding


@inlined
def _move(
    clusters: _Clusters, slot: int, x: np.ndarray, sign: int, gap: np.ndarray, work: np.ndarray
) -> None:
    """Add a point to a cluster, or take it out."""
    size = clusters.sizes[slot]
    clusters.sizes[slot] = size + sign
    for axis in range(len(x)):
        gap[axis] = x[axis] - clusters.averages[slot, axis]
        clusters.averages[slot, axis] += gap[axis] * (sign / (size + sign))
    _add_outer(clusters, slot, gap, sign * size / (size + sign), work)


@inlined
def _add_outer(clusters: _Clusters, slot: int, gap: np.ndarray, weight: float, work: np.ndarray) -> None:
    """Update the root for T + weight · gap gapᵀ, row by row."""
    roots, before = clusters.roots, 1.0
    work[:] = 0
    for axis in range(len(gap)):
        whitened = 0.0
        for column in range(axis + 1):
            whitened += roots[slot, axis, column] * gap[column]
        after = max(before + weight * whitened**2, small_matrices.SMALLEST_PIVOT)
        scale, pull = math.sqrt(before / after), weight * whitened / before
        for column in range(axis + 1):
            entry = roots[slot, axis, column]
            roots[slot, axis, column] = scale * (entry - pull * work[column])
            work[column] += whitened * entry
        before = after
    clusters.log_roots[slot] -= math.log(before) / 2
