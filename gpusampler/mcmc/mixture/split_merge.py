"""Many split-merge proposals at once, by sequential allocation (Dahl, 2003).

Two anchor points define a block: the members of their clusters. A block of one cluster is offered a split,
and a block of two a merge. Either leaves the block the same set of points, and with the groups' weights
summed out the posterior is a product over clusters, so disjoint blocks are accepted independently.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import betaln, digamma, gammaln

from gpusampler.backends.cpu.counts import count_labels
from gpusampler.mcmc.mixture.chain import Chain
from gpusampler.mcmc.mixture.likelihood import Likelihood
from gpusampler.mcmc.weights import SMALLEST_SHAPE, log_gamma_variates, normalised

POOL = 384  # points among which anchors are paired
NEIGHBOURS = 8
MEMBERS = 20_000  # points allocated in one call, unless a single block is larger


@dataclass(frozen=True)
class Halves:
    """Each block in two. Half 2b holds the first anchor of block b, and half 2b + 1 the second."""

    points: np.ndarray
    half: np.ndarray  # of each of `points`
    statistics: np.ndarray
    counts: np.ndarray
    log_chance: np.ndarray  # of this allocation, by block


def split_and_merge(
    chain: Chain, likelihood: Likelihood, groups: np.ndarray, hierarchical: bool, rng: np.random.Generator
) -> tuple[Chain, int, int]:
    """The chain after a round of proposals, and the numbers of splits and of merges accepted."""
    if len(pool := chain.pick(min(POOL, len(groups)), rng)) < 2:
        return chain, 0, 0
    anchors = _disjoint(_near_pairs(pool, likelihood.positions(chain.shared, pool), rng), chain, rng)
    first, second = chain.labels[anchors].T
    is_split = first == second
    log_top = np.where(is_split, chain.log_top[first], np.logaddexp(*chain.log_top[[first, second]]))
    # Under a DP there is one group, whose allocation is the same for any shape.
    shapes = np.maximum(chain.alpha * np.exp(log_top), SMALLEST_SHAPE)
    halves = _allocate(chain, likelihood, groups, anchors, shapes, rng)
    statistics, counts = _pair_sums(halves.statistics), _pair_sums(halves.counts.T).T

    # What exists keeps its values, and the other side of each move is proposed.
    exists, present = np.repeat(~is_split, 2), chain.labels[anchors].ravel()
    whole, parts = chain.parameters[first], chain.parameters[present]
    proposed = likelihood.propose(
        chain.shared, np.vstack([statistics[~is_split], halves.statistics[~exists]]), rng
    )
    whole[~is_split], parts[~exists] = np.split(proposed, [np.count_nonzero(~is_split)])
    tables = _expected_tables(halves.counts, shapes) if hierarchical else halves.statistics[:, 0]
    log_shares = normalised(log_gamma_variates(tables, rng).reshape(-1, 2)).ravel()
    log_shares[exists] = (chain.log_top[present] - np.repeat(log_top, 2))[exists]
    log_top_parts = np.repeat(log_top, 2) + log_shares

    alpha = chain.alpha if hierarchical else None
    log_odds = (  # of the split against the merge
        np.log(chain.gamma)
        + _pair_sums(likelihood.log_evidence(chain.shared, halves.statistics, parts))
        - likelihood.log_evidence(chain.shared, statistics, whole)
        + _pair_sums(_log_occupancy(log_top_parts, halves.counts, alpha))
        - _log_occupancy(log_top, counts, alpha)
        + betaln(tables[::2], tables[1::2])
        - _pair_sums(tables * log_shares)  # the shares' prior 1/(u(1 - u)) over their Beta proposal
        - halves.log_chance
    )
    accepted = np.where(is_split, log_odds, -log_odds) > -rng.standard_exponential(len(anchors))
    splits, merges = accepted & is_split, accepted & ~is_split
    if not accepted.any():
        return chain, 0, 0

    wide = chain.widened(int(splits.sum()))
    homes = np.column_stack([first, first])
    homes[splits, 1] = np.arange(chain.clusters, wide.clusters)
    moved = accepted[halves.half // 2]
    wide.labels[halves.points[moved]] = homes.ravel()[halves.half[moved]]
    for target, of_parts, of_whole in (
        (wide.parameters, parts, whole),
        (wide.statistics, halves.statistics, statistics),
        (wide.counts.T, halves.counts.T, counts.T),
        (wide.log_top, log_top_parts, log_top),
    ):
        target[homes[splits].ravel()] = of_parts[np.repeat(splits, 2)]
        target[first[merges]] = of_whole[merges]
    wide.statistics[second[merges]], wide.log_top[second[merges]] = 0, -np.inf
    return wide.occupied(), int(splits.sum()), int(merges.sum())


def _pair_sums(values: np.ndarray) -> np.ndarray:
    return values[::2] + values[1::2]


def _near_pairs(pool: np.ndarray, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each point with one of its neighbours, the nearer the likelier, and a few with any other point."""
    reach = min(NEIGHBOURS, len(pool) - 1)
    neighbours = KDTree(positions).query(positions, reach + 1)[1]
    rank = ((reach + 1) ** rng.random(len(pool))).astype(int)
    anywhere = rng.random(len(pool)) < 0.05
    partner = np.where(anywhere, rng.permutation(len(pool)), neighbours[np.arange(len(pool)), rank])
    pairs = np.column_stack([pool, pool[partner]])
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _disjoint(pairs: np.ndarray, chain: Chain, rng: np.random.Generator) -> np.ndarray:
    """The pairs that touch no earlier pair's block, thinned by block size. No accepted move changes them."""
    taken: set[int] = set()
    kept = []
    for index, clusters in enumerate(chain.labels[pairs].tolist()):
        if taken.isdisjoint(clusters):
            taken.update(clusters)
            kept.append(index)
    first, second = chain.labels[pairs[kept]].T
    sizes = chain.statistics[first, 0] + (first != second) * chain.statistics[second, 0]
    order = np.argsort(sizes * rng.standard_exponential(len(kept)))
    return pairs[kept][order[np.cumsum(sizes[order]) - sizes[order] < MEMBERS]]


def _allocate(
    chain: Chain,
    likelihood: Likelihood,
    groups: np.ndarray,
    anchors: np.ndarray,
    shapes: np.ndarray,
    rng: np.random.Generator,
) -> Halves:
    """Deal each block's points to its anchors, or for a merge find the chance of dealing them as they are.

    The points come in random rounds that double in size, and both halves are refitted between rounds.
    """
    blocks, group_count = len(anchors), len(chain.counts)
    first, second = chain.labels[anchors].T
    block_of = np.full(chain.clusters, -1, np.int16)
    block_of[first] = block_of[second] = np.arange(blocks)
    block = block_of.take(chain.labels)
    block[anchors] = -1
    points = np.flatnonzero(block >= 0)
    block = block[points].astype(np.intp)
    rounds = np.frexp(1 + rng.random(len(points)) * np.bincount(block)[block])[1].astype(np.int8)
    order = np.argsort(rounds, kind="stable")
    points, block = points[order], block[order]
    is_free, side = (first == second)[block], chain.labels[points] == second[block]
    thresholds, logits = rng.logistic(size=len(points)), np.empty(len(points))

    every_half = np.arange(2 * blocks)
    statistics = likelihood.statistics(chain.shared, anchors.ravel(), every_half, 2 * blocks)
    counts = count_labels(groups[anchors.ravel()], every_half, group_count, 2 * blocks)
    sizes = np.bincount(rounds)
    for stop, size in zip(np.cumsum(sizes)[sizes > 0], sizes[sizes > 0], strict=True):
        now = slice(stop - size, stop)
        is_active = np.bincount(block[now], minlength=blocks) > 0
        active = np.repeat(is_active, 2)
        left = 2 * (np.cumsum(is_active) - 1)[block[now]]
        dealt, group = points[now], groups[points[now]]
        fitted = likelihood.estimate(chain.shared, statistics[active])
        fits = likelihood.log_density(
            chain.shared, fitted, np.tile(dealt, 2), np.concatenate([left, left + 1])
        )
        weights = np.log(counts[:, active] + _shared_out(shapes[is_active], statistics[active, 0]))
        logits[now] = fits[size:] - fits[:size] + (weights[:, 1::2] - weights[:, ::2])[group, left // 2]
        side[now] = np.where(is_free[now], logits[now] > thresholds[now], side[now])
        statistics[active] += likelihood.statistics(chain.shared, dealt, left + side[now], len(fitted))
        counts[:, active] += count_labels(group, left + side[now], group_count, len(fitted))

    against = np.where(side, -logits, logits)
    surprise = np.maximum(against, 0) + np.log1p(np.exp(-np.minimum(np.abs(against), 100)))
    return Halves(
        np.concatenate([anchors.ravel(), points]),
        np.concatenate([every_half, 2 * block + side]),
        statistics,
        counts,
        -np.bincount(block, surprise, blocks),
    )


def _shared_out(shapes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each block's shape, divided between its halves by their sizes."""
    return np.repeat(shapes / _pair_sums(sizes), 2) * sizes


def _expected_tables(counts: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The Beta parameters that a half's share of the top weight has, nearly, given its counts."""
    shapes = _shared_out(shapes, counts.sum(axis=0))
    later = shapes * (digamma(shapes + np.maximum(counts, 1)) - digamma(shapes + 1))
    return np.count_nonzero(counts, axis=0) + later.sum(axis=0)


def _log_occupancy(log_top: np.ndarray, counts: np.ndarray, alpha: float | None) -> np.ndarray:
    """A cluster's factor in p(labels | top weights): Π Γ(αβ + n)/Γ(αβ) under an HDP, and β^n under a DP."""
    if alpha is None:
        return counts.sum(axis=0) * log_top
    shapes = alpha * np.exp(log_top)
    later = gammaln(shapes + np.maximum(counts, 1)) - gammaln(shapes + 1)
    return np.count_nonzero(counts, axis=0) * (np.log(alpha) + log_top) + later.sum(axis=0)
