"""The two priors on mixture weights, with their conditionals, batched over chains.

A chain's atoms fill the first of a common number of slots; the other slots have log weight -inf. Every
redraw keeps the occupied atoms, and breaks new ones off the remaining mass until less than `NEGLIGIBLE`
runners are expected in what is left. So the number of clusters has no cap.
"""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Protocol

import numpy as np
from scipy.special import digamma, gammaln

from gpusampler.backends.cpu.counts import SMALLEST_SHAPE, draw_tables
from gpusampler.backends.cpu.log_variates import draw_tilt, log_gamma_variates, normalised
from gpusampler.backends.cpu.log_variates import log_total as log_total
from gpusampler.core.errors import SamplingError
from gpusampler.core.protocols import Arrays

NEGLIGIBLE = 1e-4
MOST_ATOMS = 100_000


class ConcentrationPrior(Protocol):
    def draw(self, power: np.ndarray, rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw from prior(x) · x^power · exp(-rate · x)."""


@dataclass(frozen=True)
class GammaPrior:
    shape: float
    rate: float

    def draw(self, power: np.ndarray, rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.maximum(rng.standard_gamma(self.shape + power) / (self.rate + rate), SMALLEST_SHAPE)


@dataclass(frozen=True)
class Weights:
    """Mixture weights and concentrations. Under a DP there is one group, and `log_top` equals its weights."""

    log_weights: np.ndarray  # (chains, groups, slots)
    log_top: np.ndarray  # (chains, slots): the weights that the groups vary around
    log_rest: np.ndarray  # (chains,): the part of the top weights that no slot holds
    alpha: np.ndarray  # (chains,): the DP's concentration, or the groups' around the top weights
    gamma: np.ndarray  # (chains,): the concentration of the top weights; alpha under a DP

    @property
    def held(self) -> np.ndarray:
        """Which slots hold an atom."""
        return self.log_top > -np.inf

    def arrays(self) -> Arrays:
        return dict(vars(self))

    @classmethod
    def of(cls, state: Arrays) -> "Weights":
        return cls(*(state[field.name] for field in fields(cls)))


class WeightPrior(Protocol):
    def redraw(
        self, weights: Weights, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Weights, np.ndarray]:
        """Concentrations and weights given the counts, shaped (chains, groups, slots).

        Also returns each new slot's source: the old slot of an occupied atom, or -1. The caller moves its
        atoms' parameters with `carry`, and draws those with no source from their prior. The old
        `log_weights` are not read, nor `log_top` of empty slots, so a collapsed move need not update them.
        """


@dataclass(frozen=True)
class DirichletProcess:
    """π ~ GEM(α)."""

    alpha: ConcentrationPrior

    def redraw(
        self, weights: Weights, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Weights, np.ndarray]:
        sizes = counts.sum(axis=1)
        runners = sizes.sum(axis=1, keepdims=True)
        alpha = draw_concentration(self.alpha, weights.alpha, np.count_nonzero(sizes, axis=1), runners, rng)
        log_top, log_rest, source = _draw_top(sizes, alpha, NEGLIGIBLE / runners[:, 0], rng)
        return Weights(log_top[:, None], log_top, log_rest, alpha, alpha), source


@dataclass(frozen=True)
class HierarchicalDirichletProcess:
    """β ~ GEM(γ), and π_r ~ DP(α, β) for each group; drawn through the table counts of Teh et al. (2006)."""

    alpha: ConcentrationPrior
    gamma: ConcentrationPrior
    _: KW_ONLY
    collapsed_steps: int = 0  # further Metropolis steps on α, which must then have a `GammaPrior`

    def redraw(
        self, weights: Weights, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Weights, np.ndarray]:
        counts = counts.astype(np.int64)
        tables = draw_tables(counts, weights.alpha[:, None] * np.exp(weights.log_top), rng)
        return self.redraw_given_tables(weights, counts, tables, rng)

    def redraw_given_tables(
        self, weights: Weights, counts: np.ndarray, tables: np.ndarray, rng: np.random.Generator
    ) -> tuple[Weights, np.ndarray]:
        """`tables` are (chains, slots), as `draw_tables` gives them."""
        runners, all_tables = counts.sum(axis=2), tables.sum(axis=1)
        alpha = draw_concentration(self.alpha, weights.alpha, all_tables, runners, rng)
        dishes = np.count_nonzero(tables, axis=1)
        gamma = draw_concentration(self.gamma, weights.gamma, dishes, all_tables[:, None], rng)
        # Top mass b is expected to seat b times the expected number of tables.
        seats = alpha * (digamma(alpha[:, None] + runners) - digamma(alpha[:, None])).sum(axis=1)
        log_top, log_rest, source = _draw_top(tables, gamma, NEGLIGIBLE / seats, rng)
        top, counts = np.exp(log_top), carry(counts.swapaxes(1, 2), source).swapaxes(1, 2)
        if self.collapsed_steps:
            alpha = self._alpha_given_counts(alpha, top, counts, rng)
        log_weights = self.group_weights(alpha[:, None, None] * top[:, None] + counts, log_top > -np.inf, rng)
        return Weights(log_weights, log_top, log_rest, alpha, gamma), source

    def _alpha_given_counts(
        self, alpha: np.ndarray, top: np.ndarray, counts: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Under prior(α) · Π_r Γ(α) / Γ(α + n_r) · Π_k Γ(αβ_k + n_rk) / Γ(αβ_k).

        Thousands of tables fix α within 1%, though its posterior may be 20% wide. This sums them out.
        """
        prior, runners = self.alpha, counts.sum(axis=2)
        assert isinstance(prior, GammaPrior)
        chain, group, slot = np.nonzero(counts)
        seated, shares = counts[chain, group, slot], top[chain, slot]
        groups = np.count_nonzero(counts, axis=1)

        def log_density(alpha: np.ndarray) -> np.ndarray:
            """Of log α."""
            of_cells = np.bincount(chain, gammaln(alpha[chain] * shares + seated), len(alpha))
            of_atoms = (groups * gammaln(np.maximum(alpha[:, None] * top, SMALLEST_SHAPE))).sum(axis=1)
            of_groups = (gammaln(alpha[:, None]) - gammaln(alpha[:, None] + runners)).sum(axis=1)
            return of_cells - of_atoms + of_groups + prior.shape * np.log(alpha) - prior.rate * alpha

        # Each free count tells about ½ of log α, and 2.4 standard deviations are the best random-walk step.
        free = groups.sum(axis=1) - np.count_nonzero(runners, axis=1)
        step, current = 2.4 / np.sqrt(1 + free / 2), log_density(alpha)
        for _ in range(self.collapsed_steps):
            proposed = alpha * np.exp(step * rng.standard_normal(len(alpha)))
            reached = log_density(proposed)
            taken = current - reached < rng.standard_exponential(len(alpha))
            alpha, current = np.where(taken, proposed, alpha), np.where(taken, reached, current)
        return alpha

    def group_weights(self, shapes: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Logs of Dirichlet draws over the slots that are `held`."""
        return normalised(np.where(held[:, None], log_gamma_variates(shapes, rng), -np.inf))


def even_weights(chains: int, groups: int, atoms: int, concentration: float = 1.0) -> Weights:
    """A starting point."""
    log_top = np.full((chains, atoms), -np.log(atoms))
    log_weights = np.repeat(log_top[:, None], groups, axis=1)
    alpha = np.full(chains, concentration)
    return Weights(log_weights, log_top, np.full(chains, -np.inf), alpha, alpha)


def carry(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Values shaped (chains, slots, ...) moved to their new slots, with zero where there is no source."""
    carried = values[np.arange(len(source))[:, None], source]
    carried[source < 0] = 0
    return carried


def draw_concentration(
    prior: ConcentrationPrior,
    current: np.ndarray,
    tables: np.ndarray,
    customers: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A concentration given the number of tables in all, and the customers of each group."""
    return prior.draw(tables, draw_tilt(current, customers, rng), rng)


def _draw_top(
    sizes: np.ndarray, concentration: np.ndarray, negligible: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(occupied, rest) ~ Dirichlet(sizes, c), and the rest broken by GEM(c) down to a negligible mass."""
    rows = np.arange(len(sizes))[:, None]
    occupied = np.count_nonzero(sizes, axis=1)[:, None]
    order = np.argsort(sizes == 0, axis=1, kind="stable")[:, : occupied.max()]
    shapes = np.column_stack([sizes[rows, order], concentration])
    log_mass = normalised(np.where(shapes > 0, log_gamma_variates(shapes, rng), -np.inf))

    # Each stick shrinks the log of the rest by an exponential variate of rate c.
    log_rest, floor = log_mass[:, -1:], np.log(negligible)[:, None]
    while (log_rest[:, -1:] > floor).any():
        expected = (concentration[:, None] * (log_rest[:, -1:] - floor)).max()
        if log_rest.shape[1] + expected > MOST_ATOMS:
            raise SamplingError(
                f"the concentration calls for over {MOST_ATOMS:,} clusters: tighten its prior"
            )
        drops = rng.standard_exponential((len(sizes), int(expected + 3 * expected**0.5) + 2))
        log_rest = np.hstack([log_rest, log_rest[:, -1:] - (drops / concentration[:, None]).cumsum(axis=1)])
    sticks = np.count_nonzero(log_rest > floor, axis=1)[:, None]

    slots = np.arange((occupied + sticks).max())
    is_old = slots < occupied
    is_new = ~is_old & (slots < occupied + sticks)
    log_top = np.full(is_old.shape, -np.inf)
    source = np.full(is_old.shape, -1)
    kept, broken = np.arange(order.shape[1]) < occupied, np.arange(log_rest.shape[1] - 1) < sticks
    log_top[is_old], source[is_old] = log_mass[:, :-1][kept], order[kept]
    before, after = log_rest[:, :-1][broken], log_rest[:, 1:][broken]
    log_top[is_new] = before + np.log(-np.expm1(after - before))
    return log_top, log_rest[rows, sticks][:, 0], source
