import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpusampler
from gpusampler.data import simulate
from gpusampler.families.finish.predictions.scores import log_densities


def runners(seconds, year):
    return pd.DataFrame({"race": "demo", "year": year, "sex": "F", "age": 45, "finish_s": seconds})


@pytest.mark.parametrize("model", ["fair", "h-addp", "cluster-shifts", "gaussian-hdp"])
@pytest.mark.parametrize("count", [5, 1000])
def test_log_densities_match_scipy(fitted, plain, model, count):
    fit, seconds = fitted(model), np.linspace(11_000, 23_000, count).round()
    runner = plain(fit, 1, "F", 45)
    expected = np.log(3600 * (runner.cdf(seconds + 0.5) - runner.cdf(seconds - 0.5)).mean(axis=0))
    got = log_densities(fit, runners(seconds, 2021), {})["log_density"]
    np.testing.assert_allclose(got, expected, atol=1e-5 if count == 5 else 3e-3)
    assert got.mean() == pytest.approx(expected.mean(), abs=1e-4)


def test_a_new_race_takes_the_top_weights(fitted, plain):
    fit, seconds = fitted("h-addp"), np.array([12_000, 16_000])
    runner = plain(fit, -1, "F", 45)
    expected = np.log(3600 * (runner.cdf(seconds + 0.5) - runner.cdf(seconds - 0.5)).mean(axis=0))
    got = gpusampler.score(fit, runners(seconds, 2030))
    assert got["mean_log_density"] == pytest.approx(expected.mean(), abs=1e-4)
    assert "demo-2030 is not in the fit" in got.attrs["notes"][-1]


def test_the_score_is_near_that_of_the_truth(fit_quickly):
    rows = simulate.simulate_results(10_000, seed=3)
    fit = fit_quickly(rows, model="addp", holdout=0.2)
    kept = rows[fit["constant_data"]["held_out"].to_numpy()]
    hours = (kept["finish_s"] / 3600 - simulate.true_shift_min(kept["sex"], kept["age"]) / 60).to_numpy()
    true = (
        stats.norm.pdf(hours[:, None], simulate.CLUSTER_MEANS_H, simulate.SIGMA_H) @ simulate.CLUSTER_WEIGHTS
    )
    got = gpusampler.score(fit)
    assert got["scored"] == 2000
    assert got["mean_log_density"] == pytest.approx(np.log(true).mean(), abs=0.01)
    assert got["standard_error"] == pytest.approx(stats.sem(np.log(true)), rel=0.1)
    from_file = gpusampler.score(fit, kept)
    assert from_file["mean_log_density"] == pytest.approx(got["mean_log_density"])
    assert not any("not held out" in note for note in from_file.attrs["notes"])
    assert "not held out" in gpusampler.score(fit, rows).attrs["notes"][-1]


def test_without_a_file_or_a_hold_out_there_is_nothing_to_score(field, fit_quickly):
    with pytest.raises(gpusampler.InputError, match="held nothing out"):
        gpusampler.score(fit_quickly(field[::50], model="addp", draws=5, warmup=5))
