import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from gpusampler.backends.cpu.small_matrices import inverse_root, moments
from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.select import CpuBackend
from gpusampler.backends.sweeps import SweepInput
from gpusampler.core.protocols import Iteration
from gpusampler.families.dpcluster.algebra import Whitening, pack, unpack
from gpusampler.families.dpcluster.hyperparameters import Hyperprior
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood


class FixedGaps:
    """Moves every third point by a known amount."""

    def __init__(self, count):
        self.points = np.arange(0, count, 3)

    def redraw(self, values, means, roots, labels, rng):
        return values + 0.25


def likelihood_of(values, backend, groups=None, gaps=None):
    count, dimensions = values.shape
    groups = np.zeros(count, int) if groups is None else groups
    plain = Whitening(np.zeros(dimensions), np.eye(dimensions))
    return GaussianLikelihood(values, groups, plain, Hyperprior(dimensions=dimensions), backend, gaps)


def random_chain(likelihood, clusters, rng, groups=1, free=None):
    count, dimensions = likelihood.points.values.shape
    factors = rng.normal(size=(clusters, dimensions, 2 * dimensions + 2))
    roots = inverse_root(factors @ factors.mT / factors.shape[2])
    parameters = pack(0.5 * rng.normal(size=(clusters, dimensions)), roots)
    log_weights = np.log(rng.dirichlet(np.ones(clusters), groups))
    labels = rng.integers(clusters, size=count, dtype=np.int32)
    return SweepInput(likelihood.start(rng), parameters, log_weights, labels, free or clusters)


def exact_scores(chain, values, groups):
    means, roots = unpack(chain.parameters, values.shape[1])
    normals = map(stats.multivariate_normal, means, np.linalg.inv(roots.mT @ roots))
    return np.column_stack([normal.logpdf(values) for normal in normals]) + chain.log_weights[groups]


def sweep(likelihood, chains, number=1, first=0):
    return likelihood.sweep(chains, Iteration(7, range(first, first + len(chains)), 1, 0), number)


@pytest.mark.parametrize(("dimensions", "sizes"), [(2, (1, 19)), (11, (70, 3))])
def test_sweep_matches_scipy_and_the_cpu(backend, dimensions, sizes):
    rng = np.random.default_rng(0)
    values, groups = rng.normal(size=(333, dimensions)), np.sort(rng.integers(3, size=333))
    likelihood = likelihood_of(values, backend, groups, FixedGaps(333))
    chains = [random_chain(likelihood, size, rng, groups=3) for size in sizes]
    twins = sweep(likelihood_of(values, CpuBackend(), groups, FixedGaps(333)), chains)
    values[::3] += 0.25
    for chain, output, twin in zip(chains, sweep(likelihood, chains), twins, strict=True):
        scores = exact_scores(chain, values, groups)
        assert output.log_likelihood == pytest.approx(logsumexp(scores, axis=1).sum(), rel=1e-6)
        assert np.mean(output.labels == twin.labels) > 0.995
        counts, means, scatters = moments(output.statistics, dimensions)
        assert counts.tolist() == np.bincount(output.labels, minlength=len(counts)).tolist()
        members = values[output.labels == counts.argmax()]
        np.testing.assert_allclose(means[counts.argmax()], members.mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(
            scatters[counts.argmax()], (len(members) - 1) * np.cov(members.T), atol=1e-4
        )
        pairs = likelihood.log_density(output.shared, chain.parameters, np.arange(333), output.labels)
        expected = (scores - chain.log_weights[groups])[np.arange(333), output.labels]
        np.testing.assert_allclose(pairs, expected, atol=1e-4)


def test_labels_follow_their_conditional(backend):
    values = np.tile([0.3, -0.2], (6000, 1))
    likelihood = likelihood_of(values, backend)
    chain = random_chain(likelihood, 19, np.random.default_rng(1))
    chain.log_weights[0, [0, 7, 18]] = -1e200
    chances = softmax(exact_scores(chain, values[:1], [0])[0])
    counts = np.bincount(sweep(likelihood, [chain])[0].labels, minlength=19)
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], 6000 * chances[chances > 0]).pvalue > 1e-3


def test_points_move_only_among_free_clusters(backend):
    rng = np.random.default_rng(2)
    likelihood = likelihood_of(rng.normal(size=(300, 2)), backend)
    chain = random_chain(likelihood, 6, rng, free=4)
    labels = sweep(likelihood, [chain])[0].labels
    moved = labels != chain.labels
    assert moved.sum() > 50
    assert max(labels[moved].max(), chain.labels[moved].max()) == 3


def test_ten_metre_places_far_from_the_origin(backend):
    rng = np.random.default_rng(3)
    centres = np.array([[370_000.0, 0], [370_080, 0], [0, 0]])
    truth = rng.integers(3, size=300, dtype=np.int32)
    values = centres[truth] + 10 * rng.normal(size=(300, 2))
    likelihood = likelihood_of(values, backend)
    parameters = pack(centres, np.tile(np.eye(2) / 10, (3, 1, 1)))
    chain = SweepInput(likelihood.start(rng), parameters, np.log([[1 / 3] * 3]), 0 * truth, 3)
    output = sweep(likelihood, [chain])[0]
    assert output.labels.tolist() == truth.tolist()
    assert output.log_likelihood == pytest.approx(
        logsumexp(exact_scores(chain, values, [0]), 1).sum(), abs=0.1
    )


def test_draws_depend_on_the_key_alone(backend):
    rng = np.random.default_rng(4)
    likelihood = likelihood_of(rng.normal(size=(40_000 if backend.name == "cpu" else 600, 2)), backend)
    chain = random_chain(likelihood, 5, rng)
    first, second = sweep(likelihood, [chain, chain])
    with kernel_threads(2):
        again = sweep(likelihood, [chain], first=1)[0]
    assert np.array_equal(second.labels, again.labels)
    assert np.array_equal(second.statistics, again.statistics)
    assert np.mean(first.labels == second.labels) < 0.8
    assert np.mean(first.labels == sweep(likelihood, [chain], number=2)[0].labels) < 0.8


def test_kernels_have_no_races(race_checked):
    rng = np.random.default_rng(5)
    likelihood = likelihood_of(rng.normal(size=(300, 11)), race_checked)
    assert sweep(likelihood, [random_chain(likelihood, 56, rng)])[0].statistics[:, 0].sum() == 300


def test_evidence_is_prior_times_likelihood_over_proposal():
    rng = np.random.default_rng(6)
    values = rng.normal(size=(5, 3)).astype(np.float32).astype(float)
    likelihood = likelihood_of(values, CpuBackend())
    between, spread = stats.wishart(6, np.eye(3) / 6).rvs(2, rng)
    centre, beta = rng.normal(size=3), 3.7
    shared = likelihood.start(rng) | {"centre": centre, "centre_precision": between, "spread": spread}
    shared["degrees"] = np.array(beta)
    statistics = likelihood.statistics(shared, np.arange(5), np.zeros(5, int), 1)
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
