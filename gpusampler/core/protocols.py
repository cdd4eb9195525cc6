"""What the run loop needs from a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Protocol

import numpy as np

Arrays = dict[str, np.ndarray]


class Role(Enum):
    """How a recorded variable bears on convergence."""

    JUDGED = "judged"  # must meet the R-hat and ESS rule
    AGREED = "agreed"  # a predictive log density a point: the chains' means must agree within 0.02
    SHOWN = "shown"  # diagnostics are shown but not waited for
    STORED = "stored"  # labelled clusters and the like, which have no meaningful diagnostics
    STATISTIC = "statistic"  # describes the sampler, and goes to `sample_stats`


@dataclass(frozen=True)
class Variable:
    """One recorded variable. `dims` follow (chain, draw).

    A dimension without coordinates, such as "cluster", may differ in length from draw to draw; the trace
    pads it with NaN. Entries that are the same in every draw, or NaN in every draw, are not judged.

    A bulky STORED variable may be kept only at draws 0, `every`, 2 `every`, ..., in the group `snapshots`.
    A model's snapshots all have the same `every`.
    """

    role: Role
    dims: tuple[str, ...] = ()
    description: str = ""
    dtype: str = "float64"
    every: int = 1

    def rows(self, draws: int) -> int:
        """How many of the first `draws` draws keep this variable."""
        return -(-draws // self.every)


@dataclass(frozen=True)
class Iteration:
    """One iteration of one batch of chains. All of its randomness follows from these fields."""

    seed: int
    chains: range  # the batch's chain numbers within the fit
    number: int  # 0 is the start; warm-up is 1..warmup
    warmup: int

    @property
    def tuning(self) -> bool:
        return self.number <= self.warmup

    @cached_property
    def rng(self) -> np.random.Generator:
        """The host's stream. Kernels key their own by seed, chain, iteration and runner."""
        counter = [0, self.number, self.chains.start, 0]
        return np.random.Generator(np.random.Philox(key=self.seed, counter=counter))


class Sampler(Protocol):
    """A model's moves on one back end.

    The state is a flat dict of numeric arrays, tuning included. It is all that a checkpoint holds, so a
    step depends on its arguments alone. Arrays may change length from step to step, and hold no NaN or +inf.
    One with a value for each chain has the chains on its first axis. `clusters` counts the occupied ones.
    Batches run in threads, each with a sampler of its own.
    """

    def start(self, iteration: Iteration) -> Arrays:
        """Scattered starting points."""

    def step(self, state: Arrays, iteration: Iteration) -> Arrays:
        """The next state. The given one is left unchanged."""

    def record(self, state: Arrays) -> Arrays:
        """A value for each of the model's variables, with the batch's chains on the first axis."""


class Draws(Protocol):
    """A run's draws so far, as the `stable` rule reads them."""

    def read(self, name: str, *, most: int, step: int = 1, apart: bool = False) -> np.ndarray:
        """Every `step`-th row of a variable, shaped (chain, draw, ...), and thinned to about `most`.

        Chains that shared a start come as one, unless they are wanted `apart`.
        """

    def pooled(self) -> Arrays:
        """The snapshots that a mixture's predictions pool, and the `part` of the pool that each is in."""


class Backend(Protocol):
    """Where kernels run. It is pickled for child processes."""

    @property
    def name(self) -> str:
        """Either "cpu" or "cuda"."""

    @property
    def most_processes(self) -> int:
        """How many processes one run may spread over."""


class Model(Protocol):
    """A posterior, built from numeric inputs and settings alone."""

    @property
    def warmup(self) -> int: ...

    @property
    def draw_budget(self) -> float:
        """The most draws a chain that a command spends by default, if that is less than the usual."""

    @property
    def coords(self) -> Mapping[str, np.ndarray]: ...

    @property
    def variables(self) -> Mapping[str, Variable]: ...

    def sampler(self, backend: Backend) -> Sampler: ...


def stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack along a new first axis, padding with NaN where lengths differ."""
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.stack(arrays)
    stacked = np.full((len(arrays), *np.max(list(shapes), axis=0)), np.nan)
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked
