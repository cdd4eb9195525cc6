"""Two forms of the HDP for mixtures of many clusters. Each is a `WeightPrior`."""

from dataclasses import dataclass, replace

import numpy as np

from gpusampler.backends.cpu.counts import draw_tables, log_dirichlet_variates
from gpusampler.mcmc.weights import NEGLIGIBLE, HierarchicalDirichletProcess, Weights, draw_concentration


class SparseHierarchy(HierarchicalDirichletProcess):
    """The HDP, drawn faster where most of a group's weights are zero to any precision."""

    def group_weights(self, shapes: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return log_dirichlet_variates(shapes, rng)


@dataclass(frozen=True)
class BoundedHierarchy:
    """β ~ Dirichlet(γ/atoms), and π_r ~ Dirichlet(αβ): the weak limit of Ishwaran and Zarepour (2002)."""

    unbounded: HierarchicalDirichletProcess  # holds the priors of α and γ
    atoms: int

    def redraw(
        self, weights: Weights, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Weights, np.ndarray]:
        chains, groups, slots = counts.shape
        every_count, tables = (
            np.zeros((chains, groups, self.atoms), np.int64),
            np.zeros((chains, self.atoms), np.int64),
        )
        every_count[:, :, :slots] = counts
        tables[:, :slots] = draw_tables(
            counts.astype(np.int64), weights.alpha[:, None] * np.exp(weights.log_top), rng
        )
        all_tables = tables.sum(axis=1)
        alpha = draw_concentration(self.unbounded.alpha, weights.alpha, all_tables, counts.sum(axis=2), rng)
        # The tables are customers in their turn, of atoms whose shapes are all γ/atoms.
        top_tables = draw_tables(
            tables[:, None], weights.gamma[:, None] / np.full(self.atoms, self.atoms), rng
        )
        gamma = draw_concentration(
            self.unbounded.gamma, weights.gamma, top_tables.sum(axis=1), all_tables[:, None], rng
        )
        log_top = log_dirichlet_variates((gamma[:, None] / self.atoms + tables)[:, None], rng)[:, 0]
        shapes = alpha[:, None, None] * np.exp(log_top)[:, None] + every_count
        log_weights, log_rest = log_dirichlet_variates(shapes, rng), np.full(chains, -np.inf)
        return Weights(log_weights, log_top, log_rest, alpha, gamma), np.where(
            tables > 0, np.arange(self.atoms), -1
        )


def without_weightless(weights: Weights, is_new: np.ndarray, points: int) -> Weights:
    """Give back to the rest the new atoms in which, all together, a negligible number of points is expected.

    In an HDP they are most of the new ones, since a group's weights are far more uneven than the top ones.
    """
    floor = np.log(NEGLIGIBLE / points / is_new.shape[1])
    weightless = is_new & (weights.log_weights.max(axis=1) < floor)
    given_back = np.exp(weights.log_top, where=weightless, out=np.zeros(weightless.shape)).sum(axis=1)
    with np.errstate(divide="ignore"):
        log_rest = np.logaddexp(weights.log_rest, np.log(given_back))
    return replace(weights, log_top=np.where(weightless, -np.inf, weights.log_top), log_rest=log_rest)
