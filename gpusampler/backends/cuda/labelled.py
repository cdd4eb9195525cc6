"""Labelled points on the device: launches kernels/labelled.cu for all the chains of a batch at once."""

from functools import partial

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, DeviceArray, queued
from gpusampler.backends.cuda.sum_rows import RowSums
from gpusampler.backends.cuda.workspace import WARP
from gpusampler.backends.labelled import (
    ROUND_STREAM,
    SIDE_STREAM,
    SUREST_LOGIT,
    Blocks,
    Dealt,
    Key,
    Points,
    Round,
)

THREADS = 4 * WARP
SUMMING_THREADS, STATISTICS_A_BLOCK = 8 * WARP, 3 * WARP  # as in the kernel
POINTS_A_PART, MOST_PARTS = 8192, 16
CHANCE_BITS = 30  # log chances are summed as integers, with room for 2⁶³⁻³⁰ / SUREST_LOGIT points


class CudaLabelled:
    """A sweep sets `labels`, shaped (chains, points), and `imputed`, (chains, latent rows, dimensions)."""

    labels: DeviceArray

    def __init__(self, backend: CudaBackend, points: Points) -> None:
        self._backend, self.points = backend, points
        self.values, self.groups, self._latent = backend.upload(points.values, points.groups, points.latent)
        self.imputed: DeviceArray | None = None
        self._parts = min(-(-len(points.values) // POINTS_A_PART), MOST_PARTS)
        self._sum_parts = RowSums(backend, np.zeros(self._parts, int))
        dimensions, quadratic = points.values.shape[1], int(points.quadratic)
        self._kernel = partial(backend.kernel, "labelled", DIMENSIONS=dimensions, QUADRATIC=quadratic)

    @queued
    def look_up(self, chains: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(points)
        wanted = self._backend.upload(chains.astype(np.int32), points.astype(np.int32))
        found = self._backend.empty((count, np.int32), ((count, self.values.shape[1]), np.float32))
        grid = -(-count // THREADS)
        self._kernel("look_up")(grid, THREADS, *self._data(), self.labels, *wanted, count, *found)
        labels, values = self._backend.download(*found)
        return labels, values

    @queued
    def deal(self, blocks: Blocks, turns: Round, key: Key) -> Dealt:
        count, group_count = len(blocks.sizes), self.points.group_count
        *tables, chains = self._backend.upload(*blocks[:4], *turns[:2], blocks.chains.repeat(2))
        (halves,) = self._backend.empty((self.labels.shape, np.int32))
        counts, log_chances, statistics = self._backend.zeros(
            ((2 * count, group_count), np.int32),
            (count, np.int64),
            ((1, 1, 2 * count * self.points.feature_count), np.float64),
        )
        rules = turns.first, turns.stop, SUREST_LOGIT, 2.0**CHANCE_BITS, *key, ROUND_STREAM, SIDE_STREAM
        points = *self._data(), self.labels, self.groups, group_count
        grid = -(-len(self.values) // THREADS), len(self.labels)
        self._kernel("deal")(grid, THREADS, *points, *tables, *rules, halves, counts, log_chances)
        self.sum_statistics(halves, chains, statistics)
        sizes, sums, chances = self._backend.download(counts, statistics, log_chances)
        return Dealt(sizes, sums.reshape(2 * count, -1), chances / 2.0**CHANCE_BITS)

    def sum_statistics(self, labels: DeviceArray, chains: DeviceArray, statistics: DeviceArray) -> None:
        """Σ φ(x) for each label, which belongs to chains[label], into an array shaped (1, 1, all of them)."""
        (by_part,) = self._backend.empty(((1, self._parts, statistics.shape[2]), np.float64))
        grid = len(chains), self._parts, -(-self.points.feature_count // STATISTICS_A_BLOCK)
        self._kernel("sum_statistics")(grid, SUMMING_THREADS, *self._data(), labels, chains, by_part)
        self._sum_parts(by_part, statistics)

    def _data(self) -> tuple[object, ...]:
        rows = 0 if self.imputed is None else self.imputed.shape[1]
        return self.values, self._latent, len(self.values), self.imputed, rows
