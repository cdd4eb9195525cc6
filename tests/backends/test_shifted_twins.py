"""The CUDA kernels of the shifted Gaussian likelihood against their CPU twins."""

from dataclasses import replace

import numpy as np
import pytest
from shifted_cases import ITERATION, LAYOUTS, Layout, make_field, make_parameters, make_trajectory, passes_on

from gpusampler.backends.cuda import shifted_trajectory
from gpusampler.backends.select import CpuBackend
from gpusampler.backends.shifted import Phase


def twins(backend, field):
    return passes_on(backend, field), passes_on(CpuBackend(), field)


def check_sweep(backend, field, slots=41):
    warp, mixture = make_parameters(field, slots)
    got, expected = (kernels.sweep(warp, mixture, ITERATION) for kernels in twins(backend, field))
    np.testing.assert_array_equal(got.counts, expected.counts)
    np.testing.assert_array_equal(got.sizes, expected.sizes)
    np.testing.assert_allclose(got.residuals, expected.residuals, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(got.squares, expected.squares, rtol=1e-5)


def check_likelihood(backend, field, slots=41, gradient=True):
    warp, mixture = make_parameters(field, slots)
    got, expected = (
        kernels.likelihood(warp, mixture, gradient=gradient) for kernels in twins(backend, field)
    )
    np.testing.assert_allclose(got.value, expected.value, rtol=3e-6)
    np.testing.assert_allclose(got.gradient, expected.gradient, rtol=2e-4, atol=0.05, strict=True)


def check_trajectory(backend, field, **sizes):
    warp, arguments = make_parameters(field)[0], make_trajectory(field, **sizes)
    dynamics = arguments[2]
    got, expected = (kernels.trajectory(warp, *arguments) for kernels in twins(backend, field))
    for phases in zip(got, expected, arguments, strict=False):
        for name, *parts in zip(Phase._fields, *phases, strict=True):
            if name == "shape" and not dynamics.hierarchical:
                continue
            for chain, atoms in enumerate(dynamics.atoms):
                own, twin, start = (np.atleast_1d(part[chain])[..., :atoms] for part in parts)
                distance = np.abs(twin - start).max()
                assert distance > 0
                np.testing.assert_allclose(own, twin, rtol=1e-6, atol=2e-3 * distance, err_msg=name)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_sweep_draws_the_same_assignments(cuda_backend, layout):
    check_sweep(cuda_backend, make_field(LAYOUTS[layout]))


@pytest.mark.parametrize("slots", [1, 2, 5, 6, 7, 13, 32, 33])
def test_the_sweep_with_any_number_of_clusters(cuda_backend, slots):
    check_sweep(cuda_backend, make_field(Layout()), slots)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_likelihood_agrees(cuda_backend, layout, weighted):
    check_likelihood(cuda_backend, make_field(LAYOUTS[layout], weighted=weighted), gradient=weighted)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
def test_trajectories_agree(cuda_backend, layout, weighted):
    check_trajectory(cuda_backend, make_field(LAYOUTS[layout], weighted=weighted))


@pytest.mark.parametrize("layout", ["a few races", "own means, one set of weights"])
def test_the_cpus_half_windows_agree_with_whole_ones(cuda_backend, layout):
    field = make_field(LAYOUTS[layout])
    field = replace(field, values=field.values / 2)  # so that every value has a cluster within 4σ
    check_trajectory(cuda_backend, field, points=80)


def test_a_wide_trajectory_goes_on_through_several_graphs(cuda_backend, monkeypatch):
    monkeypatch.setattr(shifted_trajectory, "GRAPH_STEPS", 2)
    check_trajectory(cuda_backend, make_field(LAYOUTS["many groups"]), steps=5)


def test_clusters_beyond_shared_memory(cuda_backend):
    field = make_field(Layout(), sizes=(150, 1, 20))
    check_sweep(cuda_backend, field, slots=3000)
    check_likelihood(cuda_backend, field, slots=3000)
    check_trajectory(cuda_backend, field, slots=1100, steps=2)


def test_a_wild_value_costs_its_neighbours_no_precision(cuda_backend):
    field = make_field(Layout())
    field.values[699] = 40
    check_sweep(cuda_backend, field)
    check_likelihood(cuda_backend, field, gradient=False)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("part", ["warp", "log_weights", "sigma"])
def test_non_finite_parameters_spoil_only_their_own_chain(cuda_backend, part, bad):
    field = make_field(Layout(), sizes=(150, 1, 20))
    kernels, (warp, mixture) = passes_on(cuda_backend, field), make_parameters(field)
    clean = kernels.likelihood(warp, mixture, gradient=False).value
    (warp if part == "warp" else getattr(mixture, part))[:1].flat[0] = bad
    with np.errstate(all="ignore"):
        value = kernels.likelihood(warp, mixture, gradient=False).value
    assert not np.isfinite(value[0])
    assert value[1] == clean[1]
    assert np.isfinite(kernels.sweep(warp, mixture, ITERATION).squares).tolist() == [False, True]


@pytest.mark.parametrize("layout", ["a few races", "own means"])
def test_results_repeat_bit_for_bit(cuda_backend, layout):
    """The emulator reverses the order of threads at every other launch."""
    field = make_field(LAYOUTS[layout])
    kernels, (warp, mixture) = passes_on(cuda_backend, field), make_parameters(field)
    first, second = (
        [
            kernels.sweep(warp, mixture, ITERATION),
            kernels.likelihood(warp, mixture, gradient=False),
            kernels.trajectory(warp, *make_trajectory(field)),
        ]
        for _ in range(2)
    )
    np.testing.assert_equal(first, second)


def test_the_passes_have_no_races(race_checked):
    field = make_field(LAYOUTS["a few races"], sizes=(300, 1, 40))
    check_sweep(race_checked, field)
    check_likelihood(race_checked, field)


@pytest.mark.parametrize("layout", ["one mixture", "many groups", "own means"])
def test_trajectories_have_no_races(race_checked, layout, monkeypatch):
    monkeypatch.setattr(shifted_trajectory, "MOST_THREADS", 96)  # so that a team takes several clusters
    monkeypatch.setattr(shifted_trajectory, "WIDE_THREADS", 64)
    monkeypatch.setattr(shifted_trajectory, "GRAPH_STEPS", 3)
    check_trajectory(race_checked, make_field(LAYOUTS[layout], sizes=(90, 1, 40)), steps=2)


def test_a_diverging_trajectory_stays_in_bounds(race_checked):
    field = make_field(Layout(), sizes=(90, 1, 40))
    position, momentum, dynamics = make_trajectory(field, steps=3)
    momentum.location[0, 0, :3] = np.nan, np.inf, -1e30
    warp = make_parameters(field)[0]
    warp[0, :2, 0] = np.nan, 1e9
    dynamics = dynamics._replace(atoms=np.array([35, 0]))
    end, _ = passes_on(race_checked, field).trajectory(warp, position, momentum, dynamics)
    assert not np.isfinite(end.location[0]).all()
    np.testing.assert_array_equal(end.location[1], position.location[1])
