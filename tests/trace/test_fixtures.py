"""Traces of every kind of model, today's and those that earlier versions wrote, open, answer and resume."""

import shutil

import arviz
import numpy as np
import pytest
from make_trace_fixture import FIXTURES, MODELS, make_fixture, small_data
from runs import assert_begins, draws_of

import gpusampler

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")


def assert_answers(path, model):
    data = small_data(model)
    if model == "places":
        places = gpusampler.places(path)
        home = data[["lat", "lon"]].median()
        assert np.hypot(places["lat"] - home["lat"], places["lon"] - home["lon"]).min() < 0.001
    else:
        graded = model == "fair"
        rows = gpusampler.grade(path, data) if graded else gpusampler.predict(path, data, at="half")
        assert rows["graded_s" if graded else "predicted_s"].corr(data["finish_s"]) > 0.7


@pytest.mark.parametrize("name", [*MODELS, *sorted(path.name for path in FIXTURES.glob("*.h5"))])
def test_a_stored_trace_opens_answers_and_resumes(name, tmp_path):
    path = make_fixture(tmp_path, name) if name in MODELS else shutil.copy(FIXTURES / name, tmp_path)
    fit, stored = gpusampler.open_fit(path), draws_of(path)
    before = fit["posterior"]["log_likelihood"]
    assert gpusampler.summary(path).loc["log_likelihood", "mean"] == pytest.approx(float(before.mean()))
    np.testing.assert_array_equal(arviz.from_netcdf(path).posterior["log_likelihood"], before)
    assert_answers(path, fit.attrs["model"])

    after = gpusampler.resume(path, draws=fit.attrs["draws"] + 4, device="cpu")["posterior"]["log_likelihood"]
    assert_begins(draws_of(path), stored)
    assert after.shape == (before.shape[0], before.shape[1] + 4)
    assert abs(float(after[:, -4:].mean() - before.mean())) < len(small_data(fit.attrs["model"]))


def test_a_fair_trace_of_the_first_release_gives_the_grades_that_it_gave():
    for sex, age, seconds, given in [
        ("F", 45, 13_500, (11648.8, 14.124186)),
        ("M", 55, 16_200, (15322.5, 61.403049)),
    ]:
        got = gpusampler.grade(FIXTURES / "format-1-fair.h5", time=seconds, sex=sex, age=age).iloc[0]
        assert (got["graded_s"], got["percentile"]) == pytest.approx(given, rel=1e-5)
