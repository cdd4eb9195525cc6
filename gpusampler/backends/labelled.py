"""A mixture's points on a back end, with the labels that each chain's latest sweep gave them.

Labels never reach the host, and no checkpoint holds them: a sweep draws them afresh from the clusters alone.
The chains' clusters lie end to end, so chain c has the rows from edges[c] up to edges[c + 1], and a label is
such a row.

Both likelihoods are linear in a point's features, log f(x | θ) = φ(x) · η(θ), and a cluster's statistics are
Σ φ(x). The features are 1, the values, and for a Gaussian the lower triangle of their products.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

SUREST_LOGIT = 22.0  # e⁻²² is the smallest chance that a 32-bit uniform can grant
# Philox streams. The sweep's is 0.
ROUND_STREAM, SIDE_STREAM, IMPUTATION_STREAM = 1, 2, 3


class Key(NamedTuple):
    """Decides a sweep's random numbers, together with each chain's place in the batch and each point's."""

    seed: int
    number: int  # counts the fit's sweeps
    first_chain: int


@dataclass(frozen=True)
class Points:
    """The data. A point with a `latent` row takes its values from the chain's own imputed ones."""

    values: np.ndarray  # (points, dimensions) float32
    groups: np.ndarray  # int32
    latent: np.ndarray  # int32; -1 for a point that is known
    group_count: int
    quadratic: bool  # whether the features include the products

    @property
    def feature_count(self) -> int:
        dimensions = self.values.shape[1]
        return 1 + dimensions + self.quadratic * dimensions * (dimensions + 1) // 2

    def features(self, values: np.ndarray) -> np.ndarray:
        """φ of any values, in float64."""
        linear = np.column_stack([np.ones(len(values)), values])
        if not self.quadratic:
            return linear
        products = linear[:, 1:, None] * linear[:, None, 1:]
        return np.hstack([linear, products[:, np.tri(values.shape[1], dtype=bool)]])


class Mixtures(NamedTuple):
    """What a sweep draws the labels from."""

    parameters: np.ndarray  # (clusters, P), in the likelihood's own layout
    log_weights: np.ndarray  # (clusters, groups); possibly far below what exp can represent
    edges: np.ndarray  # (chains + 1,) int32


class Swept(NamedTuple):
    parameters: np.ndarray  # as given, unless the sweep redrew some
    counts: np.ndarray  # (clusters, groups)
    statistics: np.ndarray  # (clusters, features)
    log_likelihood: np.ndarray  # (chains,): Σ log Σ weight × density


class Blocks(NamedTuple):
    """Disjoint sets of points, each of one cluster or two, to be dealt between two anchors."""

    of_cluster: np.ndarray  # (clusters,) int32: the block, or -1
    sides: np.ndarray  # (clusters,) int32: the anchor, 0 or 1, that its points must go to; -1 to draw one
    anchors: np.ndarray  # (blocks, 2) int32: points, which are not dealt
    sizes: np.ndarray  # (blocks,) float32: the points to deal
    chains: np.ndarray  # (blocks,) int32


class Round(NamedTuple):
    """A point's turn is uniform from 0 to its block's size. A round deals those from `first` up to `stop`.

    The log odds that a point goes to the second anchor are slopes · φ(x) + offsets[group].
    """

    slopes: np.ndarray  # (blocks, features)
    offsets: np.ndarray  # (blocks, groups)
    first: float
    stop: float


class Dealt(NamedTuple):
    """What a round adds. Rows 2b and 2b + 1 are the halves of block b."""

    counts: np.ndarray  # (halves, groups)
    statistics: np.ndarray  # (halves, features)
    log_chances: np.ndarray  # (blocks,), of dealing as it did


class Labelled(Protocol):
    """Neither method changes a label."""

    def look_up(self, chains: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the values of some points, each in one chain of the batch."""

    def deal(self, blocks: Blocks, turns: Round, key: Key) -> Dealt:
        """One round of sequential allocation."""
