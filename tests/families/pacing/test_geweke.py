"""The mixture sampler keeps the joint distribution of clusters and data, move by move and as a whole."""

from dataclasses import replace

import geweke
import numpy as np
import pytest

from gpusampler.backends.cpu.counts import count_labels
from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.families.pacing.fractions import Fractions
from gpusampler.families.pacing.likelihood import DirichletLikelihood
from gpusampler.mcmc.mixture import retiling
from gpusampler.mcmc.mixture.birth import birth_and_death
from gpusampler.mcmc.mixture.chain import Chain, pack, unpack
from gpusampler.mcmc.mixture.sampler import MixtureSampler
from gpusampler.mcmc.mixture.split_merge import split_and_merge
from gpusampler.mcmc.weights import DirichletProcess, GammaPrior, HierarchicalDirichletProcess

POINTS, TAU, PRIOR_SHAPES = 10, 25.0, np.array([3.0, 2.0, 4.0])
ALPHA, GAMMA = GammaPrior(3.0, 1.0), GammaPrior(3.0, 1.5)
MISSED = (np.array([0, 1, 5, 5]), np.array([0, 1, 0, 1]))
RETILING = retiling.Retiling(freedom=2, effort=600)


def groups_of(hierarchical):
    return np.arange(POINTS) % (3 if hierarchical else 1)


def prior_chain(hierarchical, rng):
    """An exact draw, by the Chinese restaurant franchise. It has no data yet."""
    groups = groups_of(hierarchical)
    gamma = rng.gamma(GAMMA.shape) / GAMMA.rate
    alpha = rng.gamma(ALPHA.shape) / ALPHA.rate if hierarchical else gamma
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
    labels = np.array(labels, np.int32)
    counts = count_labels(groups, labels, groups.max() + 1, len(top))
    return Chain(
        shared={},
        labels=labels,
        parameters=np.column_stack([TAU * rng.dirichlet(PRIOR_SHAPES, len(top)), np.zeros(len(top))]),
        statistics=counts.sum(axis=0)[:, None],
        counts=counts,
        log_top=np.log(top),
        log_rest=np.log(rest),
        log_weights=np.zeros(counts.shape),
        alpha=alpha,
        gamma=gamma,
        log_likelihood=0.0,
        interest=np.linspace(1, 3, POINTS, dtype=np.float32),
        usual_clusters=12,
    )


def draw_data(chain, rng):
    parts = np.maximum(rng.gamma(chain.parameters[chain.labels, :-1]), 1e-9)
    return parts / parts.sum(axis=1, keepdims=True)


def bind(chain, parts, groups):
    """The likelihood of these data, with some mats missed, and the chain that knows the hidden parts."""
    times = parts.cumsum(axis=1)
    times[MISSED] = np.nan
    data = Fractions(times, groups, TAU * PRIOR_SHAPES / PRIOR_SHAPES.sum())
    likelihood = DirichletLikelihood(data, TAU, PRIOR_SHAPES, CpuBackend())
    shared = {"log_shares": (np.log(parts) - data.log_merged)[data.is_merged]}
    return likelihood, replace(
        chain,
        shared=shared,
        parameters=likelihood.parameters(chain.parameters[:, :-1] / TAU),
        statistics=likelihood.statistics(shared, np.arange(POINTS), chain.labels, chain.clusters),
    )


def measure(chain, likelihood):
    parts = np.exp(likelihood.statistics(chain.shared, np.arange(POINTS), np.arange(POINTS), POINTS)[:, 1:])
    sizes, patterns = np.bincount(chain.labels), chain.parameters[chain.labels, :-1] / TAU
    return {
        "clusters": chain.clusters,
        "singletons": np.count_nonzero(sizes == 1),
        "largest": sizes.max(),
        "same group together": chain.labels[0] == chain.labels[3],
        "other groups together": chain.labels[1] == chain.labels[5],
        "alpha": np.log(chain.alpha),
        "gamma": np.log(chain.gamma),
        "rest": np.exp(chain.log_rest),
        "top weight": chain.log_top[chain.labels].mean(),
        "smallest weight": chain.log_top.min(),
        "pattern": patterns[:, 0].mean(),
        "pattern spread": (patterns**2).mean(),
        "misfit": np.abs(parts - patterns)[:, 2].mean(),
        "imputed misfit": np.abs(parts - patterns)[MISSED].mean(),
    }


def whole_iteration(chain, likelihood, groups, hierarchical, rng):
    prior = HierarchicalDirichletProcess(ALPHA, GAMMA) if hierarchical else DirichletProcess(GAMMA)
    iteration = Iteration(int(rng.integers(2**62)), range(1), number=1, warmup=0)
    sampler = MixtureSampler(likelihood, groups, prior, dict, retiling=RETILING if hierarchical else None)
    return unpack(sampler.step(pack([chain]), iteration))


def retile(chain, likelihood, groups, hierarchical, rng):
    return RETILING(chain, likelihood, groups, rng)


def scores(move, hierarchical, chains, steps, seed=0):
    """Chains start at exact draws, so each statistic's mean change from its start is zero."""
    rng, groups = np.random.default_rng(seed), groups_of(hierarchical)
    changes = []
    for _ in range(chains):
        chain, rows = prior_chain(hierarchical, rng), []
        for _ in range(steps):
            likelihood, chain = bind(chain, draw_data(chain, rng), groups)
            rows = rows or [measure(chain, likelihood)]
            for _ in range(3):
                chain = move(chain, likelihood, groups, hierarchical, rng)[0]
            rows.append(measure(chain, likelihood))
        values = np.array([list(row.values()) for row in rows], float)
        changes.append(values[1:].mean(axis=0) - values[0])
    moved = {
        name: c for name, c in zip(rows[0], np.transpose(changes), strict=True) if np.abs(c).max() > 1e-9
    }
    assert {"clusters", "top weight", "pattern"} <= set(moved)
    return geweke.z_scores(dict.fromkeys(moved, np.zeros(2)), {name: c[None] for name, c in moved.items()})


@pytest.mark.parametrize("hierarchical", [False, True], ids=["dp", "hdp"])
@pytest.mark.parametrize(
    ("move", "chains"), [(birth_and_death, 600), (split_and_merge, 500), (whole_iteration, 250)]
)
def test_move_keeps_the_joint_distribution(move, chains, hierarchical):
    assert not geweke.failures(scores(move, hierarchical, chains, steps=2))


@pytest.mark.parametrize("limits", [{}, {"LARGEST": (2, 8), "CLUSTERS": (0.5, 4)}], ids=["whole", "part"])
def test_retiling_keeps_the_joint_distribution(limits, monkeypatch):
    for name, ends in ({"HOTTEST": (0.3, 1.0)} | limits).items():
        monkeypatch.setattr(retiling, name, ends)
    assert not geweke.failures(scores(retile, True, chains=400, steps=2))


@pytest.mark.parametrize("move", [split_and_merge, retile])
def test_a_wrong_ratio_is_caught(move):
    def doubled_odds(chain, *context):
        moved, *_ = move(replace(chain, gamma=2 * chain.gamma), *context)
        return (replace(moved, gamma=chain.gamma),)

    assert "clusters" in geweke.failures(scores(doubled_odds, True, chains=250, steps=2))
