"""Launches kernels/dirichlet.cu for all the chains of a batch at once."""

from collections.abc import Sequence

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend
from gpusampler.backends.cuda.workspace import QUAD
from gpusampler.backends.dirichlet import FIXED_POINT_BITS, NEGLIGIBLE_BITS, TILE, Assignment, Terms, Tiles
from gpusampler.core.protocols import Iteration

TOGETHER, KEPT_BYTES = 4, 8  # as in the kernel


class CudaDirichlet:
    def __init__(self, backend: CudaBackend, tiles: Tiles) -> None:
        self._backend = backend = backend.with_own_stream()
        self._layout = backend.upload(*vars(tiles).values())
        self._assign = backend.kernel(
            "dirichlet",
            "assign",
            DIMENSIONS=tiles.features.shape[1],
            NEGLIGIBLE_BITS=NEGLIGIBLE_BITS,
            FIXED_POINT_BITS=FIXED_POINT_BITS,
        )

    def sweep(
        self,
        terms: Sequence[Terms],
        labels: Sequence[np.ndarray],
        free: Sequence[int],
        iteration: Iteration,
        number: int,
    ) -> list[Assignment]:
        tiles, dimensions, _ = self._layout[0].shape
        coefficients, offsets, log_weights = zip(*terms, strict=True)
        clusters = [len(each) for each in coefficients]
        edges = np.cumsum([0, *clusters], dtype=np.int32)
        *mixture, moved = self._backend.upload(
            np.pad(np.concatenate(coefficients), [(0, 0), (0, -dimensions % QUAD)]),
            np.concatenate(offsets, axis=1),
            np.concatenate(log_weights, axis=1),
            edges,
            np.array(free, np.int32),
            np.stack(labels, dtype=np.int32),
        )
        totals = self._backend.zeros(
            ((len(offsets[0]), edges[-1]), np.int32),
            ((edges[-1], dimensions), np.int64),
            ((len(terms), tiles), np.float64),
        )
        key, shared_bytes = (
            (iteration.seed, number, iteration.chains.start),
            KEPT_BYTES * (max(clusters) + TOGETHER),
        )
        arguments = *self._layout, len(labels[0]), *mixture, *key, moved, *totals
        self._assign((tiles, len(terms)), TILE, *arguments, shared_bytes=shared_bytes)
        new_labels, sizes, sums, log_totals = self._backend.download(moved, *totals)
        return [
            Assignment(new_labels[chain], sizes[:, own], sums[own], log_totals[chain].sum())
            for chain, own in enumerate(map(slice, edges[:-1], edges[1:]))
        ]
