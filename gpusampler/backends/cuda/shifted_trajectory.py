"""Launches the spread and the trajectory of the shifted Gaussian likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, DeviceArray
from gpusampler.backends.cuda.shifted import CudaShifted
from gpusampler.backends.cuda.sum_rows import members_by_target
from gpusampler.backends.cuda.workspace import FLOAT_BYTES, QUAD, WARP, block_of, round_up, workspace_floats
from gpusampler.backends.shifted import GRID_WINDOW

SPREAD_THREADS = 256  # a thread a value, in blocks small enough that several share a multiprocessor
MOST_THREADS = 1024  # CUDA's limit for a block
SEGMENTS = 4  # of a window, as in shifted_forces.cuh
SETTINGS_FLOATS = 8  # as in shifted_grid.cuh
STATIC_SHARED_BYTES = 256 + 1024  # the kernel's own, and what the driver reserves in each block

# The most rows that one block takes, and a wide trajectory's blocks, by whether the rows share their means.
# If not, each needs a table of bells of its own.
MOST_ROWS = {True: 32, False: 4}
WIDE_ROUND = {True: 8, False: 2}
WIDE_TEAM = {True: 8, False: 4}
WIDE_THREADS, TURN_THREADS = 256, 128
WIDE_SLOTS = 32  # a graph's slots are a multiple of this, so that few graphs serve a run
GRAPH_STEPS = 16
MOST_GRAPHS = 4


class Constants(NamedTuple):
    """What `shifted.Dynamics` has for all chains, in the order in which kernels take it."""

    information: DeviceArray
    runners: float
    sigma_shape: float
    sigma_rate: float
    floor: float
    steps: int


def team_for(rows: int) -> int:
    """The lanes that share a cluster. They split its rows between them, so more rows take more lanes."""
    return 4 if rows == 1 else 8 if rows <= 8 else 16


class Trajectories:
    """One block a chain if its grids fit there, and otherwise as in shifted_wide.cuh."""

    def __init__(self, backend: CudaBackend, passes: CudaShifted) -> None:
        self._backend, self._passes, field = backend, passes, passes.field
        self._rows, self._groups = len(field.row_weights), passes.sets
        self._dimensions, self._shared_means = field.mean_basis.shape[1], len(field.mean_basis) == 1
        self._defines = {
            "ROWS": self._rows,
            "GROUPS": self._groups,
            "DIMENSIONS": self._dimensions,
            "SHARED_MEANS": self._shared_means,
            "OWN_WEIGHTS": np.array_equal(field.row_weights, np.arange(self._groups)),
        }
        cells = np.column_stack([field.cell_warp, field.cell_row]).astype(np.int32)
        self._warp_and_row, self._basis, row_weights, *self._group_rows = backend.upload(
            cells.repeat(np.diff(field.cell_start), axis=0),
            field.mean_basis[field.row_means].astype(np.float32),
            field.row_weights.astype(np.int32),
            *members_by_target(field.row_weights, passes.sets),
        )
        self._row_data = self._basis, field.mean_centre, row_weights
        self._graphs: dict[tuple[int, int, int], tuple[DeviceArray, Callable[[], None]]] = {}

    def __call__(
        self,
        warps: DeviceArray,
        phases: DeviceArray,
        settings: DeviceArray,
        points: int,
        constants: Constants,
    ) -> None:
        """Advance `phases` in place. No chain's grid is longer than `points`."""
        backend, passes, chains, slots = self._backend, self._passes, len(phases), phases.shape[-1]
        (grid,) = backend.zeros(((chains, self._rows * points), np.int64))
        count = len(self._warp_and_row)
        backend.kernel("shifted_spread", "spread", KNOTS=len(passes.knots))(
            (-(-count // SPREAD_THREADS), chains), SPREAD_THREADS, *passes.data, passes.weights,
            self._warp_and_row, count, warps, warps.shape[1], settings, grid.shape[1], grid,
        )  # fmt: skip
        given = phases, slots, settings, grid, grid.shape[1], *constants

        team = team_for(self._rows)
        padded = round_up(slots, WARP // team)
        floats = self._table_floats(padded, points, self._rows) + self._state_floats(padded, points, team)
        if self._rows <= MOST_ROWS[self._shared_means] and self._fits(floats):
            kernel = backend.kernel(
                "shifted_trajectory", "trajectory", TEAM=team, ROUND=self._rows, **self._defines
            )
            # Enough threads for a team on each cluster, and for each task of dividing the data.
            threads = block_of(max(padded * team, points // QUAD * max(self._rows, 4)), MOST_THREADS)
            kernel(
                chains, threads, *self._row_data, *self._group_rows, *given, shared_bytes=floats * FLOAT_BYTES
            )
            return

        most_slots = round_up(slots, WIDE_SLOTS)
        scratch, replay = self._graph(chains, most_slots, points)
        blocks, held = (most_slots * WARP // TURN_THREADS, chains), (scratch, scratch.shape[1], most_slots)
        self._turn_kernel("begin")(blocks, TURN_THREADS, *held, *given)
        for _ in range(0, constants.steps, GRAPH_STEPS):
            replay()
        self._turn_kernel("end")(blocks, TURN_THREADS, *held, phases, slots)

    def _graph(self, chains: int, slots: int, points: int) -> tuple[DeviceArray, Callable[[], None]]:
        """`GRAPH_STEPS` steps, and the scratch that they work in. The latest few are kept."""
        key = chains, slots, points
        self._graphs[key] = self._graphs.pop(key) if key in self._graphs else self._record(*key)
        if len(self._graphs) > MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        return self._graphs[key]

    def _record(self, chains: int, slots: int, points: int) -> tuple[DeviceArray, Callable[[], None]]:
        a_round = min(WIDE_ROUND[self._shared_means], self._rows)
        rounds, table_floats = -(-self._rows // a_round), self._table_floats(slots, points, a_round)
        in_shared = self._fits(table_floats)
        floats = workspace_floats(5, SETTINGS_FLOATS, self._dimensions, 6 * slots, 2 * self._rows)
        floats += self._state_floats(slots, points, WARP)
        scratch, tables = self._backend.empty(
            ((chains, floats), np.float32), ((chains, rounds, 0 if in_shared else table_floats), np.float32)
        )
        forces = self._backend.kernel(
            "shifted_wide_forces", "forces", TEAM=WIDE_TEAM[self._shared_means], ROUND=a_round,
            IN_SHARED=in_shared, **self._defines,
        )  # fmt: skip
        turn, held = self._turn_kernel("turn"), (scratch, floats, slots)

        def steps() -> None:
            for _ in range(GRAPH_STEPS):
                forces(
                    (rounds, chains), WIDE_THREADS, *self._row_data, *held, tables, table_floats,
                    shared_bytes=table_floats * FLOAT_BYTES * in_shared,
                )  # fmt: skip
                turn(
                    (slots * WARP // TURN_THREADS, chains),
                    TURN_THREADS,
                    self._basis,
                    *self._group_rows,
                    *held,
                    rounds,
                )

        return scratch, self._backend.graph(steps)

    def _turn_kernel(self, name: str) -> Callable[..., None]:
        return self._backend.kernel("shifted_wide_turn", name, TEAM=WARP, ROUND=1, **self._defines)

    def _fits(self, floats: int) -> bool:
        return floats * FLOAT_BYTES <= self._backend.max_shared_bytes - STATIC_SHARED_BYTES

    def _table_floats(self, slots: int, points: int, rows: int) -> int:
        """As `Grid::take_tables`."""
        bells = 1 if self._shared_means else rows
        reach = 2 * bells * (points * SEGMENTS // GRID_WINDOW) * -(-slots // 32)
        return workspace_floats(
            slots * bells * (GRID_WINDOW + QUAD), slots * bells, reach, rows * (points + QUAD)
        )

    def _state_floats(self, slots: int, points: int, team: int) -> int:
        """As `Grid::take_rows` and `Clusters`."""
        by_slot = [self._rows] * 2 + [self._groups] + [self._dimensions] * 2 + [2 * self._groups] * 2
        by_slot += [2 * team, 4 * team, 4 * team]
        return workspace_floats(self._rows * points, *[slots * floats for floats in by_slot])
