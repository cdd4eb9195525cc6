"""Launches kernels/multivariate.cu for all the chains of a batch at once."""

from collections.abc import Sequence

import numpy as np

from gpusampler.backends.cpu.multivariate import Points, kernel_terms
from gpusampler.backends.cuda.device import CudaBackend
from gpusampler.sampling.mixture.likelihood import SweepInput, SweepOutput

THREADS = 256


class CudaSweep:
    def __init__(self, points: Points, backend: CudaBackend) -> None:
        self._backend = backend
        self._values, self._latent, self._groups = backend.upload(points.values, points.latent, points.groups)
        dimensions = points.values.shape[1]
        self._assign = backend.kernel("multivariate", "assign", DIMENSIONS=dimensions)
        self._sum_statistics = backend.kernel("multivariate", "sum_statistics", DIMENSIONS=dimensions)

    def __call__(
        self, chains: Sequence[SweepInput], seed: int, number: int, first_chain: int
    ) -> list[SweepOutput]:
        count, dimensions = self._values.shape
        all_rows, all_offsets = zip(*(kernel_terms(chain, dimensions) for chain in chains), strict=True)
        sizes = [len(rows) for rows in all_rows]
        ends = np.cumsum([0, *sizes], dtype=np.int32)
        imputed, rows, offsets, edges, free, old_labels = self._backend.upload(
            np.stack([chain.shared["imputed"] for chain in chains]),
            np.concatenate(all_rows),
            np.concatenate(all_offsets, axis=1),
            ends,
            np.array([chain.free for chain in chains], np.int32),
            np.stack([chain.labels for chain in chains], dtype=np.int32),
        )
        blocks = -(-count // THREADS)
        labels, statistics, log_likelihoods = self._backend.empty(
            (old_labels.shape, np.int32),
            ((len(rows), 1 + rows.shape[1]), np.float64),
            ((len(chains), blocks), np.float64),
        )
        known, unknown = (self._values, self._latent), (count, imputed, imputed.shape[1])
        mixture = rows, offsets, edges, free, seed, number, first_chain, old_labels
        self._assign(
            (blocks, len(chains)), THREADS, *known, self._groups, *unknown, *mixture, labels, log_likelihoods
        )
        self._sum_statistics((max(sizes), len(chains)), THREADS, *known, *unknown, edges, labels, statistics)
        new_labels, sums, totals = self._backend.download(labels, statistics, log_likelihoods)
        return [
            SweepOutput(chain.shared, new_labels[i], sums[ends[i] : ends[i + 1]], totals[i].sum())
            for i, chain in enumerate(chains)
        ]
