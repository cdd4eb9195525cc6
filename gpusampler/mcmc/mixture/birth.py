"""Births and deaths of one-point clusters, with parameters proposed from the point itself.

A draw from the prior almost never lands near a point in many dimensions, so Neal's Algorithm 8 stalls. Here a
candidate's auxiliary cluster comes from q(θ | x) and is weighted by p(θ) f(x | θ) / q(θ | x). The result is
still a Gibbs step, on a larger space, with the groups' weights summed out.
"""

import numpy as np

from gpusampler.backends.cpu.seating import Guests, Seats, reseat
from gpusampler.core.protocols import Arrays
from gpusampler.mcmc.mixture.assignment import Assignment
from gpusampler.mcmc.mixture.chains import Chains, edges_of

CANDIDATES = 64  # a chain; on a large field they cost the host about as much as one update of the clusters


def birth_and_death(
    chains: Chains, assignment: Assignment, rng: np.random.Generator
) -> tuple[Chains, Arrays]:
    """Let each candidate choose between a cluster of its own and the others. Also counts the changes."""
    likelihood, sizes = assignment.likelihood, chains.statistics[:, 0]
    count = len(likelihood.points.values)
    picked = assignment.candidates.points((len(chains), min(CANDIDATES, count // 4 + 1)), rng)
    owners, points = np.divmod(np.unique(picked + count * np.arange(len(chains))[:, None]), count)
    before, features = assignment.look_up(owners, points)
    # A host has a member that is no candidate, so it stays one whatever the candidates do.
    is_host = sizes > np.bincount(before, minlength=len(sizes))
    may_move = is_host[before] | (sizes[before] == 1)
    owners, points, before, features = (each[may_move] for each in (owners, points, before, features))

    alone, shared, hosts = ~is_host[before], chains.shared_by(owners), np.flatnonzero(is_host)
    parameters = likelihood.propose(shared, features, rng)
    parameters[alone] = chains.parameters[before[alone]]
    wide, after = chains.widened(owners), before.copy()
    own = np.where(alone, before, len(sizes) + np.arange(len(points)))
    wide.parameters[own] = parameters
    log_evidence = likelihood.log_evidence(shared, features, parameters)
    seats = Seats(
        natural=np.ascontiguousarray(likelihood.natural(chains.parameters[hosts]).T),
        hosts=hosts,
        host_edges=edges_of(chains.owners[hosts], len(chains)),
        counts=wide.counts,
        log_top=wide.log_top,
        log_rest=wide.log_rest,
        count_weights=assignment.hierarchical / chains.alpha,
        gamma=chains.gamma,
    )
    reseat(Guests(owners, likelihood.points.groups[points], features, log_evidence, own, after), seats, rng)

    moved = after != before
    np.subtract.at(wide.statistics, before[moved], features[moved])
    np.add.at(wide.statistics, after[moved], features[moved])
    return wide.occupied(), {"births_and_deaths": np.bincount(owners, (after == own) != alone, len(chains))}
