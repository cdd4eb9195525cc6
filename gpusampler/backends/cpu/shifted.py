"""The shifted Gaussian kernels on the CPU: lays out their arguments and adds up their outputs."""

from collections.abc import Callable

import numpy as np

from gpusampler.backends import shifted
from gpusampler.backends.cpu import shifted_runners as runners
from gpusampler.backends.cpu.shifted_likelihood import likelihood
from gpusampler.backends.cpu.shifted_row_lanes import RowLanes
from gpusampler.backends.cpu.shifted_runners import ChainParameters, Runners
from gpusampler.backends.cpu.shifted_trajectory import ChainDynamics, Grid, trajectory
from gpusampler.backends.cpu.simd import LANES
from gpusampler.backends.cpu.threads import run_split
from gpusampler.backends.shifted import Dynamics, Field, LogLikelihood, Phase, ShiftedMixture, Tallies
from gpusampler.core.protocols import Iteration

CHUNK = 2048  # runners whose sums stay in float32: 128 terms a lane lose little
SHARE = 16_384  # the least work worth handing to a thread, in runners


class CpuShifted:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.runners = field.runners
        weights = np.zeros(0, np.float32) if field.weights is None else np.pad(field.weights, (0, LANES))
        self.data = np.pad(field.values, (0, LANES)), weights
        self.knots = field.knots.astype(np.float32)
        starts, cell = shifted.split_cells(field, CHUNK)
        self.rows, self.tallies = field.cell_row[cell], field.cell_tally[cell]
        self.warps, self.weights = field.cell_warp[cell], field.row_weights[self.rows]
        columns = [starts[:-1], starts[1:], self.warps, self.weights, field.row_means[self.rows]]
        self.chunks = np.column_stack(columns).astype(np.int64)
        self.shares = np.append(np.unique(starts[:-1] // SHARE, return_index=True)[1], len(cell))
        self.means_start = np.searchsorted(field.row_means, np.arange(len(field.mean_basis) + 1))

    def sweep(self, warp: np.ndarray, mixture: ShiftedMixture, iteration: Iteration) -> Tallies:
        chains, groups, slots = mixture.log_weights.shape
        padded, bits = _whole_vectors(slots), np.log2(self.runners) + shifted.SWEEP_MARGIN_BITS
        out, squares = np.empty((len(self.chunks), 2, padded), np.float32), np.empty(len(self.chunks))
        by_group, by_tally = (
            np.zeros((chains, rows, 2 * padded)) for rows in (groups, self.tallies.max() + 1)
        )
        square_sums = np.empty(chains)
        parameters, scale = self._parameters(warp, mixture)
        for chain in range(chains):
            key = np.array([iteration.seed, iteration.number, iteration.chains[chain]], np.uint64)
            self._run(runners.sweep, (parameters[chain], bits, key), out, squares)
            runners.add_rows(out.reshape(len(out), -1), self.weights, by_group[chain])
            runners.add_rows(out.reshape(len(out), -1), self.tallies, by_tally[chain])
            square_sums[chain] = squares.sum()
        residuals = by_tally[..., padded : padded + slots] / scale[:, None, None]
        return Tallies(by_group[..., :slots], by_tally[..., :slots], residuals, square_sums / scale**2)

    def likelihood(self, warp: np.ndarray, mixture: ShiftedMixture, *, gradient: bool) -> LogLikelihood:
        out = np.empty((len(self.chunks), 1 + warp.shape[2] * gradient))
        sums = np.zeros((*warp.shape[:2], out.shape[1]))
        parameters, scale = self._parameters(warp, mixture)
        for chain, own in enumerate(parameters):
            self._run(likelihood, (own,), out)
            runners.add_rows(out, self.warps, sums[chain])
        constant = self.runners * np.log(scale / np.sqrt(np.pi * runners.LOG2_E))
        return LogLikelihood(sums[..., 0].sum(axis=1) / runners.LOG2_E + constant, sums[..., 1:])

    def trajectory(
        self, warp: np.ndarray, position: Phase, momentum: Phase, dynamics: Dynamics
    ) -> tuple[Phase, Phase]:
        field, spacing = self.field, dynamics.grid_spacing
        slots = position.size.shape[-1]
        ends = [np.stack(pair, axis=1) for pair in zip(position, momentum, strict=True)]
        size, shape, location = (_padded(each, _whole_vectors(slots), 0) for each in ends[:3])
        log_sigma = ends[3].astype(float)
        basis = (field.mean_basis / spacing).astype(np.float32)
        alpha_prior = np.column_stack([dynamics.alpha_rest, dynamics.alpha_rate, dynamics.alpha_power])
        in_lanes = size.shape[2] == 1 and len(basis) == len(field.row_means) >= LANES // 2

        def integrate(first: int, stop: int) -> None:
            for chain in range(first, stop):
                origin = dynamics.grid_origin[chain]
                grid = Grid(
                    data=self.spread(warp[chain], origin, spacing, dynamics.grid_points),
                    row_weights=field.row_weights,
                    means_start=self.means_start,
                    basis=basis,
                    centre=float((field.mean_centre - origin) / spacing),
                    spacing=spacing,
                    runners=self.runners,
                )
                own = ChainDynamics(
                    hierarchical=dynamics.hierarchical,
                    steps=dynamics.steps,
                    step_size=float(dynamics.step_size[chain]),
                    atoms=int(dynamics.atoms[chain]),
                    floor=dynamics.floor,
                    information=dynamics.information.astype(np.float32),
                    sigma_prior=(float(dynamics.sigma_shape), float(dynamics.sigma_rate)),
                    alpha_prior=tuple(alpha_prior[chain].tolist()),
                )
                lanes = RowLanes.of(grid.data, basis, grid.centre, size.shape[-1]) if in_lanes else None
                trajectory(
                    grid, Phase(size[chain], shape[chain], location[chain], log_sigma[chain]), own, lanes
                )

        run_split(integrate, len(warp))
        parts = size[..., :slots], shape[..., :slots], location[..., :slots], log_sigma.astype(np.float32)
        return Phase(*(part[:, 0] for part in parts)), Phase(*(part[:, 1] for part in parts))

    def spread(self, warp: np.ndarray, origin: float, spacing: float, points: int) -> np.ndarray:
        """One chain's warped values as weights on (rows, points)."""
        moments = np.zeros((len(self.field.row_means), points, 8), np.float32)  # two quads hold the six
        runners.spread(self._of(slice(None)), self.rows, warp.astype(np.float32), origin, spacing, moments)
        return runners.moments_to_nodes(moments)

    def _parameters(
        self, warp: np.ndarray, mixture: ShiftedMixture
    ) -> tuple[list[ChainParameters], np.ndarray]:
        """Each chain's, and the scales. -1e30 stands for a zero weight, as -inf less -inf would be NaN."""
        padded = _whole_vectors(mixture.means.shape[-1])
        scale = (np.sqrt(runners.LOG2_E / 2) / mixture.sigma).astype(np.float32).astype(float)
        log_weights = _padded(np.maximum(mixture.log_weights * runners.LOG2_E, -1e30), padded, -np.inf)
        means, warp = _padded(mixture.means * scale[:, None, None], padded, 0), warp.astype(np.float32)
        return [
            ChainParameters(
                warp[chain], log_weights[chain].ravel(), means[chain].ravel(), padded, scale[chain]
            )
            for chain in range(len(warp))
        ], scale

    def _of(self, chunks: slice) -> Runners:
        return Runners(*self.data, self.chunks[chunks], self.knots)

    def _run(self, kernel: Callable[..., None], given: tuple, *outputs: np.ndarray) -> None:
        def work(first: int, stop: int) -> None:
            own = slice(self.shares[first], self.shares[stop])
            kernel(self._of(own), *given, *(out[own] for out in outputs))

        run_split(work, len(self.shares) - 1)


def _whole_vectors(slots: int) -> int:
    return -(-slots // LANES) * LANES


def _padded(values: np.ndarray, slots: int, fill: float) -> np.ndarray:
    padded = np.full((*values.shape[:-1], slots), fill, np.float32)
    padded[..., : values.shape[-1]] = values
    return padded
