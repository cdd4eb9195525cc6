"""Very short fits of every kind of input, their pages, and a browser."""

import os
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from browsers import ChromiumTab, FirefoxTab
from playwright.sync_api import sync_playwright
from strict_warnings import only_short_fits_may_warn  # noqa: F401

import gpusampler
from gpusampler.data.simulate import simulate_results
from gpusampler.data.simulate_gps import simulate_commutes

HOSTILE = "</script><img src=x onerror=alert(1)> $\\frac{$ & 東京 {{7*7}}"


def field(runners=600, **options):
    return simulate_results(runners, **{"races": 2, "seed": 3} | options)


def banded():
    edges, names = [0, 39, 49, 59, 200], ["18-39", "40-49", "50-59", "60+"]
    return field().assign(age=lambda rows: pd.cut(rows["age"], edges, labels=names).astype(str))


def clubs(count=3):
    """Weekly distance in place of age, and a club in place of sex."""
    rows, rng = field(), np.random.default_rng(0)
    names = np.array([HOSTILE, "_Harriers", *(f"Club {index}" for index in range(count - 2))])
    return pd.DataFrame(
        {
            "finish_s": rows["finish_s"],
            "club": names[rng.integers(count, size=len(rows))],
            "<b>km</b>": (140 - rows["finish_s"] / 200 + rng.normal(0, 15, len(rows))).round(1),
        }
    )


def many_races():
    rows = field(1500, races=25)
    courses = np.array(["riverside", "hills", "old town", "coast", "lakes"])
    return rows.assign(race=courses[np.minimum((rows["year"] - 2020) // 8, 4)])


def children():
    """A short race for girls, which no runner of the reference age ran."""
    return field(races=1).assign(
        sex="F", age=lambda rows: 8 + rows["age"] % 7, finish_s=lambda rows: rows["finish_s"] // 12
    )


def with_sex_x_and_gaps():
    rows = field().astype({"finish_s": object})
    rows.loc[::60, "sex"] = "X"
    rows.loc[[5, 7, 9], "finish_s"] = "DNF"
    return rows


def two_courses():
    return field(splits=True).assign(race=lambda rows: np.where(rows["year"] == 2020, "hills", "coast"))


BY_CLUB, BY_KM = {"group": "club"}, {"covariate": "<b>km</b>"}
CASES = {
    "fair": (with_sex_x_and_gaps, {"holdout": 0.2, "priors": {"nu": 12}}),
    **{
        model: (field, {"model": model})
        for model in ("addp", "h-addp", "interaction", "cluster-shifts", "gaussian-hdp")
    },
    "pacing": (two_courses, {"model": "pacing"}),
    "forecast": (lambda: field(splits=True), {"model": "forecast"}),
    "places": (lambda: simulate_commutes(3)[0], {"model": "places"}),
    "no places": (lambda: simulate_commutes(1)[0], {"model": "places", "options": {"stay_min": 1e5}}),
    "bands": (banded, {}),
    "bands without curves": (banded, {"model": "gaussian-hdp"}),
    "group and covariate": (clubs, {"columns": BY_CLUB | BY_KM}),
    "groups alone": (lambda: clubs(12), {"columns": BY_CLUB}),
    "covariate alone": (clubs, {"columns": BY_KM}),
    "25 races": (many_races, {}),
    "children": (children, {}),
    "six runners, one draw": (lambda: field(6, races=1), {"chains": 1, "draws": 1}),
}


@pytest.fixture(params=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def trace(tmp_path_factory):
    """The path of a case's fit."""

    @cache
    def made(case):
        rows, options = CASES[case]
        path = tmp_path_factory.mktemp("fit") / "fit.h5"
        short = {"draws": 10, "warmup": 20, "chains": 2, "device": "cpu", "threads": 1}
        gpusampler.fit(rows(), path, **short | options)
        return path

    return made


@pytest.fixture(scope="session")
def page_of(trace):
    """The path of a case's page."""

    @cache
    def made(case):
        path = trace(case).with_name("page.html")
        gpusampler.report(trace(case), path)
        return path

    return made


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the page is tested in Chromium, which is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, page_of):
    """Opens a case's page, or any file, offline. The test fails if it errs, alerts or asks for anything."""
    context, faults = browser.new_context(offline=True), []

    def opened(case):
        tab, address = context.new_page(), (page_of(case) if case in CASES else case).as_uri()
        for event in ("pageerror", "dialog", "console"):
            tab.on(event, faults.append)
        tab.on(
            "request",
            lambda request: request.url.startswith((address, "data:", "blob:")) or faults.append(request),
        )
        tab.goto(address)
        return tab

    yield opened
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    from marionette_driver.marionette import Marionette

    downloads, log = tmp_path_factory.mktemp("downloads"), tmp_path_factory.mktemp("firefox") / "log"
    marionette = Marionette(
        bin=shutil.which("firefox-esr") or shutil.which("firefox"),  # on Debian, the second is a script
        headless=True,
        port=0,
        gecko_log=str(log),
        prefs={"browser.download.folderList": 2, "browser.download.dir": str(downloads)},
    )
    marionette.start_session({"unhandledPromptBehavior": "dismiss and notify"})  # an alert fails the test
    yield FirefoxTab(marionette, downloads)
    marionette.quit(in_app=False)
    marionette.cleanup()


@pytest.fixture(params=os.environ.get("GPUSAMPLER_BROWSERS", "chromium").split(","))
def open_tab(request, page_of):
    """As `visit`, in each browser that is asked for. Firefox takes as long to start as the rest to run."""
    if request.param == "chromium":
        visit = request.getfixturevalue("visit")
        return lambda case: ChromiumTab(visit(case))
    tab = request.getfixturevalue("firefox")

    def opened(case):
        tab.marionette.navigate("about:blank")
        tab.marionette.navigate((page_of(case) if case in CASES else case).as_uri())
        return tab

    return opened
