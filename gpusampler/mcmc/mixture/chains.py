"""A batch of a mixture's chains, held as their clusters, end to end."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpusampler.core.protocols import Arrays

_BY_CLUSTER = ("owners", "parameters", "statistics", "counts", "log_top")


@dataclass(frozen=True, kw_only=True)
class Chains:
    """A chain's weights sum to less than one: the rest is for clusters that no point has yet."""

    owners: np.ndarray  # (clusters,): each one's chain, in order
    parameters: np.ndarray  # (clusters, P)
    statistics: np.ndarray  # (clusters, features)
    counts: np.ndarray  # (clusters, groups)
    log_top: np.ndarray  # (clusters,): the DP's weights, or those that an HDP's groups vary around
    # The others have the chains on their first axis.
    shared: Arrays  # the likelihood's hyperparameters
    log_rest: np.ndarray  # what `log_top` leaves over
    alpha: np.ndarray
    gamma: np.ndarray  # the concentration of the top weights, which under a DP is alpha
    log_likelihood: np.ndarray  # as of the latest sweep

    def __len__(self) -> int:
        return len(self.alpha)

    @cached_property
    def clusters(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=len(self))

    @cached_property
    def held(self) -> np.ndarray:
        """Where the clusters lie in an array shaped (chains, slots)."""
        return np.arange(self.clusters.max()) < self.clusters[:, None]

    def padded(self, values: np.ndarray, filler: float = 0) -> np.ndarray:
        """Values by cluster, shaped (chains, slots, ...)."""
        return padded(values, self.held, filler)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Values by cluster, summed over each chain's."""
        return np.add.reduceat(values, self.clusters.cumsum() - self.clusters)

    def shared_by(self, owners: np.ndarray) -> Arrays:
        """The hyperparameters, with a row for each of some clusters."""
        return {name: values[owners] for name, values in self.shared.items()}

    def occupied(self) -> "Chains":
        """Without the empty clusters, whose weight joins the rest, and in the order of chains."""
        is_empty, log_rest = self.statistics[:, 0] == 0, self.log_rest.copy()
        np.logaddexp.at(log_rest, self.owners[is_empty], self.log_top[is_empty])
        kept = np.flatnonzero(~is_empty)
        kept = kept[np.argsort(self.owners[kept], kind="stable")]
        return replace(self, log_rest=log_rest, **{name: getattr(self, name)[kept] for name in _BY_CLUSTER})

    def widened(self, owners: np.ndarray) -> "Chains":
        """A copy, free to be written to, with an empty cluster of no weight appended for each of `owners`."""
        old = {name: getattr(self, name) for name in _BY_CLUSTER}
        new = {name: np.zeros((len(owners), *x.shape[1:]), x.dtype) for name, x in old.items()}
        new["owners"][:], new["log_top"][:] = owners, -np.inf
        wider: dict = {name: np.concatenate([old[name], new[name]]) for name in old}
        return replace(self, log_rest=self.log_rest.copy(), **wider)


def padded(values: np.ndarray, held: np.ndarray, filler: float) -> np.ndarray:
    """Rows that lie end to end, put in the slots that each chain holds."""
    slots = np.full((*held.shape, *values.shape[1:]), filler, values.dtype)
    slots[held] = values
    return slots


def edges_of(owners: np.ndarray, chains: int) -> np.ndarray:
    """Where each chain's rows start, and where the last one's end."""
    return np.searchsorted(owners, np.arange(chains + 1)).astype(np.int32)
