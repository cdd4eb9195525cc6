"""Launches the spread and the trajectory of the shifted Gaussian likelihood."""

from typing import NamedTuple

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, DeviceArray
from gpusampler.backends.cuda.sum_rows import members_by_target
from gpusampler.backends.cuda.workspace import FLOAT_BYTES, QUAD, WARP, round_up, workspace_floats
from gpusampler.backends.shifted import GRID_WINDOW, Dynamics, Field, Phase

SPREAD_THREADS = 256  # a thread a value, in blocks small enough that several share a multiprocessor
MOST_THREADS = 1024  # CUDA's limit for a block
SEGMENT = 16  # grid points, as in shifted_forces.cuh
STATIC_SHARED_BYTES = 256 + 1024  # the kernel's own, and what the driver reserves in each block


class Plan(NamedTuple):
    rows_a_round: int
    in_shared: int  # 2: everything; 1: a round's tables; 0: nothing
    shared_floats: int
    scratch_floats: int


class Trajectories:
    def __init__(
        self,
        backend: CudaBackend,
        field: Field,
        values: DeviceArray,
        weights: DeviceArray | None,
        knots: DeviceArray,
    ) -> None:
        self._backend, self._field, self._knots = backend, field, knots
        self._rows, self._groups = len(field.row_weights), int(field.row_weights.max()) + 1
        self._dimensions, self._shared_means = field.mean_basis.shape[1], len(field.mean_basis) == 1
        # The lanes that share a cluster split its rows between them, so more rows take more lanes.
        self._team = 4 if self._rows == 1 else 8 if self._rows <= 8 else 16
        self._own_weights = np.array_equal(field.row_weights, np.arange(self._rows))
        cells = np.column_stack([field.cell_warp, field.cell_row]).astype(np.int32)
        warp_and_row, *self._row_lists = backend.upload(
            cells.repeat(np.diff(field.cell_start), axis=0),
            field.row_weights.astype(np.int32),
            *members_by_target(field.row_weights),
        )
        self._data = values, weights, warp_and_row, len(values), knots

    def __call__(
        self, warp: np.ndarray, position: Phase, momentum: Phase, dynamics: Dynamics
    ) -> tuple[Phase, Phase]:
        backend, field = self._backend, self._field
        spacing, points = dynamics.grid_spacing, dynamics.grid_points
        chains, slots = position.shape.shape
        centre = (field.mean_centre - dynamics.grid_origin) / spacing
        by_chain = dynamics.step_size, centre, dynamics.alpha_rest, dynamics.alpha_rate, dynamics.alpha_power
        fixed = (
            warp,
            dynamics.grid_origin,
            np.column_stack(by_chain),
            field.mean_basis[field.row_means] / spacing,
        )
        *phase, warps, origins, settings, basis, information, atoms = backend.upload(
            *(np.stack(pair, axis=1, dtype=np.float32) for pair in zip(position, momentum, strict=True)),
            *(each.astype(np.float32) for each in (*fixed, dynamics.information)),
            dynamics.atoms.astype(np.int32),
        )
        (grid,) = backend.zeros(((chains, self._rows, points), np.int64))
        backend.kernel("shifted_spread", "spread", KNOTS=len(self._knots))(
            (-(-len(field.values) // SPREAD_THREADS), chains), SPREAD_THREADS,
            *self._data, warps, warp.shape[1], origins, 1 / spacing, self._rows, points, grid,
        )  # fmt: skip

        padded = round_up(slots, WARP // self._team)
        plan = self._plan(padded, points)
        scratch = (
            backend.empty(((chains, plan.scratch_floats), np.float32))[0] if plan.scratch_floats else None
        )
        kernel = backend.kernel(
            "shifted_trajectory", "trajectory", ROWS=self._rows, GROUPS=self._groups,
            DIMENSIONS=self._dimensions, TEAM=self._team, ROUND=plan.rows_a_round,
            SHARED_MEANS=self._shared_means, OWN_WEIGHTS=self._own_weights,
            HIERARCHICAL=dynamics.hierarchical, IN_SHARED=plan.in_shared,
        )  # fmt: skip
        # Enough threads for a team on each cluster, and for each task of dividing the data.
        dividing = points // QUAD * max(plan.rows_a_round, 4)
        kernel(
            chains, min(round_up(max(padded * self._team, dividing), WARP), MOST_THREADS),
            *phase, slots, atoms, settings, grid, points, spacing, basis, *self._row_lists, information,
            field.runners, dynamics.sigma_shape, dynamics.sigma_rate, dynamics.floor, dynamics.steps, padded,
            scratch, plan.scratch_floats, shared_bytes=plan.shared_floats * FLOAT_BYTES,
        )  # fmt: skip
        ends = backend.download(*phase)
        return Phase(*(end[:, 0] for end in ends)), Phase(*(end[:, 1] for end in ends))

    def _plan(self, slots: int, points: int) -> Plan:
        """The most rows a round whose tables fit in shared memory. The sizes follow the kernel's."""
        room = (self._backend.max_shared_bytes - STATIC_SHARED_BYTES) // FLOAT_BYTES
        by_slot = [self._rows] * 2 + [2 * self._groups, self._groups, 2 * self._groups]
        by_slot += [self._dimensions] * 2 + [2 * self._team, 4 * self._team, 4 * self._team]
        state = workspace_floats(self._rows * points, *(slots * floats for floats in by_slot))

        def tables(rows: int) -> int:
            bells = 1 if self._shared_means else rows
            reach = 2 * bells * (points // SEGMENT) * -(-slots // 32)
            return workspace_floats(
                slots * bells * (GRID_WINDOW + QUAD), slots * bells, reach, rows * (points + QUAD)
            )

        # Rows with means of their own each need a table of bells, so fewer of them fit.
        most = min(self._rows, 32 if self._shared_means else 8)
        for rows in (most, *(fewer for fewer in (16, 8, 4, 2, 1) if fewer < most)):
            if tables(rows) + state <= room:
                return Plan(rows, 2, tables(rows) + state, 0)
            if tables(rows) <= room:
                return Plan(rows, 1, tables(rows), state)
        return Plan(most, 0, 0, tables(most) + state)
