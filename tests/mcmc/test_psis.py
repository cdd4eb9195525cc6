import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp

from gpusampler.mcmc.psis import leave_one_out


def normal_mean(values, draws):
    """Log-likelihoods under the posterior of a unit normal's mean, with a flat prior."""
    means = np.random.default_rng(0).normal(values.mean(), len(values) ** -0.5, (draws, 1))
    return stats.norm.logpdf(values, means)


@pytest.mark.parametrize(
    "draws", [100, 400, 900]
)  # whose tails are whole: libraries round others differently
def test_it_agrees_with_arviz(draws):
    log_likelihoods = normal_mean(np.append(np.random.default_rng(1).normal(size=10), [5, -12]), draws)
    log_weights, k = array_stats.psislw(log_likelihoods.T.copy(), axis=-1)
    found = leave_one_out(log_likelihoods)
    np.testing.assert_allclose(found.pareto_k, k, atol=1e-6)
    np.testing.assert_allclose(found.log_density, logsumexp(log_weights + log_likelihoods.T, axis=1))


def test_it_agrees_with_leaving_each_row_out():
    values = np.random.default_rng(2).normal(size=20)
    exact = stats.norm.logpdf(values, (values.sum() - values) / 19, np.sqrt(20 / 19))
    found = leave_one_out(normal_mean(values, 20_000))
    np.testing.assert_allclose(found.log_density, exact, atol=0.02)
    assert (found.within_sample - found.log_density).sum() == pytest.approx(values.var(), rel=0.15)


def test_a_stuck_chain_or_an_impossible_row_has_a_score_and_is_flagged():
    log_likelihoods = np.full((100, 2), -1.0)
    log_likelihoods[:, 1] = -(np.arange(100.0) ** 2)
    found = leave_one_out(log_likelihoods)
    assert found.log_density[0] == pytest.approx(-1) and found.log_density[1] < -9000
    assert (found.pareto_k > 0.7).all()
