"""The iteration: blocked Gibbs sweeps, the first followed by births and the second by splits and merges.

Each sweep runs: weights | counts, new atoms from the prior, labels | weights and atoms, a move, and then
parameters | labels. Only the labels' sums reach the host, so the state does not grow with the points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpusampler.backends.cpu.counts import log_dirichlet_variates
from gpusampler.backends.labelled import Key, Mixtures
from gpusampler.core.family import Batching
from gpusampler.core.protocols import Arrays, Iteration, Role, Variable
from gpusampler.mcmc.mixture.assignment import Assignment
from gpusampler.mcmc.mixture.birth import birth_and_death
from gpusampler.mcmc.mixture.candidates import Candidates
from gpusampler.mcmc.mixture.chains import Chains, edges_of
from gpusampler.mcmc.mixture.likelihood import Likelihood
from gpusampler.mcmc.mixture.priors import BoundedHierarchy, without_weightless
from gpusampler.mcmc.mixture.split_merge import split_and_merge
from gpusampler.mcmc.weights import (
    HierarchicalDirichletProcess,
    WeightPrior,
    Weights,
)

Move = Callable[[Chains, Assignment, np.random.Generator], tuple[Chains, Arrays]]

MOVES: tuple[Move, ...] = (birth_and_death, split_and_merge)
MOVE_VARIABLES = {
    "births_and_deaths": Variable(Role.STATISTIC, description="one-point clusters made or removed"),
    "splits": Variable(Role.STATISTIC, description="splits accepted"),
    "merges": Variable(Role.STATISTIC, description="merges accepted"),
}
HOST_DOMINATES = 1000  # points, up to which a second batch would only wait for the first
KERNELS_DOMINATE = 20_000  # points, above which a CPU gains more from a second batch than from one launch
_BY_CHAIN = ("log_rest", "alpha", "gamma", "log_likelihood")
_SHARED = "shared_"


def batching(device: str, chains: int | None, rows: int) -> Batching:
    """The host's work on a batch is mostly fixed, so chains share it. Two batches overlap with kernels."""
    chains = chains or 4
    if device == "cpu" and rows <= HOST_DOMINATES:
        return Batching(chains, chains)
    if device == "cpu" and rows > KERNELS_DOMINATE:
        return Batching(chains, 2 if chains < 8 else 4)
    return Batching(chains, 4 * -(-chains // 8))  # half, in whole superchains


@dataclass(frozen=True, kw_only=True)
class MixtureSampler:
    """A `Sampler` for a DP or HDP mixture. Its records are those of `describe`, and counts of moves."""

    likelihood: Likelihood
    candidates: Candidates
    prior: WeightPrior
    describe: Callable[[Chains, np.ndarray], Arrays]  # also given the log weights (clusters, groups)
    start_clusters: int = 1
    sweeps: int = len(MOVES)  # an iteration
    moves: Sequence[Move] = MOVES  # none leaves plain blocked Gibbs
    # Gives an HDP so many atoms, and no moves. The state holds it, so that a run keeps its own posterior.
    bound: int = 0

    @property
    def hierarchical(self) -> bool:
        return isinstance(self.prior, HierarchicalDirichletProcess)

    def start(self, iteration: Iteration) -> Arrays:
        """Clusters of equal weight, around points drawn at random."""
        likelihood, rng, count = self.likelihood, iteration.rng, len(iteration.chains)
        clusters = min(self.start_clusters, len(likelihood.points.values), self.bound or self.start_clusters)
        owners, log_even = np.arange(count).repeat(clusters), -np.log(clusters + 1)
        seeds = likelihood.points.features(likelihood.guess(self.candidates.points(len(owners), rng)))
        shared = {name: np.stack([value] * count) for name, value in likelihood.start().items()}
        chains = Chains(
            owners=owners,
            parameters=likelihood.propose({name: x[owners] for name, x in shared.items()}, seeds, rng),
            statistics=seeds,
            counts=np.zeros((len(owners), likelihood.points.group_count), np.int64),
            log_top=np.full(len(owners), log_even),
            shared=shared,
            log_rest=np.full(count, log_even),
            alpha=np.full(count, float(clusters)),
            gamma=np.full(count, float(clusters)),
            log_likelihood=np.zeros(count),
        )
        key = Key(iteration.seed, 0, iteration.chains.start)
        chains, _ = self._sweep(chains, np.full(chains.counts.shape, log_even), key, rng)
        return self.pack(likelihood.update(chains, rng), rng) | {"bound": np.array(self.bound)}

    def step(self, state: Arrays, iteration: Iteration) -> Arrays:
        chains, rng, bound = self.unpack(state), iteration.rng, int(state.get("bound", 0))
        prior, moves = self.prior, iter(self.moves)
        changes: Arrays = {}
        if bound and isinstance(prior, HierarchicalDirichletProcess):
            prior, moves = BoundedHierarchy(prior, bound), iter(())
        for number in range(iteration.number * self.sweeps, (iteration.number + 1) * self.sweeps):
            key = Key(iteration.seed, number, iteration.chains.start)
            chains, assignment = self._sweep(*self._redraw_weights(chains, prior, rng), key, rng)
            if move := next(moves, None):
                chains, counted = move(chains, assignment, rng)
                changes |= counted
            chains = self.likelihood.update(chains, rng)
        return self.pack(chains, rng) | changes | {"bound": np.array(bound)}

    def record(self, state: Arrays) -> Arrays:
        chains = self.unpack(state)
        log_weights = state["log_weights"].swapaxes(1, 2)[chains.held]
        return self.describe(chains, log_weights) | {name: state[name] for name in MOVE_VARIABLES}

    def pack(self, chains: Chains, rng: np.random.Generator) -> Arrays:
        """The state, padded to the widest chain, with each group's weights: π ~ Dirichlet(αβ + counts)."""
        counts, log_top = chains.padded(chains.counts).swapaxes(1, 2), chains.padded(chains.log_top, -np.inf)
        log_weights = log_top[:, None]
        if self.hierarchical:
            shapes = chains.alpha[:, None] * np.exp(np.column_stack([log_top, chains.log_rest]))
            shapes = shapes[:, None].repeat(counts.shape[1], axis=1)
            shapes[:, :, :-1] += counts
            log_weights = log_dirichlet_variates(shapes, rng)[:, :, :-1]
        return {
            "clusters": chains.clusters,
            "parameters": chains.padded(chains.parameters),
            "counts": counts,
            "log_top": log_top,
            "log_weights": log_weights,
            **{name: getattr(chains, name) for name in _BY_CHAIN},
            **{_SHARED + name: values for name, values in chains.shared.items()},
            **{name: np.zeros(len(chains)) for name in MOVE_VARIABLES},
        }

    def unpack(self, state: Arrays) -> Chains:
        """The chains, with no statistics but their clusters' sizes."""
        held = np.arange(state["log_top"].shape[1]) < state["clusters"][:, None]
        counts = state["counts"].swapaxes(1, 2)[held]
        return Chains(
            owners=np.nonzero(held)[0],
            parameters=state["parameters"][held],
            statistics=counts.sum(axis=1, keepdims=True),
            counts=counts,
            log_top=state["log_top"][held],
            shared={name: state[_SHARED + name] for name in self.likelihood.start()},
            **{name: state[name] for name in _BY_CHAIN},
        )

    def _redraw_weights(
        self, chains: Chains, prior: WeightPrior, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """The chains with every atom that could take a point, and the atoms' log weights by group."""
        log_top = chains.padded(chains.log_top, -np.inf)
        old = Weights(log_top[:, None], log_top, chains.log_rest, chains.alpha, chains.gamma)
        weights, sources = prior.redraw(old, chains.padded(chains.counts).swapaxes(1, 2), rng)
        if self.hierarchical:
            weights = without_weightless(weights, sources < 0, len(self.likelihood.points.values))
        held = weights.held
        owners, source = np.nonzero(held)[0], sources[held]
        parameters, unborn = (
            chains.parameters[edges_of(chains.owners, len(chains))[owners] + source],
            source < 0,
        )
        if unborn.any():
            parameters[unborn] = self.likelihood.prior(
                chains.shared_by(owners[unborn]), int(unborn.sum()), rng
            )
        chains = replace(chains, log_rest=weights.log_rest, alpha=weights.alpha, gamma=weights.gamma)
        wide = replace(chains, owners=owners, parameters=parameters, log_top=weights.log_top[held])
        return wide, weights.log_weights.swapaxes(1, 2)[held]

    def _sweep(
        self, chains: Chains, log_weights: np.ndarray, key: Key, rng: np.random.Generator
    ) -> tuple[Chains, Assignment]:
        mixtures = Mixtures(chains.parameters, log_weights, edges_of(chains.owners, len(chains)))
        swept = self.likelihood.sweep(mixtures, key, rng)
        rows = np.maximum(np.cumsum(swept.statistics[:, 0] > 0) - 1, 0)
        assignment = Assignment(self.likelihood, self.candidates, self.hierarchical, key, rows)
        return replace(chains, **swept._asdict()).occupied(), assignment
