"""Gaussians and Wisharts, batched over a leading axis of clusters.

A precision S is held as its lower triangular root U, with S = UᵀU. U⁻¹ is the covariance's Cholesky factor.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.cpu.simd import kernel

SMALLEST_CHI_SQUARE = 1e-30  # keeps a precision drawn with barely enough degrees of freedom invertible
SMALLEST_PIVOT = 1e-15  # of a diagonal entry: below it, a pivot is rounding error


@cache
def lower_triangle(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    return np.tril_indices(dimensions)


def pack(means: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The kernels' layout, one row a cluster."""
    return np.concatenate([means, roots[:, *lower_triangle(means.shape[1])]], axis=1)


def unpack(parameters: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    roots = np.zeros((len(parameters), dimensions, dimensions))
    roots[:, *lower_triangle(dimensions)] = parameters[:, dimensions:]
    return parameters[:, :dimensions], roots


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


def outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left[..., :, None] * right[..., None, :]


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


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


def log_diagonal(triangles: np.ndarray) -> np.ndarray:
    """log |U|, which is half of log |UᵀU|."""
    return np.log(np.diagonal(triangles, axis1=-2, axis2=-1)).sum(axis=-1)


def log_multigamma(degrees: np.ndarray | float, dimensions: int) -> np.ndarray:
    """log Γ_D(ν / 2), less its constant."""
    return gammaln((np.asarray(degrees)[..., None] - np.arange(dimensions)) / 2).sum(axis=-1)


def draw_wishart_roots(
    degrees: np.ndarray | float, inverse_scales: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Roots of Wi(ν, M⁻¹), by Bartlett's decomposition. Only `degrees` needs the axis of clusters."""
    dimensions = inverse_scales.shape[-1]
    axes = np.arange(dimensions)
    squares = rng.chisquare(np.asarray(degrees)[..., None] - axes[::-1])
    factors, (rows, columns) = np.zeros((*squares.shape, dimensions)), lower_triangle(dimensions)
    factors[..., rows, columns] = rng.standard_normal((*squares.shape[:-1], len(rows)))
    factors[..., axes, axes] = np.sqrt(np.maximum(squares, SMALLEST_CHI_SQUARE))
    return factors @ inverse_root(inverse_scales)


def draw_normal(precisions: np.ndarray, pulls: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws from N(P⁻¹b, P⁻¹)."""
    roots = inverse_root(precisions)
    return times(roots.mT, times(roots, pulls) + rng.standard_normal(pulls.shape))


@dataclass(frozen=True)
class Whitening:
    """Coordinates z in which the data have mean 0 and covariance I, where x = centre + factor · z.

    The model is the same in any affine coordinates, and these suit float32 best.
    """

    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, resolution: np.ndarray | float = 0.0) -> "Whitening":
        centre = values.mean(axis=0)
        centred = values - centre
        covariance = centred.T @ centred / len(values) + np.eye(len(centre)) * np.square(resolution)
        return cls(centre, cholesky(covariance))

    def whiten(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.centre) @ invert_lower(self.factor).T).astype(np.float32, order="C")

    def restore(self, whitened: np.ndarray) -> np.ndarray:
        return self.centre + whitened @ self.factor.T

    def restore_clusters(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means and precision roots in the data's own units."""
        means, roots = unpack(parameters, len(self.centre))
        return self.restore(means), roots @ invert_lower(self.factor)
