"""The prior on clusters and its conditionals, in whitened coordinates, after Görür and Rasmussen (2010).

    μ ~ N(λ, R⁻¹)        λ ~ N(0, I)        R ~ Wi(D, I/D)
    S ~ Wi(β, (βW)⁻¹)    W ~ Wi(D, I/D)     1/(β - D + 1) ~ Gamma(shape, rate)

In a chain's state λ is `centre`, R is `centre_precision`, W is `spread` and β is `degrees`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpusampler.core.protocols import Arrays
from gpusampler.families.dpcluster.algebra import (
    draw_normal,
    draw_wishart_roots,
    log_diagonal,
    log_multigamma,
)


@dataclass(frozen=True, kw_only=True)
class Hyperprior:
    dimensions: int
    beta_shape: float = 0.5
    beta_rate: float | None = None  # D/2
    spread: np.ndarray | None = None  # where W starts
    fixed: bool = False  # holds W there, and β at D + 2
    centre_choices: np.ndarray | None = None  # makes λ uniform over these points

    def start(self) -> Arrays:
        identity = np.eye(self.dimensions)
        return {
            "centre": np.zeros(self.dimensions),
            "centre_precision": identity,
            # From a much smaller W, every point of a small table would take a cluster of its own.
            "spread": 0.1 * identity if self.spread is None else self.spread,
            "degrees": np.array(self.dimensions + 2.0),
        }

    def redraw(
        self, shared: Arrays, means: np.ndarray, roots: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """The hyperparameters given the occupied clusters."""
        clusters, dimensions = means.shape
        base = dimensions * np.eye(dimensions)
        centre = self._draw_centre(clusters * shared["centre_precision"], means.mean(axis=0), rng)
        root = draw_wishart_roots(dimensions + clusters, base + (means - centre).T @ (means - centre), rng)
        drawn = {"centre": centre, "centre_precision": root.T @ root}
        if not self.fixed:
            stacked = roots.reshape(-1, dimensions)
            precisions = stacked.T @ stacked
            degrees = self._draw_degrees(float(shared["degrees"]), roots, precisions, rng)
            root = draw_wishart_roots(dimensions + clusters * degrees, base + degrees * precisions, rng)
            drawn |= {"spread": root.T @ root, "degrees": np.array(degrees)}
        return drawn

    def _draw_centre(self, precision: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.centre_choices is None:
            return draw_normal(np.eye(self.dimensions) + precision, precision @ mean, rng)
        gaps = self.centre_choices - mean
        scores = rng.gumbel(size=len(gaps)) - ((gaps @ precision) * gaps).sum(axis=1) / 2
        return self.centre_choices[scores.argmax()].astype(float)

    def _draw_degrees(
        self, current: float, roots: np.ndarray, precisions: np.ndarray, rng: np.random.Generator
    ) -> float:
        """β with W integrated out, since the two are strongly tied. `precisions` is the sum of the S."""
        clusters, dimensions = roots.shape[:2]
        rate = dimensions / 2 if self.beta_rate is None else self.beta_rate
        log_roots, eigenvalues = log_diagonal(roots).sum(), np.linalg.eigvalsh(precisions).clip(0)

        def log_posterior(log_excess: float) -> float:
            beta = dimensions - 1 + np.exp(log_excess)
            pooled = dimensions + clusters * beta
            return (
                beta * (log_roots + clusters * dimensions / 2 * np.log(beta))
                + log_multigamma(pooled, dimensions)
                - clusters * log_multigamma(beta, dimensions)
                - pooled / 2 * np.log(dimensions + beta * eigenvalues).sum()
                - self.beta_shape * log_excess
                - rate * np.exp(-log_excess)
            )

        return dimensions - 1 + np.exp(_slice_step(log_posterior, np.log(current - dimensions + 1), rng))


def _slice_step(log_density: Callable[[float], float], current: float, rng: np.random.Generator) -> float:
    """Neal's (2003) slice sampler, shrinking from a fixed width."""
    width = 4.0
    level = log_density(current) - rng.standard_exponential()
    low = current - width * rng.random()
    high = low + width
    while log_density(candidate := rng.uniform(low, high)) < level:
        low, high = (candidate, high) if candidate < current else (low, candidate)
    return candidate
