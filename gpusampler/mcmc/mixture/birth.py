"""Births and deaths of one-point clusters, with parameters proposed from the point itself.

A draw from the prior almost never lands near a point in many dimensions, so Neal's Algorithm 8 stalls. Here a
candidate's auxiliary cluster comes from q(θ | x) and is weighted by p(θ) f(x | θ) / q(θ | x). The result is
still a Gibbs step, on a larger space, with the groups' weights summed out.
"""

from dataclasses import replace

import numpy as np

from gpusampler.backends.cpu.simd import kernel
from gpusampler.mcmc.mixture.chain import Chain
from gpusampler.mcmc.mixture.likelihood import Likelihood

CANDIDATES = 96


def birth_and_death(
    chain: Chain, likelihood: Likelihood, groups: np.ndarray, hierarchical: bool, rng: np.random.Generator
) -> tuple[Chain, int]:
    """Let each candidate choose between a cluster of its own and the others. Also counts the changes."""
    points = chain.pick(min(CANDIDATES, len(groups) // 4 + 1), rng)
    sizes = chain.statistics[:, 0]
    # A host has a member that is no candidate, so it stays one whatever the candidates do.
    is_host = sizes > np.bincount(chain.labels[points], minlength=chain.clusters)
    points = points[is_host[chain.labels[points]] | (sizes[chain.labels[points]] == 1)]
    hosts, before = np.flatnonzero(is_host), chain.labels[points]
    if not len(points):
        return chain, 0

    alone = ~is_host[before]
    statistics = likelihood.statistics(chain.shared, points, np.arange(len(points)), len(points))
    parameters = likelihood.propose(chain.shared, statistics, rng)
    parameters[alone] = chain.parameters[before[alone]]
    pairs = np.repeat(points, len(hosts)), np.tile(hosts, len(points))
    log_densities = np.column_stack(
        [
            likelihood.log_density(chain.shared, chain.parameters, *pairs).reshape(len(points), len(hosts)),
            likelihood.log_evidence(chain.shared, statistics, parameters),
        ]
    )

    wide = chain.widened(len(points))
    own = np.where(alone, before, chain.clusters + np.arange(len(points)))
    wide.parameters[own] = parameters
    count_weight = 1 / chain.alpha if hierarchical else 0.0
    after, log_rest = _reseat(
        log_densities, hosts, own, before, groups[points], wide.counts, wide.log_top,
        chain.log_rest, count_weight, chain.gamma, rng,
    )  # fmt: skip
    wide.labels[points] = after
    moved = after != before
    np.subtract.at(wide.statistics, before[moved], statistics[moved])
    np.add.at(wide.statistics, after[moved], statistics[moved])
    return replace(wide, log_rest=log_rest).occupied(), int(np.count_nonzero((after == own) != alone))


@kernel
def _reseat(
    log_densities: np.ndarray,
    hosts: np.ndarray,
    own: np.ndarray,
    before: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
    log_top: np.ndarray,
    log_rest: float,
    count_weight: float,
    gamma: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Draw the candidates' clusters in turn, keeping `counts` and `log_top` up to date."""
    after = np.empty(len(own), np.int32)
    odds = np.empty(len(hosts) + 1)
    for candidate in range(len(own)):
        group, mine = groups[candidate], own[candidate]
        counts[group, before[candidate]] -= 1
        log_rest = np.logaddexp(log_rest, log_top[mine])
        log_top[mine] = -np.inf

        for index in range(len(hosts)):
            seated = counts[group, hosts[index]] * count_weight
            log_weight = log_top[hosts[index]]
            odds[index] = np.log(np.exp(log_weight) + seated) if seated else log_weight
        odds[-1] = log_rest
        peak, total = -np.inf, 0.0
        for index in range(len(odds)):
            odds[index] += log_densities[candidate, index]
            peak = max(peak, odds[index])
        for index in range(len(odds)):
            total += np.exp(max(odds[index] - peak, -100.0))
            odds[index] = total
        target, choice = rng.random() * total, 0
        while choice < len(hosts) and odds[choice] < target:
            choice += 1

        if choice < len(hosts):
            after[candidate] = hosts[choice]
        else:
            drop = rng.standard_exponential() / gamma  # a Beta(1, γ) share of the rest
            after[candidate], log_top[mine] = mine, log_rest + np.log(-np.expm1(-drop))
            log_rest -= drop
        counts[group, after[candidate]] += 1
    return after, log_rest
