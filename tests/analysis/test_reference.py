"""Grading with the shipped reference: with no fit, and as the prior of a small race's."""

import io
import warnings
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler import InputError, UnconvergedWarning
from gpusampler.cli.app import run
from gpusampler.families.finish.curve_tree import UNSEEN
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.posterior import opened
from gpusampler.families.finish.reference import shipped

MEMBERS = pd.DataFrame(
    {
        "sex": list("FMMFX"),
        "age": [52, 30, 45, 28, 40],
        "time": ["3:41:00", "2:55:00", "3:28:00", "4:05:00", "3:50:00"],
    }
)


def field_like_the_reference(runners, distance, seed=0):
    """With `true_s`, the time of a man of 28 at each runner's percentile."""
    posterior, rng = opened(None, "a test", distance), np.random.default_rng(seed)
    adults = np.flatnonzero(
        (posterior.kinds.sex < 2) & (posterior.kinds.low >= 18) & (posterior.kinds.low < 75)
    )
    kinds, scores = posterior.kinds.take(rng.choice(adults, runners)), rng.standard_normal(runners)
    conditions, draws = Conditions(posterior, posterior.races(None)), len(posterior.draws.sigma)
    distinct, kind = posterior.distinct(kinds)
    levels = np.linspace(-4.5, 4.5, 91)
    table = np.median(conditions.times(distinct, np.tile(levels, (draws, len(distinct.sex), 1))), axis=0)
    of_man = np.median(conditions.times(posterior.reference, np.tile(levels, (draws, 1, 1))), axis=0)[0]
    seconds = np.array(
        [np.interp(score, levels, table[each]) for score, each in zip(scores, kind, strict=True)]
    )
    rows = pd.DataFrame(
        {"sex": np.array(["M", "F"])[kinds.sex], "age": kinds.low, "finish_s": seconds.round()}
    )
    return rows, np.interp(scores, levels, of_man)


def test_the_reference_is_small_and_holds_no_runner():
    assert len((files("gpusampler.families.finish") / "reference.npz").read_bytes()) < 2_000_000
    curves, field = shipped()
    assert max(max(np.shape(values), default=0) for values in (*vars(curves).values(), *field)) <= 100


def test_a_few_rows_are_graded_as_each_would_be_alone():
    got = gpusampler.grade(MEMBERS)
    assert set(got["relative_to"]) == {"the reference marathon field"}
    for row in got.itertuples():
        alone = gpusampler.grade(time=row.time, sex=row.sex, age=row.age).iloc[0]
        assert (alone["percentile"], alone["graded_s"]) == pytest.approx((row.percentile, row.graded_s))
    assert 2.75 * 3600 < got["graded_s"][0] < 3.05 * 3600
    assert got["graded_s"][1] == pytest.approx(175 * 60, abs=90)


@pytest.mark.parametrize(("distance", "time"), [("10k", "45:00"), ("half", "1:39"), ("100k", "10:30:00")])
def test_equal_efforts_at_other_distances_get_similar_percentiles(distance, time):
    marathon = gpusampler.grade(time="3:30:00", sex="F", age=45)["percentile"].item()
    got = gpusampler.grade(time=time, sex="F", age=45, distance=distance).iloc[0]
    assert got["percentile"] == pytest.approx(marathon, abs=1.5)
    assert got["relative_to"] == f"the reference {distance} field"


def test_it_is_less_sure_where_it_saw_few_runners():
    posterior = opened(None, "a test")
    design = posterior.model.cohorts(
        np.array(UNSEEN), np.array([0, 0, 0, 2, 1]), *[np.array([40, 7, 95, 40, 40])] * 2
    ).design
    man, child, oldest, x, woman = design.curves(posterior.draws.curve)[..., 0].std(axis=0)
    assert min(child, oldest) > 2 * man and x > 1.5 * woman
    marathon, ultra, unknown = shipped()[0].course_width(np.array([42.195, 161, np.nan]))
    assert marathon == 1 and ultra > 1.5 and unknown > 1


def test_a_whole_field_is_graded_against_itself():
    rows, true_s = field_like_the_reference(600, "10k")
    got = gpusampler.grade(rows.assign(finish_s=rows["finish_s"] * 1.15), distance="10k")
    assert set(got["relative_to"]) == {"the race rows given"}
    assert got["percentile"].median() == pytest.approx(50, abs=1)
    assert np.median(abs(got["graded_s"] / 1.15 / true_s - 1)) < 0.005


def test_a_small_race_gets_sensible_curves_from_the_reference(fit_quickly):
    rows, true_s = field_like_the_reference(120, "half", seed=1)
    fits = [fit_quickly(rows, distance="half", reference=used, draws=60) for used in (True, False)]
    assert ["reference_basis" in fit["constant_data"] for fit in fits] == [True, False]
    with_it, without = (np.mean(abs(gpusampler.grade(fit, rows)["graded_s"] / true_s - 1)) for fit in fits)
    assert with_it < 0.025 and with_it < without
    table = gpusampler.standards(fits[0])
    assert (table.query("age_low >= 40").groupby("sex")["time_s"].diff().dropna() >= 0).all()
    assert set(table.query("age_low >= 60")["flag"]) == {"too few runners to support this time"}


def test_a_large_race_overrules_the_reference(fit_quickly):
    rows, _ = field_like_the_reference(6000, "marathon")
    steep = rows.assign(finish_s=rows["finish_s"] * np.exp(0.004 * (rows["age"] - 28)))
    own, usual = (
        gpusampler.table(fit).set_index(["sex", "age"])["shift_min"]["M", 58]
        for fit in (fit_quickly(steep, draws=30), None)
    )
    assert own - usual == pytest.approx(0.12 * 265, abs=8)


def test_standards_and_tables_need_no_fit(capsys):
    assert run(["standards", "--distance", "half", "--top", "25%"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index(["sex", "band"])
    assert table["share"].between(0.23, 0.27).all() and table["flag"].isna()["M", "40-44"]
    typed = gpusampler.grade(time=table["time"]["F", "50-54"], sex="F", age=52, distance="half")
    assert typed["percentile"].item() == pytest.approx(25, abs=2)
    shifts = gpusampler.table().query("age >= 45").groupby("sex")["shift_min"]
    assert (shifts.diff().dropna() > 0).all()


def test_the_command_tells_results_from_a_trace(tmp_path, capsys):
    MEMBERS.to_csv(path := tmp_path / "members.csv", index=False)
    assert run(["grade", str(path)]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(printed["graded_s"]) == list(gpusampler.grade(path)["graded_s"])
    assert run(["grade", str(tmp_path / "missing.h5"), str(path)]) == 2
    assert "cannot read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (
            lambda: gpusampler.grade(time="1:45:00", sex="F", age=52),
            "no woman of 52 runs the marathon in 1:45:00",
        ),
        (lambda: gpusampler.grade(MEMBERS[:3].assign(time="2:20:00")), "of another distance .* `distance`"),
        (lambda: gpusampler.grade(MEMBERS[:3].assign(age=68, time="2:50:00")), "of another distance"),
        (
            lambda: gpusampler.grade(time="48:10", sex="F", age=52),
            "give `distance` if the race was no marathon",
        ),
        (lambda: gpusampler.grade(MEMBERS, race="nyc"), "the reference has no races"),
        (lambda: gpusampler.table(of="fairness"), "give a fit"),
    ],
)
def test_what_the_reference_cannot_answer_is_refused(ask, cause):
    with pytest.raises(InputError, match=cause):
        ask()


def test_an_impossible_row_among_a_few_is_skipped():
    got = gpusampler.grade(MEMBERS[:3].assign(time=["2:10:00", "3:30:00", "3:40:00"]))
    assert list(got["reason"]) == ["impossible time", "", ""]


def test_an_unknown_distance_keeps_the_leaders_credit_in_a_slow_field():
    rng = np.random.default_rng(0)
    crowd = pd.DataFrame(
        {
            "sex": rng.choice(["M", "F"], 500),
            "age": 40,
            "finish_s": rng.lognormal(np.log(2500), 0.27, 500).round(),
        }
    )
    rows = pd.concat(
        [pd.DataFrame({"sex": ["F"], "age": [28], "finish_s": [1110.0]}), crowd], ignore_index=True
    )
    unknown, known = (gpusampler.grade(rows, distance=km)["graded_s"][0] for km in (None, "5k"))
    assert unknown == pytest.approx(known, rel=0.04) and 0.8 < known / 1110 < 0.93


def test_the_same_effort_needs_a_distance_of_the_fit(fitted):
    with pytest.raises(InputError, match="`in_race` needs times of a distance that the fit has"):
        gpusampler.grade(fitted("fair"), time="1:50:00", sex="F", age=40, distance="half", in_race="2020")


def test_a_fit_that_leaves_the_answer_to_the_reference_does_not_mark_it(fitted):
    runner = {"sex": "F", "age": 40}
    with pytest.warns(UnconvergedWarning):
        assert "fit_converged" in gpusampler.grade(fitted("fair"), time="3:50:00", **runner)
    with warnings.catch_warnings(action="error"):
        assert "fit_converged" not in gpusampler.grade(
            fitted("fair"), time="1:50:00", distance="half", **runner
        )


def test_prize_bands_hold_a_blank_category_and_the_youngest_and_oldest():
    rows = pd.DataFrame(
        {
            "sex": list("FFMMM"),
            "age": [47, 44, 9, 83, 52],
            "category": ["", "FV40", "MU17", "MV70", "MV50"],
            "time": ["42:00", "49:00", "50:00", "58:10", "44:00"],
        }
    )
    winners = gpusampler.awards(rows, distance="10k", top=0, per_band=1).set_index("age")["award"]
    assert 44 not in winners.index and winners[47].startswith("F 40")
    assert (winners[9], winners[83]) == ("M under 17", "M 70+")


def test_a_table_is_never_written_as_a_page(tmp_path, capsys):
    assert run(["table", "-o", str(tmp_path / "page.html")]) == 2
    assert "this is a table" in capsys.readouterr().err and not any(tmp_path.iterdir())
