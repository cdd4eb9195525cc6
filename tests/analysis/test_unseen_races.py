import numpy as np
import pytest
from scipy import stats

import gpusampler
from gpusampler.data.simulate import simulate_results, true_shift_min
from gpusampler.families.finish.predictions.matching import FieldWarning


@pytest.fixture(scope="module")
def new():
    results = simulate_results(5000, seed=7).assign(year=2030)
    true_s = results["finish_s"] - 60 * true_shift_min(results["sex"], results["age"])
    return results, true_s


@pytest.mark.parametrize("model", ["fair", "h-addp"])
@pytest.mark.parametrize(("race", "pace"), [("demo", 1), ("demo", 1.15), ("elsewhere", 1), ("park", 0.21)])
def test_a_new_race_is_graded_against_its_own_field(fitted, new, model, race, pace):
    results, true_s = new
    got = gpusampler.grade(fitted(model), results.assign(race=race, finish_s=results["finish_s"] * pace))
    true = 100 * true_s.rank(pct=True)
    assert (got["percentile"] - true).abs().mean() < 1
    assert (got["graded_s"] / pace - true_s).abs().median() < 120
    assert true.between(got["percentile_low"], got["percentile_high"]).mean() > 0.85
    assert true_s.between(got["graded_low_s"] / pace - 1, got["graded_high_s"] / pace + 1).mean() > 0.85
    assert set(got["relative_to"]) == {f"the {race}-2030 rows given"}
    assert not got["flag"].str.contains("curves").any()


def test_a_new_course_is_less_certain_than_a_new_year(fitted, new):
    def width(race):
        got = gpusampler.grade(fitted("fair"), new[0].assign(race=race))
        return (got["graded_high_s"] - got["graded_low_s"]).median()

    assert width("demo") < width("elsewhere")


def test_a_field_that_leaves_the_curves_is_flagged_and_its_intervals_widen(fitted, new):
    results, true_s = new
    veterans = (results["sex"] == "M") & results["age"].between(50, 59)
    slowed = results.assign(finish_s=results["finish_s"] * np.where(veterans, 1.1, 1))
    with pytest.warns(FieldWarning, match="demo-2030 does not follow .* men aged 50-59"):
        got = gpusampler.grade(fitted("fair"), slowed)
    assert list(got["flag"].str.contains("does not follow")) == list(veterans)
    assert got["percentile"][veterans].mean() > 60  # the curves are not bent to the field
    inner = veterans & results["age"].between(52, 57)  # departures are taken to be smooth in age
    assert true_s.between(got["graded_low_s"], got["graded_high_s"])[inner].mean() > 0.9


def test_a_small_field_has_the_intervals_of_its_order_statistics(fitted, new):
    got = gpusampler.grade(fitted("fair"), new[0][::90]).sort_values("graded_rank")
    places, count = np.array([5, 28, 50]), len(got)
    chosen = got.iloc[places - 1]
    assert list(chosen["percentile"]) == pytest.approx(100 * places / (count + 1), abs=1.5)
    exact = 100 * stats.beta.ppf([[0.05], [0.95]], places, count + 1 - places)
    np.testing.assert_allclose(chosen[["percentile_low", "percentile_high"]].T, exact, atol=10)


def test_a_few_runners_are_graded_against_the_fit_and_never_against_each_other(fitted, new):
    fit, rows = fitted("fair"), new[0].iloc[[300, 2500, 2500, 4700]].assign(race="members")
    got, alone = gpusampler.grade(fit, rows), gpusampler.grade(fit, rows[:1])
    assert set(got["relative_to"]) == {"the demo field, all fitted years"}
    assert alone.iloc[0][["percentile", "graded_s"]].equals(got.iloc[0][["percentile", "graded_s"]])
    typed = gpusampler.grade(
        fit, time=rows["finish_s"].iloc[0], sex=rows["sex"].iloc[0], age=rows["age"].iloc[0]
    )
    assert typed["percentile"].item() == pytest.approx(got["percentile"].iloc[0])
    np.testing.assert_allclose(got["graded_s"], new[1][rows.index], rtol=0.03)
    assert list(got["graded_rank"]) == [1, 2, 2, 4]


def test_a_race_of_women_is_graded_as_in_an_open_field(fitted, new):
    results, true_s = new
    women = results["sex"] == "F"
    got = gpusampler.grade(fitted("fair"), results[women])
    assert (got["graded_s"] - true_s[women]).abs().median() < 120
    assert got["graded_s"].min() < 0.92 * got["finish_s"].min()


def test_a_name_alone_does_not_make_a_race_the_fitted_one(fitted, fit_quickly, new):
    results = new[0].drop(columns=["race", "year"])
    fit, slower = fit_quickly(results[::2], model="addp"), results.assign(finish_s=results["finish_s"] * 1.2)

    def field_of(fit, rows):
        return gpusampler.grade(fit, rows)["relative_to"].iloc[0]

    assert field_of(fit, results[1::2]) == field_of(fit, results[:200:2]) == "the race field"
    assert field_of(fit, slower) == "the race rows given"
    half = results[::500].assign(race="demo", year=2020, finish_s=results["finish_s"] * 0.45)
    assert (
        gpusampler.grade(fitted("fair"), half, distance="half")["relative_to"].iloc[0]
        == "the reference half field"
    )
    with pytest.warns(FieldWarning, match="1.2. times as long"):
        assert field_of(fitted("fair"), slower.assign(race="demo", year=2020)) == "the demo-2020 field"
    for race in (None, "2021"):
        with pytest.raises(gpusampler.InputError, match=r"of another distance than the demo.*marathon"):
            gpusampler.grade(fitted("fair"), half, race=race)
    with pytest.raises(gpusampler.InputError, match="distance of demo-2021 is marathon, not half"):
        gpusampler.grade(fitted("fair"), half, race="2021", distance="half")
