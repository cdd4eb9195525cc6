import geweke
import numpy as np
import pytest
from scipy.special import digamma

from gpusampler.families.dpcluster.concentration import InverseGammaPrior
from gpusampler.mcmc import weights as w
from gpusampler.mcmc.mixture.priors import SparseHierarchy, without_weightless


def draw_counts(weights, runners, rng):
    return rng.multinomial(runners, np.exp(w.normalised(weights.log_weights)))


def seat(customers, concentration, rng):
    """Tables of a Chinese restaurant, one customer at a time."""
    seats = np.arange(customers.max())
    opens = rng.random((len(customers), len(seats))) < concentration[:, None] / (
        concentration[:, None] + seats
    )
    return (opens & (seats < customers[:, None])).sum(axis=1)


def test_table_counts_have_the_restaurants_mean():
    shapes = np.tile([1e-3, 0.7, 40.0], (20_000, 1))
    tables = w.draw_tables(np.full((20_000, 1, 3), 500), shapes, np.random.default_rng(0))
    expected = shapes[0] * (digamma(shapes[0] + 500) - digamma(shapes[0]))
    assert (abs(tables.mean(axis=0) - expected) < 4 * tables.std(axis=0) / np.sqrt(len(tables))).all()


@pytest.mark.parametrize("kind", ["dp", "dp, inverse gamma", "hdp", "hdp, collapsed"])
def test_clusters_and_concentrations_keep_their_prior(kind):
    rng, runners, draws = np.random.default_rng(1), 30, 40_000
    alpha, gamma = rng.gamma(2, 1, draws), rng.gamma(3, 0.5, draws)
    prior, groups = w.DirichletProcess(w.GammaPrior(2, 1)), 1
    if kind == "dp, inverse gamma":
        prior, alpha = w.DirichletProcess(InverseGammaPrior(4, 5)), 5 / rng.gamma(4, 1, draws)
    clusters = seat(np.full(draws, runners), alpha, rng)
    if "hdp" in kind:
        steps = 4 * ("collapsed" in kind)
        prior, groups = (
            w.HierarchicalDirichletProcess(w.GammaPrior(2, 1), w.GammaPrior(3, 2), collapsed_steps=steps),
            2,
        )
        clusters = seat(clusters + seat(np.full(draws, runners), alpha, rng), gamma, rng)
    direct = {"alpha": np.log(alpha), "gamma": np.log(gamma if "hdp" in kind else alpha)}
    direct |= {"clusters": clusters, "one cluster": clusters == 1}

    weights, seen = w.even_weights(40 if "inverse" in kind else 200, groups, 3), []
    for _ in range(300):
        counts = draw_counts(weights, runners, rng)
        occupied = np.count_nonzero(counts.sum(axis=1), axis=1)
        weights, _ = prior.redraw(weights, counts, rng)
        seen.append([np.log(weights.alpha), np.log(weights.gamma), occupied, occupied == 1])
    chains = dict(zip(direct, np.swapaxes(seen[100:], 0, 1), strict=True))
    assert not geweke.failures(geweke.z_scores(direct, chains))


def test_capacity_grows_until_the_rest_is_negligible():
    counts = np.zeros((2, 1, 600), int)
    counts[0, 0, ::2], counts[1, 0, 7] = 5, 1500
    prior = w.DirichletProcess(w.GammaPrior(50, 1))
    weights, source = prior.redraw(w.even_weights(2, 1, 600, 50.0), counts, np.random.default_rng(0))
    assert list(source[0, :300]) == list(range(0, 600, 2))
    assert list(source[1, :2]) == [7, -1]
    assert weights.held[0].sum() > 600
    assert (1500 * np.exp(weights.log_rest) < w.NEGLIGIBLE).all()
    np.testing.assert_allclose(np.exp(weights.log_top).sum(axis=1) + np.exp(weights.log_rest), 1)


def test_dropped_atoms_expect_no_points_and_their_mass_joins_the_rest():
    rng, prior = np.random.default_rng(0), w.GammaPrior(30, 1)
    counts = rng.integers(1, 20, (3, 4, 40))
    before, source = SparseHierarchy(prior, prior).redraw(w.even_weights(3, 4, 40, 30.0), counts, rng)
    after = without_weightless(before, source < 0, counts[0].sum())
    dropped = before.held & ~after.held
    assert dropped.sum() > before.held.sum() / 4 and (source[dropped] < 0).all()
    assert (np.exp(before.log_weights).max(axis=1) * dropped).sum(axis=1).max() * counts[
        0
    ].sum() < w.NEGLIGIBLE
    assert np.exp(after.log_top).sum(axis=1) + np.exp(after.log_rest) == pytest.approx(1)
