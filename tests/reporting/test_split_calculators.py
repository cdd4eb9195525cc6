"""The calculators of forecasts and pace plans, against their commands."""

import re

import numpy as np
import pytest
from make_trace_fixture import FIXTURES

import gpusampler
from gpusampler.data.times import parse_time

ASK = """([id, typed]) => {
    const form = document.getElementById(id);
    for (const input of form.querySelectorAll("input")) input.value = "";
    for (const [name, value] of Object.entries(typed)) form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
    const shown = (element) => element.tagName === "TABLE"
        ? [...element.querySelectorAll("tbody tr")].map(row => [...row.cells].map(cell => cell.textContent))
        : element.textContent;
    const answers = [...form.querySelectorAll("[data-answer]")];
    return Object.fromEntries(answers.map(each => [each.dataset.answer, shown(each)]));
}"""
MATS = ["5k", "10k", "15k", "20k", "half", "25k", "30k", "35k", "40k"]
SEXES = {None: "Not given", "F": "Woman", "M": "Man"}
RUNNERS = [
    ({"half": "1:45"}, "F", 44, "3:45"),
    ({"5k": "27:30"}, None, None, "4h10"),
    ({"5k": "24:00", "10k": "48:10", "half": "1:42:30", "30k": "2:28:00"}, "M", 31, "3:34:00"),
    ({"10k": "58:00", "30k": "2:58:00", "20mi": "3:12:00"}, "F", None, "4:18:00"),
    ({"8 km": "40:00", "10k": "50:10"}, None, 67, "3:40:00"),
    ({"40k": "3:50:00"}, "M", 50, "3:00:00"),
]


def ask_forecast(tab, splits, sex=None, age=None, target=""):
    typed = {"sex": SEXES[sex], "age": age or "", "target": target}
    for mat, time in splits.items():
        typed |= {f"mat{MATS.index(mat)}": time} if mat in MATS else {"distance": mat, "time": time}
    return tab.evaluate(ASK, ["forecast", typed])


def assert_agrees(tab, fit, runner, course=None, slack=0.0):
    """To the second, and for `slack` of the interval's width."""
    splits, sex, age, target = runner
    shown = ask_forecast(tab, *runner)
    row = gpusampler.predict(fit, splits=splits, sex=sex, age=age, target=target, course=course).iloc[0]
    assert len(shown["later"]) == len(row.filter(regex="^low.*_s$")) and not shown["remark"]
    for mat, *times in shown["later"]:
        exact = row[[f"{level}_{mat}_s".replace("_finish", "") for level in ("predicted", "low", "high")]]
        within = 0.7 + slack * (exact.iloc[2] - exact.iloc[1])
        np.testing.assert_allclose(list(map(parse_time, times)), exact.to_numpy(float), atol=within)
    assert [shown["finish"], *re.findall(r"\d:\d\d:\d\d", shown["interval"])] == shown["later"][-1][1:]
    assert float(shown["chance"].strip("<> %")) == pytest.approx(100 * row["target_chance"], abs=1.01)


@pytest.mark.parametrize("case, course, slack", [("forecast", None, 0), ("pacing", "coast", 0.005)])
def test_the_forecast_agrees_with_predict(open_tab, trace, case, course, slack):
    tab, fit = open_tab(case), gpusampler.open_fit(trace(case))
    for runner in RUNNERS:
        assert_agrees(tab, fit, runner, course, slack)


def test_the_page_of_an_old_trace_agrees_too(open_tab, tmp_path):
    fit = gpusampler.open_fit(FIXTURES / "format-1-forecast.h5")
    gpusampler.report(fit, tmp_path / "old.html")
    assert_agrees(open_tab(tmp_path / "old.html"), fit, RUNNERS[0])


@pytest.mark.parametrize("width", [360, 1280])
def test_the_forecast_says_what_it_understood_or_what_is_wrong(open_tab, width):
    tab = open_tab("forecast")
    tab.resize(width)
    shown = ask_forecast(tab, {"half": "1:45", "mile 20": "2h45"}, "F", 44)
    assert shown["understood"].startswith("Read as: 1:45:00 at half, 2:45:00 at mile 20, woman, age 44.")
    assert tab.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    for splits, age, message in [
        ({}, None, "Type the time at any mat"),
        ({"half": "1:45:00", "30k": "1:50:00"}, None, "too soon for any human"),
        ({"<img src=x>": "1:45:00"}, None, "Write a distance"),
        ({"10k": "50:00", "10 km": "51:00"}, None, "given twice"),
        ({"half": "soon"}, None, "Write the time as h:mm:ss"),
        ({"half": "1:45:00"}, 400, "whole years"),
    ]:
        shown = ask_forecast(tab, splits, age=age)
        assert message in shown["remark"] and (shown["finish"], shown["later"]) == ("–", [])


@pytest.mark.parametrize(
    "target, unit, by",
    [
        ("3:30", "km", "segment"),
        ("4h45", "mi", "segment"),
        ("2:05:00", "km", "km"),
        ("4:00:00", "mi", "mile"),
    ],
)
def test_the_plan_agrees_with_patterns(open_tab, trace, target, unit, by):
    typed = {"target": target, "unit": unit, "by": "mat" if by == "segment" else "unit"}
    shown = open_tab("pacing").evaluate(ASK, ["plan", typed])
    plan = gpusampler.patterns(trace("pacing"), finish=target, unit=unit, by=by).query("course == 'coast'")
    plan = plan[plan["pattern"] == plan["pattern"].iloc[0]]
    names, paces, times = zip(*shown["splits"], strict=True)
    assert list(names) == list(plan["segment"]) and shown["pattern"].startswith(f"{plan['pattern'].iloc[0]}.")
    np.testing.assert_allclose(list(map(parse_time, paces)), plan[f"pace_s_per_{unit}"], atol=0.6)
    np.testing.assert_allclose(list(map(parse_time, times)), plan["elapsed_s"], atol=0.6)
    assert f"{plan['share_at_finish'].iloc[0]:.0%}" in shown["share"]
    assert shown["understood"] == f"Read as: a finish in {plan['elapsed_time'].iloc[-1]}."
