"""The sweep of the full-covariance Gaussian likelihood.

A cluster is one row: its mean, then the lower triangle, row by row, of the root U of its precision UᵀU.
"""

import math
from functools import cache
from typing import Protocol

import numpy as np

from gpusampler.backends.labelled import Key, Labelled, Mixtures, Points, Swept

LOG2_E = math.log2(math.e)
FLOOR = -1e30  # stands for log 0 in float32


def gaussian_points(values: np.ndarray, groups: np.ndarray) -> Points:
    known = np.full(len(values), -1, np.int32)
    return Points(
        values.astype(np.float32, order="C"), groups.astype(np.int32), known, int(groups.max()) + 1, True
    )


@cache
def diagonal_columns(dimensions: int) -> np.ndarray:
    """Where a cluster's row holds the diagonal of U."""
    return dimensions + np.arange(1, dimensions + 1).cumsum() - 1


def log_normalisers(parameters: np.ndarray, dimensions: int) -> np.ndarray:
    log_roots = np.log(parameters[:, diagonal_columns(dimensions)]).sum(axis=1)
    return log_roots - dimensions / 2 * math.log(2 * math.pi)


def kernel_terms(mixtures: Mixtures, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and offsets such that log2(weight × density) = offset[group, cluster] - ‖U(x - mean)‖²."""
    rows = mixtures.parameters.astype(np.float32, order="C")
    rows[:, dimensions:] *= math.sqrt(LOG2_E / 2)
    offsets = LOG2_E * (mixtures.log_weights.T + log_normalisers(mixtures.parameters, dimensions))
    return rows, np.maximum(offsets, FLOOR).astype(np.float32, order="C")


class MultivariateKernels(Protocol):
    @property
    def labelled(self) -> Labelled: ...

    def sweep(self, mixtures: Mixtures, key: Key) -> Swept:
        """Draw every label of every chain, with the uniform of (seed, point, number, chain, stream 0)."""
