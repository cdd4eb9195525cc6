"""The groups that a posterior's partitions agree on.

A draw gives a skewed or heavy-tailed group several Gaussians, and an outlier one of its own. So the
partitions are summarised under the variation of information (Wade and Ghahramani, 2018), and parts with no
valley in the density between them are joined.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import scipy

from gpusampler.families.dpcluster.algebra import outer
from gpusampler.families.dpcluster.draws import GaussianMixture

COMPARED = 1500  # points, each with every other
# A valley's depth is the log of the lower peak over the highest pass. Parts are joined if it is too slight to
# see, or if it is moderate and their points often share a cluster. The two near iris species have a depth
# of about 0.4, and share with a chance of 0.06; the parts of skewed groups have no valley, or 0.15 and more.
SHALLOW, MODERATE, OFTEN = 0.1, 0.7, 0.12
CHANCE_PEAK = 11.0  # n points can make a valley (this / n)² deep by chance
SUMMITS, PATH_STEPS = 5, 11  # straight paths are tried between so many of each part's densest points
# A group has at least 3 points, and enough for a covariance unless that is over this share of the points.
FEWEST_POINTS, SMALL_SHARE = 3, 0.05
POINT_DRAWS = 2_000_000  # labelling takes so many points × draws; many points leave few doubts to average
FEWEST_DRAWS, MOST_DRAWS = 4, 48


@dataclass(frozen=True)
class Groups:
    """The clusters of several draws as one mixture, and how each cluster's points divide among groups."""

    pooled: GaussianMixture
    memberships: np.ndarray  # (clusters, groups)

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return self.pooled.expect(values, self.memberships)

    def select(self, groups: np.ndarray) -> "Groups":
        memberships = self.memberships[:, groups] + 1e-300
        return replace(self, memberships=memberships / memberships.sum(axis=1, keepdims=True))

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each group's share, mean and covariance. Its clusters' own covariance counts as one more point."""
        chances, masses = self.probabilities(values).T, self.memberships.T * self.pooled.weights
        sizes = chances.sum(axis=1)
        means = chances @ values / sizes[:, None]
        scatters = np.array([(values.T * own) @ values for own in chances])
        scatters -= outer(sizes[:, None] * means, means)
        typical = np.tensordot(masses / masses.sum(axis=1, keepdims=True), self.pooled.covariances, 1)
        return sizes / len(values), means, (scatters + typical) / (sizes + 1)[:, None, None]


def draws_wanted(points: int) -> int:
    """From how many draws the groups of so many points are found."""
    return min(max(POINT_DRAWS // points, FEWEST_DRAWS), MOST_DRAWS)


def find_groups(draws: list[GaussianMixture], values: np.ndarray) -> tuple[Groups, np.ndarray]:
    """The groups, largest first, and each point's likeliest. Every group is some point's."""
    step = max(1, len(draws) // draws_wanted(len(values)))
    draws = [draw.occupied() for draw in draws[::step]]
    sample = values[np.random.default_rng(0).permutation(len(values))[:COMPARED]]
    pooled, chances = GaussianMixture.pooled(draws), [draw.probabilities(sample) for draw in draws]
    by_cluster = np.hstack(chances)
    together = by_cluster @ by_cluster.T / len(draws)
    parts = _least_variation(together, max(len(draw.means) for draw in draws))
    parts = _joined(parts, together, _passes(parts, sample, pooled))

    sizes = np.bincount(parts)
    fewest = (
        max(FEWEST_POINTS, min(values.shape[1] + 1, SMALL_SHARE * len(values))) * len(sample) / len(values)
    )
    is_member = parts[:, None] == np.flatnonzero(sizes >= min(fewest, sizes.max()))
    memberships = by_cluster.T @ is_member
    # A cluster that holds only strays, or no point of the sample, says nothing of the groups.
    telling = memberships.sum(axis=1) > 1e-3
    groups = Groups(pooled.select(telling), memberships[telling]).select(np.arange(is_member.shape[1]))
    while True:
        labels = groups.probabilities(values).argmax(axis=1)
        sizes = np.bincount(labels, minlength=groups.memberships.shape[1])
        order = np.argsort(-sizes, kind="stable")
        groups = groups.select(order[: np.count_nonzero(sizes)])
        if sizes.all():
            return groups, np.argsort(order)[labels]


def _least_variation(together: np.ndarray, most: int) -> np.ndarray:
    """The cut of the average-linkage tree with the lowest bound on the expected variation of information.

    `together` holds the posterior chance that two points share a cluster.
    """
    np.fill_diagonal(together, 1)
    distances = scipy.spatial.distance.squareform(1 - together, checks=False).clip(0)
    tree = scipy.cluster.hierarchy.linkage(distances, "average")

    def loss(parts: np.ndarray) -> float:
        shared = (together @ np.eye(parts.max() + 1)[parts])[np.arange(len(parts)), parts]
        return (np.log(np.bincount(parts)[parts]) - 2 * np.log(shared)).sum()

    cuts = (scipy.cluster.hierarchy.fcluster(tree, count, "maxclust") - 1 for count in range(1, most + 1))
    return min(cuts, key=loss)


def _passes(parts: np.ndarray, values: np.ndarray, mixture: GaussianMixture) -> np.ndarray:
    """The log density at the highest pass between each two parts, and on the diagonal at their peaks."""
    heights, count = mixture.log_density(values), parts.max() + 1
    by_height, along = np.argsort(-heights), np.linspace(0, 1, PATH_STEPS)[:, None, None, None]
    summits = [by_height[parts[by_height] == part][:SUMMITS] for part in range(count)]
    passes = np.diag([heights[each[0]] for each in summits])
    for first, second in combinations(range(count), 2):
        paths = along * values[summits[first], None] + (1 - along) * values[summits[second]]
        profiles = mixture.log_density(paths.reshape(-1, values.shape[1])).reshape(PATH_STEPS, -1)
        passes[first, second] = passes[second, first] = profiles.min(axis=0).max()
    return passes


def _joined(parts: np.ndarray, together: np.ndarray, passes: np.ndarray) -> np.ndarray:
    """Of the parts that no valley keeps apart, join those that share most, until there are none."""
    members = np.eye(len(passes))[parts]
    sizes, shared = members.sum(axis=0), members.T @ together @ members
    while True:
        counts, peaks = np.maximum(sizes, 1), passes.diagonal()
        chances, depths = shared / np.outer(counts, counts), np.minimum.outer(peaks, peaks) - passes
        by_chance = (CHANCE_PEAK / np.minimum.outer(counts, counts)) ** 2
        shallow = depths < np.maximum(np.where(chances > OFTEN, MODERATE, SHALLOW), by_chance)
        if not (joinable := np.triu(shallow & (np.outer(sizes, sizes) > 0), 1)).any():
            return parts
        kept, gone = np.unravel_index(np.where(joinable, chances, -1).argmax(), chances.shape)
        parts, peak = np.where(parts == gone, kept, parts), max(peaks[kept], peaks[gone])
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0
        shared[kept] = shared[:, kept] = shared[kept] + shared[gone]
        passes[kept] = passes[:, kept] = np.maximum(passes[kept], passes[gone])
        passes[kept, kept] = peak
