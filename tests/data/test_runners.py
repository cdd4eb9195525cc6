"""Sex, age, status, race and the user's own columns."""

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.data.results import read_results

pytestmark = pytest.mark.usefixtures("flags_in_messages")

INF = np.inf


def table(**columns):
    rows = len(next(iter(columns.values())))
    return {"time": 12_000 + 60 * np.arange(rows)} | columns


def spans(results):
    return list(zip(results.runners["age_low"], results.runners["age_high"], strict=True))


@pytest.mark.parametrize(
    "cells",
    ["m,f,x", "Male,FEMALE,Non-binary", "Men,Women,NB", "M,W,D", "männlich,weiblich,divers", "H,F", "H,M",
     "Herren,Damen", "M,V", "M,K", " M ,F."],
)  # fmt: skip
def test_spellings_of_sex(cells, read):
    cells = cells.split(",")
    runners = read(table(gender=[*cells, "U"], age=30)).runners
    assert list(runners["sex"][:-1]) == list("MFX"[: len(cells)])
    assert runners["skipped"].iloc[-1] == "no sex"


def test_ranks_named_gender_and_age_are_not_read(truth, save, assert_true_runners):
    ranks = [truth.groupby(key).cumcount() + 1 for key in (truth["sex"], truth["age"] // 5)]
    frame = pd.concat([*ranks, truth[["sex", "age", "finish_s"]]], axis=1)
    assert_true_runners(read_results(save(frame, header=["Gender", "Age", "M/F", "Age", "Time"])))
    results = read_results(save(frame.iloc[:, [0, 1, 4]], header=["Gender", "Age", "Time"]))
    assert "no column was found for sex or age" in results.why_unusable()


def test_coded_sex_needs_its_key(truth, read, assert_true_runners):
    women = truth["sex"] == "F"
    with pytest.raises(InputError, match=r"codes 1, 2.*--column women="):
        read(truth.assign(sex=women + 1))
    assert_true_runners(read(truth.assign(sex=women + 1), women=2))
    assert_true_runners(read(truth.drop(columns="sex").assign(is_female=women)))
    assert_true_runners(read(truth.drop(columns="sex").assign(male=1 - women)))


def test_lists_by_sex_are_one_race(truth, save):
    names = {"M": "valley-2020-men.csv", "F": "Valley_2020_Women's.csv"}
    paths = [save(truth[truth["sex"] == sex].drop(columns="sex"), name) for sex, name in names.items()]
    runners = read_results(paths).runners
    assert set(runners["race"]) == {"valley-2020"}
    assert list(runners["sex"]) == sorted(truth["sex"], reverse=True)
    assert set(read_results(truth.drop(columns="sex"), columns={"sex": "F"}).runners["sex"]) == {"F"}


@pytest.mark.parametrize(
    ("name", "bands"),
    [
        ("Category", {"18-39": (18, 39), "40 – 44": (40, 44), "70+": (70, INF)}),
        ("Age Group", {"19 and under": (15, 19), "20 to 24": (20, 24), "80 & over": (80, INF)}),
        ("Division", {"M4044": (40, 44), "F25-29": (25, 29), "M75-99": (75, INF)}),
        ("AK", {"MU20": (15, 19), "MH": (18, 29), "W30": (30, 34), "M45": (45, 49)}),
        ("Cat", {"SM": (18, 39), "MV40": (40, 49), "FV50": (50, 59)}),
        ("ageClass", {"20": (20, 29), "30": (30, 34), "35": (35, 39), "45": (45, 49)}),
        ("Age", {"34": (34, 34), "40-44": (40, 44), "51 years": (51, 51), "28,0": (28, 28)}),
    ],
)
def test_age_bands(name, bands, read):
    assert spans(read(table(**{name: list(bands)}, sex="M"))) == list(bands.values())


def test_ag_is_an_age_only_where_it_is_cut_short_or_chosen(read):
    assert spans(read(table(Ag=[31, 47], S="M"))) == [(31, 31), (47, 47)]
    assert spans(read(table(AG=[31, 47], S="M"), age="AG")) == [(31, 31), (47, 47)]
    assert spans(read(table(AG=[61, 58], Age=[31, 47], S="M"))) == [(31, 31), (47, 47)]


def test_a_category_gives_sex_and_age(read):
    results = read(table(Category=["M40", "W45", "M50"]))
    assert list(results.runners["sex"]) == ["M", "F", "M"]
    assert spans(results) == [(40, 44), (45, 49), (50, 54)]


def test_an_exact_age_comes_before_a_band(read):
    assert spans(read(table(band=["40-44"] * 2, age=[42, 0], sex="F"))) == [(42, 42), (40, 44)]


@pytest.mark.parametrize(
    "born", ["1983", "83", "1983.0", "1983-04-21", "21.04.1983", "4/21/83", "19830421", "30427"]
)
def test_births(born, read):
    assert spans(read(table(dob=[born, born], sex="F"))) == [(37, 37)] * 2


def test_births_need_the_year_of_the_race(save):
    path = save(table(yob=[1983], sex="F"), "valley.csv")
    with pytest.raises(InputError, match="--column year="):
        read_results(path)
    assert spans(read_results(path, columns={"year": 2010})) == [(27, 27)]
    for date in ("4/21/10", "21 April 2010", 40289):
        assert spans(read_results(save(table(yob=[1983], sex="F", date=date), "valley.csv"))) == [(27, 27)]


def test_a_column_named_year_may_hold_births(truth, read, assert_true_runners):
    born = truth.assign(Year=2020 - truth["age"])
    assert set(read(born.assign(age=["NULL", *truth["age"][1:]])).runners["race"]) == {"valley-2020"}
    with pytest.raises(InputError, match="--column birth=Year"):
        read(born.drop(columns="age"))
    assert_true_runners(read(born.drop(columns="age"), birth="Year"))


def test_placeholder_ages_are_skipped(read):
    runners = read(table(age=[8, 88, 0, -1, 1, 99, 108, 999], sex="M")).runners
    assert list(runners["skipped"]) == [""] * 2 + ["no age"] * 2 + ["implausible age"] * 4
    assert runners["age_low"][2:].isna().all()
    assert list(read(table(yob=[1900, 1950], sex="M", year=1998)).runners["skipped"]) == [
        "implausible age",
        "",
    ]


WHEELS = "wheelchair or handcycle"


@pytest.mark.parametrize(
    ("column", "usual", "mark", "reason"),
    [
        ("Status", "", "DNF", "did not finish"),
        ("Race Status", "Finished", "DidNotFinish", "did not finish"),
        ("Finished", "yes", "no", "did not finish"),
        ("Place", "7", "DNS", "did not start"),
        ("time", "3:30:00", "dsq", "disqualified"),
        ("time", "3:30:00", "3:10:00 (DQ)", "disqualified"),
        ("DQ", "False", "True", "disqualified"),
        ("Outcome", "OK", "DQ", "disqualified"),
        ("EventGroup", "Runners", "Handcycles", WHEELS),
        ("Division", "M30-34", "WC", WHEELS),
        ("Event", "Marathon", "Wheelchair Marathon", WHEELS),
        ("Programme", "Open", "Push Rim", WHEELS),
        ("Bib", "F12", "W12", WHEELS),
        ("Club", "Harriers", "Wheelchair Sports Club", ""),
        ("Name", "Lee", "Wheeler", ""),
        ("Initials", "AB", "DQ", ""),
        ("State", "GP", "WC", ""),
        ("Race", "Wheeling Marathon", "Wheeling Marathon", ""),
        ("Race", "WC Berlin", "WC Berlin", ""),
    ],
)
def test_marks(column, usual, mark, reason, read):
    runners = read(table(sex=["M"] * 4, age=30) | {column: [usual] * 3 + [mark]}).runners
    assert list(runners["skipped"]) == [""] * 3 + [reason]


def test_bibs_numbered_by_sex_are_no_wheelchairs(read):
    assert read(table(bib=["M1", "W1", "M2", "W2"], sex=list("MFMF"), age=30)).account()["used"] == 4


@pytest.mark.parametrize(
    ("name", "columns", "races"),
    [
        ("New York 2011.csv", {}, ["new-york-2011"]),
        ("2011-11-06_new_york_results_part2.csv.gz", {}, ["new-york-2011"]),
        ("berlin/results-2014.csv", {}, ["berlin-2014"]),
        ("berlin/2014.csv", {}, ["berlin-2014"]),
        ("2014/berlin.csv", {}, ["berlin-2014"]),
        ("club-10k.csv", {}, ["club-10k"]),
        ("x-1999.csv", {"Race": ["Oslo", "OSLO "], "Year": [2010, 2011]}, ["oslo-2010", "oslo-2011"]),
        ("x.csv", {"Event": ["Oslo 2010", "Rome 2011"]}, ["oslo-2010", "rome-2011"]),
        ("oslo-2010.csv", {"Event": ["Marathon", "Elite Women"]}, ["oslo-2010"]),
        ("oslo-2010.csv", {"Event": ["Marathon", "10K"]}, ["oslo-marathon-2010", "oslo-10k-2010"]),
        ("oslo-2010.csv", {"Distance": ["42 km", "21 km"]}, ["oslo-42-km-2010", "oslo-21-km-2010"]),
    ],
)
def test_races(name, columns, races, save):
    runners = read_results(save(table(sex=["M", "F"], age=30) | columns, name)).runners
    assert list(runners["race"].unique()) == races


def test_a_race_can_be_named(truth, read):
    runners = read(truth, **{"race-name": "Oslo 2010"}).runners
    assert (set(runners["race"]), set(runners["course"])) == ({"oslo-2010"}, {"oslo"})


def test_a_covariate_and_a_group_replace_age_and_sex(save):
    path = save("time;weight;shoe\n3:00:00;61,5;Carbon\n3:10:00;70;carbon \n3:20:00;-;Foam\n3:30:00;80;\n")
    columns = {"covariate": "Weight", "group": "shoe"}
    runners = read_results(path, columns=columns, need=("finish", "covariate", "group")).runners
    assert list(runners["skipped"]) == ["", "", "no covariate", "no group"]
    assert list(runners["covariate"][:2]) == [61.5, 70]
    assert list(runners["group"][:3]) == ["Carbon", "Carbon", "Foam"]
    with pytest.raises(InputError, match="must hold numbers"):
        read_results(path, columns={"covariate": "shoe"})


def test_wrong_choices_list_the_right_ones(truth, read):
    with pytest.raises(InputError, match="no column 'nett' for finish: the columns are sex, age"):
        read(truth, finish="nett")
    with pytest.raises(InputError, match="no field 'finnish': use finish"):
        read(truth, finnish="time")
