"""Geweke tests of the mixture sampler, in one batch of chains that each have data of their own.

Every chain starts at an exact draw of parameters, labels and data. A valid move keeps that distribution, so
each statistic's mean change is zero, and independent chains give its standard error.
"""

from dataclasses import dataclass, replace

import geweke
import numpy as np
from scipy.special import logsumexp

from gpusampler.backends.cpu.labelled import CpuLabelled
from gpusampler.backends.cuda.labelled import CudaLabelled
from gpusampler.backends.labelled import Key, Mixtures, Swept
from gpusampler.core.protocols import Iteration
from gpusampler.mcmc.mixture.assignment import Assignment
from gpusampler.mcmc.mixture.candidates import Candidates
from gpusampler.mcmc.mixture.chains import Chains
from gpusampler.mcmc.mixture.sampler import MixtureSampler

POINTS = 9
STICKS = 300  # leave e⁻¹⁵ at the largest concentration of any test
CANDIDATES = Candidates(
    np.arange(POINTS, dtype=np.int32), np.argwhere(~np.eye(POINTS, dtype=bool)).astype(np.int32)
)


def franchise(groups, alpha, gamma, rng, bound=0):
    """Chains without parameters or data, and their labels. `alpha` is None under a DP."""
    count = len(gamma)
    if bound:
        shapes = np.tile(gamma[:, None] / bound, bound)
        log_top = np.log(rng.gamma(shapes + 1)) + np.log(rng.random(shapes.shape)) / shapes
        log_top -= logsumexp(log_top, axis=1, keepdims=True)
    else:
        drops = rng.standard_exponential((count, STICKS)) / gamma[:, None]
        log_top = drops - drops.cumsum(axis=1) + np.log(-np.expm1(-drops))
    atoms, shares = np.empty((count, POINTS), int), np.exp(log_top).cumsum(axis=1)
    for point, group in enumerate(groups):
        atoms[:, point] = (shares[:, :-1] < rng.random((count, 1))).sum(axis=1)
        if alpha is not None and len(earlier := np.flatnonzero(groups[:point] == group)):
            joins = rng.random(count) * (len(earlier) + alpha) < len(earlier)
            atoms[joins, point] = atoms[joins, rng.choice(earlier, joins.sum())]
    used, labels = np.unique(atoms + log_top.shape[1] * np.arange(count)[:, None], return_inverse=True)
    labels, counts = (
        labels.reshape(atoms.shape).astype(np.int32),
        np.zeros((len(used), groups.max() + 1), int),
    )
    np.add.at(counts, (labels, groups), 1)
    unused = log_top.copy()
    unused.flat[used] = -np.inf
    chains = Chains(
        owners=used // log_top.shape[1],
        parameters=None,
        statistics=None,
        counts=counts,
        log_top=log_top.flat[used],
        shared={},
        log_rest=np.logaddexp.reduce(unused, axis=1),
        alpha=gamma if alpha is None else alpha,
        gamma=gamma,
        log_likelihood=np.zeros(count),
    )
    return chains, labels


class OwnData:
    """A likelihood under which every point is latent, so that each chain can hold its own values.

    `bind` gives the product's likelihood of one chain's values, whose kernels then make that chain's sweeps.
    """

    def __init__(self, bind, backend, labels, values):
        self._bind, self._backend, self._values, self._each = bind, backend, values, []
        self._host = bind(values[0], backend)
        self.points = replace(self._host.points, latent=np.arange(POINTS, dtype=np.int32))
        self.labelled = (
            CpuLabelled(self.points) if backend.name == "cpu" else CudaLabelled(backend, self.points)
        )
        self._hold(labels, values)

    def __getattr__(self, name):
        return getattr(self._host, name)

    def _hold(self, *arrays):
        self.labels, self.values = held = arrays[0].astype(np.int32), arrays[1].astype(np.float32)
        self.labelled.labels, self.labelled.imputed = (
            held if self._backend.name == "cpu" else self._backend.upload(*held)
        )

    def sweep(self, mixtures, key, rng):
        self._each = self._each or [self._bind(values, self._backend) for values in self._values]
        swept, found = [], []
        for chain, (own, first, stop) in enumerate(
            zip(self._each, mixtures.edges, mixtures.edges[1:], strict=False)
        ):
            one = Mixtures(*(part[first:stop] for part in mixtures[:2]), np.int32([0, stop - first]))
            swept.append(own.sweep(one, key._replace(first_chain=chain), rng))
            labels, values = own.labelled.look_up(np.zeros(POINTS, int), np.arange(POINTS))
            found.append((first + labels, values))
        self._hold(*map(np.stack, zip(*found, strict=True)))
        return Swept(*map(np.concatenate, zip(*swept, strict=True)))

    def features(self):
        return self.points.features(self.values.reshape(-1, self.values.shape[2]))


@dataclass
class Joint:
    """Exact draws, the prior on the weights that they follow, and the likelihood's own statistics of them."""

    chains: Chains
    likelihood: OwnData
    prior: object
    measure_clusters: object  # from chains to {name: values by cluster}
    bound: int = 0

    def __post_init__(self):
        statistics = np.zeros((len(self.chains.owners), self.likelihood.points.feature_count))
        np.add.at(statistics, self.likelihood.labels.ravel(), self.likelihood.features())
        self.chains = replace(self.chains, statistics=statistics)
        self.sampler = MixtureSampler(
            likelihood=self.likelihood, candidates=CANDIDATES, prior=self.prior, describe=None
        )

    def moved(self, move, rng):
        rows = np.arange(len(self.chains.owners))
        assignment = Assignment(self.likelihood, CANDIDATES, self.sampler.hierarchical, Key(3, 1, 0), rows)
        return move(self.chains, assignment, rng)[0]

    def iterated(self, rng):
        state = self.sampler.pack(self.chains, rng) | {"bound": self.bound}
        return self.sampler.unpack(self.sampler.step(state, Iteration(3, range(len(self.chains)), 1, 0)))

    def measure(self, chains):
        """Bounded or light-tailed functions of each chain."""
        sizes, counts, natural = (
            chains.counts.sum(axis=1),
            chains.counts,
            self.likelihood.natural(chains.parameters),
        )
        features = self.likelihood.features().reshape(len(chains), POINTS, -1)
        fits = (
            features @ chains.padded(natural).swapaxes(1, 2) + chains.padded(np.log(sizes), -np.inf)[:, None]
        )
        by_cluster = {
            "singletons": sizes == 1,
            "pairs together": sizes**2,
            "one group together": counts[:, 0] ** 2,
            "two groups together": counts[:, 0] * counts[:, -1],
            "top weight": sizes * np.exp(chains.log_top),
            **{name: sizes * values for name, values in self.measure_clusters(chains).items()},
        }
        return {name: chains.totals(values.astype(float)) for name, values in by_cluster.items()} | {
            "clusters": chains.clusters,
            "alpha": chains.alpha / (1 + chains.alpha),
            "gamma": chains.gamma / (1 + chains.gamma),
            "rest": np.exp(chains.log_rest),
            "smallest weight": chains.padded(np.exp(chains.log_top / 2), 1).min(axis=1),
            "fit": np.arcsinh(logsumexp(fits, axis=2)).mean(axis=1),
        }

    def scores(self, step):
        """The z-score of each statistic that `step(self, rng)` changes."""
        before = self.measure(self.chains)
        after = self.measure(step(self, np.random.default_rng(1)))
        changes = {name: (after[name] - before[name])[None] for name in before}
        moved = {name: change for name, change in changes.items() if np.abs(change).max() > 1e-9}
        return geweke.z_scores(dict.fromkeys(moved, np.zeros(2)), moved)


def by_move(move):
    return lambda joint, rng: joint.moved(move, rng)


def by_update(joint, rng):
    return joint.likelihood.update(joint.chains, rng)


def sized(backend, chains):
    """The emulator is a hundred times slower, and tests of the kernels hold its draws equal to the CPU's."""
    return chains if backend.name == "cpu" else 60
