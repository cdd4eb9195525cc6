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
    outer,
    times,
)
from gpusampler.mcmc.mixture.chains import Chains

# The sd of log(β - D + 1) is about 1/√clusters in the plane, and a tenth of that in many dimensions.
GRID_POINTS, GRID_SPACINGS = 16, (0.05, 0.7)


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
        self, chains: Chains, means: np.ndarray, roots: np.ndarray, rng: np.random.Generator
    ) -> Arrays:
        """Each chain's hyperparameters given its occupied clusters."""
        dimensions, clusters, between = self.dimensions, chains.clusters, chains.shared["centre_precision"]
        base = dimensions * np.eye(dimensions)
        average = chains.totals(means) / clusters[:, None]
        centre = self._draw_centre(clusters[:, None, None] * between, average, rng)
        gaps = means - centre[chains.owners]
        root = draw_wishart_roots(dimensions + clusters, base + chains.totals(outer(gaps, gaps)), rng)
        drawn = {"centre": centre, "centre_precision": root.mT @ root}
        if not self.fixed:
            precisions = chains.totals(roots.mT @ roots)
            degrees = self._draw_degrees(chains, chains.totals(log_diagonal(roots)), precisions, rng)
            scatter = base + degrees[:, None, None] * precisions
            root = draw_wishart_roots(dimensions + clusters * degrees, scatter, rng)
            drawn |= {"spread": root.mT @ root, "degrees": degrees}
        return drawn

    def _draw_centre(self, precision: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.centre_choices is None:
            return draw_normal(np.eye(self.dimensions) + precision, times(precision, mean), rng)
        gaps = self.centre_choices - mean[:, None]
        scores = rng.gumbel(size=gaps.shape[:2]) - ((gaps @ precision) * gaps).sum(axis=2) / 2
        return self.centre_choices[scores.argmax(axis=1)].astype(float)

    def _draw_degrees(
        self, chains: Chains, log_roots: np.ndarray, precisions: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """β with W integrated out, since the two are strongly tied. The arguments are sums over clusters."""
        clusters, dimensions = chains.clusters, self.dimensions
        rate = dimensions / 2 if self.beta_rate is None else self.beta_rate
        eigenvalues = np.linalg.eigvalsh(precisions).clip(0)

        def log_posterior(log_excess: np.ndarray) -> np.ndarray:
            beta = dimensions - 1 + np.exp(log_excess)
            pooled = dimensions + clusters * beta
            return (
                beta * (log_roots + clusters * dimensions / 2 * np.log(beta))
                + log_multigamma(pooled, dimensions)
                - clusters * log_multigamma(beta, dimensions)
                - pooled / 2 * np.log(dimensions + beta[..., None] * eigenvalues).sum(axis=-1)
                - self.beta_shape * log_excess
                - rate * np.exp(-log_excess)
            )

        current = np.log(chains.shared["degrees"] - dimensions + 1)
        return dimensions - 1 + np.exp(_grid_step(log_posterior, current, 1 / np.sqrt(clusters), rng))


def _grid_step(
    log_density: Callable[[np.ndarray], np.ndarray],
    current: np.ndarray,
    scale: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A Gibbs draw among evenly spaced values, with the present one at a random place among them.

    Any of the values would have made the same grid as readily, so the step is exact. It takes one call.
    """
    finest, coarsest = GRID_SPACINGS
    spacing = scale * finest * (coarsest / finest) ** rng.random(len(current))
    grid = current + spacing * (
        np.arange(GRID_POINTS)[:, None] - rng.integers(GRID_POINTS, size=len(current))
    )
    chosen = (log_density(grid) + rng.gumbel(size=grid.shape)).argmax(axis=0)
    return grid[chosen, np.arange(len(current))]
