"""The CUDA kernels of the shifted Gaussian likelihood against their CPU twins."""

from typing import NamedTuple

import numpy as np
import pytest

from gpusampler.backends.cuda import shifted_trajectory
from gpusampler.backends.select import CpuBackend
from gpusampler.backends.shifted import Dynamics, Field, Mixture, Phase, shifted_kernels
from gpusampler.models.finish.warps import STRETCH_KNOTS
from gpusampler.sampling.interface import Tick

CHAINS = 2
TICK = Tick(seed=2**40 + 7, chains=range(5, 5 + CHAINS), iteration=3, warmup=0)


class Layout(NamedTuple):
    groups: int = 1
    mean_sets: int = 1
    dimensions: int = 1
    bent: bool = False


LAYOUTS = {
    "one mixture": Layout(),
    "a few races": Layout(groups=3, bent=True),
    "many groups": Layout(groups=37),
    "own means": Layout(groups=2, mean_sets=5, dimensions=18),
}


def make_field(layout, sizes=(700, 1, 130, 64), weighted=False):
    rng = np.random.default_rng(0)
    row_means, row_weights = np.divmod(np.arange(layout.mean_sets * layout.groups), layout.groups)
    cells = max(len(sizes), len(row_means))
    sizes = [*sizes, *rng.integers(1, 20, cells - len(sizes))]
    values = np.concatenate([np.sort(rng.normal(0, 0.8, size)) for size in sizes]).astype(np.float32)
    basis = 0.1 * rng.standard_normal((layout.mean_sets, layout.dimensions))
    basis[:, 0] = 1
    return Field(
        values=values,
        cell_start=np.append(0, np.cumsum(sizes)),
        cell_warp=np.arange(cells) % 3,
        cell_tally=np.arange(cells) % 2,
        cell_row=np.arange(cells) * len(row_means) // cells,
        row_weights=row_weights,
        row_means=row_means,
        knots=STRETCH_KNOTS if layout.bent else np.zeros(0),
        mean_basis=basis,
        mean_centre=0.1,
        weights=rng.uniform(0.2, 5, len(values)).astype(np.float32) if weighted else None,
    )


def make_parameters(field, slots=41):
    rng = np.random.default_rng(1)
    warp = 0.02 * rng.standard_normal((CHAINS, 3, 3 + len(field.knots)))
    warp[..., 2] += 1
    log_weights = np.log(rng.dirichlet(np.full(slots, 0.5), (CHAINS, field.row_weights.max() + 1)))
    log_weights[1, :, slots // 2 + 1 :] = -np.inf
    means = rng.normal(0, 1.2, (CHAINS, len(field.mean_basis), slots))
    return warp, Mixture(log_weights, means, np.array([0.2, 0.07]))


def make_trajectory(field, slots=35, points=160, steps=6):
    rng = np.random.default_rng(2)
    groups, dimensions = field.row_weights.max() + 1, field.mean_basis.shape[1]
    share = field.runners / groups / slots
    position = Phase(
        2 * np.sqrt(share) * rng.uniform(0.5, 1.3, (CHAINS, groups, slots)),
        rng.uniform(-3.9, 1, (CHAINS, slots)),
        rng.standard_normal((CHAINS, dimensions, slots)),
        np.log([0.25, 0.3]),
    )
    position.size[..., 0], position.shape[:, 0] = -3.95, -3.95  # close to the floor
    momentum = Phase(*(rng.standard_normal(part.shape) for part in position))
    momentum.size[..., 0], momentum.shape[:, 0] = -2, -2 * groups
    dynamics = Dynamics(
        hierarchical=groups > 1,
        steps=steps,
        step_size=np.array([0.05, 0.03]),
        atoms=np.array([slots, slots // 2]),
        floor=0.02,
        information=np.linspace(16, 1, dimensions),
        sigma_shape=1.0,
        sigma_rate=1.0,
        alpha_rest=np.array([0.1, 0.2]),
        alpha_rate=np.array([10.0, 14.0]),
        alpha_power=np.array([0.5, -0.3]),
        grid_origin=np.array([-4.9, -5.0]),
        grid_spacing=10 / points,
        grid_points=points,
    )
    return *(Phase(*(part.astype(np.float32) for part in phase)) for phase in (position, momentum)), dynamics


def twins(backend, field):
    return shifted_kernels(backend, field), shifted_kernels(CpuBackend(), field)


def check_sweep(backend, field, slots=41):
    warp, mixture = make_parameters(field, slots)
    got, expected = (kernels.sweep(warp, mixture, TICK) for kernels in twins(backend, field))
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
    kernels, (warp, mixture) = shifted_kernels(cuda_backend, field), make_parameters(field)
    clean = kernels.likelihood(warp, mixture, gradient=False).value
    (warp if part == "warp" else getattr(mixture, part))[:1].flat[0] = bad
    with np.errstate(all="ignore"):
        value = kernels.likelihood(warp, mixture, gradient=False).value
    assert not np.isfinite(value[0])
    assert value[1] == clean[1]
    assert np.isfinite(kernels.sweep(warp, mixture, TICK).squares).tolist() == [False, True]


def test_results_repeat_bit_for_bit(cuda_backend):
    """The emulator reverses the order of threads at every other launch."""
    field = make_field(LAYOUTS["a few races"])
    kernels, (warp, mixture) = shifted_kernels(cuda_backend, field), make_parameters(field)
    first, second = (
        [
            kernels.sweep(warp, mixture, TICK),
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
    check_trajectory(race_checked, make_field(LAYOUTS[layout], sizes=(90, 1, 40)), steps=2)


def test_a_diverging_trajectory_stays_in_bounds(race_checked):
    field = make_field(Layout(), sizes=(90, 1, 40))
    position, momentum, dynamics = make_trajectory(field, steps=3)
    momentum.location[0, 0, :3] = np.nan, np.inf, -1e30
    warp = make_parameters(field)[0]
    warp[0, :2, 0] = np.nan, 1e9
    dynamics = dynamics._replace(atoms=np.array([35, 0]))
    end, _ = shifted_kernels(race_checked, field).trajectory(warp, position, momentum, dynamics)
    assert not np.isfinite(end.location[0]).all()
    np.testing.assert_array_equal(end.location[1], position.location[1])
