"""The sweep of the Dirichlet likelihood, whose log density is linear in a runner's features:

    log2(weight × density) = coefficients[k] · features + offsets[mats, k] + log_weights[group, k] + constant

Runners are laid out in tiles of similar ones. A box around a tile bounds every cluster's score against the
best one's, so that clusters too unlikely to change a float32 sum are skipped for the whole tile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from gpusampler.core.protocols import Iteration

TILE = 32
_DEALT = 16
NEGLIGIBLE_BITS = 24
FIXED_POINT_BITS = 32  # features are summed as integers, so that the order does not matter
FIXED_POINT = 2.0**FIXED_POINT_BITS


@dataclass(frozen=True)
class Tiles:
    """A tile's runners share their group and their set of mats. Empty places repeat its first runner."""

    features: np.ndarray  # (tiles, dimensions, TILE) float32
    boxes: np.ndarray  # (tiles, 2, dimensions) float32: centre and half-width
    runners: np.ndarray  # (tiles, TILE) int32; -1 in empty places
    mats: np.ndarray  # (tiles,) int32
    groups: np.ndarray  # (tiles,) int32


class Terms(NamedTuple):
    """One mixture, in bits and in float32."""

    coefficients: np.ndarray  # (clusters, dimensions)
    offsets: np.ndarray  # (sets of mats, clusters)
    log_weights: np.ndarray  # (groups, clusters)


class Assignment(NamedTuple):
    labels: np.ndarray  # (runners,) int32
    sizes: np.ndarray  # (sets of mats, clusters) int32
    sums: np.ndarray  # (clusters, dimensions) int64, of features × FIXED_POINT
    log_total: float  # Σ log2 Σ 2^score


class DirichletKernels(Protocol):
    def sweep(
        self,
        terms: Sequence[Terms],
        labels: Sequence[np.ndarray],
        free: Sequence[int],
        iteration: Iteration,
        number: int,
    ) -> list[Assignment]:
        """Reassign each chain's runners, who move only between clusters below `free`.

        A runner's uniform is that of (iteration.seed, its place in the tiles, number, chain, stream 0).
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
