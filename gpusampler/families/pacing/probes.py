"""Forecasts for a few probe runners in every draw, by which a fit's forecasts are judged."""

import numpy as np
from scipy.special import gammaln

from gpusampler.backends.cpu.forecast_quantiles import quantiles_by_chain
from gpusampler.families.pacing.landmarks import Landmarks

LEVELS = {"low": 0.05, "median": 0.5, "high": 0.95}
STAGES = {"quarter": 0.25, "half": 0.5, "three quarters": 0.75}


def probe_forecasts(
    landmarks: Landmarks, km: np.ndarray, shapes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Forecast over true finish (chains, patterns, stages, levels), for a runner on each landmark.

    In a cluster, the time to come over the time so far is a ratio of gammas. Its log is taken as normal,
    which at the default τ moves a quantile by about 1% of its sd, and alike in every draw.
    """
    shapes, levels = landmarks.merged(shapes), np.array(list(LEVELS.values()))
    wanted = km[-1] * np.array(list(STAGES.values()))
    mats = np.abs(km[landmarks.points[:-1]] - wanted[:, None]).argmin(axis=1)
    forecasts = np.empty((len(shapes), len(landmarks.shares), len(mats), len(levels)))
    edges = shapes.shape[1] * np.arange(len(shapes) + 1, dtype=np.int32)
    shapes = shapes.reshape(edges[-1], -1)
    log_gammas, log_weights = gammaln(shapes[:, : mats[-1] + 1]), np.log(weights.ravel() + 1e-300)
    for stage, mat in enumerate(mats):
        run, so_far = slice(mat + 1), shapes[:, : mat + 1].sum(axis=1)
        elapsed = landmarks.fractions[:, run].sum(axis=1, keepdims=True)
        scores = np.log(landmarks.fractions[:, run] / elapsed) @ shapes[:, run].T
        scores += log_weights + gammaln(so_far) - log_gammas[:, run].sum(axis=1)
        so_far, to_come = so_far.clip(1), (shapes.sum(axis=1) - so_far).clip(1)
        means, sds = np.tile(np.log(to_come / so_far), (len(scores), 1)), np.sqrt(1 / to_come + 1 / so_far)
        forecasts[:, :, stage] = elapsed * (1 + np.exp(quantiles_by_chain(scores, means, sds, edges, levels)))
    return forecasts
