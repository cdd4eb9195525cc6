"""Launches the passes over the runners of the shifted Gaussian likelihood. Results stay on the device."""

import math
from functools import cached_property

import numpy as np

from gpusampler.backends import shifted
from gpusampler.backends.cuda.device import CudaBackend, DeviceArray
from gpusampler.backends.cuda.shifted_points import Mixtures
from gpusampler.backends.cuda.sum_rows import RowSums, members_by_target
from gpusampler.backends.cuda.workspace import FLOAT_BYTES, WARP, workspace_floats
from gpusampler.backends.shifted import Field
from gpusampler.core.protocols import Iteration

MOST_SHARED_BYTES = 32 * 1024  # any more would leave a multiprocessor too few warps


class CudaShifted:
    """A field's `values` may be (chains, runners), for chains that each have data of their own."""

    def __init__(self, backend: CudaBackend, field: Field, sets: int = 0) -> None:
        """`sets` of weights, if the last have no runners."""
        self.sets = max(sets, int(field.row_weights.max()) + 1)
        self.field, self._backend, count = field, backend, int(field.cell_start[-1])
        self._per_lane = 4 if field.weights is None else 2  # a sketch has few values in a cell
        # Short chunks fill the device, and long ones keep a huge field's rows of output small.
        tiles = min(max(count >> 16, 4), 32)
        starts, self._cell = shifted.split_cells(field, tiles * WARP * self._per_lane)
        warps, rows = field.cell_warp[self._cell], field.cell_row[self._cell]
        chunks = np.column_stack(
            [starts[:-1], starts[1:], warps, field.row_weights[rows], field.row_means[rows]]
        )
        values, self.knots, self._chunks, self._basis, *self.chunks_by_warp = backend.upload(
            field.values,
            field.knots.astype(np.float32),
            chunks.astype(np.int32),
            field.mean_basis.astype(np.float32),
            *members_by_target(warps),
        )
        self.data = values, count * (field.values.ndim - 1), self.knots  # as kernels take them
        self.weights = None if field.weights is None else backend.upload(field.weights)[0]

    def sweep(
        self, warps: DeviceArray, mixtures: Mixtures, iteration: Iteration
    ) -> tuple[DeviceArray, DeviceArray]:
        """The counts, and each tally's sizes, sums of residuals and sum of squares."""
        chains, slots, (by_set, by_tally) = len(warps), mixtures.slots, self._row_sums
        rows, counts, sums = self._backend.empty(
            ((chains, len(self._chunks), 2 * slots + 1), np.float32),
            ((chains, mixtures.sets, slots), np.float64),
            ((chains, by_tally.targets, 2 * slots + 1), np.float64),
        )
        bits = math.log2(self.field.cell_start[-1]) + shifted.SWEEP_MARGIN_BITS
        own = rows, iteration.seed, iteration.number, iteration.chains.start
        self._pass("sweep", warps, mixtures, bits, (2, 2, 1, 1, 1, 1), own)
        by_set(rows, counts)
        by_tally(rows, sums)
        return counts, sums

    def likelihood(self, warps: DeviceArray, mixtures: Mixtures, *, gradient: bool) -> DeviceArray:
        """A row for each chunk: Σ log2 of the unnormalised density, and any gradient in its warp."""
        chains, _, coefficients = warps.shape
        (rows,) = self._backend.empty(((chains, len(self._chunks), 1 + coefficients * gradient), np.float64))
        own = rows, self.weights
        self._pass("likelihood", warps, mixtures, shifted.LIKELIHOOD_BITS, (2, 2, 1), own, GRADIENT=gradient)
        return rows

    @cached_property
    def _row_sums(self) -> tuple[RowSums, RowSums]:
        sets = self.field.row_weights[self.field.cell_row[self._cell]]
        return RowSums(self._backend, sets, self.sets), RowSums(
            self._backend, self.field.cell_tally[self._cell]
        )

    def _pass(
        self,
        name: str,
        warps: DeviceArray,
        mixtures: Mixtures,
        bits: float,
        floats_a_slot: tuple[int, ...],
        own: tuple[object, ...],
        **defines: int,
    ) -> None:
        """Launch a kernel of shifted_tiles.cuh, whose blocks each work in arrays of `floats_a_slot`."""
        chains, blocks = len(warps), len(self._chunks)
        floats = workspace_floats(*[mixtures.slots * each for each in floats_a_slot])
        in_shared = floats * FLOAT_BYTES <= MOST_SHARED_BYTES
        scratch = None if in_shared else self._backend.empty(((chains, blocks, floats), np.float32))[0]
        kernel = self._backend.kernel(
            f"shifted_{name}",
            name,
            KNOTS=len(self.knots),
            PER_LANE=self._per_lane,
            IN_SHARED=in_shared,
            **defines,
        )
        kernel(
            (blocks, chains), WARP, *self.data, self._chunks, self._basis, self.field.mean_centre,
            warps, warps.shape[1], *mixtures, bits, scratch, floats, *own,
            shared_bytes=floats * FLOAT_BYTES * in_shared,
        )  # fmt: skip
