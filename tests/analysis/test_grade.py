import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpusampler
from gpusampler import InputError
from gpusampler.analysis.grading import grade_grid
from gpusampler.data import simulate
from gpusampler.families.finish.predictions.lattice import STEP
from gpusampler.families.finish.predictions.posterior import interval

RUNNERS = [("F", 45, 12_600), ("M", 60, 17_000), ("M", 35, 9_800), ("F", 30, 22_000)]


def one(fit, sex, age, time, race="demo-2020", **options):
    return gpusampler.grade(fit, time=time, sex=sex, age=age, race=race, **options).iloc[0]


def test_interval_is_numpys():
    draws = np.random.default_rng(0).normal(size=(37, 3, 2))
    np.testing.assert_allclose(interval(draws), np.quantile(draws, [0.05, 0.95], axis=0))
    np.testing.assert_array_equal(interval(draws[:1]), draws[[0, 0]])


@pytest.mark.parametrize("model", ["fair", "h-addp", "interaction", "cluster-shifts", "gaussian-hdp"])
@pytest.mark.parametrize("on_lattice", [True, False], ids=["at a node", "between nodes"])
def test_grades_match_scipy(fitted, plain, model, on_lattice):
    """An interval's end is a sample quantile, which has a kink wherever two draws cross.

    So between nodes an end is held only to less than its own Monte Carlo error, which for 100 Gaussian draws
    is 6.4% of the interval's width. At a node nothing is interpolated, and it must be exact.
    """
    fit, share_of_width = fitted(model), 0 if on_lattice else 0.05
    reference, slack = plain(fit, 1, "M", 28), 10 if model in ("cluster-shifts", "gaussian-hdp") else 1
    for sex, age, time in RUNNERS:
        time = round(np.exp(STEP * np.rint(np.log(time) / STEP))) if on_lattice else time
        runner, got = plain(fit, 1, sex, age), one(fit, sex, age, time, "demo-2021")
        shares, score = runner.cdf(time)[:, 0], runner.score(time)
        assert got["percentile"] == pytest.approx(100 * stats.norm.cdf(score), abs=0.05 * slack)
        assert got["graded_s"] == pytest.approx(reference.time_at(score), abs=2 * slack)
        for names, draws, exact in (
            (["percentile_low", "percentile_high"], 100 * shares, 0.05),
            (["graded_low_s", "graded_high_s"], reference.quantile(shares), 1),
        ):
            low, high = np.quantile(draws, [0.05, 0.95])
            tolerance = exact * slack + share_of_width * (high - low)
            assert list(got[names]) == pytest.approx([low, high], abs=tolerance)


@pytest.mark.parametrize("model", ["fair", "h-addp"])
def test_grades_recover_the_simulated_truth(fitted, field, model):
    rows = gpusampler.grade(fitted(model), field)
    true_s = rows["finish_s"] - 60 * simulate.true_shift_min(rows["sex"], rows["age"])
    assert (rows["graded_s"] - true_s).abs().median() < 100
    hours = (true_s - 600 * (rows["year"] == 2021)).to_numpy()[:, None] / 3600
    true = 100 * stats.norm.cdf(hours, simulate.CLUSTER_MEANS_H, simulate.SIGMA_H) @ simulate.CLUSTER_WEIGHTS
    assert (rows["percentile"] - true).abs().mean() < 3  # each year's weights vary about these


def test_a_shift_model_subtracts_the_tables_shift_however_fast_or_slow(fitted):
    fit = fitted("h-addp")
    shift = gpusampler.table(fit).set_index(["sex", "age"]).loc["F", 45]
    for time in (8000, 14_000, 50_000):
        got = one(fit, "F", 45, time)
        assert time - got["graded_s"] == pytest.approx(60 * shift["shift_min"], abs=10)
        assert time - got["graded_low_s"] == pytest.approx(60 * shift["high"], abs=10)


def test_the_reference_runner_keeps_her_time_and_percentiles_do_not_depend_on_her(fitted):
    fit = fitted("fair")
    chosen = one(fit, "F", 45, "3:30:00", reference_sex="women", reference_age=45)
    assert list(chosen[["graded_s", "graded_low_s", "graded_high_s"]]) == pytest.approx([12_600] * 3, abs=0.1)
    assert chosen["graded_time"] == "3:30:00"
    assert chosen["percentile"] == pytest.approx(one(fit, "F", 45, "3:30")["percentile"], abs=0.01)


def test_the_same_effort_in_another_race(fitted, field):
    fit = fitted("fair")
    there = one(fit, "F", 45, 15_000, in_race="2021")
    # The years differ by ten minutes, and by the weights that each was simulated with.
    as_her = field["finish_s"] + 60 * (
        simulate.true_shift_min(np.array(["F"]), np.array([45]))
        - simulate.true_shift_min(field["sex"], field["age"])
    )
    true_s = as_her[field["year"] == 2021].quantile((as_her[field["year"] == 2020] < 15_000).mean())
    assert there["equivalent_s"] == pytest.approx(true_s, abs=300) and true_s > 15_300
    assert there["equivalent_low_s"] < there["equivalent_s"] < there["equivalent_high_s"]
    again = one(fit, "F", 45, there["equivalent_s"], "Demo 2021")
    assert again["percentile"] == pytest.approx(there["percentile"], abs=0.1)
    assert one(fit, "F", 45, 15_000, in_race="2020")["equivalent_s"] == pytest.approx(15_000, abs=0.1)
    with pytest.raises(InputError, match="tells races apart"):
        one(fitted("interaction"), "F", 45, 15_000, in_race="2021")


def test_a_course_pools_its_years(fitted, field, plain):
    fit, sizes = fitted("h-addp"), field["year"].value_counts(normalize=True)
    share = sum(sizes[2020 + race] * plain(fit, race, "F", 45).cdf(15_000).mean() for race in (0, 1))
    got = one(fit, "F", 45, 15_000, None)
    assert got["percentile"] == pytest.approx(100 * share, abs=0.05)
    assert got["graded_rank"] == pytest.approx(6000 * share, abs=4)


def test_a_row_gets_the_same_result_alone_as_in_its_file(fitted, field):
    fit = fitted("fair")
    row = gpusampler.grade(fit, field).iloc[1234]
    alone = one(fit, row["sex"], row["age"], row["finish_s"])
    names = ["percentile", "percentile_low", "percentile_high", "graded_s", "graded_low_s", "graded_high_s"]
    assert list(alone[names]) == pytest.approx(list(row[names]))


def test_ranks_follow_graded_times_and_their_intervals_match_ranking_under_each_draw(fitted, field, plain):
    fit, rows = fitted("h-addp"), field[field["year"] == 2020].sample(60, random_state=0)
    got = gpusampler.grade(fit, rows)
    assert list(got.index) == list(rows.index)
    ordered = got.sort_values("graded_rank")
    assert ordered["graded_s"].is_monotonic_increasing and ordered["percentile"].is_monotonic_increasing
    shares = np.hstack([plain(fit, 0, row.sex, row.age).cdf(row.finish_s) for row in rows.itertuples()])
    ranks = np.sort(stats.rankdata(shares, axis=1), axis=0)
    np.testing.assert_array_equal(got["graded_rank_low"], ranks[4])
    np.testing.assert_array_equal(got["graded_rank_high"], ranks[-5])
    assert (ranks[4] < ranks[-5]).any()


def test_every_row_comes_back_with_a_result_or_a_reason(fitted, plain):
    fit = fitted("fair")
    rows = pd.DataFrame(
        {
            "name": ["Zoë", "=1+1", "c", "d", "e", "f", "g", "h"],
            "sex": ["F", "X", "M", "M", "M", "M", "F", "F"],
            "age": ["45", "30", "", "40", "92", "84", "40-49", "45"],
            "time": ["3:30:00", "3:40:00", "3:50:00", "DNF", "6:00:00", "6:00:00", "4:00:00", "3:30:00"],
            "percentile": "theirs",
        }
    )
    got = gpusampler.grade(fit, rows, race="demo-2020")
    assert list(got["name"]) == list(rows["name"]) and set(got["input_percentile"]) == {"theirs"}
    assert list(got["reason"][:3]) == ["", "the fit has no runners of this sex", "no age"]
    assert list(got["percentile"].isna()) == list(got["reason"] != "") == [0, 1, 1, 1, 0, 0, 0, 0]
    assert list(got["flag"] != "") == [0, 0, 0, 0, 1, 0, 0, 0]
    assert got["graded_s"][4] == got["graded_s"][5]
    band = 100 * stats.norm.cdf(plain(fit, 0, "F", 40, 49).score(14_400))
    assert got["percentile"][6] == pytest.approx(band, abs=0.05)
    assert got["graded_rank"][0] == got["graded_rank"][7] == 1


def test_sex_x_bands_and_two_courses(field, fit_quickly):
    rng = np.random.default_rng(0)
    hills = field[field["year"] == 2020].assign(race="hills")
    hills = hills.assign(finish_s=hills["finish_s"] + 1800 * (hills["sex"] == "F"))
    hills["age"] = [f"{age // 10 * 10}-{age // 10 * 10 + 9}" for age in hills["age"].clip(20)]
    flat = field[field["year"] == 2021]
    flat = flat.assign(sex=flat["sex"].mask((flat["sex"] == "M") & (rng.random(len(flat)) < 0.2), "X"))
    both = pd.concat([hills, flat.assign(age=flat["age"].astype(str))], ignore_index=True)
    fit = fit_quickly(both)
    got = gpusampler.grade(fit, both)
    np.testing.assert_allclose(got.groupby(["race", "sex"])["percentile"].mean(), 50, atol=2)
    gaps = [
        gpusampler.table(fit, "sex-gap", race=race).set_index(["sex", "age"]) for race in ("demo", "hills")
    ]
    assert [gap["gap_min"]["F", 40] for gap in gaps] == pytest.approx([27.8, 57.8], abs=5)
    assert gaps[0]["gap_min"]["X", 40] == pytest.approx(0, abs=5)
    assert "choose another with `race`" in gpusampler.table(fit).attrs["notes"][0]


def test_a_group_and_a_covariate_stand_in_for_sex_and_age(fit_quickly):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"shoe": rng.choice(["Old", "New"], 3000, p=[0.7, 0.3]), "km": rng.uniform(20, 100, 3000)}
    )
    rows["finish_s"] = (
        rng.normal(17_000, 1200, 3000) - 30 * rows["km"] - 600 * (rows["shoe"] == "New")
    ).round()
    fit = fit_quickly(rows, model="addp", columns={"group": "shoe", "covariate": "km"})
    options = {"reference_sex": "old", "reference_age": 40}
    got = gpusampler.grade(fit, rows, **options)
    true_s = rows["finish_s"] + 30 * (rows["km"] - 40) + 600 * (rows["shoe"] == "New")
    assert (got["graded_s"] - true_s).abs().median() < 120
    assert one(fit, "NEW", 80, 14_000, None, **options)["graded_s"] == pytest.approx(15_800, abs=250)
    assert list(gpusampler.table(fit).columns[:3]) == ["group", "covariate", "shift_min"]
    equal = gpusampler.standards(fit, top=0.2)
    assert list(gpusampler.standards(fit, standard=equal)["share"]) == list(equal["share"])


def test_the_calculators_grid_agrees_with_grade(fitted):
    fit = fitted("fair")
    grid = grade_grid(fit, "demo-2020")
    for sex, age, time in RUNNERS:
        row, got = grid.sel(sex=sex, age=age), one(fit, sex, age, time)
        for name in grid.data_vars:
            assert np.interp(time, grid["seconds"], row[name]) == pytest.approx(got[name], abs=0.15)


def test_memory_does_not_grow_with_runners_times_draws(fitted, field):
    def peak(copies):
        rows = pd.concat([field] * copies, ignore_index=True)
        tracemalloc.start()
        gpusampler.grade(fitted("h-addp"), rows, race="demo-2020")
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    fitted("h-addp")
    assert (peak(16) - peak(8)) / (8 * len(field)) < 400  # one float32 a draw would add 400 bytes a runner


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a results file"),
        ({"time": "3:30:00", "sex": "F"}, "give the runner's age"),
        ({"time": "soon", "sex": "F", "age": 40}, "not a time"),
        ({"time": "0:20:00", "sex": "F", "age": 40}, "read as 0:20:00, where the usual time"),
        ({"time": "3:30:00", "sex": "X", "age": 40}, "no runners of sex 'X'"),
        ({"time": "3:30:00", "sex": "F", "age": 140}, "not a runner's age"),
        ({"time": "3:30:00", "sex": "F", "age": -4}, "not a runner's age"),
        ({"time": "3:30:00", "sex": "F", "age": 40, "race": "oslo"}, "choose from demo-2020, demo-2021"),
        ({"time": "3:30:00", "sex": "F", "age": 40, "reference_age": 95}, "outside the fitted 18-84"),
    ],
)
def test_bad_options_name_their_cause(fitted, options, message):
    with pytest.raises(InputError, match=message):
        gpusampler.grade(fitted("fair"), **options)


def test_a_reference_runner_beyond_the_data_is_noted(fitted, field, fit_quickly):
    veterans = fit_quickly(field[field["age"] >= 50], model="addp", draws=10, warmup=10)
    for fit, options, noted in (
        (veterans, {}, True),
        (veterans, {"reference_age": 55}, False),
        (fitted("fair"), {}, False),
    ):
        notes = gpusampler.grade(fit, time="4:00:00", sex="F", age=60, **options).attrs["notes"]
        assert any("extrapolated" in note for note in notes) == noted
