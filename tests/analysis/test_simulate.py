from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpusampler
from gpusampler.data.simulate import simulate_results
from gpusampler.families.registry import family_of
from gpusampler.families.simulation import choose_clusters
from gpusampler.trace.reading import inputs_of, settings_of

FIXTURES = Path(__file__).parents[1] / "trace/fixtures"


def test_clusters_are_chosen_by_their_weights():
    weights = np.array([[[0.2, 0, 0.8, 0], [0, 0.5, 0.25, 0.25]]])
    chosen = choose_clusters(weights, 20_000, np.random.default_rng(0))[0]
    shares = np.array([np.bincount(each, minlength=4) for each in chosen]) / 20_000
    np.testing.assert_allclose(shares, weights[0], atol=0.015)
    assert not shares[weights[0] == 0].any()


@pytest.mark.parametrize("model", ["fair", "cluster-shifts", "gaussian-hdp"])
def test_predictive_draws_follow_the_fitted_distribution(fitted, plain, model):
    data = gpusampler.to_arviz(fitted(model), draws=25)
    about = data["constant_data"]
    rows = (about["race"] == "demo-2021") & (about["sex"] == "F") & (about["age"] == 40)
    hours = data["posterior_predictive"]["finish_h"][..., rows.to_numpy()].to_numpy().ravel()
    runner = plain(fitted(model), 1, "F", 40)
    assert stats.kstest(3600 * hours, lambda seconds: runner.cdf(seconds).mean(axis=0)).pvalue > 1e-4


def test_a_field_keeps_its_runners_and_their_differences(fitted, field):
    simulated = gpusampler.simulate(fitted("fair"))
    assert simulated["age"].tolist() == field["age"].tolist()
    means = [rows["finish_s"].groupby([field["year"], rows["sex"]]).mean() for rows in (simulated, field)]
    np.testing.assert_allclose(*means, atol=350)
    assert abs(np.corrcoef(simulated["finish_s"], field["finish_s"])[0, 1]) < 0.5
    pd.testing.assert_frame_equal(simulated, gpusampler.simulate(fitted("fair")))
    assert not simulated.equals(gpusampler.simulate(fitted("fair"), seed=1))


@pytest.mark.parametrize("model", ["fair", "pacing", "forecast"])
def test_fit_reads_a_simulated_field(model, tmp_path):
    fit = gpusampler.open_fit(FIXTURES / f"format-1-{model}.h5")
    gpusampler.simulate(fit, rows=1500).to_csv(tmp_path / "field.csv", index=False)
    old, new = inputs_of(fit), family_of(model).prepare(tmp_path / "field.csv", settings_of(fit), {}).inputs
    assert len(new["race"]) > 1450
    assert all(old[name].tolist() == new[name].tolist() for name in ("race_names", "course_names"))
    name = family_of(model).observed[0]
    np.testing.assert_allclose(np.median(new[name], axis=0), np.nanmedian(old[name], axis=0), rtol=0.08)
    if model == "pacing":
        np.testing.assert_array_equal(new["group_age_low"], old["group_age_low"])


def test_bands_stay_bands(fit_quickly):
    rows = simulate_results(100).assign(age=lambda rows: np.where(rows["age"] < 45, "18-44", "45+"))
    simulated = gpusampler.simulate(fit_quickly(rows, model="addp", draws=5, warmup=5))
    assert simulated["age"].tolist() == rows["age"].tolist()


def test_places_are_refused():
    with pytest.raises(gpusampler.InputError, match=r"simulate needs a fit of .* and this is places"):
        gpusampler.simulate(FIXTURES / "format-1-places.h5")
