"""Launches kernels/multivariate.cu for all the chains of a batch at once."""

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, queued
from gpusampler.backends.cuda.labelled import CudaLabelled
from gpusampler.backends.cuda.sum_rows import RowSums
from gpusampler.backends.cuda.workspace import QUAD, WARP
from gpusampler.backends.labelled import Key, Mixtures, Points, Swept
from gpusampler.backends.multivariate import kernel_terms


class CudaMultivariate:
    def __init__(self, backend: CudaBackend, points: Points) -> None:
        self._backend = backend = backend.with_own_stream()
        self.labelled = CudaLabelled(backend, points)
        count, dimensions = points.values.shape
        per_lane = 2 if dimensions <= 16 else 1  # as many as the registers hold
        self._blocks = -(-count // (per_lane * WARP))
        self._assign = backend.kernel("multivariate", "assign", DIMENSIONS=dimensions, PER_LANE=per_lane)
        self._sum_blocks = RowSums(backend, np.zeros(self._blocks, int))

    @queued
    def sweep(self, mixtures: Mixtures, key: Key) -> Swept:
        labelled, chains = self.labelled, len(mixtures.edges) - 1
        (count, dimensions), (clusters, groups) = labelled.values.shape, mixtures.log_weights.shape
        rows, offsets = kernel_terms(mixtures, dimensions)
        *mixture, owners = self._backend.upload(
            np.pad(rows, [(0, 0), (0, -rows.shape[1] % QUAD)]),
            offsets,
            mixtures.edges,
            np.arange(chains, dtype=np.int32).repeat(np.diff(mixtures.edges)),
        )
        labelled.labels, by_block = self._backend.empty(
            ((chains, count), np.int32), ((chains, self._blocks, 1), np.float64)
        )
        counts, statistics, totals = self._backend.zeros(
            ((clusters, groups), np.int32),
            ((1, 1, clusters * labelled.points.feature_count), np.float64),
            ((chains, 1, 1), np.float64),
        )
        data = labelled.values, labelled.groups, count, groups
        self._assign((self._blocks, chains), WARP, *data, *mixture, *key, labelled.labels, counts, by_block)
        labelled.sum_statistics(labelled.labels, owners, statistics)
        self._sum_blocks(by_block, totals)
        sizes, sums, log_likelihood = self._backend.download(counts, statistics, totals)
        return Swept(mixtures.parameters, sizes, sums.reshape(clusters, -1), log_likelihood.ravel())
