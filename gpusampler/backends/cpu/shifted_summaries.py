"""The quantiles and densities that a finishing-time fit records, on the CPU."""

import numpy as np

from gpusampler.backends.cpu.normal_mixtures import mixture_log_densities, mixture_quantiles
from gpusampler.backends.cpu.piecewise import unwarp_rows, warp_rows
from gpusampler.backends.curves import Design
from gpusampler.backends.shifted_chains import Probes, Summary


class CpuSummariser:
    def __init__(self, probes: Probes) -> None:
        self._probes = probes

    def __call__(
        self, curve: np.ndarray, location: np.ndarray, weights: np.ndarray, sigma: np.ndarray
    ) -> Summary:
        probes, knots, draws = self._probes, self._probes.warp.knots, len(sigma)

        def warps(design: Design) -> np.ndarray:
            coefficients = probes.warp.coefficients(design.curves(curve))
            return coefficients.reshape(-1, coefficients.shape[2])

        warp, shape = warps(probes.design), (draws, *probes.values.shape)
        weights = weights.take(probes.weight_set, axis=1)
        means = probes.mean_centre + probes.mean_basis @ location.mT
        latent = mixture_quantiles(weights, means, sigma, np.tile(probes.levels, (*means.shape[:2], 1)))
        quantiles = unwarp_rows(warp, knots, latent.take(probes.mixture, axis=1).reshape(len(warp), -1))
        latent, slope = (x.reshape(shape) for x in warp_rows(warp, knots, np.tile(probes.values, (draws, 1))))
        weights, means = (each.take(probes.mixture, axis=1) for each in (weights, means))
        log_densities = mixture_log_densities(weights, means, sigma, latent) + np.log(slope)
        spans = None
        if probes.table is not None:
            warp = warps(probes.table)
            spans = unwarp_rows(warp, knots, np.tile(probes.span, (len(warp), 1)))
            spans = spans.reshape(draws, -1, len(probes.span))
        return Summary(quantiles.reshape(shape), log_densities, spans)
