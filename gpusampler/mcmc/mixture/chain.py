"""One chain of a mixture, held as its occupied clusters."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from gpusampler.backends.cpu.counts import locate_levels, relabel
from gpusampler.core.protocols import Arrays

_CLUSTER_AXIS = {"parameters": 0, "statistics": 0, "log_top": 0, "counts": 1, "log_weights": 1}
_SHARED = "shared_"


@dataclass(frozen=True, kw_only=True)
class Chain:
    """The weights of the clusters sum to less than one: the rest is for clusters that no point has yet."""

    shared: Arrays
    labels: np.ndarray  # (points,)
    parameters: np.ndarray  # (clusters, P)
    statistics: np.ndarray  # (clusters, F)
    counts: np.ndarray  # (groups, clusters)
    log_top: np.ndarray  # (clusters,): the DP's weights, or those that an HDP's groups vary around
    log_rest: float  # what `log_top` leaves over
    log_weights: np.ndarray  # (groups, clusters), as of the last sweep; the collapsed moves ignore them
    alpha: float
    gamma: float  # the concentration of the top weights, which under a DP is alpha
    log_likelihood: float
    interest: np.ndarray  # (points,): how often each point is picked for a move; fixed after warm-up
    usual_clusters: int = 1  # sizes the retilings; fixed likewise

    @property
    def clusters(self) -> int:
        return len(self.log_top)

    def select(self, clusters: np.ndarray) -> "Chain":
        """These clusters in this order. The others must be empty, and their mass joins the rest."""
        place = np.full(self.clusters, -1, np.int32)
        place[clusters] = np.arange(len(clusters))
        log_rest = np.logaddexp.reduce(self.log_top[place < 0], initial=self.log_rest)
        chosen = {name: getattr(self, name).take(clusters, axis) for name, axis in _CLUSTER_AXIS.items()}
        return replace(self, labels=relabel(self.labels, place), log_rest=log_rest, **chosen)

    def occupied(self) -> "Chain":
        return self.select(np.flatnonzero(self.statistics[:, 0]))

    def widened(self, extra: int) -> "Chain":
        """A copy, free to be written to, with empty clusters of no weight added."""
        wider: dict[str, Any] = {
            name: _pad(getattr(self, name), axis, extra) for name, axis in _CLUSTER_AXIS.items()
        }
        wider["log_top"][self.clusters :] = -np.inf
        return replace(self, labels=self.labels.copy(), **wider)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points with repeats, in order, chosen by nothing that a move changes."""
        return locate_levels(self.interest, np.sort(rng.random(count)))

    def pick(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct points in random order."""
        return rng.permutation(np.unique(self.draw(count, rng)))


def pack(chains: list[Chain]) -> Arrays:
    """The state of a batch, padded to its widest chain."""
    width = max(chain.clusters for chain in chains)
    state = {"clusters": np.array([chain.clusters for chain in chains])}
    for field in fields(Chain)[1:]:
        values = [getattr(chain, field.name) for chain in chains]
        if (axis := _CLUSTER_AXIS.get(field.name)) is not None:
            values = [_pad(value, axis, width - value.shape[axis]) for value in values]
        state[field.name] = np.stack(values)
    return state | {_SHARED + name: np.stack([c.shared[name] for c in chains]) for name in chains[0].shared}


def unpack(state: Arrays) -> list[Chain]:
    chains = []
    for index, clusters in enumerate(state["clusters"]):
        values = {field.name: state[field.name][index] for field in fields(Chain)[1:]}
        values |= {name: values[name].take(np.arange(clusters), axis) for name, axis in _CLUSTER_AXIS.items()}
        shared = {
            name.removeprefix(_SHARED): state[name][index] for name in state if name.startswith(_SHARED)
        }
        chains.append(Chain(shared=shared, **values))
    return chains


def _pad(values: np.ndarray, axis: int, extra: int) -> np.ndarray:
    shape = (*values.shape[:axis], extra, *values.shape[axis + 1 :])
    return np.concatenate([values, np.zeros(shape, values.dtype)], axis)
