"""Launches kernels/multivariate.cu for all the chains of a batch at once."""

from collections.abc import Sequence

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend
from gpusampler.backends.cuda.sum_rows import RowSums
from gpusampler.backends.cuda.workspace import QUAD, WARP
from gpusampler.backends.multivariate import Points, kernel_terms
from gpusampler.backends.sweeps import SweepInput, SweepOutput

SUMMING_THREADS, STATISTICS_A_BLOCK = 8 * WARP, 3 * WARP  # as in the kernel
POINTS_A_PART, MOST_PARTS = 8192, 16


class CudaMultivariate:
    def __init__(self, backend: CudaBackend, points: Points) -> None:
        self._backend = backend = backend.with_own_stream()
        self._values, self._latent, self._groups = backend.upload(points.values, points.latent, points.groups)
        count, dimensions = points.values.shape
        per_lane = 2 if dimensions <= 16 else 1  # as many as the registers hold
        self._blocks, self._parts = (
            -(-count // (per_lane * WARP)),
            min(-(-count // POINTS_A_PART), MOST_PARTS),
        )
        self._assign, self._sum_statistics = (
            backend.kernel("multivariate", name, DIMENSIONS=dimensions, PER_LANE=per_lane)
            for name in ("assign", "sum_statistics")
        )
        self._sum_parts = RowSums(backend, np.zeros(self._parts, int))

    def sweep(
        self, chains: Sequence[SweepInput], seed: int, number: int, first_chain: int
    ) -> list[SweepOutput]:
        count, dimensions = self._values.shape
        all_rows, all_offsets = zip(*(kernel_terms(chain, dimensions) for chain in chains), strict=True)
        sizes, entries = [len(rows) for rows in all_rows], all_rows[0].shape[1]
        ends = np.cumsum([0, *sizes], dtype=np.int32)
        imputed, rows, offsets, edges, owners, free, old_labels = self._backend.upload(
            np.stack([chain.shared["imputed"] for chain in chains]),
            np.pad(np.concatenate(all_rows), [(0, 0), (0, -entries % QUAD)]),
            np.concatenate(all_offsets, axis=1),
            ends,
            np.arange(len(chains), dtype=np.int32).repeat(sizes),
            np.array([chain.free for chain in chains], np.int32),
            np.stack([chain.labels for chain in chains], dtype=np.int32),
        )
        columns = len(rows) * (1 + entries)
        by_part, labels, statistics, log_likelihoods = self._backend.empty(
            ((1, self._parts, columns), np.float64),
            (old_labels.shape, np.int32),
            ((1, 1, columns), np.float64),
            ((len(chains), self._blocks), np.float64),
        )
        known, unknown = (self._values, self._latent), (count, imputed, imputed.shape[1])
        mixture = rows, offsets, edges, free, seed, number, first_chain, old_labels
        self._assign(
            (self._blocks, len(chains)),
            WARP,
            *known,
            self._groups,
            *unknown,
            *mixture,
            labels,
            log_likelihoods,
        )
        grid = len(rows), self._parts, entries // STATISTICS_A_BLOCK + 1
        self._sum_statistics(grid, SUMMING_THREADS, *known, *unknown, edges, owners, labels, by_part)
        self._sum_parts(by_part, statistics)
        new_labels, sums, totals = self._backend.download(labels, statistics, log_likelihoods)
        sums = sums.reshape(len(rows), -1)
        return [
            SweepOutput(chain.shared, new_labels[i], sums[ends[i] : ends[i + 1]], totals[i].sum())
            for i, chain in enumerate(chains)
        ]
