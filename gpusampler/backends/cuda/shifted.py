"""The shifted Gaussian kernels on a GPU. Each call is one upload, two or three launches and one download."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpusampler.backends import shifted
from gpusampler.backends.cuda.device import CudaBackend, DeviceArray
from gpusampler.backends.cuda.shifted_trajectory import Trajectories
from gpusampler.backends.cuda.sum_rows import RowSums
from gpusampler.backends.cuda.workspace import FLOAT_BYTES, WARP, workspace_floats
from gpusampler.backends.shifted import Dynamics, Field, LogLikelihood, Phase, ShiftedMixture, Tallies
from gpusampler.core.protocols import Iteration

MOST_SHARED_BYTES = 32 * 1024  # any more would leave a multiprocessor too few warps
LOG2_E = math.log2(math.e)


class CudaShifted:
    def __init__(self, backend: CudaBackend, field: Field) -> None:
        self.field = field
        self._backend = backend = backend.with_own_stream()
        self._per_lane = 4 if field.weights is None else 2  # a sketch has few values in a cell
        # Short chunks fill the device, and long ones keep a huge field's rows of output small.
        tiles = min(max(len(field.values) >> 16, 4), 32)
        starts, cell = shifted.split_cells(field, tiles * WARP * self._per_lane)
        warps, rows = field.cell_warp[cell], field.cell_row[cell]
        chunks = np.column_stack(
            [starts[:-1], starts[1:], warps, field.row_weights[rows], field.row_means[rows]]
        )
        self._values, self._knots, self._chunks = backend.upload(
            field.values, field.knots.astype(np.float32), chunks.astype(np.int32)
        )
        self._weights = None if field.weights is None else backend.upload(field.weights)[0]
        self._by_warp, self._by_group = RowSums(backend, warps), RowSums(backend, field.row_weights[rows])
        self._by_tally = RowSums(backend, field.cell_tally[cell])

    def sweep(self, warp: np.ndarray, mixture: ShiftedMixture, iteration: Iteration) -> Tallies:
        chains, groups, slots = mixture.log_weights.shape
        *parameters, numbers = self._backend.upload(
            *_parameters(warp, mixture), np.array(iteration.chains, np.uint32)
        )
        rows, by_group, by_tally = self._backend.empty(
            ((chains, len(self._chunks), 2 * slots + 1), np.float32),
            ((chains, groups, slots), np.float64),
            ((chains, self._by_tally.targets, 2 * slots + 1), np.float64),
        )
        bits = math.log2(self.field.runners) + shifted.SWEEP_MARGIN_BITS
        floats = workspace_floats(2 * slots, slots, slots, slots, slots)
        self._pass("sweep", parameters, bits, floats, rows, iteration.seed, iteration.number, numbers)
        self._by_group(rows, by_group)
        self._by_tally(rows, by_tally)
        counts, sums = self._backend.download(by_group, by_tally)
        return Tallies(counts, sums[..., :slots], sums[..., slots:-1], sums[..., -1].sum(axis=1))

    def likelihood(self, warp: np.ndarray, mixture: ShiftedMixture, *, gradient: bool) -> LogLikelihood:
        chains, warps, coefficients = warp.shape
        slots, columns = mixture.means.shape[-1], 1 + coefficients * gradient
        parameters = _parameters(warp, mixture)
        rows, by_warp = self._backend.empty(
            ((chains, len(self._chunks), columns), np.float64), ((chains, warps, columns), np.float64)
        )
        self._pass(
            "likelihood", self._backend.upload(*parameters), shifted.LIKELIHOOD_BITS,
            workspace_floats(2 * slots, slots), rows, self._weights, GRADIENT=gradient,
        )  # fmt: skip
        self._by_warp(rows, by_warp)
        constant = self.field.runners * np.log(parameters[-1].astype(float) / math.sqrt(math.pi * LOG2_E))
        (sums,) = self._backend.download(by_warp)
        return LogLikelihood(sums[..., 0].sum(axis=1) / LOG2_E + constant, sums[..., 1:])

    def trajectory(
        self, warp: np.ndarray, position: Phase, momentum: Phase, dynamics: Dynamics
    ) -> tuple[Phase, Phase]:
        return self._trajectories(warp, position, momentum, dynamics)

    @cached_property
    def _trajectories(self) -> Trajectories:
        return Trajectories(self._backend, self.field, self._values, self._weights, self._knots)

    def _pass(
        self,
        name: str,
        parameters: Sequence[DeviceArray],
        bits: float,
        floats: int,
        *rest: object,
        **defines: int,
    ) -> None:
        """Launch a kernel of shifted_tiles.cuh, whose blocks each work in `floats` of memory."""
        warp, log_weights, means, _ = parameters
        chains, groups, slots = log_weights.shape
        blocks, block_bytes = len(self._chunks), floats * FLOAT_BYTES
        in_shared = block_bytes <= MOST_SHARED_BYTES
        scratch = None if in_shared else self._backend.empty(((chains, blocks, floats), np.float32))[0]
        kernel = self._backend.kernel(
            f"shifted_{name}",
            name,
            KNOTS=len(self._knots),
            PER_LANE=self._per_lane,
            IN_SHARED=in_shared,
            **defines,
        )
        kernel(
            (blocks, chains), WARP, self._values, self._knots, self._chunks,
            *parameters, warp.shape[1], groups, means.shape[1], slots, bits, scratch, floats, *rest,
            shared_bytes=block_bytes * in_shared,
        )  # fmt: skip


def _parameters(warp: np.ndarray, mixture: ShiftedMixture) -> list[np.ndarray]:
    """The last is the scale at which log2 density = log weight - distance²."""
    log_weights, scale = np.maximum(mixture.log_weights, -1e30), math.sqrt(LOG2_E / 2) / mixture.sigma
    return [each.astype(np.float32) for each in (warp, log_weights, mixture.means, scale)]
