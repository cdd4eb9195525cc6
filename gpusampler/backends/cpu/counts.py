"""An HDP's tables and weights."""

import numpy as np

from gpusampler.backends.cpu.simd import kernel

SMALLEST_SHAPE = 1e-30  # a gamma variate of this shape is zero to any precision, and its log fits float32
_UNDERFLOW, _UNSEEN_IN_A_SUM = -745.0, -37.0  # logs of the smallest float64, and of its precision
_DIRECT = 8  # until the chance of a table falls to about one in so many, a uniform a customer is cheaper


@kernel
def draw_tables(counts: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tables by (chain, slot), summed over groups. Customer i opens one with chance a / (a + i).

    That chance only falls, so geometric skips with thinning cost a step a table and not a step a customer.
    """
    tables = np.zeros(shapes.shape, np.int64)
    for chain, group, slot in np.ndindex(counts.shape):
        customers, shape = counts[chain, group, slot], max(float(shapes[chain, slot]), SMALLEST_SHAPE)
        tables[chain, slot] += customers > 0
        seated = 1.0
        while seated < customers and seated < _DIRECT * shape:
            tables[chain, slot] += rng.random() * (shape + seated) < shape
            seated += 1
        while seated < customers:
            candidate = seated + np.floor(rng.standard_exponential() / np.log1p(shape / seated))
            if candidate < customers and rng.random() * (shape + candidate) < shape + seated:
                tables[chain, slot] += 1
            seated = candidate + 1
    return tables


@kernel
def log_dirichlet_variates(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Logs of Dirichlet draws along the last of three axes, with -inf for a shape of zero.

    A gamma variate is G(a + 1) · U^(1/a). Where the second factor underflows, the first is not drawn.
    """
    logs = np.full(shapes.shape, -np.inf)
    for chain, group in np.ndindex(shapes.shape[:2]):
        own, peak, total = logs[chain, group], -np.inf, 0.0
        for slot, shape in enumerate(shapes[chain, group]):
            if shape > 1:
                own[slot] = np.log(rng.standard_gamma(shape))
            elif shape > 0:
                own[slot] = -rng.standard_exponential() / max(shape, SMALLEST_SHAPE)
                if own[slot] > _UNDERFLOW:
                    own[slot] += np.log(rng.standard_gamma(shape + 1))
            peak = max(peak, own[slot])
        for slot in range(len(own)):
            own[slot] -= peak
            if own[slot] > _UNSEEN_IN_A_SUM:
                total += np.exp(own[slot])
        own -= np.log(total)
    return logs
