"""Increasing piecewise maps, a row a draw: the quadratic warps of finishing times, and linear tables."""

import math

import numpy as np

from gpusampler.backends.cpu.simd import inlined, kernel
from gpusampler.backends.shifted import WARP_TERMS


@inlined
def _bend(
    warp: np.ndarray, knots: np.ndarray, x: np.ndarray, origin: float, y: np.ndarray, slope: np.ndarray
) -> None:
    """y = offset + slope z + Σ bend (z − knot)₊² / 2 at z = x − origin, and its derivative."""
    for at in range(len(x)):
        y[at], slope[at] = warp[1] + warp[2] * (x[at] - origin), warp[2]
    for index in range(len(knots)):  # outermost, so that the other loop is vectorised
        knot, bend = knots[index], warp[WARP_TERMS + index]
        for at in range(len(x)):
            past = max(x[at] - origin - knot, 0.0)
            y[at] += bend * past * past / 2
            slope[at] += bend * past


@kernel
def warp_rows(warps: np.ndarray, knots: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    y, slopes = np.empty(x.shape), np.empty(x.shape)
    for row in range(len(x)):
        _bend(warps[row], knots, x[row], warps[row, 0], y[row], slopes[row])
    return y, slopes


@kernel
def unwarp_rows(warps: np.ndarray, knots: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, heights, slopes = np.empty(y.shape), np.empty(len(knots)), np.empty(len(knots))
    curvatures = np.empty(len(knots))
    for row in range(len(y)):
        warp = warps[row]
        _bend(warp, knots, knots, 0.0, heights, slopes)
        curvature = 0.0
        for index in range(len(knots)):
            curvatures[index] = curvature = curvature + warp[WARP_TERMS + index]
        for at in range(y.shape[1]):
            piece = -1
            for height in heights:
                piece += height <= y[row, at]
            if piece < 0:
                z = (y[row, at] - warp[1]) / warp[2]
            else:
                rise, slope = y[row, at] - heights[piece], slopes[piece]
                z = knots[piece] + 2 * rise / (slope + math.sqrt(slope**2 + 2 * curvatures[piece] * rise))
            x[row, at] = z + warp[0]
    return x


@kernel
def interpolate_rows(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> np.ndarray:
    """`np.interp` of each row. Neighbouring values are near each other, so each search starts at the last."""
    y, last = np.empty(x.shape), known_x.shape[1] - 1
    for row in range(len(x)):
        xs, ys, left = known_x[row], known_y[row], 0
        for at in range(x.shape[1]):
            value = x[row, at]
            if not xs[0] <= value < xs[last]:
                y[row, at] = ys[last] if value >= xs[last] else ys[0] if value < xs[0] else np.nan
                continue
            while xs[left] > value:
                left -= 1
            while xs[left + 1] <= value:
                left += 1
            y[row, at] = ys[left] + (ys[left + 1] - ys[left]) * (value - xs[left]) / (xs[left + 1] - xs[left])
    return y
