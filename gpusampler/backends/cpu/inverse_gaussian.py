"""The generalised inverse Gaussian, which a concentration follows under an inverse gamma prior."""

import math

import numpy as np

from gpusampler.backends.cpu.simd import kernel


@kernel
def draw_gigs(p: np.ndarray, a: np.ndarray, b: float, highest: float, rng: np.random.Generator) -> np.ndarray:
    drawn = np.empty(len(p))
    for chain in range(len(p)):
        drawn[chain] = _draw_gig(p[chain], a[chain], b, highest, rng)
    return drawn


@kernel
def _draw_gig(p: float, a: float, b: float, highest: float, rng: np.random.Generator) -> float:
    """From x^(p - 1) exp(-a x - b / x) up to `highest`. SciPy's sampler costs more than a small sweep.

    The density of log x is log-concave, so it lies below its peak, and beyond any point below that point's
    chord from the peak (Devroye, 2014).
    """
    root = math.sqrt(p * p + 4 * a * b)
    mode = min((p + root) / (2 * a) if p > 0 else 2 * b / (root - p), highest)

    def drop(u: float) -> float:
        if abs(u) > 700 or u > math.log(highest / mode):
            return math.inf
        return a * mode * math.expm1(u) + b / mode * math.expm1(-u) - p * u

    reach = min(math.sqrt(2 / root), 2.0)
    left, right = drop(-reach), drop(reach)
    masses = 2.0, math.exp(-left) / left, math.exp(-right) / right
    while True:
        pick, beyond = rng.random() * sum(masses), rng.standard_exponential()
        if pick < masses[0]:
            u, bound = reach * (pick - 1), 0.0
        elif pick < masses[0] + masses[1]:
            u, bound = -reach * (1 + beyond / left), left + beyond
        else:
            u, bound = reach * (1 + beyond / right), right + beyond
        if drop(u) - bound < rng.standard_exponential():
            return mode * math.exp(u)
