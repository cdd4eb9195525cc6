"""A family of models: all that the commands need to know of one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpusampler.core.protocols import Arrays, Draws, Model
from gpusampler.core.settings import Settings

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset, DataTree

Sources: TypeAlias = "str | PathLike[str] | DataFrame | Sequence[str | PathLike[str] | DataFrame]"

GPU_ROWS = 20_000  # on fewer a CPU takes a few seconds, much of it work that a GPU leaves to its host


@dataclass(frozen=True)
class Prepared:
    """A model's inputs, as stored in the trace: numbers, and labels of races and groups, but no names."""

    inputs: Arrays
    # JSON for the trace: "rows", "used", "skipped" (reason -> count) and "notes" (lines for the user)
    reading: dict[str, Any] = field(default_factory=dict)
    # JSON for the trace, which `fit` adds: the "inputs" with their checksums, and the "columns" chosen
    provenance: dict[str, Any] = field(default_factory=dict)


class Batching(NamedTuple):
    """The default number of chains, and how many of them advance together."""

    chains: int
    chains_per_launch: int


def separate_chains(device: str, chains: int | None, rows: int) -> Batching:
    return Batching(chains or 4, 1)


class Question(NamedTuple):
    """What a forecast is asked for."""

    points: np.ndarray  # indices into `Forecaster.km`, increasing
    levels: np.ndarray  # of the quantiles; broadcast to (runners, points, levels)
    limit_s: np.ndarray  # by runner: a time to beat at the last of `points`, or NaN


class Forecaster(Protocol):
    """The posterior predictive distribution of a fit of splits, on the days that it was fitted to.

    `runners` are as the results reader gives them. `times` are cumulative, at the points of `km`, and NaN
    where unknown. Every runner has at least one.
    """

    scored: str  # what `log_densities` is the density of
    # Whether it knows that one segment predicts the next. Only then does the spread of its errors over one
    # segment say how wide its longer forecasts should be.
    links_segments: bool
    km: np.ndarray  # of the mats, and last of the finish

    def __init__(self, fit: "DataTree", km: np.ndarray | None = None, components: int | None = None) -> None:
        """`km` may add points to the fit's own. About `components` clusters are pooled from the draws."""

    def forecast(
        self, runners: "DataFrame", times: np.ndarray, question: Question
    ) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles of arrival (runners, points, levels), NaN at a point passed, and chances of `limit_s`."""

    def days_pooled(self, race: str, course: str) -> int:
        """How many other races a forecast for this one rests on, or 0 if it has weights of its own."""

    def log_densities(self, runners: "DataFrame", times: np.ndarray) -> np.ndarray:
        """Of runners whose last time is the finish."""

    def fitted_runners(self) -> "DataFrame":
        """The runners of the fit's own `times`."""


class Pointwise(Protocol):
    """A fit's own rows under chosen draws. `rows` are places among those that it used, held out or not."""

    name: str  # of the observed variable
    scored: str  # what `log_likelihoods` is the density of
    observed: np.ndarray  # by row, in the units of that density

    def log_likelihoods(self, rows: np.ndarray) -> np.ndarray:
        """(draws, rows), with the assignments summed out."""

    def replicates(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(draws, rows): what might have been observed instead."""

    def labels(self, rows: np.ndarray) -> "DataFrame":
        """What the model is given of each row, such as its race, sex and age."""


@dataclass(frozen=True, kw_only=True)
class Family:
    """Models that share their inputs, moves and predictions. `families.registry` lists them all."""

    models: tuple[str, ...]
    # Needs no file, so that a trace alone can be resumed.
    build: Callable[[Arrays, Settings], Model]
    # From the built model: each prior that it uses, by the name that sets it, with defaults filled in.
    priors: Callable[[Any], Mapping[str, float]] | None = None
    # Reads the files with the user's choice of columns, and refuses unknown priors and options.
    # A family without it is fitted only from Python.
    prepare: Callable[[Sources, Settings, Mapping[str, str]], Prepared] | None = None
    reads_fixes: bool = False  # its files are GPS traces, and not results
    # For `score`: `log_density` and `skipped` for each row of the files, or with none for each held-out row.
    log_densities: Callable[["DataTree", "Sources | None", Mapping[str, str]], "DataFrame"] | None = None
    # For `compare`: the input that holds each row's data, and then any that say what its columns are.
    observed: tuple[str, ...] = ()
    # For leave-one-out and `to_arviz`: from a fit, and its chosen draws along a dimension "sample".
    pointwise: Callable[["DataTree", "Dataset"], Pointwise] | None = None
    # For `simulate`: a table that `prepare` reads, with new values for these of the fit's rows.
    simulate: Callable[["DataTree", np.ndarray, np.random.Generator], "DataFrame"] | None = None
    forecaster: type[Forecaster] | None = None
    # For the `stable` rule: from the built model, each kind of answer and its error in tolerances, cheapest
    # first. A family without it must converge.
    answer_errors: Callable[[Any, Draws], Iterable[tuple[str, float]]] | None = None
    # From the device, the chains asked for and the rows. Cores play no part, or they would change the draws.
    batching: Callable[[str, int | None, int], Batching] = separate_chains
    # From the model's name: the fewest rows on which a GPU repays its start. `auto` takes the CPU below that.
    gpu_rows: Callable[[str], float] = lambda model: GPU_ROWS
