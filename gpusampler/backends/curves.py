"""What the kernels need of the finishing-time curves. `families.finish` defines and explains each."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse


class Tier(Protocol):
    @property
    def nodes(self) -> np.ndarray: ...
    @property
    def entries(self) -> np.ndarray: ...
    @property
    def sd(self) -> np.ndarray: ...


class Tree(Protocol):
    @property
    def tiers(self) -> Sequence[Tier]: ...
    @property
    def parent(self) -> np.ndarray: ...
    @property
    def channels(self) -> np.ndarray: ...
    @property
    def mean(self) -> np.ndarray: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def spread_of(self) -> np.ndarray: ...
    @property
    def spread_prior(self) -> tuple[float, ...]: ...

    def loadings(self, nodes: np.ndarray) -> sparse.csr_array: ...
    def by_coefficient(self, by_spread: np.ndarray) -> np.ndarray: ...
    def by_spread(self, by_coefficient: np.ndarray) -> np.ndarray: ...


class Design(Protocol):
    """curves[cohort] = rows[cohort] @ (its node's loadings @ coefficients + mean) @ channels."""

    rows: np.ndarray
    node: np.ndarray

    @property
    def tree(self) -> Tree: ...

    def curves(self, curve: np.ndarray) -> np.ndarray: ...
    def pull_back(self, gradient: np.ndarray) -> np.ndarray: ...


class Warp(Protocol):
    """The coefficients are (curves[0], exp(-curves[1:]) @ by_slope), or with no knots (curves[0], 0, 1)."""

    knots: np.ndarray
    by_slope: np.ndarray

    def coefficients(self, curves: np.ndarray) -> np.ndarray: ...
    def pull_back(self, curves: np.ndarray, gradient: np.ndarray) -> np.ndarray: ...


class Factor(Protocol):
    """By tier: each node's L⁻¹, and its coupling to its parent's table."""

    inverses: list[np.ndarray]
    couplings: list[np.ndarray]

    def whiten(self, gradient: np.ndarray) -> np.ndarray: ...
    def colour(self, white: np.ndarray) -> np.ndarray: ...


class CurveMass(NamedTuple):
    """In place of a coefficient x with log spread λ, a flight holds u = x · exp(-follows · (λ - typical))."""

    factor: Factor  # of the mass of u
    follows: np.ndarray  # (coefficients,)
    typical: np.ndarray  # (1, spreads)
    spread_sd: np.ndarray  # (1, spreads): the mass of λ, to the power -1/2
