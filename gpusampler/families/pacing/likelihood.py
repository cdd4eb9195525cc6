"""The Dirichlet likelihood: x ~ Dirichlet(τ p), p ~ Dirichlet(a) (Pradier et al., eq. 15-16).

A cluster's parameters are its shapes τp and then its log normaliser; its statistics are n and Σ log x. The
sweep takes missed mats as merged intervals, and then draws how each interval was shared among its segments,
so that all other moves see whole runners.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.cpu.dirichlet_pairs import Logs, pair_log_densities, sum_logs
from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.sweeps import SweepInput, SweepOutput
from gpusampler.core.protocols import Arrays, Backend, Iteration
from gpusampler.families.pacing.fractions import BITS, Fractions
from gpusampler.mcmc.weights import log_gamma_variates, normalised

# The proposal is a wider copy of itself this often, so that its tails outweigh the posterior's.
_WIDE_CHANCE, _WIDE_FACTOR = 0.01, 0.25
_LOWEST_LOG_PART = -200.0


class DirichletLikelihood:
    def __init__(self, data: Fractions, tau: float, prior_shapes: np.ndarray, backend: Backend) -> None:
        self._data, self._tau, self._prior_shapes = data, tau, prior_shapes
        self._kernels = kernels_on(backend).dirichlet(data.tiles)
        self._constant = data.constants.sum()
        # The segments that lie in merged intervals, in the order of runners.
        self._runner, self._segment = map(np.ascontiguousarray, np.nonzero(data.is_merged))
        self._runner_start = np.concatenate([[0], data.is_merged.sum(axis=1).cumsum()])
        opens = np.roll(data.ends_interval[data.is_merged], 1)
        self._interval_start, self._interval = np.flatnonzero(opens), opens.cumsum() - 1

    def start(self, rng: np.random.Generator) -> Arrays:
        return self._share_out(self._data.centre[self._segment], rng)

    def positions(self, shared: Arrays, points: np.ndarray) -> np.ndarray:
        """2√(τx), in which every cluster is close to a unit normal."""
        logs = self.statistics(shared, points, np.arange(len(points)), len(points))[:, 1:]
        return 2 * self._tau**0.5 * np.exp(logs / 2)

    def statistics(self, shared: Arrays, points: np.ndarray, labels: np.ndarray, clusters: int) -> np.ndarray:
        return sum_logs(self._logs(shared), points, labels.astype(np.intp, copy=False), clusters)

    def log_density(
        self, shared: Arrays, parameters: np.ndarray, points: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        return pair_log_densities(self._logs(shared), parameters, points, labels.astype(np.intp, copy=False))

    def prior(self, shared: Arrays, clusters: int, rng: np.random.Generator) -> np.ndarray:
        return self._draw(np.tile(self._prior_shapes, (clusters, 1)), rng)

    def estimate(self, shared: Arrays, statistics: np.ndarray) -> np.ndarray:
        shapes = self._laplace(statistics)
        return self.parameters(shapes / shapes.sum(axis=1, keepdims=True))

    def propose(self, shared: Arrays, statistics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        factor = np.where(rng.random((len(statistics), 1)) < _WIDE_CHANCE, _WIDE_FACTOR, 1)
        return self._draw(factor * self._laplace(statistics), rng)

    def log_evidence(self, shared: Arrays, statistics: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        shapes, laplace = parameters[:, :-1], self._laplace(statistics)
        log_pattern = np.log(shapes / self._tau)
        log_proposal = np.logaddexp(
            np.log1p(-_WIDE_CHANCE) + _log_dirichlet(log_pattern, laplace),
            np.log(_WIDE_CHANCE) + _log_dirichlet(log_pattern, _WIDE_FACTOR * laplace),
        )
        log_likelihood = ((shapes - 1) * statistics[:, 1:]).sum(axis=1) + statistics[:, 0] * parameters[:, -1]
        return _log_dirichlet(log_pattern, self._prior_shapes) + log_likelihood - log_proposal

    def update(
        self,
        shared: Arrays,
        parameters: np.ndarray,
        statistics: np.ndarray,
        labels: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Arrays, np.ndarray]:
        """An independence Metropolis step on each pattern."""
        proposed = self.propose(shared, statistics, rng)
        new, old = (self.log_evidence(shared, statistics, each) for each in (proposed, parameters))
        accepted = new - old > -rng.standard_exponential(len(new))
        return shared, np.where(accepted[:, None], proposed, parameters)

    def sweep(self, chains: Sequence[SweepInput], iteration: Iteration, number: int) -> list[SweepOutput]:
        terms = [self._data.terms(chain.parameters[:, :-1], chain.log_weights) for chain in chains]
        swept = self._kernels.sweep(
            terms, [c.labels for c in chains], [c.free for c in chains], iteration, number
        )
        outputs = []
        for chain, (labels, sizes, sums, log_total) in zip(chains, swept, strict=True):
            parameters = self._redraw_unseen(chain.parameters, sizes, iteration.rng)
            entries = labels[self._runner] * parameters.shape[1] + self._segment
            shared = self._share_out(parameters.take(entries), iteration.rng)
            statistics = self._data.statistics(sizes, sums)
            statistics.flat[:] += np.bincount(entries + 1, shared["log_shares"], statistics.size)
            log_likelihood = log_total / BITS + self._constant
            outputs.append(SweepOutput(shared, labels, statistics, log_likelihood, parameters))
        return outputs

    def parameters(self, patterns: np.ndarray) -> np.ndarray:
        shapes = self._tau * patterns
        return np.column_stack([shapes, gammaln(self._tau) - gammaln(shapes).sum(axis=1)])

    def _redraw_unseen(
        self, parameters: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Where all of a cluster's runners missed a mat, only the prior says how the interval is shared.

        Alternating with the runners' imputed shares would take thousands of sweeps to explore that.
        """
        seen = sizes.T @ self._data.seen.astype(float) > 0
        blind = np.flatnonzero(seen[:, -1] & ~seen.all(axis=1))
        if not len(blind):
            return parameters
        opens = np.roll(seen[blind].ravel(), 1)
        starts, interval = np.flatnonzero(opens), opens.cumsum() - 1
        shares = np.exp(_log_shares(np.tile(self._prior_shapes, len(blind)), starts, interval, rng))
        shapes = np.add.reduceat(parameters[blind, :-1].ravel(), starts)[interval] * shares
        parameters = parameters.copy()
        parameters[blind] = self.parameters(shapes.reshape(len(blind), -1) / self._tau)
        return parameters

    def _draw(self, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        log_patterns = normalised(log_gamma_variates(shapes, rng))
        return self.parameters(np.exp(np.maximum(log_patterns, _LOWEST_LOG_PART)))

    def _laplace(self, statistics: np.ndarray) -> np.ndarray:
        """The Dirichlet with the posterior's mode and curvature, from ψ(y) ≈ log(y - 1/2)."""
        sizes = statistics[:, :1]
        typical = np.exp(normalised(statistics[:, 1:] / sizes))
        return (
            sizes * (max(self._tau - typical.shape[1] / 2, self._tau / 2) * typical + 0.5)
            + self._prior_shapes
        )

    def _share_out(self, shapes: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Within a merged interval, the segments' shares are Dirichlet with their own shapes."""
        return {"log_shares": _log_shares(shapes, self._interval_start, self._interval, rng)}

    def _logs(self, shared: Arrays) -> Logs:
        return self._data.log_merged, self._runner_start, self._segment, shared["log_shares"]


def _log_shares(
    shapes: np.ndarray, starts: np.ndarray, interval: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Logs of Dirichlet draws that lie end to end."""
    logs = np.maximum(log_gamma_variates(shapes, rng), _LOWEST_LOG_PART)
    return logs - np.log(np.add.reduceat(np.exp(logs), starts))[interval]


def _log_dirichlet(log_parts: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    return ((shapes - 1) * log_parts - gammaln(shapes)).sum(axis=-1) + gammaln(shapes.sum(axis=-1))
