"""Years of one course that differ: their curves, how much slower they were, and one odd row among them."""

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler.core.settings import Settings
from gpusampler.data.simulate import simulate_results
from gpusampler.families.finish.inputs import prepare
from gpusampler.families.finish.model import FinishModel


@pytest.fixture(scope="module")
def years():
    """The same runners three times, with noise. 2021 is hot: 10% slower, and 20% from the age of 50."""
    usual, rng = simulate_results(2500, seed=3), np.random.default_rng(0)
    heat = {2019: 1, 2020: 1, 2021: np.where(usual["age"] >= 50, 1.2, 1.1)}
    return pd.concat(
        [
            usual.assign(
                year=year, finish_s=(usual["finish_s"] * slower * rng.lognormal(0, 0.02, len(usual))).round()
            )
            for year, slower in heat.items()
        ],
        ignore_index=True,
    )


@pytest.fixture(scope="module")
def fit(years, fit_quickly):
    return fit_quickly(years, draws=60)


def test_each_year_is_graded_by_curves_of_its_own(years, fit):
    in_top_half = gpusampler.grade(fit, years)["percentile"] < 50
    shares = in_top_half[years["age"] >= 55].groupby(years["year"]).mean()
    assert np.ptp(shares) < 0.12  # with shared curves the hot year's are 0.2 behind
    shift = {
        year: gpusampler.table(fit, race=year).set_index(["sex", "age"])["shift_min"] for year in (2020, 2021)
    }
    assert shift[2021]["M", 60] - shift[2020]["M", 60] > 12


def test_the_table_of_races_finds_the_hot_year(fit):
    table = gpusampler.table(fit, "races", time="4:00:00").set_index("race")
    assert list(table.columns[:3]) == ["slower_min", "low", "high"]
    assert list(table["slower_min"]) == pytest.approx([0, 0, 28], abs=5)
    assert table["low"]["demo-2021"] > 18 and set(table["usual_time"]) == {"4:00:00"}
    assert list(gpusampler.table(fit, "races", race="2021")["race"]) == ["demo-2021"]


@pytest.mark.parametrize("model", ["fair", "addp"])
def test_the_year_as_a_covariate_keeps_a_hot_year(years, fit_quickly, model):
    # Eight years with the hot one in the middle, where a smooth curve would pass it by.
    rows = years[::3].assign(
        year=lambda x: np.where(
            x["year"] == 2021, 2014, np.resize([2010, 2011, 2012, 2013, 2015, 2016, 2017], len(x))
        )
    )
    fit = fit_quickly(rows, model=model, columns={"covariate": "year"}, draws=40)
    shift = gpusampler.table(fit).query("sex == 'M'").set_index("covariate")["shift_min"]
    assert shift[2014] - shift[[2013, 2015]].mean() == pytest.approx(30, abs=10)


def test_the_race_as_a_group_is_not_lost_in_its_weights(years, fit_quickly):
    rows = years[::5].assign(race=lambda x: np.where(x["year"] == 2021, "hills", "flat"), year=2020)
    shift = gpusampler.table(fit_quickly(rows, columns={"group": "race"}, draws=30)).query("age == 40")
    assert shift.set_index("group")["shift_min"].diff()["hills"] == pytest.approx(27, abs=10)


@pytest.mark.parametrize("distance", [{}, {"distance": 42.195}])
def test_one_very_fast_row_leaves_the_time_scale_alone(years, distance):
    def values(rows):
        settings = Settings(options=distance)
        scale = FinishModel(prepare(rows, settings, {}).inputs, settings).time_scales[0]
        return np.diff(scale.values(np.array([8000, 9000, 15_000])))

    fast = pd.concat([years, years[:1].assign(sex="M", age=30, finish_s=7200)])
    np.testing.assert_allclose(values(fast), values(years), atol=1e-3)


def test_one_row_of_two_hours_is_graded_and_moves_nobody_else(years, fit_quickly):
    rows = (
        years[years["finish_s"] > 9500][:400]
        .reset_index(drop=True)
        .assign(age=lambda x: x["age"].clip(upper=45))
    )
    more = pd.concat([rows, rows[:1].assign(sex="M", age=30, finish_s=7200)], ignore_index=True)
    before, after = (
        gpusampler.grade(fit_quickly(x, warmup=10, draws=10), x)["graded_s"] for x in (rows, more)
    )
    assert after.idxmin() == 400
    np.testing.assert_allclose(after[:400], before, atol=1)
