"""The probes that a fit is judged on are forecast as `predict` would, for every chain of a batch."""

import numpy as np

from gpusampler.core.family import Question
from gpusampler.families.pacing.landmarks import Landmarks
from gpusampler.families.pacing.mixture import DirichletMixture
from gpusampler.families.pacing.probes import LEVELS, probe_forecasts


def test_probes_match_the_exact_forecast():
    rng, km = np.random.default_rng(0), np.array([10.0, 20, 30, 40])
    landmarks = Landmarks(np.arange(4), rng.dirichlet(np.full(4, 900), 2), np.array([0.5, 0.5]))
    shapes, weights = 5000 * rng.dirichlet(np.full(4, 900), (3, 7)), rng.dirichlet(np.ones(7), 3)
    found = probe_forecasts(landmarks, km, shapes, weights)
    question = Question(np.array([3]), np.array(list(LEVELS.values())), np.ones(2))
    for chain, stage in np.ndindex(3, 3):
        times = np.where(np.arange(4) <= stage, landmarks.fractions.cumsum(axis=1), np.nan)
        exact = DirichletMixture(shapes[chain], weights[chain, None]).forecast(
            times, np.zeros(2, int), question
        )
        np.testing.assert_allclose(found[chain, :, stage], exact[0][:, 0], rtol=1e-3)
