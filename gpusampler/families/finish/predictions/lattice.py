"""Work under every draw is done on a lattice of times, and runners are interpolated between its nodes.

The lattice is the same for every file, so a runner's result does not depend on who else is graded.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusampler.families.finish.predictions.posterior import Kinds
from gpusampler.families.finish.time_scale import TYPICAL_HOURS, TimeScale

STEP = 0.02  # in log seconds
_CELLS = 1 << 24
_BLOCK_VALUES = 512  # a draw, so that a block stays in the cache
_BLOCK_KINDS = 32


class Finishes(NamedTuple):
    """A race's distinct pairs of kind and time. A large field has far fewer of them than it has runners."""

    kind: np.ndarray
    seconds: np.ndarray
    counts: np.ndarray
    of_runner: np.ndarray

    @classmethod
    def of(cls, kind: np.ndarray, seconds: np.ndarray) -> "Finishes":
        """Times are read to the millisecond."""
        kinds = int(kind.max()) + 1
        index, keys = pd.factorize(np.rint(1000 * seconds).astype(np.int64) * kinds + kind)
        return cls(keys % kinds, keys // kinds / 1000, np.bincount(index), index.astype(np.int32))


class Lattice:
    """The nodes on either side of each runner, kind by kind."""

    def __init__(
        self,
        kinds: Kinds,
        kind: np.ndarray,
        seconds: np.ndarray,
        parts: int = 1,
        scale: TimeScale | None = None,
    ) -> None:
        """Nodes are even in log time, or on `scale`, as an outcome needs, which may be negative."""
        step = STEP / parts
        logs = np.log(np.maximum(seconds, 1)) if scale is None else scale.values(seconds) / TYPICAL_HOURS
        cell = np.floor(logs / step).astype(int) + _CELLS // 2
        index, occupied = pd.factorize(kind * np.int64(_CELLS) + cell, sort=True)
        nodes = np.union1d(occupied, occupied + 1)
        node_logs = step * (nodes % _CELLS - _CELLS // 2)
        self.kinds, self.kind = kinds, nodes // _CELLS
        self._left = np.searchsorted(nodes, occupied)[index]
        if scale is None:
            self.seconds = np.exp(node_logs)
            self._part = (seconds / self.seconds[self._left] - 1) / np.expm1(step)
        else:
            self.seconds, self._part = scale.seconds(TYPICAL_HOURS * node_logs), logs / step % 1

    def at_runners(self, values: np.ndarray) -> np.ndarray:
        found = np.diff(values).take(self._left)
        found *= self._part
        found += values.take(self._left)
        return found

    def at_some(self, draws: np.ndarray, runners: np.ndarray) -> np.ndarray:
        """`at_runners` of a few, under every draw."""
        left = self._left[runners]
        return draws[:, left] + self._part[runners] * (draws[:, left + 1] - draws[:, left])

    def apply(self, function: Callable[[Kinds, np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        """(draws, nodes), from a function like `Standing.scores` and its argument at each node."""
        return apply_by_kind(function, self.kinds, self.kind, values)


def apply_by_kind(
    function: Callable[[Kinds, np.ndarray], np.ndarray], kinds: Kinds, kind: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Pad ragged `values`, sorted by `kind` along their last axis, into small blocks of (kinds, values)."""
    counts = np.bincount(kind)
    starts, order = counts.cumsum() - counts, np.argsort(-counts)[: np.count_nonzero(counts)]
    result = None
    while len(order):
        width = counts[order[0]]
        block, order = np.split(order, [np.clip(_BLOCK_VALUES // width, 1, _BLOCK_KINDS)])
        index = starts[block, None] + np.minimum(np.arange(width), counts[block, None] - 1)
        found = function(kinds.take(block), values[..., index])
        if result is None:
            result = np.empty((*found.shape[:-2], len(kind)))
        result[..., index] = found
    assert result is not None
    return result


def spanning(low: float, high: float, parts: int = 1) -> np.ndarray:
    """The lattice's times from just under `low` to just over `high`, with each step cut into `parts`."""
    step = STEP / parts
    return np.exp(step * np.arange(np.floor(np.log(low) / step) - 1, np.ceil(np.log(high) / step) + 2))
