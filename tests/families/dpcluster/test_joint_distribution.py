"""Geweke tests: DPCluster's moves keep the joint distribution of hyperparameters, clusters and data."""

from dataclasses import replace

import geweke
import numpy as np
import pytest
from mixture_geweke import POINTS, Joint, OwnData, by_move, by_update, franchise, sized
from scipy import stats

from gpusampler.backends.multivariate import gaussian_points
from gpusampler.backends.select import CpuBackend
from gpusampler.families.dpcluster import algebra
from gpusampler.families.dpcluster.concentration import InverseGammaPrior
from gpusampler.families.dpcluster.hyperparameters import Hyperprior
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood
from gpusampler.mcmc.mixture.birth import birth_and_death
from gpusampler.mcmc.mixture.priors import SparseHierarchy
from gpusampler.mcmc.mixture.split_merge import split_and_merge
from gpusampler.mcmc.weights import DirichletProcess

CONCENTRATION = InverseGammaPrior(0.5, 0.5, highest=20.0)
DEFAULT = Hyperprior(dimensions=2)
# The default lets a cluster be a million times wider than another, which the sweep's float32 cannot hold.
TAME = Hyperprior(dimensions=3, beta_shape=3.0, beta_rate=12.0)
FIXED_SIZE = Hyperprior(dimensions=2, spread=np.diag([0.3, 0.1]), fixed=True)
CENTRE_ON_POINTS = replace(TAME, centre_choices=np.random.default_rng(0).normal(size=(6, 3)))


def wishart(degrees, scales, rng):
    """Roots of the draws, written apart from the product's own."""
    size = scales.shape[-1]
    squares = rng.chisquare(degrees[:, None] - np.arange(size))
    lower = np.tril(rng.normal(size=(len(degrees), size, size)), -1) + squares[:, None] ** 0.5 * np.eye(size)
    triangles = np.linalg.qr((np.linalg.cholesky(scales) @ lower).mT[:, :, ::-1], mode="r")[:, ::-1, ::-1]
    return triangles * np.sign(triangles.diagonal(axis1=1, axis2=2))[:, :, None]


def normal(means, roots, rng):
    return means + np.linalg.solve(roots, rng.normal(size=(*means.shape, 1)))[..., 0]


def concentrations(count, rng):
    values = CONCENTRATION.rate / rng.gamma(CONCENTRATION.shape, size=3 * count)
    return values[values <= CONCENTRATION.highest][:count]


def joint(count, prior, backend, *, groups=1, bound=0, assumed=None):
    rng, size, groups = np.random.default_rng(0), prior.dimensions, np.arange(POINTS) % groups
    alpha = concentrations(count, rng) if groups.any() else None
    chains, labels = franchise(groups, alpha, concentrations(count, rng), rng, bound)
    between, within = (wishart(np.full(count, size), np.eye(size) / size, rng) for _ in range(2))
    beta = size - 1 + (prior.beta_rate or size / 2) / rng.gamma(prior.beta_shape, size=count)
    spread = np.tile(prior.spread, (count, 1, 1)) if prior.fixed else within.mT @ within
    beta = np.full(count, size + 2.0) if prior.fixed else beta
    centre = (
        rng.normal(size=(count, size))
        if prior.centre_choices is None
        else rng.choice(prior.centre_choices, count)
    )
    means = normal(centre[chains.owners], between[chains.owners], rng)
    roots = wishart(beta[chains.owners], np.linalg.inv(beta[:, None, None] * spread)[chains.owners], rng)
    shared = {"centre": centre, "centre_precision": between.mT @ between, "spread": spread, "degrees": beta}

    def bind(values, backend):
        return GaussianLikelihood(gaussian_points(values, groups), assumed or prior, backend)

    return Joint(
        replace(chains, shared=shared, parameters=algebra.pack(means, roots)),
        OwnData(bind, backend, labels, normal(means[labels], roots[labels], rng)),
        SparseHierarchy(CONCENTRATION, CONCENTRATION) if groups.any() else DirichletProcess(CONCENTRATION),
        measure,
        bound,
    )


def measure(chains):
    """Bounded functions, since β has no mean."""
    shared = chains.shared_by(chains.owners)
    size = shared["centre"].shape[1]
    means, roots = algebra.unpack(chains.parameters, size)
    between, spread, gaps = shared["centre_precision"], shared["spread"], means - shared["centre"]
    positive = {
        "beta": (shared["degrees"] - size + 1) / 4,
        "lambda": (shared["centre"] ** 2).mean(axis=1),
        "R": between[:, 0, 0],
        "R's determinant": np.linalg.det(between) * size,
        "W": spread[:, -1, -1],
        "W's determinant": np.linalg.det(spread) * size,
        "means given R": (algebra.times(between, gaps) * gaps).mean(axis=1),
        "precisions given W": np.trace(roots @ spread @ roots.mT, axis1=1, axis2=2) / size,
        "precisions' determinants": np.linalg.det(roots) ** 2 * np.linalg.det(spread),
    }
    return {name: value / (1 + value) for name, value in positive.items()}


@pytest.mark.parametrize(
    "prior", [DEFAULT, TAME, FIXED_SIZE, CENTRE_ON_POINTS], ids=["2d", "3d", "size", "points"]
)
def test_conditionals_keep_the_joint_distribution(prior):
    found = joint(6000, prior, CpuBackend()).scores(by_update)
    assert {"lambda", "R"} <= set(found)
    assert ({"W", "beta"} <= set(found)) != prior.fixed
    assert not geweke.failures(found)


@pytest.mark.parametrize("move", [birth_and_death, split_and_merge])
def test_moves_keep_the_joint_distribution(backend, move):
    found = joint(sized(backend, 8000), TAME, backend).scores(by_move(move))
    assert "clusters" in found
    assert not geweke.failures(found)


@pytest.mark.parametrize(
    "weights", [{}, {"groups": 2}, {"groups": 2, "bound": 4}], ids=["dp", "hdp", "bounded"]
)
def test_an_iteration_keeps_the_joint_distribution(backend, weights):
    found = joint(sized(backend, 1500), TAME, backend, **weights).scores(Joint.iterated)
    assert {"alpha", "gamma", "beta", "lambda", "R", "W", "clusters"} <= set(found)
    assert not geweke.failures(found)


def test_a_wrong_prior_is_caught():
    wrong = joint(3000, TAME, CpuBackend(), assumed=replace(TAME, beta_rate=15.0))
    assert "beta" in geweke.failures(wrong.scores(by_update))


def test_a_wrong_evidence_is_caught(monkeypatch):
    right = GaussianLikelihood.log_evidence
    monkeypatch.setattr(GaussianLikelihood, "log_evidence", lambda *arguments: right(*arguments) + 0.5)
    assert "clusters" in geweke.failures(joint(8000, TAME, CpuBackend()).scores(by_move(split_and_merge)))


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
