"""The kernels of the shifted Gaussian likelihood against SciPy in float64, on every back end."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from shifted_cases import (
    CHAINS,
    ITERATION,
    LAYOUTS,
    cells_of,
    make_field,
    make_parameters,
    make_trajectory,
    passes_on,
    plain_likelihood,
    plain_terms,
)

from gpusampler.backends.cpu.shifted import CpuShifted
from gpusampler.backends.cpu.shifted_row_lanes import RowLanes
from gpusampler.backends.cpu.threads import kernel_threads
from gpusampler.backends.select import CpuBackend
from gpusampler.backends.shifted import Phase, ShiftedMixture

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def plain_tallies(field, chances, residuals):
    cell = cells_of(field)
    sets, tallies = field.row_weights[field.cell_row[cell]], field.cell_tally[cell]
    by_set, by_tally = (np.eye(each.max() + 1)[each].T for each in (sets, tallies))
    squares = (chances * residuals**2).sum(axis=(1, 2))
    return by_set @ chances, by_tally @ chances, by_tally @ (chances * residuals), squares


@every_layout
@pytest.mark.parametrize("weighted", [False, True])
def test_the_likelihood_and_its_gradient(backend, layout, weighted):
    field = make_field(LAYOUTS[layout], weighted=weighted)
    warp, mixture = make_parameters(field)
    got = passes_on(backend, field).likelihood(warp, mixture, gradient=True)
    np.testing.assert_allclose(got.value, plain_likelihood(field, warp, mixture), rtol=3e-6)
    for direction in np.random.default_rng(3).standard_normal((3, *warp.shape)):
        ahead, behind = (plain_likelihood(field, warp + h * direction, mixture) for h in (1e-6, -1e-6))
        slope = (got.gradient * direction).sum(axis=(1, 2))
        np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-3, atol=0.5)


def test_a_runner_far_from_every_cluster_keeps_a_finite_density(backend):
    field = make_field(LAYOUTS["one mixture"], sizes=(40, 5, 20))
    field.values[-1] = 30
    warp, mixture = make_parameters(field)
    got = passes_on(backend, field).likelihood(warp, mixture, gradient=False)
    np.testing.assert_allclose(got.value, plain_likelihood(field, warp, mixture), rtol=3e-6)


@pytest.mark.parametrize("sigma", [0.002, 0.02])
def test_a_field_that_is_thousands_of_sigmas_wide(backend, sigma):
    field = make_field(LAYOUTS["a few races"])
    warp, mixture = make_parameters(field)
    mixture = mixture._replace(sigma=np.full(CHAINS, sigma))
    got = passes_on(backend, field).likelihood(warp, mixture, gradient=False)
    np.testing.assert_allclose(got.value, plain_likelihood(field, warp, mixture), rtol=3e-5)


@every_layout
def test_the_sweeps_statistics_where_assignments_are_certain(backend, layout):
    field = make_field(LAYOUTS[layout])
    field = replace(field, values=(np.round(field.values) + field.values / 50).astype(np.float32))
    warp, mixture = make_parameters(field, slots=9)
    warp = np.eye(warp.shape[2])[2] + warp * 0.1 * (np.arange(warp.shape[2]) != 2)
    means = np.arange(-4, 5) + mixture.means / 100
    mixture = ShiftedMixture(np.zeros_like(mixture.log_weights), means, np.array([0.1, 0.05]))
    residuals, log_terms = plain_terms(field, warp, mixture)
    chances = special.softmax(log_terms, axis=2)
    assert chances.max(axis=2).min() > 1 - 1e-9
    got = passes_on(backend, field).sweep(warp, mixture, ITERATION)
    for own, expected in zip(got, plain_tallies(field, chances, residuals), strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("layout", ["a few races", "own means"])
def test_assignment_frequencies_match_their_probabilities(backend, layout):
    field, sweeps = make_field(LAYOUTS[layout]), 400 if backend.name == "cpu" else 60
    warp, mixture = make_parameters(field)
    kernels = passes_on(backend, field)
    seen = sum(kernels.sweep(warp, mixture, replace(ITERATION, number=i)).counts for i in range(sweeps))
    residuals, log_terms = plain_terms(field, warp, mixture)
    chances = special.softmax(log_terms, axis=2)
    expected, variance = (
        sweeps * plain_tallies(field, each, residuals)[0] for each in (chances, chances * (1 - chances))
    )
    assert not seen[expected < 1e-6].any()
    z = (seen - expected)[variance > 10] / np.sqrt(variance[variance > 10])
    assert abs(z).max() < 4.5
    assert 0.7 < z.std() < 1.3


def test_chains_and_iterations_draw_independently(backend):
    field = make_field(LAYOUTS["one mixture"])
    warp, mixture = make_parameters(field)
    warp, mixture = warp[[0, 0]], ShiftedMixture(*(part[[0, 0]] for part in mixture))
    kernels = passes_on(backend, field)
    first, later = (kernels.sweep(warp, mixture, replace(ITERATION, number=i)).counts for i in (1, 2))
    assert len({each.tobytes() for each in (*first, *later)}) == 2 * CHAINS


@every_layout
def test_a_trajectory_retraces_its_steps(backend, layout):
    field = make_field(LAYOUTS[layout])
    warp, (position, momentum, dynamics) = make_parameters(field)[0], make_trajectory(field)
    kernels = passes_on(backend, field)
    end, end_momentum = kernels.trajectory(warp, position, momentum, dynamics)
    back = kernels.trajectory(warp, end, Phase(*(-part for part in end_momentum)), dynamics)[0]
    used = np.s_[..., : dynamics.atoms.min()]
    for name in ("size", "location"):
        start, far, returned = (getattr(phase, name)[used] for phase in (position, end, back))
        assert abs(returned - start).max() < 1e-3 * abs(far - start).max()


@pytest.mark.parametrize(("unlike", "in_lanes"), [(0.03, True), (0.3, False)])
def test_rows_in_lanes_give_the_plain_trajectory(monkeypatch, unlike, in_lanes):
    field = make_field(LAYOUTS["own means, one set of weights"]._replace(unlike=unlike))
    arguments = make_parameters(field)[0], *make_trajectory(field)
    fast = CpuShifted(field).trajectory(*arguments)[0]
    monkeypatch.setattr(RowLanes, "of", lambda *_: None)
    plain = CpuShifted(field).trajectory(*arguments)[0]
    used = np.s_[..., : arguments[3].atoms.min()]
    assert np.array_equal(fast.location[used], plain.location[used]) != in_lanes  # they round differently
    np.testing.assert_allclose(fast.location[used], plain.location[used], atol=1e-3)
    np.testing.assert_allclose(fast.size[used], plain.size[used], atol=2e-3)


def test_threads_do_not_change_the_result():
    field = make_field(LAYOUTS["a few races"], sizes=(30_000, 9000, 20_000))
    kernels, parameters = passes_on(CpuBackend(), field), make_parameters(field)

    def results(threads):
        with kernel_threads(threads):
            return *kernels.sweep(*parameters, ITERATION), *kernels.likelihood(*parameters, gradient=True)

    for one, three in zip(results(1), results(3), strict=True):
        np.testing.assert_array_equal(one, three)
