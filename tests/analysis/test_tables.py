import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler.analysis.tables.fairness import departing
from gpusampler.data import simulate


@pytest.mark.parametrize("model", ["fair", "h-addp", "interaction", "cluster-shifts"])
def test_shifts_and_gaps_recover_the_truth(fitted, model):
    shifts = gpusampler.table(fitted(model))
    assert list(shifts.columns[:5]) == ["sex", "age", "shift_min", "low", "high"]
    assert ("scale" in shifts) == (model == "fair")
    assert (shifts.query("sex == 'M' and age == 28")[["shift_min", "low", "high"]] == 0).all(axis=None)
    shifts = shifts[shifts["age"].between(25, 60)]
    assert (shifts["shift_min"] - simulate.true_shift_min(shifts["sex"], shifts["age"])).abs().mean() < 2.5
    gaps = gpusampler.table(fitted(model), "sex-gap").query("25 <= age <= 60")
    assert (gaps["gap_min"] - 26 - 0.15 * (gaps["age"] - 28)).abs().mean() < 2.5


def test_intervals_are_quantiles_of_the_recorded_draws(fitted):
    fit = fitted("fair")
    row = gpusampler.table(fit).set_index(["sex", "age"]).loc["F", 50]
    for name, prefix in (("shift_min", ""), ("scale", "scale_")):
        draws = fit["posterior"][name].sel(sex="F", age=50).to_numpy()
        expected = [draws.mean(), *np.quantile(draws, [0.05, 0.95])]
        assert list(row[[name, f"{prefix}low", f"{prefix}high"]]) == pytest.approx(expected, abs=1e-3)


def test_peak_ages(fitted):
    peaks = gpusampler.table(fitted("h-addp"), "peak-ages")
    assert list(peaks["sex"]) == ["M", "F"]
    assert peaks["peak_age"].between(24, 33).all() and (peaks["low"] < peaks["high"]).all()


def test_clusters_recover_two_planted_ones(fit_quickly):
    rng = np.random.default_rng(0)
    rows = simulate.simulate_results(4000, races=2)
    slow = rng.random(4000) < np.where(rows["year"] == 2020, 0.3, 0.6)
    rows["finish_s"] = rng.normal(np.where(slow, 18_000, 12_000), 600) + 1500 * (rows["sex"] == "F")
    fit = fit_quickly(rows, model="h-addp")
    clusters = gpusampler.table(fit, "clusters")
    np.testing.assert_allclose(clusters.groupby("race")["weight"].sum(), 1, atol=1e-5)
    main = clusters[clusters["weight"] > 0.1]
    np.testing.assert_allclose(main["mean_s"], [12_000, 18_000] * 2, atol=100)
    assert list(main["race"]) == ["demo-2020"] * 2 + ["demo-2021"] * 2
    np.testing.assert_allclose(main["weight"], [0.7, 0.3, 0.4, 0.6], atol=0.03)
    np.testing.assert_allclose(main["weight_high"] - main["weight_low"], 3.29 * 0.0105, atol=0.015)
    curves = gpusampler.table(fit, "cluster-curves").set_index(["sex", "age", "cluster"])
    assert curves["mean_s"]["F", 40, main["cluster"].iloc[1]] == pytest.approx(19_500, abs=100)


def test_densities_are_the_slope_of_the_distribution_and_follow_the_histogram(fitted, field, plain):
    fit = fitted("fair")
    got = gpusampler.table(fit, "densities", race="2020", bands="40-40").query("sex == 'F'")
    runner, seconds = plain(fit, 0, "F", 40), got["time_s"].to_numpy()
    slope = (runner.cdf(seconds + 0.5) - runner.cdf(seconds - 0.5)) * 3600
    np.testing.assert_allclose(got["density"], slope.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(got["high"], np.quantile(slope, 0.95, axis=0), atol=1e-4)
    assert got["runners"].iloc[0] == len(field.query("year == 2020 and sex == 'F' and age == 40"))
    wide = gpusampler.table(fit, "densities", bands="18+").query("sex == 'M'")
    gap = (wide["density"] - wide["observed"]).cumsum() * (seconds[1] - seconds[0]) / 3600
    assert gap.abs().max() < 0.02


def test_fairness_counts_the_grades_and_tells_held_out_runners_apart(fitted, field):
    fit = fitted("fair")
    got = gpusampler.table(fit, "fairness").set_index(["sample", "sex", "band"])
    rows = gpusampler.grade(fit, field)[fit["constant_data"]["held_out"].to_numpy()]
    own = rows.query("sex == 'F' and 30 <= age <= 39")["percentile"]
    expected = [len(own), *(100 * (own <= top).mean() for top in (1, 10, 50))]
    row = got.loc[("held out", "F", "30-39"), ["runners", "top_1", "top_10", "top_50"]]
    assert list(row) == pytest.approx(expected, abs=1e-3)
    assert got["runners"].sum() == len(field)


def test_only_a_sure_and_large_misfit_is_a_departure():
    shares = pd.DataFrame(
        {
            "runners": [20, 50_000, 5000, 5000, 5000],
            "top_10": [25, 11, 10, 4, 16],
            "top_50": [70, 52, 60, 50, 50],
        }
    )
    assert list(departing(shares).index) == [2, 3, 4]


def test_a_model_without_curves_gives_nothing_for_a_group_it_has_not_seen(field, fit_quickly):
    fit = fit_quickly(field[field["age"].isin([30, 40, 50])], model="gaussian-hdp", draws=50)
    shifts = gpusampler.table(fit)
    assert list(shifts["age"]) == [30, 40, 50] * 2 and shifts["shift_min"][0] == 0
    assert "men aged 30" in shifts.attrs["notes"][0]
    got = gpusampler.grade(fit, field)
    assert list(got["reason"] == "") == list(field["age"].isin([30, 40]) | (field["age"] >= 50))
    assert list(got["flag"] != "") == list(field["age"] > 50)
