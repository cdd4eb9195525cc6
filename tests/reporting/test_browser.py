"""The report in a browser. GPUSAMPLER_BROWSERS=chromium,firefox runs these in both."""

import csv
import io
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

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


def answer(tab, calculator, name):
    return tab.evaluate("at => document.querySelector(at).textContent", f"#{calculator} [data-answer={name}]")


def saved(tab, title):
    name, content = tab.download(f'[data-title^="{title}"] [data-export=save]')
    assert re.fullmatch(r"[\w-]+\.csv", name)
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def assert_agrees(answers, graded):
    """To the last digit shown."""
    for (percentile, time, interval, remark), row in zip(answers, graded.itertuples(), strict=True):
        if np.isnan(row.percentile):
            assert time == "–" and ("record" if "impossible" in row.reason else "no runners") in remark
            continue
        assert float(percentile.strip("<> ")) == pytest.approx(row.percentile, abs=0.06)
        assert parse_time(time) == pytest.approx(row.graded_s, abs=0.7)
        low, high = map(parse_time, interval.split()[2::2])
        assert (low, high) == pytest.approx((row.graded_low_s, row.graded_high_s), abs=1.2)
        assert bool(remark) == bool(row.flag)


@pytest.mark.parametrize(
    "case, sexes, option, race",
    [
        ("fair", "MFX", "Demo, all years", "demo"),
        ("fair", "MFX", "Demo 2021", "demo-2021"),
        ("cluster-shifts", "MF", "Demo", "demo"),
        ("gaussian-hdp", "MF", "Demo", "demo"),
        ("bands", "MF", "Demo 2020", "demo-2020"),
    ],
)
def test_the_calculator_agrees_with_grade(open_tab, trace, case, sexes, option, race):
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
    assert_agrees(open_tab(case).evaluate(ASK, typed), graded)


def test_the_calculator_takes_a_group_and_a_covariate(open_tab, trace, hostile):
    rows = pd.DataFrame(
        {
            "club": [hostile, "_Harriers", "Club 0"],
            "<b>km</b>": [31.7, 80, 500],
            "finish_s": [17_000, 12_345, 13_000],
        }
    )
    typed = [{"sex": club, "age": km, "time": format_time(time)} for club, km, time in rows.to_numpy()]
    graded = gpusampler.grade(trace("group and covariate"), rows, race="race")
    assert_agrees(open_tab("group and covariate").evaluate(ASK, typed), graded)


@pytest.mark.parametrize(
    "case, age, time, understood", [("addp", 45, "3:30", "3:30:00"), ("children", 11, "21:30", "0:21:30")]
)
def test_a_time_in_two_parts_is_read_as_grade_reads_it(open_tab, trace, case, age, time, understood):
    tab = open_tab(case)
    tab.fill("#grade [name=age]", str(age))
    tab.fill("#grade [name=time]", time)
    expected = gpusampler.grade(trace(case), time=time, sex="F", age=age)["graded_s"][0]
    assert parse_time(answer(tab, "grade", "graded")) == pytest.approx(expected, abs=0.7)
    assert answer(tab, "grade", "understood") == f"Read as: Women, age {age}, {understood}."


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
def test_a_page_reads_times_as_python_does(open_tab, typical_s):
    def in_python(text):
        try:
            return parse_time(text, typical_s)
        except InputError:
            return None

    script = "([texts, s]) => texts.map(text => { try { return readTime(text, s) } catch { return null } })"
    expected = {text: in_python(text) for text in SPELLINGS}
    assert sum(map(bool, expected.values())) > 2
    read = open_tab("addp").evaluate(script, [SPELLINGS, typical_s])
    assert dict(zip(SPELLINGS, read, strict=True)) == pytest.approx(expected)


def test_bad_entries_get_a_reason_and_no_result(open_tab):
    entries = {
        "h:mm:ss": [("40", "soon"), ("40", ""), ("40", "3:75:00")],
        "Give a time from": [("40", "15:00:00")],
        "than the record": [("80", "2:45:00")],
        "whole years": [("", "4:00:00"), ("-4", "4:00:00"), ("400", "4:00:00")],
    }
    tab = open_tab("addp")
    for reason, pairs in entries.items():
        for *results, remark in tab.evaluate(ASK, [{"age": age, "time": time} for age, time in pairs]):
            assert results == ["–", "–", ""] and reason in remark


@pytest.mark.parametrize(
    "case, width, typed, options",
    [
        ("fair", 1280, {}, {}),
        ("fair", 360, {"top": "2,5 %"}, {"top": "2.5%"}),
        ("addp", 1280, {"top": "0.6"}, {"top": 0.6}),
        ("addp", 360, {"applicants": "20,000", "size": "1500"}, {"field_size": 1500, "applicants": 20_000}),
        ("children", 1280, {"size": "90"}, {"field_size": 90, "bands": range(8, 15)}),
    ],
)
def test_the_standards_calculator_agrees_with_standards(open_tab, trace, case, width, typed, options):
    tab = open_tab(case)
    tab.resize(width)
    for name, text in typed.items():
        tab.fill(f"#standards [name={name}]", text)
    header, *rows = saved(tab, "Equally hard qualifying")
    table = gpusampler.standards(trace(case), **options)
    exact = table.assign(sex=table["sex"].map(NAMES)).set_index(["band", "sex"])["exact_s"]
    step = 5 if case == "children" else 60
    shown = {(row[0], sex): x for row in rows for sex, x in zip(header[1:], row[1:], strict=True) if ":" in x}
    assert len(shown) >= 7
    for group, time in shown.items():
        assert parse_time(time) % step == 0 and abs(parse_time(time) - exact[group]) <= step / 2 + 0.5
    admitted = re.search(r"admit about ([\d,]+)", answer(tab, "standards", "understood"))[1]
    assert int(admitted.replace(",", "")) == pytest.approx(table["admitted"].sum(), rel=0.01, abs=1)


def test_the_standards_calculator_refuses_what_it_cannot_answer(open_tab):
    tab = open_tab("addp")
    for name, text, reason in [
        ("top", "most", "percentage"),
        ("top", "140", "to 99%"),
        ("size", "-5", "whole"),
    ]:
        tab.fill(f"#standards [name={name}]", text)
        assert reason in answer(tab, "standards", "remark") and not answer(tab, "standards", "times").count(
            ":"
        )


def test_a_saved_table_has_one_plain_value_a_cell(open_tab, trace):
    tab = open_tab("addp")
    header, *rows = saved(tab, "Minutes behind")
    assert header == ["Age", "Men", "Men, low", "Men, high", "Women", "Women, low", "Women, high"]
    expected = gpusampler.table(trace("addp")).set_index(["age", "sex"])[["shift_min", "low", "high"]]
    for age, *values in filter(all, rows):
        assert list(map(float, values)) == pytest.approx(
            expected.loc[int(age)].to_numpy().ravel(), abs=0.0501
        )


@pytest.mark.parametrize("case", ["fair", "pacing", "forecast", "places"])
def test_no_table_exports_a_range_or_a_typeset_number(open_tab, case):
    script = """() => [...document.querySelectorAll("table")].map(table =>
        [table.closest(".rows").querySelectorAll("[data-export]").length, valuesOfTable(table)])"""
    for buttons, rows in open_tab(case).evaluate(script):
        assert buttons == 2 and len({len(row) for row in rows}) == 1
        for cell in (cell for row in rows[1:] for cell in row[1:]):
            assert not re.search(r"^[−+]\d|^[\d:.%-]+ (to |× |min|h$)|^\d+,\d{3}|^[\d.-]+, [\d.-]+$", cell)


def test_copied_text_stays_text(open_tab, hostile):
    tab = open_tab("groups alone")
    tab.evaluate(
        """() => {
        document.querySelector("tbody th").textContent = '=1+"2"';
        addEventListener("copy", event => window.copied = event.clipboardData.getData("text/plain"));
    }"""
    )
    tab.click("[data-export=copy]")
    rows = list(csv.reader(io.StringIO(tab.evaluate("() => window.copied")), delimiter="\t"))
    assert rows[1][0] == '\'=1+"2"' and len(rows) == 13 and {len(row) for row in rows} == {4}
    assert hostile in [row[0] for row in saved(tab, "Equally hard qualifying")]


CUT_OFF = """() => [...document.querySelectorAll(".scroll")]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.ariaLabel)"""


@pytest.mark.parametrize(
    "case", ["fair", "group and covariate", "groups alone", "25 races", "pacing", "places"]
)
def test_the_page_fits_a_desktop_a_tablet_and_a_phone(open_tab, case):
    tab = open_tab(case)
    tab.evaluate("() => document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (1280, 1024, 820, 768, 360):
        tab.resize(width)
        assert tab.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
        widths = tab.evaluate("() => [...document.images].map(image => image.naturalWidth && image.width)")
        assert min(widths) >= 300
        assert width < 768 or not tab.evaluate(CUT_OFF)
    assert tab.evaluate("() => document.querySelector('[role=alert]').offsetTop") == 0


@pytest.mark.parametrize("case, paper", [("fair", "A4"), ("pacing", "Letter"), ("places", "A4")])
def test_every_figure_of_every_table_is_printed(open_tab, case, paper):
    """Each is looked for within the sheet's margins, folded tables included."""
    tab, printed = open_tab(case), []
    cells = tab.evaluate("() => [...document.querySelectorAll('td')].map(cell => cell.textContent)")
    for sheet in PdfReader(io.BytesIO(tab.pdf(paper))).pages:
        right = float(sheet.mediabox.width) - 36

        def keep(text, placing, text_placing, *_, right=right):
            if text_placing[4] * placing[0] + placing[4] < right:
                printed.append(text)

        sheet.extract_text(visitor_text=keep)
    figures = Counter(re.findall(r"\d[\d:.,]*\d", " ".join(cells)))
    text = re.sub(r"\s", "", "".join(printed))
    assert len(figures) > 20 and not [
        figure for figure, count in figures.items() if text.count(figure) < count
    ]


def test_the_dark_theme_is_for_screens_alone(visit):
    tab = visit("places")
    script = """() => [getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color,
        getComputedStyle(document.images[0]).filter]"""
    light = tab.evaluate(script)
    tab.emulate_media(color_scheme="dark")
    paper, ink, figures = tab.evaluate(script)
    assert (paper, ink) == ("rgb(20, 20, 20)", "rgb(230, 233, 236)") and "invert" in figures
    tab.emulate_media(media="print")
    assert tab.evaluate(script) == light
