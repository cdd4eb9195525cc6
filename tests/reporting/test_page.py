"""What the page says, read without a browser."""

import base64
import re
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import gpusampler
from gpusampler import InputError
from gpusampler.cli.app import run
from gpusampler.core.errors import UnconvergedWarning
from gpusampler.data.simulate import simulate_results
from gpusampler.reporting.words import duration, duration_span, number, proper, tidied
from gpusampler.run.fitting import fitted, resources
from gpusampler.run.request import Request
from gpusampler.run.supervision import Observer


def parsed(html):
    return BeautifulSoup(html if isinstance(html, str) else html.read_text(encoding="utf-8"), "html.parser")


def words(page):
    return page.body.get_text(" ")


def rows_under(page, title):
    heading = page.find(["h3", "summary"], string=re.compile(title))
    rows = heading.parent.tbody.find_all("tr")
    return [[cell.get_text().replace("−", "-") for cell in row.find_all(["th", "td"])] for row in rows]


def chart_words(page):
    charts = [base64.b64decode(image["src"].partition(",")[2]) for image in page.find_all("img")]
    return [" ".join(ElementTree.fromstring(chart).itertext()) for chart in charts]


def test_every_kind_of_fit_has_a_whole_page(page_of, case):
    page = parsed(page_of(case))
    titles = [heading.text for heading in page.find_all("h2")]
    assert titles[-2:] == ["Convergence", "Data and settings"] and len(titles) > 3
    assert [link["href"] for link in page.nav.find_all("a")] == [
        f"#{x['id']}" for x in page.find_all("section")
    ]
    assert all(table.tbody.tr or table.get("data-answer") for table in page.find_all("table"))
    assert all(row[3] for row in rows_under(page, "The priors")) and "A fit is judged on" in words(page)
    charts = chart_words(page)
    assert len(charts) >= 3
    assert not re.search(r"\b(nan|inf|None|NaT)\b|np\.", " ".join([words(page), *charts]))
    assert "Not converged" in page.body.find(True).text and "Not converged" in page.title.text
    assert all("Not converged" in chart for chart in charts)


def test_the_age_table_is_that_of_table(trace, page_of):
    expected = gpusampler.table(trace("addp")).set_index(["age", "sex"])
    rows = rows_under(parsed(page_of("addp")), "every age")
    cells = {
        (int(age), sex): cell for age, *both in rows for sex, cell in zip("MF", both, strict=True) if cell
    }
    assert len(cells) > 90
    for kind, cell in cells.items():
        shown = [float(x) for x in cell.replace("to", "").split()]
        assert shown == pytest.approx(expected.loc[kind, ["shift_min", "low", "high"]].tolist(), abs=0.0501)


def test_the_standards_are_those_of_standards(trace, page_of):
    page = parsed(page_of("addp"))
    published = gpusampler.standards(trace("addp"), standard="boston-2026").set_index(["sex", "band"])
    top = round(published["admitted"].sum() / 300, 2)
    equal = gpusampler.standards(trace("addp"), top=top).set_index(["sex", "band"])
    assert f"would admit {top:.0%} of this field" in words(page)
    for band, _, women in rows_under(page, "Equally hard")[:6]:
        assert women == f"{equal['time']['F', band]} published {published['time']['F', band]}"
    for band, men, _ in rows_under(page, "What Boston 2026 admits")[:6]:
        assert men.endswith(f"admits {published['share']['M', band]:.1%}")


def test_fairness_is_judged_on_held_out_runners(trace, page_of):
    table = gpusampler.table(trace("fair"), "fairness").query("sample == 'held out'")
    rows = rows_under(parsed(page_of("fair")), "Share graded")
    assert [(row[1], row[4]) for row in rows] == [
        (f"{x.runners}", f"{x.top_50:.1f}%") for x in table.itertuples()
    ]


def test_rows_and_settings_are_accounted_for(page_of):
    page = parsed(page_of("fair"))
    rows = dict(rows_under(page, "^Rows"))
    assert (rows["Read"], rows["Used"]) == ("600", "597")
    assert [count for name, count in rows.items() if name.startswith("Skipped")] == ["3"]
    assert 100 < int(rows["Held out of the fit"]) < 140
    settings = dict(rows_under(page, "^Settings"))
    assert (settings["Model"], settings["Chains"]) == ("fair", "2")
    priors = {name: (float(value), source) for name, value, source, _ in rows_under(page, "The priors")}
    assert priors["nu"] == (12, "chosen") and priors["alpha_rate"] == (0.1, "default")
    assert rows_under(parsed(page_of("bands")), "The priors")[0][::2] == ["curves", "reference"]
    assert priors["sigma_shape"] == (200, "default")


def test_age_bands_are_kept_and_name_no_peak(page_of):
    page = parsed(page_of("bands"))
    assert "fastest at" not in page.h1.text and "only an age band" in words(page)
    assert [row[0] for row in rows_under(page, "Share graded")[:2]] == ["Men 18-39", "Men 40-49"]


def test_a_short_race_is_not_set_against_marathon_standards(page_of):
    text = words(parsed(page_of("children")))
    assert "fastest at" not in text and "boston" not in text.lower()
    assert "no women aged 28, so their times are extrapolated" in text


def test_many_races_are_listed_and_one_course_is_told(trace, page_of):
    page = parsed(page_of("25 races"))
    assert len(rows_under(page, "The 25 races")) == 25
    assert any("Riverside 2020" in chart and "Coast 2044" in chart for chart in chart_words(page))
    one = parsed(gpusampler.report(trace("25 races"), race="2044"))
    assert one.find(class_="subject").text.startswith("Coast 2044")


def test_pacing_tables_are_those_of_the_chosen_course(trace):
    page = parsed(gpusampler.report(trace("pacing"), race="Hills"))
    first = gpusampler.patterns(trace("pacing")).query("course == 'hills' and pattern == 1")
    assert [row[1] for row in rows_under(page, "Time per km")] == [
        f"{round(x) // 60}:{round(x) % 60:02}" for x in first["pace_s_per_km"]
    ]
    split, finish, _ = rows_under(page, "From the time at halfway")[2]
    assert (
        finish
        == gpusampler.predict(trace("pacing"), splits={"half": split}, course="hills")["predicted_time"][0]
    )


def test_places_are_listed(trace, page_of):
    page, found = parsed(page_of("places")), gpusampler.places(trace("places"))
    rows = rows_under(page, "most used first")
    assert rows and [row[6] for row in rows] == [f"{x.lat:.5f}, {x.lon:.5f}" for x in found.itertuples()]
    assert f"mlat={found['lat'][0]:.5f}&mlon={found['lon'][0]:.5f}" in page.table.a["href"]
    assert parsed(page_of("no places")).h1.text == "No place was found"


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S"])
def test_a_place_has_its_usual_days_and_hours_in_local_time(tmp_path, spelling):
    """Weekdays from nine to five in Santiago, written with a zone or as the clock showed them."""
    times = pd.date_range("2024-06-03", "2024-06-10", freq="10min", tz="America/Santiago")
    at_work = (times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 17)
    fixes = pd.DataFrame({"time": times.strftime(spelling), "lat": -33.45 + 0.02 * at_work, "lon": -70.66})
    short = {"draws": 10, "warmup": 20, "chains": 2, "device": "cpu", "threads": 1}
    page = parsed(gpusampler.report(gpusampler.fit(fixes, tmp_path / "fit.h5", model="places", **short)))
    home, work = rows_under(page, "most used first")
    assert work[4:6] == ["Mon–Fri", "09–17 h"] and home[4:6] == ["every day", "17–09 h"]
    assert page.table.a.text == "-33.45000, -70.66000"


def test_a_small_race_claims_no_range_of_fairness(page_of):
    text = words(parsed(page_of("addp")))
    assert "groups are small" in text and "runners or more have from" not in text


def test_prose_has_no_raw_label(page_of):
    page = parsed(page_of("addp"))
    prose = " ".join(each.text for each in page.find_all(["p", "h3", "summary", "option"]))
    assert "Boston 2026" in prose and not re.search(r"boston|nyc|demo", prose)


def test_text_from_files_stays_text(page_of, hostile):
    page = parsed(page_of("group and covariate"))
    assert hostile in [option.text for option in page.find_all("option")]
    assert "<b>km</b>" in page.h1.text
    assert not page.find(onerror=True)
    assert any("_Harriers" in chart and "</script>" in chart for chart in chart_words(page))


def test_a_fit_in_warm_up_has_a_page_that_names_no_folder(tmp_path):
    (folder := tmp_path / "jane doe").mkdir()
    simulate_results(200).to_csv(folder / "spring.csv", index=False)
    with pytest.warns(UnconvergedWarning):
        gpusampler.fit(folder / "spring.csv", tmp_path / "fit.h5", warmup=10**6, max_time=0.01, device="cpu")
    with pytest.warns(UnconvergedWarning) as caught:
        html = gpusampler.report(tmp_path / "fit.h5", title="<i>Spring</i>")
    page = parsed(html)
    assert len(caught) == 1 and page.h1.text == "The fit has no draws yet"
    assert page.find(class_="subject").text == "<i>Spring</i>"
    assert "spring.csv" in html and "jane doe" not in html


def test_a_fit_is_reported_while_it_is_written(tmp_path):
    path, pages = tmp_path / "fit.h5", []

    class Reader(Observer):
        def update(self, header, progress, verdict):
            if progress.draws and progress.status == "running" and not pages:
                pages.append(parsed(gpusampler.report(path)))
                pages.append(progress.draws)

    request = Request(model="addp", chains=2, warmup=10)
    with (
        resources("cpu", 1, None, None, Reader()) as (executor, controls),
        fitted(simulate_results(200), path, request, None, 210, executor, controls),
    ):
        page, draws = pages
    assert "still running" in page.find(role="alert").text
    assert int(dict(rows_under(page, "^Settings"))["Draws"]) == draws < 210


def test_the_page_depends_on_the_fit_alone(trace, page_of):
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert gpusampler.report(trace("places")) == page_of("places").read_text(encoding="utf-8")
        assert matplotlib.rcParams["text.usetex"]


def test_the_command_writes_the_page_and_spares_the_trace(trace, page_of, tmp_path, capsys):
    fit = str(trace("forecast"))
    assert run(["report", fit, "-o", str(tmp_path / "page.html")]) == 0
    assert (tmp_path / "page.html").read_bytes() == page_of("forecast").read_bytes()
    assert run(["report", fit, "-o", fit]) == 2
    assert "choose another output" in capsys.readouterr().err


@pytest.mark.parametrize(
    "case, cause", [("addp", "no race"), ("pacing", "no course"), ("places", "no races")]
)
def test_an_unknown_race_is_refused(trace, tmp_path, case, cause):
    with pytest.raises(InputError, match=cause):
        gpusampler.report(trace(case), tmp_path / "page.html", race="atlantis")
    assert not list(tmp_path.iterdir())


def test_numbers_are_worded():
    assert [tidied(x) for x in ("-6.7-42.3935", "12345.6+", "0.012345")] == [
        "-6.7 to 42.39",
        "12346+",
        "0.01235",
    ]
    labels = ("nyc-2010", "cherry-blossom", "st-george-10k", "MdS-2020")
    assert list(map(proper, labels)) == ["NYC 2010", "Cherry Blossom", "St George 10k", "MdS 2020"]
    assert [number(x, 1, signed=True) for x in (-0.04, 1234.56, -2)] == ["0.0", "+1,234.6", "−2.0"]
    assert [duration(x) for x in (0.5, -1.26, 26.4, 200)] == ["30 s", "−1.3 min", "26 min", "3.3 h"]
    assert (duration_span(27, 29), duration_span(0.5, 2)) == ("27 to 29 min", "30 s to 2.0 min")


def test_years_are_compared_as_table_compares_them(trace, page_of):
    page = parsed(page_of("fair"))
    rows = rows_under(page, "Minutes slower than usual")
    times = page.find("h3", string=re.compile("Minutes slower")).parent.thead.find_all("th")[1:]
    assert [row[0] for row in rows] == ["Demo 2020", "Demo 2021"] and len(times) == 3
    for column, time in enumerate(times, 1):
        expected = gpusampler.table(trace("fair"), "races", time=time.text)["slower_min"]
        assert [float(row[column].split()[0]) for row in rows] == pytest.approx(expected.tolist(), abs=0.051)
    assert "between courses also reflects who enters" in words(page)
    as_run = rows_under(parsed(page_of("forecast")), "as they were run")
    assert len(as_run) == 2 and sum(int(row[1]) for row in as_run) == 600
