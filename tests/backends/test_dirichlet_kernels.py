"""The Dirichlet sweep against scipy.stats in float64, on every back end."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.select import CpuBackend
from gpusampler.backends.sweeps import SweepInput
from gpusampler.core.protocols import Iteration
from gpusampler.families.pacing.fractions import Fractions
from gpusampler.families.pacing.likelihood import DirichletLikelihood

TAU, GROUPS = 5000.0, 3


class Case:
    """Runners from a mixture, of whom some missed mats."""

    def __init__(self, segments=10, clusters=40, runners=300, tau=TAU, spread=0.05, missed=0.03):
        rng, self.tau = np.random.default_rng(segments), tau
        self.centre = rng.dirichlet(np.full(segments, 20.0))
        patterns = self.centre * np.exp(spread * rng.normal(size=(clusters, segments)))
        self.patterns = patterns / patterns.sum(axis=1, keepdims=True)
        self.log_weights = np.log(rng.dirichlet(np.ones(clusters), GROUPS))
        self.groups, self.labels = rng.integers(GROUPS, size=runners), rng.integers(clusters, size=runners)
        self.times = rng.gamma(tau * self.patterns[self.labels]).cumsum(axis=1)
        self.times[:, :-1][rng.random((runners, segments - 1)) < missed] = np.nan

    def likelihood(self, backend):
        data = Fractions(self.times, self.groups, self.tau * self.centre)
        return DirichletLikelihood(data, self.tau, np.ones(len(self.centre)), backend)

    def chain(self, likelihood, clusters=None):
        parameters = likelihood.parameters(self.patterns[:clusters])
        labels = (self.labels % len(parameters)).astype(np.int32)
        return SweepInput({}, parameters, self.log_weights[:, :clusters], labels, len(parameters))

    def log_joint(self, clusters=None):
        """(runners, clusters), with the intervals around missed mats merged."""
        seen, totals = ~np.isnan(self.times), self.tau * self.patterns[:clusters].cumsum(axis=1)
        log_joint = self.log_weights[self.groups, :clusters]
        for mats in np.unique(seen[seen.sum(axis=1) > 1], axis=0):
            rows = (seen == mats).all(axis=1)
            parts = np.diff(self.times[rows][:, mats], prepend=0) / self.times[rows, -1:]
            for cluster, shapes in enumerate(np.diff(totals[:, mats], prepend=0)):
                log_joint[rows, cluster] += stats.dirichlet.logpdf(parts.T, shapes)
        return log_joint


def sweep(likelihood, chains, first=0, number=1):
    return likelihood.sweep(chains, Iteration(7, range(first, first + len(chains)), 1, 0), number)


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"segments": 2, "clusters": 3},
        {"segments": 43, "runners": 70, "missed": 0.002},
        {"clusters": 300, "spread": 0.02, "missed": 0.005},
        {"spread": 0.6},
        {"tau": 1e5, "spread": 0.02},
        {"tau": 30.0, "spread": 0.3},
        {"runners": 1, "clusters": 1},
    ],
    ids=str,
)
def test_likelihood_and_statistics_match_scipy(backend, case):
    case = Case(**case)
    likelihood, runners = case.likelihood(backend), np.arange(len(case.times))
    widths = [len(case.patterns), len(case.patterns) // 2 + 1]
    outputs = sweep(likelihood, [case.chain(likelihood, width) for width in widths])
    for output, width in zip(outputs, widths, strict=True):
        log_joint = case.log_joint(width)
        exact = logsumexp(log_joint, axis=1)
        assert output.log_likelihood == pytest.approx(exact.sum(), abs=1e-4 * len(runners))
        assert (log_joint[runners, output.labels] > exact - 15).all()
        direct = likelihood.statistics(output.shared, runners, output.labels, width)
        np.testing.assert_allclose(output.statistics, direct, rtol=1e-6, atol=1e-6)


def test_labels_follow_their_exact_conditional(backend):
    case = Case(clusters=90, runners=6000, spread=0.03, missed=0)
    case.times[:], case.groups[:] = case.times[0], 0
    case.times[::2, 3] = np.nan
    likelihood = case.likelihood(backend)
    labels = np.array([each.labels for each in sweep(likelihood, 2 * [case.chain(likelihood)])])
    for kind, log_joint in enumerate(case.log_joint()[:2]):
        counts = np.bincount(labels[:, kind::2].ravel(), minlength=90)
        expected = counts.sum() * np.exp(log_joint - logsumexp(log_joint))
        bins = np.where(expected > 5, np.arange(90), expected.argmax())
        observed, expected = (np.bincount(bins, each)[np.unique(bins)] for each in (counts, expected))
        assert len(observed) > 10
        assert stats.chisquare(observed, expected).pvalue > 1e-4


def test_only_free_clusters_trade_runners(backend):
    case = Case(spread=0.02)
    likelihood = case.likelihood(backend)
    chain = case.chain(likelihood)
    (drawn,), (held,) = (sweep(likelihood, [replace(chain, free=free)]) for free in (40, 25))
    moves = (drawn.labels < 25) & (case.labels < 25)
    np.testing.assert_array_equal(held.labels, np.where(moves, drawn.labels, case.labels))
    np.testing.assert_array_equal(chain.labels, case.labels)
    assert 0 < moves.mean() < 1


def test_a_weight_below_what_float32_holds_gets_no_runner(backend):
    case = Case()
    case.log_weights[:, ::2] = -1e200
    likelihood = case.likelihood(backend)
    (output,) = sweep(likelihood, [case.chain(likelihood)])
    assert (output.labels % 2).all()
    assert output.log_likelihood == pytest.approx(logsumexp(case.log_joint(), axis=1).sum(), abs=0.03)


def test_draws_depend_on_chain_and_number_but_not_on_batch_or_threads(backend):
    case = Case(spread=0.02)
    likelihood = case.likelihood(backend)
    chain = case.chain(likelihood)
    first, second = sweep(likelihood, [chain, chain])
    with kernel_threads(3):
        (alone,) = sweep(likelihood, [chain], first=1)
    np.testing.assert_array_equal(alone.labels, second.labels)
    assert alone.log_likelihood == second.log_likelihood
    assert (first.labels != second.labels).mean() > 0.3
    assert (first.labels != sweep(likelihood, [chain], number=2)[0].labels).mean() > 0.3


def agrees_with_the_cpu(backend, case):
    likelihoods = [case.likelihood(each) for each in (backend, CpuBackend())]
    outputs = (sweep(each, [case.chain(each), case.chain(each, 5)], first=2) for each in likelihoods)
    for own, twin in zip(*outputs, strict=True):
        assert (own.labels != twin.labels).mean() < 0.005  # a uniform can fall within rounding of an edge
        assert own.log_likelihood == pytest.approx(twin.log_likelihood, rel=1e-6)


def test_the_twins_draw_the_same_labels(cuda_backend):
    agrees_with_the_cpu(cuda_backend, Case(clusters=150, runners=1000))


def test_the_kernel_has_no_race_or_stray_access(race_checked):
    agrees_with_the_cpu(race_checked, Case(clusters=70, runners=60, missed=0.01))
