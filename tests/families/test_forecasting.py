"""`pacing` and `forecast` treat a course outside the fit alike."""

import warnings

import pandas as pd
import pytest

import gpusampler
from gpusampler.data.simulate import simulate_results

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")


def race(course, seed):
    return simulate_results(150, splits=True, seed=seed).assign(race=course, year=2020)


def short_fit(results, model):
    return gpusampler.fit(results, model=model, chains=1, warmup=4, draws=4, device="cpu", threads=1)


@pytest.mark.parametrize("model", ["pacing", "forecast"])
def test_an_unseen_course_pools_the_fitted_ones_with_a_warning(model):
    fit = short_fit(pd.concat([race("flat", 0), race("hills", 1)], ignore_index=True), model)
    with pytest.warns(
        UserWarning, match="the fit has no course oslo, so its courses are pooled: flat, hills"
    ):
        rows = gpusampler.predict(fit, race("oslo", 2), at="half")
    assert rows["predicted_s"].corr(rows["finish_s"]) > 0.9 and rows["predicted_s"].notna().all()
    with pytest.warns(UserWarning, match="the fit has no course oslo"):
        assert gpusampler.score(fit, race("oslo", 2))["mean_log_density"] > -1e3
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the fit has no course")
        gpusampler.predict(fit, race("hills", 2), at="half")


@pytest.mark.filterwarnings("error:the fit has no course")
@pytest.mark.parametrize("model", ["pacing", "forecast"])
def test_a_fit_of_one_course_takes_any_name_for_it(model):
    fit = short_fit(race("flat", 0), model)
    named, other = (
        gpusampler.predict(fit, race(name, 2).assign(year=2021), at="half") for name in ("flat", "results")
    )
    pd.testing.assert_series_equal(named["predicted_s"], other["predicted_s"])
