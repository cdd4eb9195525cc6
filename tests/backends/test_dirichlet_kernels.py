"""The Dirichlet sweep against scipy.stats in float64, on every back end."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.labelled import Key, Mixtures
from gpusampler.backends.select import CpuBackend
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
        data = Fractions(self.times, self.groups, GROUPS, self.tau * self.centre)
        return DirichletLikelihood(data, self.tau, np.ones(len(self.centre)), backend)

    def sweep(self, likelihood, widths, first=0, number=1):
        """Of chains with the first so many clusters. Also gives their own labels, and the runners' values."""
        rows, edges = (
            np.concatenate([np.arange(width) for width in widths]),
            np.cumsum([0, *widths], dtype=np.int32),
        )
        mixtures = Mixtures(likelihood.parameters(self.patterns[rows]), self.log_weights.T[rows], edges)
        swept = likelihood.sweep(mixtures, Key(7, number, first), np.random.default_rng(0))
        labels, values = likelihood.labelled.look_up(
            *np.indices((len(widths), len(self.times))).reshape(2, -1)
        )
        return swept, labels.reshape(len(widths), -1) - edges[:-1, None], values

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
    swept, labels, values = case.sweep(likelihood, widths)
    for chain, width in enumerate(widths):
        log_joint = case.log_joint(width)
        exact = logsumexp(log_joint, axis=1)
        assert swept.log_likelihood[chain] == pytest.approx(exact.sum(), abs=1e-4 * len(runners))
        assert (log_joint[runners, labels[chain]] > exact - 15).all()
    members = np.eye(sum(widths))[np.append(labels[0], labels[1] + widths[0])].T
    np.testing.assert_allclose(
        swept.statistics, members @ likelihood.points.features(values), rtol=1e-6, atol=1e-6
    )
    np.testing.assert_array_equal(swept.counts, members @ np.eye(GROUPS)[np.tile(case.groups, 2)])
    seen, elapsed = ~np.isnan(case.times), np.exp(values[: len(runners)].astype(float)).cumsum(axis=1)
    np.testing.assert_allclose(elapsed[seen], (case.times / case.times[:, -1:])[seen], rtol=1e-5)


@pytest.mark.parametrize("tau", [3.0, TAU])
def test_merged_intervals_are_shared_out_as_dirichlets(backend, tau):
    case = Case(segments=6, clusters=1, runners=1500, tau=tau, missed=0)
    case.times = np.tile(case.patterns.cumsum(), (1500, 1))
    case.times[1:, [0, 2, 3]] = (
        np.nan
    )  # one runner sees every mat, or the cluster's own shares would be redrawn
    parts, shapes = (
        np.exp(case.sweep(case.likelihood(backend), [1])[2][1:].astype(float)),
        tau * case.patterns[0],
    )
    for segment, interval in [(0, slice(0, 2)), (2, slice(2, 5)), (3, slice(2, 5))]:
        exact = stats.beta(shapes[segment], shapes[interval].sum() - shapes[segment])
        assert stats.kstest(parts[:, segment] / parts[:, interval].sum(axis=1), exact.cdf).pvalue > 1e-4


def test_labels_follow_their_exact_conditional(backend):
    case = Case(clusters=90, runners=6000, spread=0.03, missed=0)
    case.times[:], case.groups[:] = case.times[0], 0
    case.times[::2, 3] = np.nan
    likelihood = case.likelihood(backend)
    labels = case.sweep(likelihood, [90, 90])[1]
    for kind, log_joint in enumerate(case.log_joint()[:2]):
        counts = np.bincount(labels[:, kind::2].ravel(), minlength=90)
        expected = counts.sum() * np.exp(log_joint - logsumexp(log_joint))
        bins = np.where(expected > 5, np.arange(90), expected.argmax())
        observed, expected = (np.bincount(bins, each)[np.unique(bins)] for each in (counts, expected))
        assert len(observed) > 10
        assert stats.chisquare(observed, expected).pvalue > 1e-4


def test_a_weight_below_what_float32_holds_gets_no_runner(backend):
    case = Case()
    case.log_weights[:, ::2] = -1e200
    likelihood = case.likelihood(backend)
    swept, labels, _ = case.sweep(likelihood, [40])
    assert (labels % 2).all()
    assert swept.log_likelihood == pytest.approx(logsumexp(case.log_joint(), axis=1).sum(), abs=0.03)


def test_draws_depend_on_chain_and_number_but_not_on_batch_or_threads(backend):
    case = Case(spread=0.02)
    likelihood = case.likelihood(backend)
    both, (first, second), _ = case.sweep(likelihood, [40, 40])
    with kernel_threads(3):
        alone, (labels,), _ = case.sweep(likelihood, [40], first=1)
    np.testing.assert_array_equal(labels, second)
    assert alone.log_likelihood[0] == both.log_likelihood[1]
    assert (first != second).mean() > 0.3
    assert (first != case.sweep(likelihood, [40], number=2)[1]).mean() > 0.3


def agrees_with_the_cpu(backend, case):
    own, twin = (
        case.sweep(case.likelihood(each), [len(case.patterns), 5], 2) for each in (backend, CpuBackend())
    )
    assert (own[1] != twin[1]).mean() < 0.005  # a uniform can fall within rounding of an edge
    assert own[0].log_likelihood == pytest.approx(twin[0].log_likelihood, rel=1e-6)


def test_the_twins_draw_the_same_labels(cuda_backend):
    agrees_with_the_cpu(cuda_backend, Case(clusters=150, runners=1000))


def test_the_kernel_has_no_race_or_stray_access(race_checked):
    agrees_with_the_cpu(race_checked, Case(clusters=70, runners=60, missed=0.01))
