"""Cubic splines from 0 to 1, split into a smooth part and levels of ever narrower wavelets.

All are orthogonal, so the data inform each coefficient by itself. Overlapping bumps with learned spreads
would trade off against each other, and the chains would mix several times more slowly.
"""

from functools import cache

import numpy as np
import scipy

from gpusampler.families.finish.curves import eigenbasis

INTERVALS = (4, 8, 16, 32)  # of the smooth part, and of each level, which adds half as many wavelets
_NODES = np.linspace(0, 1, 513)


def smooth_curves(position: np.ndarray, length: float) -> np.ndarray:
    """(points, functions): a Matérn 3/2 process of unit variance, less its level and its wavelets."""
    distance = np.sqrt(3) * abs(_NODES[:, None] - _NODES) / length
    span = _span(INTERVALS[0])
    centred = span - span.mean(axis=0)
    covariance = centred.T @ ((1 + distance) * np.exp(-distance)) @ centred
    curves = _at(position, span) @ eigenbasis(covariance, 1e-9)
    curves -= curves.mean(axis=0)
    if len(position) > curves.shape[1]:
        return curves
    return eigenbasis(curves @ curves.T, 1e-9)[:, : len(position) - 1]


def wavelets(position: np.ndarray, level: int) -> np.ndarray:
    """(points, wavelets) from left to right, with peaks of about 1. Levels count from 1."""
    finer, coarser, count = _span(INTERVALS[level]), _span(INTERVALS[level - 1]), INTERVALS[level - 1]
    centres = (2 * np.arange(count) + 1) * (len(_NODES) - 1) // (2 * count)
    spikes = finer @ finer[centres].T - coarser @ coarser[centres].T
    left, _, right = np.linalg.svd(spikes, full_matrices=False)  # the nearest orthogonal set
    return _at(position, left @ right * np.sqrt(len(_NODES) / (2 * count)))


@cache
def _span(intervals: int) -> np.ndarray:
    """Orthonormal columns, by a Cholesky factor, which leaves no sign to the LAPACK at hand."""
    knots = np.pad(np.linspace(0, 1, intervals + 1), 3, "edge")
    splines = scipy.interpolate.BSpline.design_matrix(_NODES, knots, 3).toarray()
    return np.linalg.solve(np.linalg.cholesky(splines.T @ splines), splines.T).T


def _at(position: np.ndarray, functions: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(position, _NODES, each) for each in functions.T])
