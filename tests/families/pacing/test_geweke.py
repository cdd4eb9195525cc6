"""The mixture sampler keeps the joint distribution of Dirichlet clusters and data, move by move and whole."""

from dataclasses import replace

import geweke
import numpy as np
import pytest
from mixture_geweke import POINTS, Joint, OwnData, by_move, by_update, franchise, sized

from gpusampler.backends.select import CpuBackend
from gpusampler.families.pacing.fractions import Fractions
from gpusampler.families.pacing.likelihood import DirichletLikelihood
from gpusampler.mcmc.mixture.birth import birth_and_death
from gpusampler.mcmc.mixture.priors import SparseHierarchy
from gpusampler.mcmc.mixture.split_merge import split_and_merge
from gpusampler.mcmc.weights import DirichletProcess, GammaPrior

TAU, PRIOR_SHAPES = 25.0, np.array([3.0, 2.0, 4.0])
ALPHA, GAMMA = GammaPrior(3.0, 1.0), GammaPrior(3.0, 1.5)
MISSED = (np.array([0, 1, 5, 5]), np.array([0, 1, 0, 1]))
BOTH_PRIORS = pytest.mark.parametrize("hierarchical", [False, True], ids=["dp", "hdp"])


def joint(count, hierarchical, backend):
    rng, groups = np.random.default_rng(0), np.arange(POINTS) % (3 if hierarchical else 1)
    alpha, gamma = (rng.gamma(prior.shape, size=count) / prior.rate for prior in (ALPHA, GAMMA))
    chains, labels = franchise(groups, alpha if hierarchical else None, gamma, rng)
    patterns = rng.dirichlet(PRIOR_SHAPES, len(chains.owners))
    parts = np.maximum(rng.gamma(TAU * patterns[labels]), 1e-9)

    def bind(logs, backend):
        times = np.exp(logs).cumsum(axis=1)
        times[MISSED] = np.nan
        data = Fractions(times, groups, groups.max() + 1, TAU * PRIOR_SHAPES / PRIOR_SHAPES.sum())
        return DirichletLikelihood(data, TAU, PRIOR_SHAPES, backend)

    likelihood = OwnData(bind, backend, labels, np.log(parts / parts.sum(axis=2, keepdims=True)))
    prior = SparseHierarchy(ALPHA, GAMMA) if hierarchical else DirichletProcess(GAMMA)
    return Joint(replace(chains, parameters=likelihood.parameters(patterns)), likelihood, prior, measure)


def measure(chains):
    patterns = chains.parameters[:, :-1] / TAU
    return {"pattern": patterns[:, 0], "pattern spread": (patterns**2).sum(axis=1)}


@BOTH_PRIORS
@pytest.mark.parametrize("move", [birth_and_death, split_and_merge])
def test_a_move_keeps_the_joint_distribution(backend, move, hierarchical):
    found = joint(sized(backend, 12_000), hierarchical, backend).scores(by_move(move))
    assert {"clusters", "top weight", "pattern"} <= set(found)
    assert not geweke.failures(found)


def test_the_update_keeps_the_joint_distribution():
    found = joint(12_000, True, CpuBackend()).scores(by_update)
    assert set(found) == {"pattern", "pattern spread", "fit"}
    assert not geweke.failures(found)


@BOTH_PRIORS
def test_an_iteration_keeps_the_joint_distribution(backend, hierarchical):
    found = joint(sized(backend, 1200), hierarchical, backend).scores(Joint.iterated)
    assert {"clusters", "gamma", "pattern", "fit"} <= set(found)
    assert not geweke.failures(found)


@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_a_slightly_wrong_ratio_is_caught(factor):
    def wrong_odds(chains, *context):
        return (
            replace(
                split_and_merge(replace(chains, gamma=factor * chains.gamma), *context)[0], gamma=chains.gamma
            ),
        )

    assert "clusters" in geweke.failures(joint(12_000, True, CpuBackend()).scores(by_move(wrong_odds)))
