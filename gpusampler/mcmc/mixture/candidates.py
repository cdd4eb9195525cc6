"""The points and pairs that births, splits and merges start from.

The choice is fixed before sampling and ignores the chains' state, so it enters no acceptance ratio.
"""

from dataclasses import dataclass

import numpy as np
import scipy

LANDMARKS = 64  # random points, the distance from which shows how isolated a point is
# Most clusters hold a few isolated points. This power of a uniform rank gives the most isolated 1% of the
# points a fifth of the picks, and leaves every point at least a third of an even share.
RANK_POWER = 3
POOL, POOLS = 256, 32  # a pool holds about a point a cluster on a large field, so its neighbours may merge
NEIGHBOURS = 8
ANYWHERE = 0.05  # the share of pairs that ignore distance
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Candidates:
    by_isolation: np.ndarray  # every point, the most isolated first
    near_pairs: np.ndarray  # (pairs, 2) of distinct points

    @classmethod
    def of(cls, positions: np.ndarray) -> "Candidates":
        """`positions` are coordinates in which near points are likely to share a cluster."""
        rng = np.random.default_rng(0)
        landmarks = rng.permutation(len(positions))[:LANDMARKS]
        isolation = np.empty(len(positions))
        for first in range(0, len(positions), _ROWS_AT_ONCE):
            distances = scipy.spatial.distance.cdist(
                positions[first : first + _ROWS_AT_ONCE], positions[landmarks], "sqeuclidean"
            )
            isolation[first : first + _ROWS_AT_ONCE] = distances.min(
                axis=1, where=distances > 0, initial=np.inf
            )
        points = cls(np.argsort(-isolation, kind="stable").astype(np.int32), np.empty((0, 2), np.int32))
        pools = (np.unique(points.points(POOL, rng)) for _ in range(POOLS))
        pairs = [_near_pairs(pool, positions[pool], rng) for pool in pools if len(pool) > 1]
        return cls(points.by_isolation, np.vstack([points.near_pairs, *pairs]))

    def points(self, shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """With repeats."""
        return self.by_isolation[(len(self.by_isolation) * rng.random(shape) ** RANK_POWER).astype(int)]

    def pairs(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return self.near_pairs[rng.integers(len(self.near_pairs), size=shape)]


def _near_pairs(pool: np.ndarray, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each point with one of its neighbours, the nearer the likelier, and a few with any other point."""
    reach = min(NEIGHBOURS, len(pool) - 1)
    neighbours = scipy.spatial.KDTree(positions).query(positions, reach + 1)[1]
    rank = ((reach + 1) ** rng.random(len(pool))).astype(int)
    anywhere = rng.random(len(pool)) < ANYWHERE
    partner = np.where(anywhere, rng.permutation(len(pool)), neighbours[np.arange(len(pool)), rank])
    pairs = np.column_stack([pool, pool[partner]])
    return pairs[pairs[:, 0] != pairs[:, 1]]
