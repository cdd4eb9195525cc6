"""The sweep of the Dirichlet likelihood, whose log density is linear in a runner's features:

    log2(weight × density) = coefficients[k] · features + offsets[mats, k] + log_weights[group, k] + constant

Runners are laid out in tiles of similar ones. A box around a tile bounds every cluster's score against the
best one's, so that clusters too unlikely to change a float32 sum are skipped for the whole tile.
"""

from typing import NamedTuple, Protocol

import numpy as np

from gpusampler.backends.labelled import Key, Labelled, Points

BITS = 1 / np.log(2)
TILE = 32
_DEALT = 16
NEGLIGIBLE_BITS = 24
FIXED_POINT_BITS = 32  # features are summed as integers, so that the order does not matter
FIXED_POINT = 2.0**FIXED_POINT_BITS
LOWEST_LOG_PART = -200.0  # of a Dirichlet draw, whose parts must stay above zero


class Tiles(NamedTuple):
    """A tile's runners share their group and their set of mats. Empty places repeat its first runner."""

    features: np.ndarray  # (tiles, dimensions, TILE) float32
    boxes: np.ndarray  # (tiles, 2, dimensions) float32: centre and half-width
    runners: np.ndarray  # (tiles, TILE) int32; -1 in empty places
    mats: np.ndarray  # (tiles,) int32
    groups: np.ndarray  # (tiles,) int32


class Runners(NamedTuple):
    """A missed mat merges the segments around it into one interval."""

    tiles: Tiles
    points: Points  # the values are the logs of the fractions of time in each segment's interval
    mats: np.ndarray  # (runners,) int32: each one's set of mats
    incomplete: np.ndarray  # int32: the runners who missed a mat, in the order of their latent rows
    seen: np.ndarray  # (sets of mats, segments): whether the mat at the segment's end was crossed
    log_centres: np.ndarray  # (sets of mats, segments): what was taken off the values to make the features


class Terms(NamedTuple):
    """The mixtures of a batch. The back end finds the offsets from the shapes."""

    shapes: np.ndarray  # (clusters, dimensions)
    coefficients: np.ndarray  # (clusters, dimensions) float32, in bits
    log_weights: np.ndarray  # (groups, clusters) float32, in bits
    edges: np.ndarray  # (chains + 1,) int32


class Assignment(NamedTuple):
    counts: np.ndarray  # (clusters, groups) int32
    missed: np.ndarray  # (clusters, dimensions) int32: runners who missed each mat, and last who missed any
    sums: np.ndarray  # (clusters, dimensions) int64: features × FIXED_POINT, of runners who missed none
    log_totals: np.ndarray  # (chains,): Σ log2 Σ 2^score


class DirichletKernels(Protocol):
    @property
    def labelled(self) -> Labelled: ...

    def sweep(self, terms: Terms, key: Key) -> Assignment:
        """Draw every label of every chain.

        A runner's uniform is that of (seed, its place in the tiles, number, chain, stream 0).
        """

    def impute(self, shapes: np.ndarray, key: Key) -> np.ndarray:
        """Share out each merged interval as a Dirichlet with the shapes of the runner's cluster.

        Gives each cluster's sums of those runners' log fractions × FIXED_POINT.
        """


def lay_out(features: np.ndarray, mats: np.ndarray, groups: np.ndarray) -> Tiles:
    """Tiles from a k-d tree over the runners of each group and set of mats."""
    cells = mats.astype(np.int64) * (groups.max() + 1) + groups
    order = np.argsort(cells, kind="stable")
    pending = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
    # Cutting on the distance from the centre too keeps odd runners from widening the boxes of ordinary ones.
    axes = np.column_stack([features, 2 * np.linalg.norm(features[:, :-1], axis=1)]).astype(np.float32)
    leaves = []
    while pending:
        members = pending.pop()
        if len(members) <= TILE:
            leaves.append(members)
            continue
        values = axes[members]
        cut = TILE * (-(-len(members) // TILE) // 2)
        ranked = members[np.argpartition(values[:, values.var(axis=0).argmax()], cut)]
        pending += [ranked[:cut], ranked[cut:]]
    # Tiles of odd runners cost most. Dealing them out evens the work of threads that take a range each.
    leaves = [leaf for start in range(_DEALT) for leaf in leaves[start::_DEALT]]

    runners = np.full((len(leaves), TILE), -1, np.int32)
    runners[np.arange(TILE) < np.array([len(leaf) for leaf in leaves])[:, None]] = np.concatenate(leaves)
    filled = features.astype(np.float32)[np.where(runners < 0, runners[:, :1], runners)]
    low, high = filled.min(axis=1), filled.max(axis=1)
    return Tiles(
        np.ascontiguousarray(filled.swapaxes(1, 2)),
        np.stack([(high + low) / 2, (high - low) / 2], axis=1),
        runners,
        mats[runners[:, 0]].astype(np.int32),
        groups[runners[:, 0]].astype(np.int32),
    )
