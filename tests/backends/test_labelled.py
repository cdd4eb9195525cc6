"""Sequential allocation in the back end, and a mixture's traffic with the device."""

from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import log_expit

from gpusampler.backends.kernels import kernels_on
from gpusampler.backends.labelled import Blocks, Key, Mixtures, Round
from gpusampler.backends.multivariate import gaussian_points
from gpusampler.backends.select import CpuBackend
from gpusampler.core.protocols import Iteration
from gpusampler.core.settings import Settings
from gpusampler.data.simulate import simulate_results
from gpusampler.families.registry import family_of

COUNT, KEY = 400, Key(5, 2, 1)
VALUES, GROUPS = np.random.default_rng(0).normal(size=(COUNT, 2)), np.arange(COUNT) % 2
SLOPES, OFFSETS = np.random.default_rng(1).normal(size=(2, 6)), np.array([[0.0, 1], [-1, 0.5]])


def deal(backend, rounds):
    """Two chains of three clusters. Block 0 merges clusters 0 and 2, and block 1 splits cluster 4."""
    kernels = kernels_on(backend).multivariate(gaussian_points(VALUES, GROUPS))
    kernels.sweep(Mixtures(np.tile([0.0, 0, 1, 0, 1], (6, 1)), np.zeros((6, 2)), np.int32([0, 3, 6])), KEY)
    labels = kernels.labelled.look_up(*np.indices((2, COUNT)).reshape(2, -1))[0].reshape(2, -1)
    members = np.array([labels[0] == 0, labels[0] == 2, labels[1] == 4])
    anchors = np.int32([members[:2].argmax(axis=1), np.flatnonzero(members[2])[:2]])
    members[[0, 1, 2, 2], anchors.ravel()] = False
    sizes = np.float32([members[:2].sum(), members[2].sum()])
    blocks = Blocks(
        np.int32([0, -1, 0, -1, 1, -1]), np.int32([0, -1, 1, -1, -1, -1]), anchors, sizes, np.int32([0, 1])
    )
    return members, [kernels.labelled.deal(blocks, Round(SLOPES, OFFSETS, *turns), KEY) for turns in rounds]


def test_rounds_deal_every_member_once_with_the_stated_chances(backend):
    members, rounds = deal(backend, [(0.0, 30.0), (30.0, 500.0)])
    counts, statistics, log_chances = map(sum, zip(*rounds, strict=True))
    features = gaussian_points(VALUES, GROUPS).features(VALUES)
    logits = SLOPES @ features.T + OFFSETS[:, GROUPS]
    assert rounds[0].counts.reshape(2, -1).sum(axis=1) == pytest.approx(30, abs=20)
    for own, of_points in ((statistics, features), (counts, np.eye(2)[GROUPS])):
        np.testing.assert_allclose([*own[:2], own[2] + own[3]], members @ of_points, atol=1e-4)
    assert log_chances[0] == pytest.approx((members[:2] * log_expit([-logits[0], logits[0]])).sum())
    to_second = SLOPES[1] @ statistics[3] + OFFSETS[1] @ counts[3]
    assert log_chances[1] == pytest.approx(members[2] @ log_expit(-logits[1]) + to_second)


def agrees_with_the_cpu(backend):
    own, twin = (deal(each, [(4.0, 70.0)])[1][0] for each in (backend, CpuBackend()))
    for first, second in zip(own, twin, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-6)


def test_the_twins_deal_alike(cuda_backend):
    agrees_with_the_cpu(cuda_backend)


def test_dealing_has_no_race_or_stray_access(race_checked):
    agrees_with_the_cpu(race_checked)


@pytest.mark.parametrize("model", ["pacing", "forecast"])
def test_neither_the_state_nor_the_copies_grow_with_runners(emulated, model):
    """Thirty times the runners bring a few more clusters and rounds. Labels would add 4 bytes a runner."""
    sizes = []
    for runners in (100, 3000):
        field = simulate_results(runners, races=1, splits=True).assign(sex="F", age=30)
        field.loc[::5, "15k"] = np.nan
        options = {"start_clusters": 2} | ({"max_clusters": 2} if model == "forecast" else {})
        settings, family = Settings(model=model, options=options), family_of(model)
        sampler = family.build(family.prepare(field, settings, {}).inputs, settings).sampler(emulated)
        state, before = sampler.start(Iteration(0, range(1), 0, 5)), asdict(emulated.counters)
        state = sampler.step(state, Iteration(0, range(1), 1, 5))
        spent = {name: count - before[name] for name, count in asdict(emulated.counters).items()}
        copies = spent["bytes_up"] / spent["uploads"], spent["bytes_down"] / spent["downloads"]
        sizes.append([*copies, sum(np.asarray(values).nbytes for values in state.values())])
    assert (np.diff(sizes, axis=0) < 2900).all()
