"""The probes that a fit is judged on are forecast as `predict` would, for every chain of a batch."""

import numpy as np

from gpusampler.backends.cpu.small_matrices import inverse_root
from gpusampler.families.dpcluster.draws import GaussianMixture
from gpusampler.families.forecast.conditioning import Conditional, Gaussians
from gpusampler.families.forecast.probes import LEVELS, SPEEDS, Probes


def test_probes_match_plain_conditioning():
    rng, km, edges = np.random.default_rng(0), np.array([10.0, 20]), np.int32([0, 3, 8])
    splits = (10 * rng.lognormal(5.7, 0.1, (50, 2))).cumsum(axis=1)
    factors = rng.normal(size=(8, 3, 6)) * [[4], [0.04], [0.04]]
    means = [40, 5.7, 5.7] + rng.normal(size=(8, 3)) * [5, 0.1, 0.1]
    both = GaussianMixture(rng.random((1, 8)), means, inverse_root(factors @ factors.mT))
    found = Probes(splits, np.full(50, 44.0), km, np.ones(1)).forecast(both, edges)["forecast_min"]

    elapsed = np.quantile(splits[:, 0], SPEEDS)
    known = np.column_stack([np.full(3, 44.0), np.log(elapsed)])
    for chain, own in enumerate(map(both.select, map(slice, edges, edges[1:]))):
        plain = Conditional(Gaussians.of_paces(own.means, own.covariances, km), 2)
        left = plain.forecast(known, np.log(own.weights), np.zeros(3, int), LEVELS, np.zeros(3))[0][:, 0]
        np.testing.assert_allclose(60 * found[chain], elapsed[:, None] + np.exp(left), rtol=1e-4)
