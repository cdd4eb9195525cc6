"""Geweke tests: DPCluster's moves keep the joint distribution of hyperparameters, clusters and data."""

from dataclasses import replace

import geweke
import numpy as np
import pytest
from scipy import stats

from gpusampler.backends.cpu.counts import count_labels
from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.families.dpcluster import algebra
from gpusampler.families.dpcluster.concentration import InverseGammaPrior
from gpusampler.families.dpcluster.heavy_sweeps import sweep_heavy
from gpusampler.families.dpcluster.hyperparameters import Hyperprior
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood
from gpusampler.families.dpcluster.reseating import reseat
from gpusampler.families.dpcluster.sampler import GaussianSampler
from gpusampler.families.forecast.gaps import RunnerGaps
from gpusampler.mcmc.mixture.birth import birth_and_death
from gpusampler.mcmc.mixture.chain import Chain, pack, unpack
from gpusampler.mcmc.mixture.split_merge import split_and_merge
from gpusampler.mcmc.weights import DirichletProcess, HierarchicalDirichletProcess

POINTS = 8
CONCENTRATION = InverseGammaPrior(0.5, 0.5, highest=20.0)
DEFAULT = Hyperprior(dimensions=2)
# The default lets a cluster be a million times wider than another, which the sweep's float32 cannot hold.
TAME = Hyperprior(dimensions=3, beta_shape=3.0, beta_rate=12.0)
FIXED_SIZE = Hyperprior(dimensions=2, spread=np.diag([0.3, 0.1]), fixed=True)
CENTRE_ON_POINTS = replace(TAME, centre_choices=np.random.default_rng(0).normal(size=(6, 3)))


def wishart(degrees, scale, rng):
    """A root of the draw, written apart from the product's own."""
    size = len(scale)
    lower = np.tril(rng.normal(size=(size, size)), -1) + np.diag(
        rng.chisquare(degrees - np.arange(size)) ** 0.5
    )
    triangle = np.linalg.qr((np.linalg.cholesky(scale) @ lower).T[:, ::-1], mode="r")[::-1, ::-1]
    return triangle * np.sign(np.diag(triangle))[:, None]


def concentration(rng):
    while (value := CONCENTRATION.rate / rng.gamma(CONCENTRATION.shape)) > CONCENTRATION.highest:
        pass
    return value


def prior_chain(prior, groups, rng):
    """An exact draw, by the Chinese restaurant franchise. It has no data yet."""
    size, hierarchical = prior.dimensions, groups.any()
    between, within = (wishart(size, np.eye(size) / size, rng) for _ in range(2))
    beta = size - 1 + (prior.beta_rate or size / 2) / rng.gamma(prior.beta_shape)
    spread, beta = (prior.spread, size + 2.0) if prior.fixed else (within.T @ within, beta)
    centre = rng.normal(size=size) if prior.centre_choices is None else rng.choice(prior.centre_choices)
    gamma = concentration(rng)
    alpha = concentration(rng) if hierarchical else gamma
    top, rest, labels = [], 1.0, []
    for point, group in enumerate(groups):
        earlier = np.flatnonzero(groups[:point] == group)
        if hierarchical and rng.random() * (len(earlier) + alpha) < len(earlier):
            labels.append(labels[rng.choice(earlier)])
            continue
        labels.append(min(np.searchsorted(np.cumsum([*top, rest]), rng.random()), len(top)))
        if labels[-1] == len(top):
            kept = rng.random() ** (1 / gamma)
            top, rest = [*top, rest * (1 - kept)], rest * kept
    means = centre + np.linalg.solve(between, rng.normal(size=(size, len(top)))).T
    roots = np.array([wishart(beta, np.linalg.inv(beta * spread), rng) for _ in top])
    labels = np.array(labels, np.int32)
    counts = count_labels(groups, labels, groups.max() + 1, len(top))
    shared = {"centre": centre, "centre_precision": between.T @ between, "spread": spread}
    return Chain(
        shared=shared | {"degrees": np.array(beta), "imputed": np.empty((0, size), np.float32)},
        labels=labels,
        parameters=algebra.pack(means, roots),
        statistics=counts.T,
        counts=counts,
        log_top=np.log(top),
        log_rest=np.log(rest),
        log_weights=np.zeros(counts.shape),
        alpha=alpha,
        gamma=gamma,
        log_likelihood=0.0,
        interest=np.linspace(1, 3, POINTS, dtype=np.float32),
    )


def with_new_data(chain, prior, groups, rng):
    size = prior.dimensions
    means, roots = algebra.unpack(chain.parameters[chain.labels], size)
    values = means + np.linalg.solve(roots, rng.normal(size=(POINTS, size, 1)))[..., 0]
    plain = algebra.Whitening(np.zeros(size), np.eye(size))
    likelihood = GaussianLikelihood(values, groups, plain, prior, CpuBackend())
    statistics = likelihood.statistics(chain.shared, np.arange(POINTS), chain.labels, chain.clusters)
    return likelihood, replace(chain, statistics=statistics), values


def measure(chain, values):
    """Bounded functions, since α and β have no mean."""
    shared, size = chain.shared, values.shape[1]
    means, roots = algebra.unpack(chain.parameters[chain.labels], size)
    between, spread, gaps = shared["centre_precision"], shared["spread"], means - shared["centre"]
    positive = {
        "alpha": chain.alpha,
        "gamma": chain.gamma,
        "beta": (shared["degrees"] - size + 1) / 4,
        "lambda": shared["centre"] @ shared["centre"] / size,
        "R": between[0, 0],
        "R's determinant": np.linalg.det(between) * size,
        "W": spread[-1, -1],
        "W's determinant": np.linalg.det(spread) * size,
        "means given R": ((gaps @ between) * gaps).sum(axis=1) / size,
        "precisions given W": np.trace(roots @ spread @ roots.mT, axis1=1, axis2=2) / size,
        "precisions' determinants": np.linalg.det(roots) ** 2 * np.linalg.det(spread),
        "misfit": (algebra.times(roots, values - means) ** 2).mean(axis=1),
    }
    return {name: np.mean(value / (1 + value)) for name, value in positive.items()} | {
        "clusters": chain.clusters,
        "singletons": np.count_nonzero(np.bincount(chain.labels) == 1),
        "together": chain.labels[0] == chain.labels[1],
        "top weight": np.exp(chain.log_top[chain.labels]).mean(),
    }


def gibbs_draws(chain, likelihood, groups, hierarchical, rng):
    shared, parameters = likelihood.update(
        chain.shared, chain.parameters, chain.statistics, chain.labels, rng
    )
    return (replace(chain, shared=shared, parameters=parameters),)


def reseating(chain, likelihood, groups, hierarchical, rng):
    return (reseat(chain, likelihood, hierarchical, 3 * POINTS, rng),)


def heavy_sweeps(chain, likelihood, groups, hierarchical, rng):
    return (sweep_heavy(chain, likelihood, 3, rng),)


def whole_iteration(chain, likelihood, groups, hierarchical, rng):
    weights = (
        HierarchicalDirichletProcess(*[CONCENTRATION] * 2)
        if hierarchical
        else DirichletProcess(CONCENTRATION)
    )
    iteration = Iteration(int(rng.integers(2**62)), range(1), number=1, warmup=0)
    sampler = GaussianSampler(likelihood, groups, weights, describe=dict, visits=4, heavy_sweeps=1)
    return unpack(sampler.step(pack([chain]), iteration))


def scores(move, prior, *, chains, groups=1, truth=None):
    """Chains start at exact draws, so each statistic's mean change from its start is zero."""
    rng, groups, changes = np.random.default_rng(0), np.arange(POINTS) % groups, []
    for _ in range(chains):
        chain, rows = prior_chain(truth or prior, groups, rng), []
        for _ in range(3):
            likelihood, chain, values = with_new_data(chain, prior, groups, rng)
            rows = rows or [measure(chain, values)]
            chain = move(chain, likelihood, groups, bool(groups.any()), rng)[0]
            rows.append(measure(chain, values))
        table = np.array([list(row.values()) for row in rows], float)
        changes.append(table[1:].mean(axis=0) - table[0])
    moved = {
        name: c[None] for name, c in zip(rows[0], np.transpose(changes), strict=True) if abs(c).max() > 1e-9
    }
    return geweke.z_scores(dict.fromkeys(moved, np.zeros(2)), moved)


@pytest.mark.parametrize(
    "prior", [DEFAULT, TAME, FIXED_SIZE, CENTRE_ON_POINTS], ids=["2d", "3d", "size", "points"]
)
def test_conditionals_keep_the_joint_distribution(prior):
    found = scores(gibbs_draws, prior, chains=600)
    assert {"lambda", "R"} <= set(found)
    assert ({"W", "beta"} <= set(found)) != prior.fixed
    assert not geweke.failures(found)


@pytest.mark.parametrize("move", [birth_and_death, split_and_merge])
def test_moves_keep_the_joint_distribution(move):
    found = scores(move, TAME, chains=700)
    assert "clusters" in found
    assert not geweke.failures(found)


@pytest.mark.parametrize(("prior", "groups"), [(TAME, 1), (TAME, 2), (FIXED_SIZE, 2)])
def test_reseating_keeps_the_joint_distribution(prior, groups):
    found = scores(reseating, prior, chains=700, groups=groups)
    assert {"clusters", "together", "means given R", "top weight"} <= set(found)
    assert not geweke.failures(found)


def test_heavy_sweeps_keep_the_joint_distribution(monkeypatch):
    monkeypatch.setattr("gpusampler.families.dpcluster.heavy_sweeps.HEAVY_SHARE", 0.6)
    found = scores(heavy_sweeps, TAME, chains=500, groups=2)
    assert {"together", "top weight", "misfit"} <= set(found)
    assert not geweke.failures(found)


@pytest.mark.parametrize("groups", [1, 2], ids=["dp", "hdp"])
def test_whole_iteration_keeps_the_joint_distribution(groups):
    found = scores(whole_iteration, TAME, chains=350, groups=groups)
    assert {"alpha", "gamma", "beta", "lambda", "R", "W", "clusters"} <= set(found)
    assert not geweke.failures(found)


def test_a_wrong_prior_is_caught():
    assert "beta" in geweke.failures(
        scores(gibbs_draws, replace(TAME, beta_rate=18.0), chains=300, truth=TAME)
    )


def test_a_wrong_evidence_is_caught(monkeypatch):
    right = GaussianLikelihood.log_evidence
    monkeypatch.setattr(GaussianLikelihood, "log_evidence", lambda *arguments: right(*arguments) + 1.0)
    assert "clusters" in geweke.failures(scores(split_and_merge, TAME, chains=400))


@pytest.mark.parametrize(("power", "rate"), [(0, 1e-4), (0.6, 12.0), (3, 0.1), (500, 9.0)])
def test_concentration_draws_match_scipy(power, rate):
    draws = InverseGammaPrior(0.5, 2.0).draw(
        np.full(4000, power), np.full(4000, rate), np.random.default_rng(0)
    )
    exact = stats.geninvgauss(power - 0.5, 2 * np.sqrt(2 * rate), scale=np.sqrt(2 / rate))
    reference = (
        exact.rvs(20_000, random_state=1) if power < 100 else stats.gamma(power - 0.5, scale=1 / rate).cdf
    )
    assert stats.kstest(draws, reference).pvalue > 0.001


@pytest.mark.parametrize("power", [15, 150], ids=["near the peak", "far below it"])
def test_concentration_draws_are_cut_off(power):
    draws = CONCENTRATION.draw(np.full(4000, power), np.full(4000, 0.6), np.random.default_rng(0))
    grid = np.linspace(1e-3, CONCENTRATION.highest, 100_000)
    mass = np.cumsum((grid / grid[-1]) ** (power - 1.5) * np.exp(-0.6 * grid - 0.5 / grid))
    assert draws.max() <= CONCENTRATION.highest
    assert stats.kstest(draws, lambda x: np.interp(x, grid, mass / mass[-1])).pvalue > 0.001


def test_imputation_keeps_the_distribution_and_what_is_known():
    rng, count, lengths = np.random.default_rng(0), 20_000, np.array([5, 1.1, 5, 8])
    factor = np.tril(rng.normal(size=(5, 5))) * 0.15 + 0.2 * np.eye(5)
    factor[0, 0], mean = 8.0, np.array([40, 5.5, 5.6, 5.7, 5.9])
    before = mean + rng.normal(size=(count, 5)) @ factor.T
    times = (lengths * np.exp(before[:, 1:])).cumsum(axis=1)
    times[:, :3][rng.random((count, 3)) < 0.6] = np.nan
    bands = before[:, :1] // 10 * 10 + [0, 10]
    gaps, after = RunnerGaps(np.arange(count), bands, times, lengths), before
    for _ in range(10):
        after = gaps.redraw(after, mean[None], np.linalg.inv(factor)[None], np.zeros(count, np.int32), rng)

    known = ~np.isnan(times)
    assert np.allclose((lengths * np.exp(after[:, 1:])).cumsum(axis=1)[known], times[known])
    assert (after[:, 0] // 10 == before[:, 0] // 10).all()
    assert (after != before)[~known[:, 0], :2].mean() > 0.9
    old, new = (np.linalg.solve(factor, (values - mean).T) for values in (before, after))
    changes = np.vstack([new - old, new**2 - old**2])
    assert (np.abs(changes.mean(axis=1)) <= geweke.LIMIT * changes.std(axis=1) / np.sqrt(count)).all()
