"""The sweep of the full-covariance Gaussian likelihood.

A cluster is one row: its mean, then the lower triangle, row by row, of the root U of its precision UᵀU.
Its statistics are the count, the sums, then the lower triangle of the sums of products.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from gpusampler.backends.sweeps import SweepInput, SweepOutput

LOG2_E = math.log2(math.e)
FLOOR = -1e30  # stands for log 0 in float32


@dataclass(frozen=True)
class Points:
    """The data. A point with a `latent` row takes its value from the chain's own imputed values."""

    values: np.ndarray  # (points, dimensions), float32
    latent: np.ndarray  # int32; -1 for a point that is known
    groups: np.ndarray  # int32


@cache
def diagonal_columns(dimensions: int) -> np.ndarray:
    """Where a cluster's row holds the diagonal of U."""
    return dimensions + np.arange(1, dimensions + 1).cumsum() - 1


def log_normalisers(parameters: np.ndarray, dimensions: int) -> np.ndarray:
    log_roots = np.log(parameters[:, diagonal_columns(dimensions)]).sum(axis=1)
    return log_roots - dimensions / 2 * math.log(2 * math.pi)


def kernel_terms(chain: SweepInput, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and offsets such that log2(weight × density) = offset[group, cluster] - ‖U(x - mean)‖²."""
    rows = chain.parameters.astype(np.float32, order="C")
    rows[:, dimensions:] *= math.sqrt(LOG2_E / 2)
    offsets = LOG2_E * (chain.log_weights + log_normalisers(chain.parameters, dimensions))
    return rows, np.maximum(offsets, FLOOR).astype(np.float32, order="C")


class MultivariateKernels(Protocol):
    def sweep(
        self, chains: Sequence[SweepInput], seed: int, number: int, first_chain: int
    ) -> list[SweepOutput]:
        """Reassign each chain's points, with the uniform of (seed, point, number, chain, stream 0)."""
