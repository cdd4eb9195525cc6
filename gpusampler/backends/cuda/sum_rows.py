"""Adds up, on the device, the partial results that chunks of runners leave."""

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, DeviceArray
from gpusampler.backends.cuda.workspace import WARP

MOST_WARPS = 16  # as in sum_rows.cu
ROWS_A_WARP = 16  # with fewer, a warp would add less than it costs to combine its sum


def members_by_target(targets: np.ndarray, fewest: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Where each target starts, followed by the end, in a list of the indices that have it."""
    starts = np.append(0, np.bincount(targets, minlength=fewest).cumsum())
    return starts.astype(np.int32), np.argsort(targets, kind="stable").astype(np.int32)


class RowSums:
    """out[chain, targets[i]] = Σ rows[chain, i], over as many columns as `out` has."""

    def __init__(self, backend: CudaBackend, targets: np.ndarray, fewest: int = 0) -> None:
        starts, members = members_by_target(targets, fewest)
        self.targets = len(starts) - 1
        self._backend, self._lists = backend, backend.upload(starts, members)
        self._threads = WARP * int(np.clip(np.diff(starts).max() // ROWS_A_WARP, 1, MOST_WARPS))

    def __call__(self, rows: DeviceArray, out: DeviceArray) -> None:
        chains, targets, columns = out.shape
        if targets != self.targets:
            raise ValueError(f"the rows have {self.targets} targets, not {targets}")
        kernel = self._backend.kernel(
            "sum_rows", "sum_float32" if rows.dtype == np.float32 else "sum_float64"
        )
        grid = (targets * -(-columns // WARP), chains)
        kernel(grid, self._threads, rows, *rows.shape[1:], *self._lists, columns, out)
