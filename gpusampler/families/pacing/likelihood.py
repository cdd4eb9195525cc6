"""The Dirichlet likelihood: x ~ Dirichlet(τ p), p ~ Dirichlet(a) (Pradier et al., eq. 15-16).

A cluster's parameters are its shapes τp and then its log normaliser; its statistics are n and Σ log x. The
sweep takes missed mats as merged intervals, and then draws how each interval was shared among its segments,
so that all other moves see whole runners.
"""

from dataclasses import replace

import numpy as np

from gpusampler.backends.cpu import patterns
from gpusampler.backends.dirichlet import BITS, LOWEST_LOG_PART
from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.labelled import Key, Mixtures, Swept
from gpusampler.core.protocols import Arrays, Backend
from gpusampler.families.pacing.fractions import Fractions
from gpusampler.mcmc.mixture.chains import Chains
from gpusampler.mcmc.weights import log_gamma_variates


class DirichletLikelihood:
    def __init__(self, data: Fractions, tau: float, prior_shapes: np.ndarray, backend: Backend) -> None:
        self._data, self._prior = data, patterns.Prior(float(tau), prior_shapes)
        self._kernels = kernels_on(backend).dirichlet(data.runners)
        self.points, self.labelled = data.runners.points, self._kernels.labelled

    def start(self) -> Arrays:
        return {}

    def guess(self, points: np.ndarray) -> np.ndarray:
        return self._data.guess(points)

    def natural(self, parameters: np.ndarray) -> np.ndarray:
        return np.column_stack([parameters[:, -1], parameters[:, :-1] - 1])

    def prior(self, shared: Arrays, clusters: int, rng: np.random.Generator) -> np.ndarray:
        return patterns.draw_from_prior(self._prior, clusters, rng)

    def estimate(self, shared: Arrays, statistics: np.ndarray) -> np.ndarray:
        return patterns.estimate(self._prior, statistics)

    def propose(self, shared: Arrays, statistics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return patterns.propose(self._prior, statistics, rng)

    def log_evidence(self, shared: Arrays, statistics: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return patterns.log_evidence(self._prior, statistics, parameters)

    def update(self, chains: Chains, rng: np.random.Generator) -> Chains:
        return replace(
            chains, parameters=patterns.redraw(self._prior, chains.statistics, chains.parameters, rng)
        )

    def sweep(self, mixtures: Mixtures, key: Key, rng: np.random.Generator) -> Swept:
        swept = self._kernels.sweep(self._data.terms(mixtures), key)
        parameters, imputed_sums = mixtures.parameters, np.zeros(1)
        if len(self._data.runners.incomplete):
            parameters = self._redraw_unseen(parameters, swept.counts.sum(axis=1), swept.missed[:, :-1], rng)
            imputed_sums = self._kernels.impute(np.ascontiguousarray(parameters[:, :-1]), key)
        statistics = self._data.statistics(swept, imputed_sums)
        return Swept(parameters, swept.counts, statistics, swept.log_totals / BITS + self._data.constant)

    def parameters(self, profiles: np.ndarray) -> np.ndarray:
        return patterns.parameters_of(self._prior, profiles)

    def _redraw_unseen(
        self, parameters: np.ndarray, sizes: np.ndarray, missed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Where all of a cluster's runners missed a mat, only the prior says how the interval is shared.

        Alternating with the runners' imputed shares would take thousands of sweeps to explore that.
        """
        unseen = missed == sizes[:, None]
        blind = np.flatnonzero((sizes > 0) & unseen.any(axis=1))
        if not len(blind):
            return parameters
        opens = np.column_stack([np.ones(len(blind), bool), ~unseen[blind]]).ravel()
        starts, interval = np.flatnonzero(opens), opens.cumsum() - 1
        gammas = np.exp(
            log_gamma_variates(np.tile(self._prior.shapes, len(blind)), rng).clip(LOWEST_LOG_PART)
        )
        wholes = np.add.reduceat(parameters[blind, :-1].ravel(), starts) / np.add.reduceat(gammas, starts)
        parameters = parameters.copy()
        parameters[blind] = self.parameters((wholes[interval] * gammas).reshape(len(blind), -1))
        return parameters
