"""The page and its calculator in headless Chromium."""

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler import InputError
from gpusampler.data.output import format_time
from gpusampler.data.times import parse_time

ASK = """rows => rows.map(row => {
    const form = document.getElementById("grade");
    for (const [name, value] of Object.entries(row)) form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
    const shown = name => form.querySelector(`[data-answer=${name}]`).textContent;
    return ["percentile", "graded", "interval", "remark"].map(shown);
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
    assert parse_time(tab.inner_text("[data-answer=graded]")) == pytest.approx(expected, abs=0.7)


SPELLINGS = [
    *("3:50", "3:50:07", " 3:5:7 ", "03:50:07,4", "230:07", "23:50", "3.50.07", "2:25.31,4", "３:５０:０７"),
    *(
        "3h50",
        "3H50:07",
        "3 h 50 min 7 s",
        "3h50'07''",
        "3h50’07”",
        "PT3H50M7S",
        "230 min",
        "3.5 hours",
        "4h",
    ),
    *("13807", "13807.5", "1430", "'3:50:07", '="3:50:07"', "3:50:07 AM", "12:23:50 am", "3:50:07 PB"),
    *(
        "3:50:07 (3:48:00)",
        "3:50:07 (5:27)",
        "0 days 03:50:07",
        "3.50",
        "3:75:00",
        "-3:50",
        "0:00",
        "",
        "soon",
    ),
]


@pytest.mark.parametrize("typical_s", [15_000, 1700])
def test_a_page_reads_times_as_python_does(visit, typical_s):
    def in_python(text):
        try:
            return parse_time(text, typical_s)
        except InputError:
            return None

    script = "([texts, s]) => texts.map(text => { try { return readTime(text, s) } catch { return null } })"
    expected = {text: in_python(text) for text in SPELLINGS}
    assert sum(map(bool, expected.values())) > 2
    read = visit("addp").evaluate(script, [SPELLINGS, typical_s])
    assert dict(zip(SPELLINGS, read, strict=True)) == pytest.approx(expected)


def test_bad_entries_get_a_reason_and_no_result(visit):
    entries = {
        "h:mm:ss": [("40", "soon"), ("40", ""), ("40", "3:75:00")],
        "Give a time from": [("40", "1:30:00"), ("40", "15:00:00")],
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
