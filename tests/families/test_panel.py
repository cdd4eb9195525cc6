"""The `stable` rule judges real runners' forecasts, as `predict` makes them."""

import numpy as np
import pytest
from scipy.special import ndtri

import gpusampler
from gpusampler.analysis.prediction import forecaster_of
from gpusampler.core.family import Question
from gpusampler.data.simulate import simulate_results
from gpusampler.families import panel
from gpusampler.mcmc import stability
from gpusampler.mcmc.pooling import PARTS


@pytest.mark.parametrize(
    ("moved", "runners", "error"),
    [([0, 1], 1.0, 2.0), ([1, 3, 5, 7], 1.0, 8.0), ([0, 1], 0.2, 2.0), ([0, 1], 0.04, 0.0)],
    ids=["one chain", "a drift", "a fifth of the runners", "a few runners"],
)
def test_parts_that_disagree_are_measured_in_tolerances(moved, runners, error):
    """Each part is one cluster. Some move some runners' forecasts by eight tolerances."""
    levels, count = ndtri(panel.LEVELS), 4 * panel.RUNNERS
    shifts = np.isin(np.arange(PARTS), moved) * 8 * stability.FORECAST_TOLERANCE * np.ptp(levels)

    def forecast(rows, times, sets, chosen, question):
        means = (sets @ shifts / sets.sum(axis=1))[chosen] * (rows < runners * count)
        return (means[:, None] + levels)[:, None], None

    km, groups = np.arange(1.0, 6), np.zeros(count, int)
    found = panel.panel_error(
        forecast, np.tile(km, (count, 1)), km, groups, np.ones((1, PARTS)), np.arange(PARTS)
    )
    assert found == pytest.approx(error, abs=1e-6)


@pytest.mark.filterwarnings("ignore:The fit has not converged")
@pytest.mark.parametrize("model", ["pacing", "forecast"])
def test_the_rule_judges_the_forecasts_that_are_reported(model, monkeypatch):
    judged = []
    monkeypatch.setattr(stability, "judge", lambda errors: stability.Stability("", len(list(errors))))
    monkeypatch.setattr(stability, "runners_error", lambda whole, *_: judged.append(whole) or 0.0)
    field = simulate_results(120, splits=True, seed=0).assign(race="town", year=2020, sex="F")
    fit = gpusampler.fit(field, model=model, chains=4, warmup=2, draws=40, device="cpu", threads=1)

    forecaster = forecaster_of(fit)
    rows, times = panel.real_runners(fit["constant_data"]["times"].values, forecaster.km)
    question = Question(np.array([len(forecaster.km) - 1]), panel.LEVELS, np.full(len(rows), np.nan))
    reported, _ = forecaster.forecast(forecaster.fitted_runners().iloc[rows], times, question)
    np.testing.assert_allclose(judged[0], reported[:, 0], rtol=1e-5)
