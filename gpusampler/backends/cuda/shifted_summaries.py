"""The quantiles and densities that a finishing-time fit records, on a GPU."""

import numpy as np

from gpusampler.backends.cuda.device import CudaBackend, queued
from gpusampler.backends.cuda.shifted_curves import THREADS, CudaDesign
from gpusampler.backends.cuda.shifted_points import as_rows
from gpusampler.backends.cuda.workspace import WARP
from gpusampler.backends.shifted_chains import Probes, Summary


class CudaSummariser:
    def __init__(self, backend: CudaBackend, probes: Probes) -> None:
        self._backend, self._probes = backend, probes
        designs = [probes.design] if probes.table is None else [probes.design, probes.table]
        self._design = CudaDesign(backend, designs, probes.warp)
        self._mixture_of, self._knots, self._levels, self._values, self._span = backend.upload(
            probes.mixture.astype(np.int32),
            *(
                each.astype(np.float32)
                for each in (probes.warp.knots, probes.levels, probes.values, probes.span)
            ),
        )

    @queued
    def __call__(
        self, curve: np.ndarray, location: np.ndarray, weights: np.ndarray, sigma: np.ndarray
    ) -> Summary:
        backend, probes, cohorts = self._backend, self._probes, self._design.cohorts
        draws, (count, levels), points = len(sigma), probes.values.shape, len(probes.span)
        mixtures = (
            weights.take(probes.weight_set, axis=1),
            probes.mean_centre + probes.mean_basis @ location.mT,
        )
        curves, *given, sigmas = backend.upload(*map(as_rows, (curve, *mixtures, sigma)))
        outputs = backend.empty(
            *[((draws, count, levels), np.float32)] * 2, ((draws, cohorts - count, points), np.float32)
        )
        warps = self._design.warps(curves), cohorts, self._knots
        backend.kernel("shifted_summaries", "summarise_probes", KNOTS=len(self._knots))(
            (count * levels, draws), WARP, *warps, *given, *mixtures[0].shape[1:], sigmas,
            self._mixture_of, self._levels, levels, self._values, *outputs[:2],
        )  # fmt: skip
        backend.kernel("shifted_summaries", "unwarp_spans", KNOTS=len(self._knots))(
            (-(-(cohorts - count) * points // THREADS), draws), THREADS,
            *warps, count, self._span, points, outputs[2],
        )  # fmt: skip
        quantiles, log_densities, spans = (each.astype(float) for each in backend.download(*outputs))
        return Summary(quantiles, log_densities, None if probes.table is None else spans)
