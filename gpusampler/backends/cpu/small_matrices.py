"""Linear algebra on stacks of small matrices, for which LAPACK's overhead outweighs the work."""

import numpy as np

from gpusampler.backends.cpu.simd import kernel

SMALLEST_PIVOT = 1e-15  # of a diagonal entry: below it, a pivot is rounding error


@kernel
def moments(statistics: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's count, mean, and scatter matrix about that mean."""
    means = np.empty((len(statistics), dimensions))
    scatters = np.empty((len(statistics), dimensions, dimensions))
    for k, sums in enumerate(statistics):
        entry = 1 + dimensions
        for row in range(dimensions):
            means[k, row] = sums[1 + row] / max(sums[0], 1)
            for column in range(row + 1):
                scatters[k, row, column] = sums[entry] - sums[1 + row] * means[k, column]
                scatters[k, column, row] = scatters[k, row, column]
                entry += 1
    return statistics[:, 0].copy(), means, scatters


@kernel
def _cholesky(matrices: np.ndarray) -> np.ndarray:
    lower = np.zeros_like(matrices)
    for k in range(len(matrices)):
        for row in range(matrices.shape[1]):
            for column in range(row + 1):
                rest = matrices[k, row, column]
                for earlier in range(column):
                    rest -= lower[k, row, earlier] * lower[k, column, earlier]
                if column < row:
                    lower[k, row, column] = rest / lower[k, column, column]
                else:
                    lower[k, row, row] = np.sqrt(max(rest, SMALLEST_PIVOT * matrices[k, row, row]))
    return lower


@kernel
def _invert_lower(lower: np.ndarray) -> np.ndarray:
    inverse = np.zeros_like(lower)
    for k in range(len(lower)):
        for row in range(lower.shape[1]):
            inverse[k, row, row] = 1 / lower[k, row, row]
            for column in range(row):
                total = 0.0
                for between in range(column, row):
                    total += lower[k, row, between] * inverse[k, between, column]
                inverse[k, row, column] = -total * inverse[k, row, row]
    return inverse


def _stacked(matrices: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(matrices, float).reshape(-1, *matrices.shape[-2:])


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Unlike NumPy's, this survives a matrix that rounding has made singular."""
    return _cholesky(_stacked(matrices)).reshape(matrices.shape)


def invert_lower(lower: np.ndarray) -> np.ndarray:
    """NumPy's general inverse is slow on small triangles, and fills their upper halves with noise."""
    return _invert_lower(_stacked(lower)).reshape(lower.shape)


def inverse_root(matrices: np.ndarray) -> np.ndarray:
    """The lower triangular U with UᵀU = M⁻¹."""
    return _invert_lower(_cholesky(_stacked(matrices))).reshape(matrices.shape)
