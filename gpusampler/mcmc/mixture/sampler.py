"""The iteration: births and deaths, splits and merges, retilings, then blocked Gibbs sweeps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpusampler.backends.cpu.counts import count_labels
from gpusampler.backends.sweeps import SweepInput, SweepOutput
from gpusampler.core.protocols import Arrays, Iteration, Role, Variable, stack_padded
from gpusampler.mcmc.mixture.birth import birth_and_death
from gpusampler.mcmc.mixture.chain import Chain, pack, unpack
from gpusampler.mcmc.mixture.likelihood import Likelihood
from gpusampler.mcmc.mixture.retiling import Retiling
from gpusampler.mcmc.mixture.split_merge import split_and_merge
from gpusampler.mcmc.weights import HierarchicalDirichletProcess, WeightPrior, Weights

FREE_ABOVE = 0.2  # a cluster expected to get fewer tables than this sits a sweep out
LOWEST_LOG_WEIGHT = -1e30  # fits float32

MOVE_VARIABLES = {
    "births_and_deaths": Variable(Role.STATISTIC, description="one-point clusters made or removed"),
    "splits": Variable(Role.STATISTIC, description="splits accepted"),
    "merges": Variable(Role.STATISTIC, description="merges accepted"),
}
RETILING_VARIABLES = {"retilings": Variable(Role.STATISTIC, description="neighbourhoods of clusters redrawn")}
_COUNTED = (*MOVE_VARIABLES, *RETILING_VARIABLES)


@dataclass(frozen=True)
class MixtureSampler:
    """A `Sampler` for a DP or HDP mixture. Its records are those of `describe`, and counts of moves."""

    likelihood: Likelihood
    groups: np.ndarray  # of each point, from 0; all 0 under a DP
    prior: WeightPrior
    describe: Callable[[Chain], Arrays]
    start_clusters: int = 1
    sweeps: int = 1  # an iteration
    moves: bool = True  # False leaves plain blocked Gibbs
    group_count: int = 1  # at least; groups may be empty
    retiling: Retiling | None = None

    @property
    def hierarchical(self) -> bool:
        return isinstance(self.prior, HierarchicalDirichletProcess)

    def start(self, iteration: Iteration) -> Arrays:
        """Clusters around points drawn at random."""
        points, rng = len(self.groups), iteration.rng
        clusters = min(self.start_clusters, points)
        shape = (max(self.group_count, self.groups.max() + 1), clusters)
        log_even = np.full(shape, -np.log(clusters + 1))
        chains = []
        for _ in iteration.chains:
            shared, seeds = self.likelihood.start(rng), rng.choice(points, clusters, replace=False)
            statistics = self.likelihood.statistics(shared, seeds, np.arange(clusters), clusters)
            chain = Chain(
                shared=shared,
                labels=np.zeros(points, np.int32),
                parameters=self.likelihood.propose(shared, statistics, rng),
                statistics=statistics,
                counts=np.zeros(shape, np.int64),
                log_top=log_even[0],
                log_rest=log_even[0, 0],
                log_weights=log_even,
                alpha=float(clusters),
                gamma=float(clusters),
                log_likelihood=0.0,
                interest=np.full(points, 1 / points, np.float32),
                usual_clusters=clusters,
            )
            chains.append(chain)
        chains = self._sweep([(chain, clusters) for chain in chains], iteration, 0)
        return pack(chains) | {name: np.zeros(len(chains)) for name in _COUNTED}

    def step(self, state: Arrays, iteration: Iteration) -> Arrays:
        chains = unpack(state)
        changes = np.zeros((len(chains), len(_COUNTED)))
        for index, chain in enumerate(chains if self.moves else ()):
            if iteration.tuning:
                chain = self._tune(chain, iteration.number)
            context = self.likelihood, self.groups, self.hierarchical, iteration.rng
            chain, births = birth_and_death(chain, *context)
            chain, splits, merges = split_and_merge(chain, *context)
            retilings = 0
            if self.retiling:
                chain, retilings = self.retiling(chain, self.likelihood, self.groups, iteration.rng)
            chains[index], changes[index] = chain, (births, splits, merges, retilings)
        for number in range(iteration.number * self.sweeps, (iteration.number + 1) * self.sweeps):
            chains = self._sweep(
                [self._redraw_weights(chain, iteration.rng) for chain in chains], iteration, number
            )
        return pack(chains) | dict(zip(_COUNTED, changes.T, strict=True))

    def record(self, state: Arrays) -> Arrays:
        described = [self.describe(chain) for chain in unpack(state)]
        values = {name: stack_padded([np.asarray(each[name]) for each in described]) for name in described[0]}
        return values | {name: state[name] for name in _COUNTED}

    def _tune(self, chain: Chain, iteration: int) -> Chain:
        """Give half of the moves' attention to the worst-fitted points, and share half among clusters."""
        points = np.arange(len(self.groups))
        sizes = chain.statistics[:, 0].take(chain.labels)
        fits = self.likelihood.log_density(chain.shared, chain.parameters, points, chain.labels) + np.log(
            sizes
        )
        misfit = np.empty(len(points))
        misfit[np.argsort(fits)] = 1 / (points + 1 + len(points) / 1000)
        now = (misfit / misfit.sum() + 1 / (sizes * chain.clusters)) / 2
        rate = min(0.5, 4 / max(iteration, 1))
        interest = ((1 - rate) * chain.interest + rate * now).astype(np.float32)
        return replace(chain, interest=interest, usual_clusters=chain.clusters)

    def _redraw_weights(self, chain: Chain, rng: np.random.Generator) -> tuple[Chain, int]:
        """New weights, with the clusters that take part in the next sweep first, and their number.

        Those are all clusters above a small weight, occupied or not. The choice ignores the labels, so a
        sweep among them alone is an exact Gibbs step, with no truncation.
        """
        old = (chain.log_weights, chain.log_top, chain.log_rest, chain.alpha, chain.gamma)
        weights, _ = self.prior.redraw(Weights(*(np.array([each]) for each in old)), chain.counts[None], rng)
        alpha, sizes = weights.alpha[0], chain.counts.sum(axis=1)
        tables = (alpha * np.log1p(sizes / alpha)).sum() if self.hierarchical else sizes.sum()
        is_free = weights.log_top[0] > np.log(FREE_ABOVE / max(tables, 1.0))
        free, held = np.flatnonzero(is_free), np.flatnonzero(~is_free[: chain.clusters])
        unborn = free[free >= chain.clusters]
        wide = chain.widened(len(is_free) - chain.clusters)
        if len(unborn):
            wide.parameters[unborn] = self.likelihood.prior(chain.shared, len(unborn), rng)
        wide = replace(
            wide,
            log_weights=np.maximum(weights.log_weights[0], LOWEST_LOG_WEIGHT),
            log_top=weights.log_top[0],
            log_rest=weights.log_rest[0],
            alpha=alpha,
            gamma=weights.gamma[0],
        )
        return wide.select(np.concatenate([free, held])), len(free)

    def _sweep(self, chains: list[tuple[Chain, int]], iteration: Iteration, number: int) -> list[Chain]:
        inputs = [SweepInput(c.shared, c.parameters, c.log_weights, c.labels, free) for c, free in chains]
        outputs = self.likelihood.sweep(inputs, iteration, number)
        return [
            self._refit(chain, out, iteration.rng) for (chain, _), out in zip(chains, outputs, strict=True)
        ]

    def _refit(self, chain: Chain, swept: SweepOutput, rng: np.random.Generator) -> Chain:
        counts = count_labels(self.groups, swept.labels, *chain.counts.shape)
        changed = {name: value for name, value in vars(swept).items() if value is not None}
        chain = replace(chain, counts=counts, **changed).occupied()
        shared, parameters = self.likelihood.update(
            chain.shared, chain.parameters, chain.statistics, chain.labels, rng
        )
        return replace(chain, shared=shared, parameters=parameters)
