"""A few weighted values that stand in for a large field, by Gauss quadrature.

Each cell is cut into bins, and a bin's runners give way to the nodes that share their first 2·NODES moments.
A log density is smooth over a bin of about σ, so its sum over the nodes is very nearly that over the runners.
A warp's slope has a corner at each knot, so bins end there too.
"""

import math
from dataclasses import replace

import numpy as np

from gpusampler.backends.shifted import Field

NODES = 4
WIDTH = 2.0  # of a bin, in σ, for 250,000 runners
GOLDEN = 0.618034  # staggers the cells' bins, so that their errors cancel


def bin_width(sigma: float, runners: int) -> float:
    """Narrower for more runners, to hold the total error, and in coarse steps, so that it seldom changes."""
    width = WIDTH * sigma * (250_000 / runners) ** (1 / (2 * NODES))
    return 1.5 ** round(math.log(width, 1.5))


def sketch(field: Field, width: float, shifts: np.ndarray) -> Field:
    """The field with at most NODES values in each bin of `width`. `shifts` estimate those of its warps."""
    sizes = np.diff(field.cell_start)
    place = field.values / np.float32(width) + np.repeat(np.arange(len(sizes)) * GOLDEN % 1, sizes)
    opens = np.diff(np.floor(place), prepend=np.nan) != 0
    opens[field.cell_start[:-1]] = True
    if len(field.knots):
        piece = np.searchsorted(field.knots, field.values - np.repeat(shifts[field.cell_warp], sizes))
        opens[1:] |= np.diff(piece) != 0
    starts = np.flatnonzero(opens)
    nodes, weights = gauss_rules(field.values, starts)
    kept = weights > 1e-6  # a bin with few distinct values needs no more nodes than that
    first_node = np.append(0, kept.sum(axis=1).cumsum())
    return replace(
        field,
        values=nodes[kept].astype(np.float32),
        weights=weights[kept].astype(np.float32),
        cell_start=first_node[np.searchsorted(starts, field.cell_start)],
    )


def gauss_rules(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights, (bins, NODES), by Lanczos steps on all bins at once (Golub and Welsch, 1969)."""
    counts = np.diff(starts, append=len(values))
    jacobi = np.zeros((len(starts), NODES + 1, NODES))
    vector, carried = np.repeat(counts**-0.5, counts), 0.0
    for step in range(NODES):
        following = values * vector - carried
        jacobi[:, step, step] = np.add.reduceat(following * vector, starts)
        following -= np.repeat(jacobi[:, step, step], counts) * vector
        norm = np.sqrt(np.add.reduceat(following**2, starts))
        jacobi[:, step + 1, step] = norm = np.where(norm > 1e-7, norm, 0)
        carried = np.repeat(norm, counts) * vector
        vector = following / np.repeat(np.where(norm > 0, norm, np.inf), counts)
    nodes, vectors = np.linalg.eigh(jacobi[:, :NODES])
    return nodes, counts[:, None] * vectors[:, 0] ** 2
