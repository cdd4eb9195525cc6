"""Gaussians and Wisharts, batched over a leading axis of clusters.

A precision S is held as its lower triangular root U, with S = UᵀU. U⁻¹ is the covariance's Cholesky factor.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.cpu.small_matrices import (
    cholesky,
    inverse_root,
    invert_lower,
)

SMALLEST_CHI_SQUARE = 1e-30  # keeps a precision drawn with barely enough degrees of freedom invertible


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


def outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left[..., :, None] * right[..., None, :]


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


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
