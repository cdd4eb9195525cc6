"""The results page: what it holds, and its search and downloads in a browser."""

import csv
import io
import json

import numpy as np
import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader

import gpusampler
from gpusampler.cli.app import run
from gpusampler.data.simulate import simulate_results
from gpusampler.data.times import parse_time

FORMULA = '=HYPERLINK("x"),;1'
SHOWN = """() => [...document.querySelectorAll("#field tbody tr")].map(row =>
    [...row.cells].map(cell => cell.firstChild.textContent))"""


@pytest.fixture(scope="module")
def entries(hostile):
    rows = simulate_results(300, races=1, seed=2).sort_values("finish_s", ignore_index=True)
    names = [
        hostile,
        FORMULA,
        "Søren Müller",
        "Aoife O'Brien",
        *(f"Runner R{x}" for x in range(4, len(rows))),
    ]
    rows = rows.assign(
        Name=names,
        Bib=[f"{at:04}" for at in range(1, len(rows) + 1)],
        DOB=[f"17/03/{2020 - age}" for age in rows["age"]],
        Email="private@example.org",
        Address="12 Secret Lane",
        finish_s=rows["finish_s"].astype(object),
    ).drop(columns="age")
    rows.loc[10, "DOB"], rows.loc[11, "finish_s"] = "", "DNF"
    return rows


@pytest.fixture(scope="module")
def page(entries, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    entries.to_csv(folder / "town.csv", index=False)
    assert (
        run(["awards", str(folder / "town.csv"), "-o", str(folder / "town.html"), "--title", "<Town>"]) == 0
    )
    return folder / "town.html"


def test_the_page_holds_only_what_it_shows(page, entries):
    html = page.read_text("utf-8")
    assert not any(secret in html for secret in ("example.org", "Secret", "17/03", "town.csv", 'Runner R11"'))
    data = json.loads(BeautifulSoup(html, "html.parser").form.script.string)
    shown = {"race", "sex", "band", "rank", "bandRank", "finish", "graded", "name", "bib"}
    assert set(data) == shown | {"choices", "sexNames"}
    assert html == gpusampler.results_page(page.with_suffix(".csv"), title="<Town>")


def test_the_winners_are_those_of_awards(page, entries):
    soup = BeautifulSoup(page.read_text("utf-8"), "html.parser")
    shown = [cell.contents[0].strip() for cell in soup.select("#section-2 td[data-values*=name]")]
    assert shown == gpusampler.awards(entries)["Name"].tolist() and soup.h1.text == "<Town>"


@pytest.mark.parametrize("width", [1280, 360])
def test_runners_are_found_by_name_or_bib(open_tab, page, hostile, width):
    tab = open_tab(page)
    tab.resize(width)
    assert len(tab.evaluate(SHOWN)) == 25
    searches = {
        "muller SOREN": ["Søren Müller"],
        "obrien": ["Aoife O'Brien"],
        "#0003": ["Søren Müller"],
        "<img src": [hostile],
        "r299": ["Runner R299"],
        "(.*": [],
    }
    for typed, names in searches.items():
        tab.fill("[name=search]", typed)
        assert [row[1] for row in tab.evaluate(SHOWN)] == names
        assert tab.evaluate(
            "() => document.documentElement.scrollWidth <= innerWidth && !document.images.length"
        )
    tab.fill("[name=search]", "")
    tab.click("[name=more]")
    assert len(tab.evaluate(SHOWN)) == 225
    assert tab.evaluate(
        "() => [...document.querySelectorAll('.scroll')].every(x => x.scrollWidth <= x.clientWidth + 1)"
    )


def saved(tab):
    _, content = tab.download("#field [data-export=save]")
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_the_download_is_the_whole_field_as_grade_ranks_it(open_tab, page, entries, hostile):
    *ranked, ungraded = saved(open_tab(page))
    graded = gpusampler.grade(entries).dropna(subset="graded_s").set_index("Bib")
    expected = graded.loc[[row["Bib"] for row in ranked]]
    assert len(ranked) == 298 and expected["graded_s"].is_monotonic_increasing
    assert [parse_time(row["Graded time"]) for row in ranked] == np.rint(expected["graded_s"]).tolist()
    assert [int(row["Place"]) for row in ranked] == expected["graded_s"].rank(method="min").tolist()
    assert {hostile, f"'{FORMULA}"} < {row["Name"] for row in ranked}
    assert (ungraded["Name"], ungraded["Place"], ungraded["Graded time"]) == ("Runner R10", "", "")


def test_the_filters_narrow_the_list_and_its_download(open_tab, page, entries):
    tab = open_tab(page)
    tab.evaluate(
        """() => {
        const form = document.getElementById("field");
        [form.elements.sex.value, form.elements.band.value] = ["Women", "40-49"];
        form.dispatchEvent(new Event("input"));
    }"""
    )
    rows = saved(tab)
    expected = entries[(entries["sex"] == "F") & entries["DOB"].str[-4:].between("1971", "1980")].drop(
        11, errors="ignore"
    )
    assert sorted(row["Bib"] for row in rows) == expected["Bib"].tolist()
    assert [row[0] for row in tab.evaluate(SHOWN)] == [row["Place"] for row in rows[:25]]


def test_the_whole_of_a_small_field_is_printed(open_tab, page):
    text = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(open_tab(page).pdf("A4"))).pages)
    assert all(f"{bib:04}" in text for bib in range(1, 301) if bib != 12)
