"""The serial loops of a mixture's births, deaths, splits and merges. None grows with the points."""

from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.simd import kernel

_NEGLIGIBLE = -80.0  # a log density this far below the best is beyond the reach of any weight


class Guests(NamedTuple):
    """The candidates for a birth or a death, in the order of their chains."""

    chains: np.ndarray
    groups: np.ndarray
    features: np.ndarray
    log_evidence: np.ndarray  # of a cluster of its own
    own: np.ndarray  # that cluster's row
    labels: np.ndarray  # redrawn in place


class Seats(NamedTuple):
    """The clusters, with a row to spare for each guest. `counts` and the weights are kept up to date."""

    natural: np.ndarray  # (features, hosts), where a host is a cluster that a guest may join
    hosts: np.ndarray  # their rows
    host_edges: np.ndarray  # of each chain's hosts
    counts: np.ndarray
    log_top: np.ndarray
    log_rest: np.ndarray  # by chain, as are the two below
    count_weights: np.ndarray  # 1/α under an HDP, and 0 under a DP
    gamma: np.ndarray


@kernel
def reseat(guests: Guests, seats: Seats, rng: np.random.Generator) -> None:
    """Draw each guest's cluster in turn: a host, by (top weight + count/α) × density, or one of its own."""
    counts, log_top, log_rest = seats.counts, seats.log_top, seats.log_rest
    tops, room = np.exp(log_top[seats.hosts]), np.empty(len(seats.hosts))
    for guest, chain in enumerate(guests.chains):
        group, own = guests.groups[guest], guests.own[guest]
        first, stop = seats.host_edges[chain], seats.host_edges[chain + 1]
        counts[guests.labels[guest], group] -= 1
        log_rest[chain], log_top[own] = np.logaddexp(log_rest[chain], log_top[own]), -np.inf

        odds = room[: stop - first]
        odds[:] = 0
        for column, feature in enumerate(guests.features[guest]):
            slopes = seats.natural[column, first:stop]
            for host in range(len(odds)):
                odds[host] += feature * slopes[host]
        peak = log_alone = log_rest[chain] + guests.log_evidence[guest]
        for score in odds:
            peak = max(peak, score)
        total = 0.0
        for host in range(len(odds)):
            if odds[host] - peak > _NEGLIGIBLE:
                seated = counts[seats.hosts[first + host], group] * seats.count_weights[chain]
                total += (tops[first + host] + seated) * np.exp(odds[host] - peak)
            odds[host] = total
        choice = np.searchsorted(odds, rng.random() * (total + np.exp(log_alone - peak)), side="right")

        if choice < len(odds):
            guests.labels[guest] = seats.hosts[first + choice]
        else:
            drop = rng.standard_exponential() / seats.gamma[chain]  # a Beta(1, γ) share of the rest
            guests.labels[guest], log_top[own] = own, log_rest[chain] + np.log(-np.expm1(-drop))
            log_rest[chain] -= drop
        counts[guests.labels[guest], group] += 1


@kernel
def disjoint_pairs(labels: np.ndarray, clusters: int, most: int) -> np.ndarray:
    """Of labels shaped (chains, pairs, 2), each chain's first pairs that share no cluster with a kept one."""
    taken, kept = np.zeros(clusters, np.bool_), np.zeros(labels.shape[:2], np.bool_)
    for chain in range(len(labels)):
        found = 0
        for pair in range(labels.shape[1]):
            first, second = labels[chain, pair, 0], labels[chain, pair, 1]
            if found < most and not (taken[first] or taken[second]):
                taken[first] = taken[second] = kept[chain, pair] = True
                found += 1
    return kept
