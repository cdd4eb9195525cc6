"""Small inputs for the kernels of the shifted Gaussian likelihood, and that likelihood in SciPy."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from gpusampler.backends.cpu.shifted import CpuShifted
from gpusampler.backends.cuda.shifted import CudaShifted
from gpusampler.backends.cuda.shifted_points import Mixtures, as_rows
from gpusampler.backends.cuda.shifted_trajectory import Constants, Trajectories
from gpusampler.backends.shifted import (
    Dynamics,
    Field,
    LogLikelihood,
    Phase,
    ShiftedMixture,
    Tallies,
)
from gpusampler.core.protocols import Iteration
from gpusampler.families.finish.warps import STRETCH_KNOTS

CHAINS = 2
ITERATION = Iteration(seed=2**40 + 7, chains=range(5, 5 + CHAINS), number=3, warmup=0)


class Layout(NamedTuple):
    groups: int = 1
    mean_sets: int = 1
    dimensions: int = 1
    bent: bool = False
    unlike: float = 0.1  # how much the sets of means differ


LAYOUTS = {
    "one mixture": Layout(),
    "a few races": Layout(groups=3, bent=True),
    "many groups": Layout(groups=37),
    "own means": Layout(groups=2, mean_sets=5, dimensions=18),
    "own means, one set of weights": Layout(mean_sets=19, dimensions=35, unlike=0.03),
}


def passes_on(backend, field):
    return CpuShifted(field) if backend.name == "cpu" else HostedPasses(backend, field)


class HostedPasses:
    """The CUDA passes behind the CPU's interface. Each set of means is one dimension of the locations."""

    def __init__(self, backend, field):
        self.backend, self.field = backend, field
        self.passes = CudaShifted(
            backend, replace(field, mean_basis=np.eye(len(field.mean_basis)), mean_centre=0)
        )

    def _upload(self, warp, mixture):
        log_weights, means, sigma = mixture
        unread = np.zeros((len(sigma), 3 + means.shape[2]))
        warps, rows = self.backend.upload(
            warp.astype(np.float32), as_rows(sigma, unread, log_weights, means.mT)
        )
        return warps, Mixtures(rows, log_weights.shape[1], *means.shape[1:])

    def sweep(self, warp, mixture, iteration):
        counts, sums = self.backend.download(*self.passes.sweep(*self._upload(warp, mixture), iteration))
        return Tallies(counts, *np.split(sums[..., :-1], 2, axis=2), sums[..., -1].sum(axis=1))

    def likelihood(self, warp, mixture, *, gradient):
        rows = self.passes.likelihood(*self._upload(warp, mixture), gradient=gradient)
        rows, starts, members = self.backend.download(rows, *self.passes.chunks_by_warp)
        sums = np.add.reduceat(rows[:, members], starts[:-1], axis=1)
        constant = self.field.runners * np.log(mixture.sigma * np.sqrt(2 * np.pi))
        return LogLikelihood(sums[..., 0].sum(axis=1) * np.log(2) - constant, sums[..., 1:])

    def trajectory(self, warp, position, momentum, dynamics):
        chains, sets, slots = position.size.shape
        rows = [
            np.hstack([size, location, shape[:, None], np.tile(log_sigma[:, None, None], slots)])
            for size, shape, location, log_sigma in (position, momentum)
        ]
        names = "step_size", "grid_origin", "grid_spacing", "alpha_rest", "alpha_rate", "alpha_power"
        settings = as_rows(
            *(getattr(dynamics, name) + np.zeros(chains) for name in names), np.zeros((chains, 2))
        )
        settings.view(np.int32)[:, -2:] = [(atoms, dynamics.grid_points) for atoms in dynamics.atoms]
        warps, phases, settings, information = self.backend.upload(
            warp.astype(np.float32), np.stack(rows, axis=1), settings, dynamics.information.astype(np.float32)
        )
        fixed = self.field.runners, dynamics.sigma_shape, dynamics.sigma_rate, dynamics.floor, dynamics.steps
        trajectories = Trajectories(self.backend, CudaShifted(self.backend, self.field))
        trajectories(warps, phases, settings, dynamics.grid_points, Constants(information, *fixed))
        ends = self.backend.download(phases)[0].swapaxes(0, 1)
        return tuple(Phase(end[:, :sets], end[:, -2], end[:, sets:-2], end[:, -1, 0]) for end in ends)


def make_field(layout, sizes=(700, 1, 130, 64), weighted=False):
    rng = np.random.default_rng(0)
    row_means, row_weights = np.divmod(np.arange(layout.mean_sets * layout.groups), layout.groups)
    cells = max(len(sizes), len(row_means))
    sizes = [*sizes, *rng.integers(1, 20, cells - len(sizes))]
    values = np.concatenate([np.sort(rng.normal(0, 0.8, size)) for size in sizes]).astype(np.float32)
    basis = layout.unlike * rng.standard_normal((layout.mean_sets, layout.dimensions))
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
        weights=(3 * len(values) * rng.dirichlet(np.full(len(values), 3))).astype(np.float32)
        if weighted
        else None,
    )


def make_parameters(field, slots=41):
    rng = np.random.default_rng(1)
    warp = 0.02 * rng.standard_normal((CHAINS, 3, 3 + len(field.knots)))
    warp[..., 2] += 1
    log_weights = np.log(rng.dirichlet(np.full(slots, 0.5), (CHAINS, field.row_weights.max() + 1)))
    log_weights[1, :, slots // 2 + 1 :] = -np.inf
    means = rng.normal(0, 1.2, (CHAINS, len(field.mean_basis), slots))
    return warp, ShiftedMixture(log_weights, means, np.array([0.2, 0.07]))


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


def cells_of(field):
    return np.repeat(np.arange(len(field.cell_row)), np.diff(field.cell_start))


def plain_terms(field, warp, mixture):
    """Residuals, and the log of each cluster's part of the density: (chains, runners, slots)."""
    cell = cells_of(field)
    own, row = warp[:, field.cell_warp[cell]], field.cell_row[cell]
    z = field.values - own[..., 0]
    past = np.maximum(z[..., None] - field.knots, 0)
    y = own[..., 1] + own[..., 2] * z + (own[..., 3:] * past**2).sum(axis=2) / 2
    slope = own[..., 2] + (own[..., 3:] * past).sum(axis=2)
    residuals = y[..., None] - mixture.means[:, field.row_means[row]]
    log_terms = stats.norm.logpdf(residuals, scale=mixture.sigma[:, None, None]) + np.log(slope)[..., None]
    return residuals, log_terms + mixture.log_weights[:, field.row_weights[row]]


def plain_likelihood(field, warp, mixture):
    log_densities = special.logsumexp(plain_terms(field, warp, mixture)[1], axis=2)
    return log_densities.sum(axis=1) if field.weights is None else log_densities @ field.weights
