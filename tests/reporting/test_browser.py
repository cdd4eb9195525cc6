"""The page and its calculator in headless Chromium."""

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler.data.output import format_time
from gpusampler.data.times import parse_time

ASK = """rows => rows.map(row => {
    const form = document.getElementById("calculator");
    for (const [name, value] of Object.entries(row)) form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
    return ["percentile", "graded", "interval", "remark"].map(id => document.getElementById(id).textContent);
})"""
NAMES = {"M": "Men", "F": "Women", "X": "Sex X"}


def assert_agrees(answers, graded):
    """To the last digit shown."""
    for (percentile, time, interval, remark), row in zip(answers, graded.itertuples(), strict=True):
        if np.isnan(row.percentile):
            assert (time, remark) == ("–", "The fit has no runners in this group.")
            continue
        assert float(percentile.strip("<> ")) == pytest.approx(row.percentile, abs=0.06)
        assert parse_time(time) == pytest.approx(row.graded_s, abs=0.7)
        low, high = map(parse_time, interval.split()[2::2])
        assert (low, high) == pytest.approx((row.graded_low_s, row.graded_high_s), abs=1.2)
        assert bool(remark) == bool(row.flag)


@pytest.mark.parametrize(
    "case, sexes, option, race",
    [
        ("fair", "MFX", "demo, all years", "demo"),
        ("fair", "MFX", "demo-2021", "demo-2021"),
        ("cluster-shifts", "MF", "demo", "demo"),
        ("gaussian-hdp", "MF", "demo", "demo"),
        ("bands", "MF", "demo-2020", "demo-2020"),
    ],
)
def test_the_calculator_agrees_with_grade(visit, trace, case, sexes, option, race):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "sex": rng.choice(list(sexes), 150),
            "age": rng.integers(14, 88, 150),
            "finish_s": rng.integers(10_200, 22_000, 150),
        }
    )
    typed = [
        {"race": option, "sex": NAMES[row.sex], "age": row.age, "time": format_time(row.finish_s)}
        for row in rows.itertuples()
    ]
    graded = gpusampler.grade(trace(case), rows, race=race)
    assert graded["percentile"].count() > 60
    assert_agrees(visit(case).evaluate(ASK, typed), graded)


def test_the_calculator_takes_a_group_and_a_covariate(visit, trace, hostile):
    rows = pd.DataFrame(
        {
            "club": [hostile, "_Harriers", "Club 0"],
            "<b>km</b>": [31.7, 80, 500],
            "finish_s": [17_000, 12_345, 13_000],
        }
    )
    typed = [{"sex": club, "age": km, "time": format_time(time)} for club, km, time in rows.to_numpy()]
    graded = gpusampler.grade(trace("group and covariate"), rows, race="race")
    assert_agrees(visit("group and covariate").evaluate(ASK, typed), graded)


@pytest.mark.parametrize("case, age, time", [("addp", 45, "3:30"), ("children", 11, "21:30")])
def test_a_time_in_two_parts_is_read_as_grade_reads_it(visit, trace, case, age, time):
    tab = visit(case)
    tab.get_by_label("Sex").first.select_option("Women")
    tab.get_by_role("textbox", name="Age").fill(str(age))
    tab.get_by_role("textbox", name="Time").fill(time)
    tab.keyboard.press("Enter")
    expected = gpusampler.grade(trace(case), time=time, sex="F", age=age)["graded_s"][0]
    assert parse_time(tab.inner_text("#graded")) == pytest.approx(expected, abs=0.7)


def test_bad_entries_get_a_reason_and_no_result(visit):
    entries = {
        "h:mm:ss": [("40", "soon"), ("40", ""), ("40", "3:75:00")],
        "Give a time from": [("40", "0:50:00"), ("40", "23:00:00")],
        "whole years": [("", "4:00:00"), ("-4", "4:00:00"), ("400", "4:00:00")],
    }
    tab = visit("addp")
    for reason, pairs in entries.items():
        for *results, remark in tab.evaluate(ASK, [{"age": age, "time": time} for age, time in pairs]):
            assert results == ["–", "–", ""] and reason in remark


@pytest.mark.parametrize(
    "case", ["fair", "group and covariate", "groups alone", "25 races", "pacing", "places"]
)
def test_the_page_fits_a_desktop_and_a_phone(visit, case):
    tab = visit(case)
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (1280, 800, 360):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth && image.width)")
        assert min(widths) >= 300
    assert tab.get_by_role("alert").bounding_box()["y"] == 0
