"""What goes into an assignment sweep of a mixture with many clusters, and what comes out."""

from dataclasses import dataclass

import numpy as np

from gpusampler.core.protocols import Arrays


@dataclass(frozen=True)
class SweepInput:
    """One chain before a sweep.

    Every point draws a cluster from all of them, in proportion to weight × density. It moves there only if
    both that cluster and its present one are below `free`. This is what makes a finite sweep exact.
    """

    shared: Arrays
    parameters: np.ndarray
    log_weights: np.ndarray  # (groups, clusters); finite, but possibly far below what exp can represent
    labels: np.ndarray  # int32, one a point
    free: int


@dataclass(frozen=True)
class SweepOutput:
    """One chain after a sweep."""

    shared: Arrays  # with whatever the sweep imputed
    labels: np.ndarray
    statistics: np.ndarray  # equal to `statistics` of all points under the new `shared` and `labels`
    log_likelihood: float  # Σ log Σ weight × density
    parameters: np.ndarray | None = None  # if the sweep changed any
