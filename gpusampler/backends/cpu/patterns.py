"""The conditional of a Dirichlet cluster's pattern p, which the host draws for every cluster of every sweep.

    x ~ Dirichlet(τp)    p ~ Dirichlet(a)

Parameters are τp and then the log normaliser, and statistics are n and Σ log x. The proposal q is the
Dirichlet with the posterior's mode and curvature.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusampler.backends.cpu.simd import inlined, kernel
from gpusampler.backends.dirichlet import LOWEST_LOG_PART

# The proposal is a wider copy of itself this often, so that its tails outweigh the posterior's.
WIDE_CHANCE, WIDE_FACTOR = 0.01, 0.25
_SMALLEST_PART = math.exp(LOWEST_LOG_PART)
_STIRLING_FROM = 30.0  # where the series below is within 1e-13


class Prior(NamedTuple):
    tau: float
    shapes: np.ndarray  # a


@kernel
def parameters_of(prior: Prior, parts: np.ndarray) -> np.ndarray:
    """Of the patterns that are proportional to the rows of `parts`."""
    parameters = np.empty((len(parts), parts.shape[1] + 1))
    for k in range(len(parts)):
        whole, log_normaliser = 0.0, _log_gamma(prior.tau)
        for j in range(parts.shape[1]):
            whole += parts[k, j]
        for j in range(parts.shape[1]):
            parameters[k, j] = prior.tau * max(parts[k, j] / whole, _SMALLEST_PART)
            log_normaliser -= _log_gamma(parameters[k, j])
        parameters[k, -1] = log_normaliser
    return parameters


@kernel
def draw_from_prior(prior: Prior, clusters: int, rng: np.random.Generator) -> np.ndarray:
    return _draw(prior, np.ones((clusters, 1)) * prior.shapes, 0.0, rng)


@kernel
def estimate(prior: Prior, statistics: np.ndarray) -> np.ndarray:
    return parameters_of(prior, _laplace(prior, statistics))


@kernel
def propose(prior: Prior, statistics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _draw(prior, _laplace(prior, statistics), WIDE_CHANCE, rng)


@kernel
def log_evidence(prior: Prior, statistics: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    laplace = _laplace(prior, statistics)
    return _log_evidence(prior, statistics, parameters, laplace, _log_normalisers(laplace))


@kernel
def redraw(
    prior: Prior, statistics: np.ndarray, parameters: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """An independence Metropolis step on each pattern."""
    laplace = _laplace(prior, statistics)
    proposed, normalisers = _draw(prior, laplace, WIDE_CHANCE, rng), _log_normalisers(laplace)
    new = _log_evidence(prior, statistics, proposed, laplace, normalisers)
    old = _log_evidence(prior, statistics, parameters, laplace, normalisers)
    for k in range(len(proposed)):
        if not new[k] - old[k] > -rng.standard_exponential():
            for j in range(proposed.shape[1]):
                proposed[k, j] = parameters[k, j]
    return proposed


@inlined
def _log_gamma(x: float) -> float:
    """Stirling's series takes a third of the library's time."""
    if x < _STIRLING_FROM:
        return math.lgamma(x)
    inverse = 1 / x
    series = inverse * (1 / 12 - inverse * inverse * (1 / 360 - inverse * inverse * (1 / 1260)))
    return (x - 0.5) * math.log(x) - x + 0.5 * math.log(2 * math.pi) + series


@kernel
def _laplace(prior: Prior, statistics: np.ndarray) -> np.ndarray:
    """The shapes of q, from ψ(y) ≈ log(y - 1/2)."""
    shapes = np.empty((len(statistics), len(prior.shapes)))
    scale = max(prior.tau - shapes.shape[1] / 2, prior.tau / 2)
    for k in range(len(shapes)):
        size, whole = statistics[k, 0], 0.0
        for j in range(shapes.shape[1]):
            shapes[k, j] = math.exp(statistics[k, 1 + j] / size)
            whole += shapes[k, j]
        for j in range(shapes.shape[1]):
            shapes[k, j] = size * (scale * shapes[k, j] / whole + 0.5) + prior.shapes[j]
    return shapes


@kernel
def _draw(prior: Prior, shapes: np.ndarray, wide_chance: float, rng: np.random.Generator) -> np.ndarray:
    gammas = np.empty_like(shapes)
    for k in range(len(shapes)):
        factor = WIDE_FACTOR if rng.random() < wide_chance else 1.0
        for j in range(shapes.shape[1]):
            gammas[k, j] = max(rng.standard_gamma(factor * shapes[k, j]), _SMALLEST_PART)
    return parameters_of(prior, gammas)


@kernel
def _log_normalisers(shapes: np.ndarray) -> np.ndarray:
    """Of the usual and the wide part of q, each with its chance."""
    normalisers = np.empty((len(shapes), 2))
    for k in range(len(shapes)):
        for part, (factor, chance) in enumerate(((1.0, 1 - WIDE_CHANCE), (WIDE_FACTOR, WIDE_CHANCE))):
            whole, normaliser = 0.0, math.log(chance)
            for j in range(shapes.shape[1]):
                whole += shapes[k, j]
                normaliser -= _log_gamma(factor * shapes[k, j])
            normalisers[k, part] = normaliser + _log_gamma(factor * whole)
    return normalisers


@kernel
def _log_evidence(
    prior: Prior, statistics: np.ndarray, parameters: np.ndarray, laplace: np.ndarray, normalisers: np.ndarray
) -> np.ndarray:
    """log(prior × likelihood / q). The factor Π 1/p of the prior and of q cancels."""
    log_prior, evidence = math.lgamma(prior.shapes.sum()), np.empty(len(statistics))
    for shape in prior.shapes:
        log_prior -= math.lgamma(shape)
    for k in range(len(statistics)):
        log_joint, exponent = log_prior + statistics[k, 0] * parameters[k, -1], 0.0
        for j in range(len(prior.shapes)):
            log_part = math.log(parameters[k, j] / prior.tau)
            log_joint += prior.shapes[j] * log_part + (parameters[k, j] - 1) * statistics[k, 1 + j]
            exponent += laplace[k, j] * log_part
        log_proposal = np.logaddexp(normalisers[k, 0] + exponent, normalisers[k, 1] + WIDE_FACTOR * exponent)
        evidence[k] = log_joint - log_proposal
    return evidence
