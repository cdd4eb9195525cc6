"""Launches kernels/dirichlet.cu for all the chains of a batch at once."""

from functools import partial

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, queued
from gpusampler.backends.cuda.labelled import THREADS, CudaLabelled
from gpusampler.backends.cuda.sum_rows import RowSums
from gpusampler.backends.cuda.workspace import QUAD
from gpusampler.backends.dirichlet import (
    FIXED_POINT_BITS,
    LOWEST_LOG_PART,
    NEGLIGIBLE_BITS,
    TILE,
    Assignment,
    Runners,
    Terms,
)
from gpusampler.backends.labelled import IMPUTATION_STREAM, Key

TOGETHER, KEPT_BYTES = 4, 8  # as in the kernel


class CudaDirichlet:
    def __init__(self, backend: CudaBackend, runners: Runners) -> None:
        self._backend = backend = backend.with_own_stream()
        self.labelled = CudaLabelled(backend, runners.points)
        self._layout = backend.upload(*runners.tiles)
        self._seen, self._log_centres = backend.upload(runners.seen, runners.log_centres)
        self._incomplete = backend.upload(runners.incomplete, runners.mats[runners.incomplete])
        self._sum_tiles = RowSums(backend, np.zeros(len(runners.tiles.mats), int))
        self._kernel = partial(
            backend.kernel,
            "dirichlet",
            DIMENSIONS=runners.seen.shape[1],
            NEGLIGIBLE_BITS=NEGLIGIBLE_BITS,
            FIXED_POINT_BITS=FIXED_POINT_BITS,
        )

    @queued
    def sweep(self, terms: Terms, key: Key) -> Assignment:
        (tiles, dimensions, _), (groups, clusters) = self._layout[0].shape, terms.log_weights.shape
        chains, sets, count = len(terms.edges) - 1, len(self._seen), len(self.labelled.values)
        shapes, rows, log_weights, edges = self._backend.upload(
            terms.shapes, np.pad(terms.coefficients, [(0, 0), (0, -dimensions % QUAD)]), *terms[2:]
        )
        self.labelled.labels, offsets, by_tile = self._backend.empty(
            ((chains, count), np.int32), ((sets, clusters), np.float32), ((chains, tiles, 1), np.float64)
        )
        *tallies, totals = self._backend.zeros(
            ((clusters, groups), np.int32),
            ((clusters, dimensions), np.int32),
            ((clusters, dimensions), np.int64),
            ((chains, 1, 1), np.float64),
        )
        grid = -(-sets * clusters // THREADS)
        self._kernel("find_offsets")(
            grid, THREADS, shapes, clusters, self._seen, self._log_centres, sets, offsets
        )
        data, mixture = (*self._layout, self._seen, count, groups), (rows, offsets, log_weights, edges)
        self._kernel("assign")(
            (tiles, chains),
            TILE,
            *(*data, *mixture, *key, self.labelled.labels, *tallies, by_tile),
            shared_bytes=KEPT_BYTES * (int(np.diff(terms.edges).max()) + TOGETHER),
        )
        self._sum_tiles(by_tile, totals)
        counts, missed, sums, log_totals = self._backend.download(*tallies, totals)
        return Assignment(counts, missed, sums, log_totals.ravel())

    @queued
    def impute(self, shapes: np.ndarray, key: Key) -> np.ndarray:
        labelled, rows = self.labelled, len(self._incomplete[0])
        chains, count = labelled.labels.shape
        (labelled.imputed,) = self._backend.empty(((chains, rows, shapes.shape[1]), np.float32))
        (sums,) = self._backend.zeros((shapes.shape, np.int64))
        data = labelled.values, count, *self._incomplete, rows, self._seen, labelled.labels
        draws = *self._backend.upload(shapes), LOWEST_LOG_PART, *key, IMPUTATION_STREAM
        self._kernel("impute")((-(-rows // THREADS), chains), THREADS, *data, *draws, labelled.imputed, sums)
        return self._backend.download(sums)[0]
