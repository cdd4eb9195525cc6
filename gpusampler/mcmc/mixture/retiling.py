"""Melting and refreezing a neighbourhood of clusters, for likelihoods whose clusters all have one size.

Such clusters tile the data, in many ways that are about as good. Going from one tiling to another moves
several clusters at once, which no single split or merge does. So a block of neighbouring clusters is heated
and cooled under a cheap stand-in for the likelihood, and the outcome is accepted on the true one.

A block is the clusters of some key points, which are chosen by position alone. Every cluster keeps a key and
stays within a size limit, so the reverse move would find the same block.
"""

from dataclasses import dataclass

import numpy as np

from gpusampler.backends.cpu.counts import count_labels
from gpusampler.backends.cpu.simd import LANES
from gpusampler.core.protocols import Arrays
from gpusampler.mcmc.mixture.chain import Chain
from gpusampler.mcmc.mixture.likelihood import Likelihood
from gpusampler.mcmc.mixture.tempering import Block, temper

POOL = 1024  # points among which keys are chosen
CLUSTERS_AN_ATTEMPT, MOST_ATTEMPTS = 6, 4
FEW_CLUSTERS = 24  # below this, a block is more and more often the whole mixture
# Each attempt draws these at random, log-uniformly between the two values.
CLUSTERS = (3, 14)  # that the keys are expected to reach
LARGEST = (30, 1500)  # points in a cluster of the block
HOTTEST = (0.65, 1.0)  # the lowest power
PROPOSALS = 6  # splits or merges on each rung of the ladder


@dataclass(frozen=True)
class Retiling:
    """For an HDP, where each cluster is close to a unit normal in the likelihood's `positions`."""

    freedom: int  # the dimensions that positions really vary in
    effort: int = 30_000  # labels drawn for each block

    def __call__(
        self, chain: Chain, likelihood: Likelihood, groups: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chain, int]:
        """The chain after some attempts, and how many were accepted."""
        usual = chain.usual_clusters
        if usual < CLUSTERS_AN_ATTEMPT:  # so few clusters mix well enough without
            return chain, 0
        pool = chain.draw(min(POOL, 4 * len(groups)), rng)
        positions, accepted = likelihood.positions(chain.shared, pool), 0
        for _ in range(min(usual // CLUSTERS_AN_ATTEMPT, MOST_ATTEMPTS)):
            distances = ((positions - positions[rng.integers(len(pool))]) ** 2).sum(axis=1)
            reach = len(pool) * _between(CLUSTERS, rng) / usual * max(FEW_CLUSTERS / usual, 1)
            keys = rng.permutation(pool[np.argsort(distances)[: int(reach) + 2]])
            retiled = self._attempt(chain, likelihood, groups, keys, rng)
            chain, accepted = retiled or chain, accepted + (retiled is not None)
        return chain, accepted

    def _attempt(
        self,
        chain: Chain,
        likelihood: Likelihood,
        groups: np.ndarray,
        keys: np.ndarray,
        rng: np.random.Generator,
    ) -> Chain | None:
        """The block is the keys' clusters, up to the size `largest`. It has the same points afterwards."""
        shared, largest = chain.shared, int(_between(LARGEST, rng))
        keys = keys[chain.statistics[chain.labels[keys], 0] <= largest]
        old = np.unique(chain.labels[keys])
        if not 0 < len(old) <= LANES:
            return None
        lane = np.full(chain.clusters, -1)
        lane[old] = np.arange(len(old))
        points = np.flatnonzero((lane >= 0).take(chain.labels))
        labels, log_top = lane[chain.labels[points]], np.zeros(LANES)
        log_top[: len(old)] = chain.log_top[old]

        positions, own_keys = likelihood.positions(shared, points), np.searchsorted(points, keys)
        present, own_groups = np.unique(groups[points], return_inverse=True)
        block = Block(
            (positions - positions.mean(axis=0)).astype(np.float32),
            own_groups,
            own_keys,
            np.bincount(own_keys, minlength=len(points)).clip(0, 1).astype(np.float32),
            len(present),
            self.freedom,
            largest,
            _reward(likelihood, shared, keys[:8]),
            float(chain.alpha),
            float(chain.gamma),
        )
        powers = np.geomspace(1, _between(HOTTEST, rng), max(self.effort // (2 * len(points) + 100), 2))
        log_ratio = temper(block, labels, log_top, powers, PROPOSALS, rng)

        lanes, labels = np.unique(labels, return_inverse=True)
        statistics = likelihood.statistics(shared, points, labels, len(lanes))
        parameters = likelihood.propose(shared, statistics, rng)
        log_ratio += likelihood.log_evidence(shared, statistics, parameters).sum()
        log_ratio -= likelihood.log_evidence(shared, chain.statistics[old], chain.parameters[old]).sum()
        if not log_ratio > -rng.standard_exponential():
            return None
        wide, new = chain.widened(len(lanes)), slice(chain.clusters, None)
        wide.labels[points] = chain.clusters + labels
        wide.statistics[old], wide.log_top[old] = 0, -np.inf
        wide.statistics[new], wide.parameters[new], wide.log_top[new] = statistics, parameters, log_top[lanes]
        wide.counts[:, new] = count_labels(groups[points], labels, len(wide.counts), len(lanes))
        return wide.occupied()


def _between(ends: tuple[float, float], rng: np.random.Generator) -> float:
    return ends[0] * (ends[1] / ends[0]) ** rng.random()


def _reward(likelihood: Likelihood, shared: Arrays, points: np.ndarray) -> float:
    """The log prior mass of the parameters that suit one point: what a further cluster earns, below zero."""
    alone = np.arange(len(points))
    statistics = likelihood.statistics(shared, points, alone, len(points))
    best = likelihood.estimate(shared, statistics)
    log_masses = likelihood.log_evidence(shared, statistics, best) - likelihood.log_density(
        shared, best, points, alone
    )
    return float(log_masses.mean())
