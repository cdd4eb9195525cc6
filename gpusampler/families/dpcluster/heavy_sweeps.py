"""Blocked Gibbs sweeps among an HDP's heaviest clusters alone.

Most clusters hold a few outliers each, and cost a sweep as much as the large ones. It is the large ones that
drift slowly, because they overlap. The choice goes by the top weights, which these sweeps leave alone.
"""

from dataclasses import replace

import numpy as np

from gpusampler.backends.cpu.counts import count_labels
from gpusampler.backends.sweeps import SweepInput
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood
from gpusampler.mcmc.mixture.chain import Chain
from gpusampler.mcmc.mixture.sampler import LOWEST_LOG_WEIGHT
from gpusampler.mcmc.weights import log_gamma_variates

HEAVY_SHARE = 0.25  # of the clusters


def sweep_heavy(chain: Chain, likelihood: GaussianLikelihood, sweeps: int, rng: np.random.Generator) -> Chain:
    """The points of the other clusters stay. A sweep that would empty a cluster is refused."""
    chain, heavy = chain.select(np.argsort(-chain.log_top)), 1 + int(HEAVY_SHARE * chain.clusters)
    if heavy >= chain.clusters:
        return chain
    # One more cluster, of no weight, stands for all the light ones.
    labels, parameters = np.minimum(chain.labels, heavy), chain.parameters[: heavy + 1].copy()
    statistics, counts = chain.statistics[:heavy], chain.counts[:, :heavy]
    log_weights = np.full((len(counts), heavy + 1), LOWEST_LOG_WEIGHT)
    shapes, seed = chain.alpha * np.exp(chain.log_top[:heavy]), int(rng.integers(2**63))
    for number in range(sweeps):
        log_weights[:, :heavy] = log_gamma_variates(shapes + counts, rng).clip(LOWEST_LOG_WEIGHT / 2)
        before = SweepInput(chain.shared, parameters, log_weights, labels, heavy)
        (swept,) = likelihood.kernels.sweep([before], seed, number, 0)
        if swept.statistics[:heavy, 0].all():
            labels = swept.labels
            statistics[:] = swept.statistics[:heavy]
            counts[:] = count_labels(likelihood.points.groups, labels, *log_weights.shape)[:, :heavy]
        parameters[:heavy] = likelihood.draw_clusters(chain.shared, parameters[:heavy], statistics, rng)
    chain.parameters[:heavy] = parameters[:heavy]
    return replace(chain, labels=np.where(labels < heavy, labels, chain.labels))
