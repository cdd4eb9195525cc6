"""Short fits of one simulated field, and plain SciPy to compare the analyses with."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats
from strict_warnings import only_short_fits_may_warn  # noqa: F401

import gpusampler
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish.predictions.posterior import Posterior


def quick_fit(results, output=None, **options):
    options = {"draws": 100, "warmup": 60, "chains": 1, "device": "cpu", "threads": 1} | options
    return gpusampler.fit(results, output, **options)


@pytest.fixture(scope="session")
def fit_quickly():
    return quick_fit


@pytest.fixture(scope="session")
def field():
    """Two years of one course. The second takes ten minutes longer."""
    results = simulate_results(12_000, races=2, seed=1)
    return results.assign(finish_s=results["finish_s"] + 600 * (results["year"] == 2021))


@pytest.fixture(scope="session")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    return lambda model: folder / f"{model}.h5"


@pytest.fixture(scope="session")
def fitted(field, trace):
    return cache(lambda model: quick_fit(field, trace(model), model=model, holdout=0.2))


class Plain:
    """One kind of runner in one race, draw by draw, with no tables and no interpolation."""

    def __init__(self, fit, race, sex, low, high=None):
        posterior = Posterior(fit, "a test")
        cohort = posterior.model.cohorts(*map(np.array, (race, "MF".index(sex), low, high or low)))
        self.mixture = posterior.model.distributions(posterior.draws, cohort)

    def cdf(self, seconds):
        """(draws, values), from times that broadcast to that."""
        mixture = self.mixture
        latent = mixture.to_latent(np.atleast_2d(seconds)[:, None].astype(float))[:, 0, :, None]
        return (mixture.weights * stats.norm.cdf(latent, mixture.means, mixture.sigma[:, None, None])).sum(2)

    def quantile(self, levels):
        """A time for each draw's level."""
        low, high = np.full((2, len(levels)), [[1000.0], [60_000.0]])
        for _ in range(30):
            middle = (low + high) / 2
            low, high = np.where(self.cdf(middle[:, None])[:, 0] < levels, [middle, high], [low, middle])
        return low

    def score(self, seconds):
        return stats.norm.ppf(self.cdf(seconds)).mean()

    def time_at(self, score):
        return optimize.brentq(lambda seconds: self.score(seconds) - score, 7500, 26_000)


@pytest.fixture(scope="session")
def plain():
    return Plain
