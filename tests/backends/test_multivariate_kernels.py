import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from gpusampler.backends.cpu.small_matrices import inverse_root, moments
from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.cuda import labelled
from gpusampler.backends.labelled import Key, Mixtures
from gpusampler.backends.multivariate import gaussian_points
from gpusampler.backends.select import CpuBackend
from gpusampler.families.dpcluster.algebra import pack, unpack
from gpusampler.families.dpcluster.hyperparameters import Hyperprior
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood


def likelihood_of(values, backend, groups=None):
    points = gaussian_points(values, np.zeros(len(values), int) if groups is None else groups)
    return GaussianLikelihood(points, Hyperprior(dimensions=values.shape[1]), backend)


def random_mixtures(dimensions, sizes, rng, groups=1):
    factors = rng.normal(size=(sum(sizes), dimensions, 2 * dimensions + 2))
    parameters = pack(
        0.5 * rng.normal(size=factors.shape[:2]), inverse_root(factors @ factors.mT / factors.shape[2])
    )
    log_weights = np.log(rng.dirichlet(np.ones(sum(sizes)), groups)).T
    return Mixtures(parameters, log_weights, np.cumsum([0, *sizes], dtype=np.int32))


def exact_log_densities(mixtures, values):
    means, roots = unpack(mixtures.parameters, values.shape[1])
    normals = map(stats.multivariate_normal, means, np.linalg.inv(roots.mT @ roots))
    return np.column_stack([normal.logpdf(values) for normal in normals])


def sweep(likelihood, mixtures, number=1, first=0):
    """With the labels, shaped (chains, points)."""
    swept, shape = (
        likelihood.sweep(mixtures, Key(7, number, first), None),
        (len(mixtures.edges) - 1, len(likelihood.points.values)),
    )
    return swept, likelihood.labelled.look_up(*np.indices(shape).reshape(2, -1))[0].reshape(shape)


@pytest.mark.parametrize(("dimensions", "sizes"), [(1, (17, 2)), (2, (1, 19)), (11, (70, 3)), (40, (3, 2))])
def test_sweep_matches_scipy_and_the_cpu(backend, dimensions, sizes, monkeypatch):
    monkeypatch.setattr(labelled, "POINTS_A_PART", 256)
    rng = np.random.default_rng(0)
    values, groups = rng.normal(size=(333, dimensions)), np.sort(rng.integers(3, size=333))
    likelihood, mixtures = likelihood_of(values, backend, groups), random_mixtures(dimensions, sizes, rng, 3)
    (swept, labels), densities = sweep(likelihood, mixtures), exact_log_densities(mixtures, values)
    by_chain = np.hsplit(densities + mixtures.log_weights.T[groups], sizes[:1])
    assert swept.log_likelihood == pytest.approx([logsumexp(x, axis=1).sum() for x in by_chain], rel=1e-6)
    assert np.mean(labels == sweep(likelihood_of(values, CpuBackend(), groups), mixtures)[1]) > 0.995
    np.testing.assert_array_equal(swept.counts, np.eye(sum(sizes))[labels].sum(axis=0).T @ np.eye(3)[groups])
    counts, means, scatters = moments(swept.statistics, dimensions)
    members = values[(labels == counts.argmax()).any(axis=0)]
    np.testing.assert_allclose(means[counts.argmax()], members.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(scatters[counts.argmax()], (len(members) - 1) * np.cov(members.T), atol=1e-4)
    np.testing.assert_allclose(
        likelihood.points.features(values) @ likelihood.natural(mixtures.parameters).T, densities
    )


def test_labels_follow_their_conditional(backend):
    values, mixtures = np.tile([0.3, -0.2], (6000, 1)), random_mixtures(2, [19], np.random.default_rng(1))
    mixtures.log_weights[[0, 7, 18]] = -1e200
    chances = softmax(exact_log_densities(mixtures, values[:1])[0] + mixtures.log_weights[:, 0])
    counts = sweep(likelihood_of(values, backend), mixtures)[0].counts[:, 0]
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], 6000 * chances[chances > 0]).pvalue > 1e-3


def test_ten_metre_places_far_from_the_origin(backend):
    rng = np.random.default_rng(3)
    centres, truth = np.array([[370_000.0, 0], [370_080, 0], [0, 0]]), rng.integers(3, size=300)
    values = centres[truth] + 10 * rng.normal(size=(300, 2))
    mixtures = Mixtures(pack(centres, np.tile(np.eye(2) / 10, (3, 1, 1))), np.zeros((3, 1)), np.int32([0, 3]))
    swept, (labels,) = sweep(likelihood_of(values, backend), mixtures)
    assert labels.tolist() == truth.tolist()
    assert swept.log_likelihood == pytest.approx(
        logsumexp(exact_log_densities(mixtures, values), 1).sum(), abs=0.1
    )


def test_draws_depend_on_the_key_alone(backend):
    rng = np.random.default_rng(4)
    likelihood = likelihood_of(rng.normal(size=(40_000 if backend.name == "cpu" else 600, 2)), backend)
    one = random_mixtures(2, [5], rng)
    both, (first, second) = sweep(
        likelihood, Mixtures(*(np.tile(x, (2, 1)) for x in one[:2]), np.int32([0, 5, 10]))
    )
    with kernel_threads(2):
        alone, (again,) = sweep(likelihood, one, first=1)
    assert np.array_equal(second - 5, again)
    assert np.array_equal(both.statistics[5:], alone.statistics)
    assert np.mean(first == again) < 0.8
    assert np.mean(first == sweep(likelihood, one, number=2)[1]) < 0.8


def test_kernels_have_no_races(race_checked):
    rng = np.random.default_rng(5)
    likelihood = likelihood_of(rng.normal(size=(300, 11)), race_checked)
    assert sweep(likelihood, random_mixtures(11, [56], rng))[0].statistics[:, 0].sum() == 300


def test_evidence_is_prior_times_likelihood_over_proposal():
    rng = np.random.default_rng(6)
    values = rng.normal(size=(5, 3)).astype(np.float32).astype(float)
    likelihood = likelihood_of(values, CpuBackend())
    between, spread = stats.wishart(6, np.eye(3) / 6).rvs(2, rng)
    centre, beta = rng.normal(size=3), 3.7
    shared = {"centre": centre, "centre_precision": between, "spread": spread, "degrees": beta}
    shared = {name: np.array([value]) for name, value in shared.items()}
    statistics = likelihood.points.features(values).sum(axis=0, keepdims=True)
    parameters = likelihood.propose(shared, statistics, rng)
    (mean,), (root,) = unpack(parameters, 3)
    precision, inverse = root.T @ root, np.linalg.inv
    pooled = inverse(between + 5 * precision)
    expected = (
        stats.multivariate_normal.logpdf(mean, centre, inverse(between))
        + stats.wishart.logpdf(precision, beta, inverse(beta * spread))
        + stats.multivariate_normal.logpdf(values, mean, inverse(precision)).sum()
        - stats.wishart.logpdf(precision, beta + 4, inverse(beta * spread + 4 * np.cov(values.T)))
        - stats.multivariate_normal.logpdf(
            mean, pooled @ (between @ centre + precision @ values.sum(0)), pooled
        )
    )
    assert likelihood.log_evidence(shared, statistics, parameters)[0] == pytest.approx(expected)
