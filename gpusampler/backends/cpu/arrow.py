"""Gaussians whose precision is an arrow: independent blocks that all couple to one shared corner."""

import numpy as np


class ArrowFactor:
    """The inverse of a Cholesky factor L of the precision, at a cost linear in the number of blocks.

    Shapes are corner (chains, E, E), blocks (chains, B, D, D) and coupling (chains, B, D, E), where the
    chains may be one for all. Vectors are (chains, E + B·D), the corner's part first.
    """

    def __init__(self, corner: np.ndarray, blocks: np.ndarray, coupling: np.ndarray) -> None:
        self.blocks = _inverse_factor(blocks)
        chains, count, size, self.shared = coupling.shape
        self.coupling = (self.blocks @ coupling).reshape(chains, count * size, self.shared)
        self.corner = _inverse_factor(corner - self.coupling.mT @ self.coupling)

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """L⁻¹ gradient."""
        own = self._by_block(self.blocks, gradient[:, self.shared :, None])
        shared = self.corner @ (gradient[:, : self.shared, None] - self.coupling.mT @ own)
        return np.concatenate([shared, own], axis=1)[..., 0]

    def colour(self, white: np.ndarray) -> np.ndarray:
        """L⁻ᵀ white, which has the Gaussian's covariance if `white` is standard normal."""
        shared = self.corner.mT @ white[:, : self.shared, None]
        own = self._by_block(self.blocks.mT, white[:, self.shared :, None] - self.coupling @ shared)
        return np.concatenate([shared, own], axis=1)[..., 0]

    @staticmethod
    def _by_block(matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return (matrices @ columns.reshape(len(columns), *matrices.shape[1:3], 1)).reshape(columns.shape)


def _inverse_factor(precision: np.ndarray) -> np.ndarray:
    return precision**-0.5 if precision.shape[-1] <= 1 else np.linalg.inv(np.linalg.cholesky(precision))
