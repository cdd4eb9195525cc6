"""Many split-merge proposals at once, by sequential allocation (Dahl, 2003).

Two anchor points define a block: the members of their clusters. A block of one cluster is offered a split,
and a block of two a merge. Either leaves the block the same set of points, and with the groups' weights
summed out the posterior is a product over clusters, so disjoint blocks are accepted independently. The back
end deals the points, and the host sees only each half's sums.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaln

from gpusampler.backends.cpu.seating import disjoint_pairs
from gpusampler.backends.labelled import Blocks, Dealt, Round
from gpusampler.core.protocols import Arrays
from gpusampler.mcmc.mixture.assignment import Assignment
from gpusampler.mcmc.mixture.chains import Chains
from gpusampler.mcmc.weights import SMALLEST_SHAPE, log_gamma_variates, normalised

PAIRS, MOST_BLOCKS = 48, 32  # a chain; the host's work grows with the blocks
ROUND_GROWTH = 3  # each round costs a trip to the back end, and fewer rounds deal less aptly


@dataclass(frozen=True)
class Anchors:
    """Entries 2b and 2b + 1 are the two of block b."""

    points: np.ndarray
    clusters: np.ndarray
    features: np.ndarray


def split_and_merge(
    chains: Chains, assignment: Assignment, rng: np.random.Generator
) -> tuple[Chains, Arrays]:
    """The chains after a round of proposals, and the numbers of splits and of merges accepted."""
    if not len(assignment.candidates.near_pairs):
        return chains, {}
    likelihood, anchors = assignment.likelihood, _choose_anchors(chains, assignment, rng)
    first, second = anchors.clusters[::2], anchors.clusters[1::2]
    is_split, owners = first == second, chains.owners[first]
    log_top = np.where(is_split, chains.log_top[first], np.logaddexp(*chains.log_top[[first, second]]))
    # Under a DP there is one group, whose allocation is the same for any shape.
    shapes = np.maximum(chains.alpha[owners] * np.exp(log_top), SMALLEST_SHAPE)
    halves = _allocate(chains, assignment, anchors, shapes)

    # Below, the halves come first and then the whole blocks. What exists keeps its values, and the other
    # side of each move is proposed.
    parts = slice(2 * len(first))
    statistics, counts = (np.vstack([each, _pair_sums(each)]) for each in (halves.statistics, halves.counts))
    exists, every_owner = np.append(np.repeat(~is_split, 2), is_split), np.append(owners.repeat(2), owners)
    parameters = chains.parameters[np.append(anchors.clusters, first)]
    parameters[~exists] = likelihood.propose(chains.shared_by(every_owner[~exists]), statistics[~exists], rng)
    tables = _likely_tables(halves.counts, shapes) if assignment.hierarchical else halves.statistics[:, 0]
    drawn_shares = normalised(log_gamma_variates(tables, rng).reshape(-1, 2)).ravel()
    log_shares = np.where(exists[parts], chains.log_top[anchors.clusters] - log_top.repeat(2), drawn_shares)
    log_tops = np.append(log_top.repeat(2) + log_shares, log_top)

    alpha = chains.alpha[every_owner] if assignment.hierarchical else None
    log_factors = likelihood.log_evidence(chains.shared_by(every_owner), statistics, parameters)
    log_factors += _log_occupancy(log_tops, counts, alpha)
    log_odds = (  # of the split against the merge
        np.log(chains.gamma[owners])
        + _pair_sums(log_factors[parts])
        - log_factors[parts.stop :]
        + betaln(tables[::2], tables[1::2])
        - _pair_sums(tables * log_shares)  # the shares' prior 1/(u(1 - u)) over their Beta proposal
        - halves.log_chances
    )
    accepted = np.where(is_split, log_odds, -log_odds) > -rng.standard_exponential(len(first))
    splits, merges = accepted & is_split, accepted & ~is_split
    if not accepted.any():
        return chains, {}

    born = np.append(splits.repeat(2), merges)
    wide, new, gone = chains.widened(every_owner[born]), slice(len(chains.owners), None), accepted.repeat(2)
    wide.statistics[anchors.clusters[gone]], wide.log_top[anchors.clusters[gone]] = 0, -np.inf
    wide.parameters[new], wide.statistics[new] = parameters[born], statistics[born]
    wide.counts[new], wide.log_top[new] = counts[born], log_tops[born]
    changes = {
        "splits": np.bincount(owners, splits, len(chains)),
        "merges": np.bincount(owners, merges, len(chains)),
    }
    return wide.occupied(), changes


def _pair_sums(values: np.ndarray) -> np.ndarray:
    return values[::2] + values[1::2]


def _choose_anchors(chains: Chains, assignment: Assignment, rng: np.random.Generator) -> Anchors:
    """Pairs that touch no earlier pair's block. No accepted move changes which those are."""
    points = assignment.candidates.pairs((len(chains), PAIRS), rng).ravel()
    clusters, features = assignment.look_up(np.arange(len(chains)).repeat(2 * PAIRS), points)
    kept = disjoint_pairs(clusters.reshape(len(chains), PAIRS, 2), len(chains.owners), MOST_BLOCKS).repeat(2)
    return Anchors(points[kept], clusters[kept], features[kept])


def _allocate(chains: Chains, assignment: Assignment, anchors: Anchors, shapes: np.ndarray) -> Dealt:
    """Deal each block's points to its anchors, or for a merge find the chance of dealing them as they are.

    The points come in random rounds of growing size, and both halves are refitted between rounds.
    """
    likelihood, blocks = assignment.likelihood, assignment.by_label(_blocks(chains, anchors))
    counts = np.zeros((len(anchors.points), chains.counts.shape[1]), chains.counts.dtype)
    counts[np.arange(len(counts)), likelihood.points.groups[anchors.points]] = 1
    halves = Dealt(counts, anchors.features.copy(), np.zeros(len(shapes)))
    slopes, offsets = np.zeros((len(shapes), anchors.features.shape[1])), np.zeros(counts[::2].shape)
    first, stop = 0.0, 1.0
    while (is_active := blocks.sizes > first).any():
        active = is_active.repeat(2)
        statistics, shared = halves.statistics[active], chains.shared_by(blocks.chains[is_active].repeat(2))
        natural = likelihood.natural(likelihood.estimate(shared, statistics))
        log_weights = np.log(counts[active] + _shared_out(shapes[is_active], statistics[:, 0])[:, None])
        slopes[is_active], offsets[is_active] = (each[1::2] - each[::2] for each in (natural, log_weights))
        dealt = likelihood.labelled.deal(blocks, Round(slopes, offsets, first, stop), assignment.key)
        for total, added in zip(halves, dealt, strict=True):
            total += added
        first, stop = stop, ROUND_GROWTH * stop + 1
    return halves


def _blocks(chains: Chains, anchors: Anchors) -> Blocks:
    first, second = anchors.clusters[::2], anchors.clusters[1::2]
    of_cluster, sides = np.full((2, len(chains.owners)), -1, np.int32)
    of_cluster[first] = of_cluster[second] = np.arange(len(first))
    is_merge = first != second
    sides[first[is_merge]], sides[second[is_merge]] = 0, 1
    sizes = chains.statistics[first, 0] + is_merge * chains.statistics[second, 0] - 2
    owners = chains.owners[first].astype(np.int32)
    return Blocks(of_cluster, sides, anchors.points.reshape(-1, 2), sizes.astype(np.float32), owners)


def _shared_out(shapes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each block's shape, divided between its halves by their sizes."""
    return np.repeat(shapes / _pair_sums(sizes), 2) * sizes


def _likely_tables(counts: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The Beta parameters that a half's share of the top weight has, nearly, given its counts."""
    shapes = _shared_out(shapes, counts.sum(axis=1))[:, None]
    later = shapes * np.log1p(np.maximum(counts - 1, 0) / (shapes + 0.5))  # from ψ(y) ≈ log(y - 1/2)
    return ((counts > 0) + later).sum(axis=1)


def _log_occupancy(log_top: np.ndarray, counts: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """A cluster's factor in p(labels | top weights): Π Γ(αβ + n)/Γ(αβ) under an HDP, and β^n under a DP."""
    if alpha is None:
        return counts.sum(axis=1) * log_top
    shapes = (alpha * np.exp(log_top))[:, None]
    later = gammaln(shapes + np.maximum(counts, 1)) - gammaln(shapes + 1)
    return np.count_nonzero(counts, axis=1) * (np.log(alpha) + log_top) + later.sum(axis=1)
