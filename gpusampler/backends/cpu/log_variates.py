"""Gamma variates and their sums on the log scale, where tiny weights do not underflow."""

import numpy as np

from gpusampler.backends.cpu.counts import SMALLEST_SHAPE


def log_total(log_values: np.ndarray) -> np.ndarray:
    """logsumexp over the last axis, which is kept; SciPy's costs more than a small model's kernels."""
    peak = log_values.max(axis=-1, keepdims=True)
    return peak + np.log(np.exp(log_values - peak).sum(axis=-1, keepdims=True))


def normalised(log_values: np.ndarray) -> np.ndarray:
    shifted = log_values - log_values.max(axis=-1, keepdims=True)
    return shifted - log_total(shifted)


def log_gamma_variates(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """log Gamma(shape, 1), by G(a) = G(a + 1) · U^(1/a), which does not underflow for small shapes."""
    shapes = np.maximum(shapes, SMALLEST_SHAPE)
    return np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(shapes.shape) / shapes


def draw_tilt(concentration: np.ndarray, customers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """-Σ log t, with t ~ Beta(c, n) for each group's n customers (Escobar and West, 1995).

    Given it, the awkward factor Π Γ(c)/Γ(c + n) of the likelihood of c becomes exp(-tilt · c).
    """
    own = log_gamma_variates(concentration[:, None] + np.zeros(customers.shape), rng)
    others = np.log(rng.standard_gamma(np.maximum(customers, 1)))
    return np.where(customers > 0, np.logaddexp(0, others - own), 0).sum(axis=1)
