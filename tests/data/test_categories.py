"""The federations' categories and the languages' headers, a user's own map, and what is lost without one."""

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError, check
from gpusampler.data.categories import SEXES, categories_of, sexes_of
from gpusampler.data.output import format_times as clock
from gpusampler.data.results import read_results

pytestmark = pytest.mark.usefixtures("flags_in_messages")


def meanings(labels, **options):
    def text(each):
        ages = "" if np.isnan(each.low) else f"{each.low:g}-{each.high:g}".replace("-inf", "+")
        return (SEXES[each.sex] if each.sex >= 0 else "") + ages

    return [text(each) for each in categories_of(labels, **options)]


SCHEMES = {
    "france": "ESH=M20-22, SEF=F23-34, M0H=M35-39, M1F=F40-44, M10M=M85+, JUF=F18-19, CAH=M16-17",
    "france without sexes": "SE=23-34, M0=35-39, M3=50-54",
    "france before 2020": "SEM=M23-39, V1F=F40-49, V3M=M60-69",
    "france in words": "Senior Homme=M23-34, Master 2 Femme=F45-49, Espoir Femme=F20-22",
    "germany": "M=M18-29, WHK=F18-29, M30=M30-34, W45=F45-49, MJ U20=M15-19, WJU18=F13-17, M 50=M50-54",
    "italy": "SM=M18-34, SF35=F35-39, SM45=M45-49, MF50=F50-54, PM=M20-22, JF=F18-19",
    "spain": "Senior M=M18-34, F35=F35-39, Vet M 45=M45-49, Sub23 F=F18-22, Máster 50 Femenino=F50-54",
    "spain in words": "Veterano A Masculino=M, Hombres de 40 a 44 años=M40-44, Mujeres más de 60=F60+",
    "netherlands": "MSR=M18-34, Vsen=F18-34, M35=M35-39, V45=F45-49, Mannen 50+=M50+",
    "belgium": "H40=M40-49, D50=F50-59, HSEN=M18-39",
    "poland": "M20=M20-29, K-30=F30-39, M40=M40-49, K50=F50-59",
    "norway": "Menn 23-34 år=M23-34, K40-44=F40-44, Kvinner 75+=F75+",
    "finland": "M40=M40-44, N45=F45-49",
    "britain": "MSEN=M18-39, SL=F18-34, LV35=F35-39, MV40=M40-44, V45=45-49, V50M=M50-54",
    "british veterans": "SM=M18-39, V40=40-49, V50=50-59, FV40=F40-49",
    "parkrun": "JM10=M6-10, JW11-14=F11-14, SM25-29=M25-29, VW70-74=F70-74",
    "stacked open bands": "M40+=M40-49, M50+=M50-59, M60+=M60+, F40+=F40+",
    "old seniors": "M25-29=M25-29, M30-34=M30-34, Senior=, Elite Men=M",
    "with places and distances": "M40 (12)=M40-44, 3. W45=F45-49, 10K M50-54=M50-54",
    "with the year of birth": "SEM/89=M23-34, M1F/78=F40-44",
    "with a place after a dash": "K30 - 1=F30-39, K30 - 35=F30-39, M40 - 2=M40-49",
    "trail": "20-34 H=M20-34, 35-39 F=F35-39",
    "with an age grade": "JM10 55.2% age grade=M6-10",
    "distances by sex": "M50=M, M100=M, F50=F",
    "no ages": "Lopp 45 Motion=, 50K=, 24h=, 100 Mile=, 10-21 km=, Wave 20-25=, 50M=",
}


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_schemes(scheme):
    labels, expected = zip(*(pair.split("=") for pair in scheme.split(", ")), strict=True)
    assert meanings(labels) == list(expected)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Sexo", "V,M"),
        ("Sesso", "U,D"),
        ("Geslacht", "M,V"),
        ("Kön", "Man,Kvinna"),
        ("Płeć", "Mężczyzna,Kobieta"),
    ],
)
def test_sexes_by_language(name, cells):
    assert sexes_of(cells.split(","), name) == [0, 1]


@pytest.mark.parametrize(
    "header",
    ["Płeć,Rocznik,Czas netto", "Sexe,Né(e) en,Tps. réel", "Geschl.,Jg.,Zielzeit",
     "Sesso,Anno,Tempo ufficiale",
     "Geslacht,Geb.jaar,Netto tijd", "Kjønn,Født,Sluttid", "Sexo,F. Nac.,Tiempo oficial",
     "person.gender,person.birthYear,times.net", "gender.value,yob,result.time.display"],
)  # fmt: skip
def test_headers(header, truth, save, assert_true_runners):
    rows = pd.DataFrame({"a": truth["sex"], "b": 2020 - truth["age"], "c": clock(truth["finish_s"])})
    assert_true_runners(read_results(save(rows, header=header.split(","))))


def test_sex_and_age_after_a_name_or_under_none(truth, read, assert_true_runners):
    named = "Ann Mann (" + truth["sex"] + truth["age"].astype(str) + ")"
    assert_true_runners(read({"Name (Sex/Age)": named, "Time": truth["finish_s"]}))
    assert_true_runners(read({"Age": truth["age"], "": truth["sex"], "Time": truth["finish_s"]}))


def test_a_category_decodes_a_coded_sex(truth, read, assert_true_runners):
    women = truth["sex"] == "F"
    labels = np.where(truth.index % 3, np.where(women, "V40", "M40"), "Recreant")
    assert_true_runners(read(truth.assign(sex=2 - women, category=labels)))


@pytest.fixture
def lettered(truth):
    """A club's own classes, of which the reader knows only the veterans'."""
    labels = np.where(truth["age"] < 40, "Klasse A", np.where(truth["age"] < 50, "40-49", "50+"))
    return truth[["sex", "finish_s"]].assign(category=labels)


@pytest.mark.parametrize("form", ["mapping", "text", "file", "bare file", "frame"])
def test_a_users_map(form, lettered, save):
    given = {
        "mapping": lambda: {"klasse a": (18, 39), "50+": "50-64"},
        "text": lambda: "Klasse A=18-39, 50+=50 to 64",
        "file": lambda: save("category;sex;from;to\nKlasse A;;18;39\n50+;;50;64\n", "map.csv"),
        "bare file": lambda: save("Klasse A,18-39\n50+,50-64\n", "map.csv"),
        "frame": lambda: pd.DataFrame({"label": ["Klasse A", "50+"], "low": [18, 50], "high": [39, 64]}),
    }[form]()
    runners = read_results(lettered, columns={"categories": given}).runners
    found = set(zip(lettered["category"], runners["age_low"], runners["age_high"], strict=True))
    assert found == {("Klasse A", 18, 39), ("40-49", 40, 49), ("50+", 50, 64)}


def test_a_map_gives_sexes_open_bands_and_a_meaning_to_blanks(save):
    rows = pd.DataFrame({"time": 12_000 + np.arange(3), "class": ["A", "B", None]})
    path = save("category,sex,from,to\nA,F,18,39\nB,men,60,\n,M,18,39\n", "map.csv")
    runners = read_results(rows, columns={"categories": path}).runners
    assert runners[["sex", "age_low", "age_high"]].to_numpy().tolist() == [
        ["F", 18, 39], ["M", 60, np.inf], ["M", 18, 39]
    ]  # fmt: skip
    with pytest.raises(InputError, match="'A' is given as 'young'"):
        read_results(rows, columns={"categories": "A=young"})


def test_a_large_loss_is_refused_with_its_values_and_options(lettered):
    count = (lettered["category"] == "Klasse A").sum()
    problem = check(lettered)["problem"]
    for part in (
        f"{count} of 120 finishers",
        f"'Klasse A' ({count})",
        "--column categories=",
        "unreadable=skip",
    ):
        assert part in problem
    with pytest.raises(InputError, match="Klasse A"):
        read_results(lettered).require_fit()
    read_results(lettered, columns={"unreadable": "skip"}).require_fit()


def test_options_are_keywords_in_python(lettered):
    problem = check(lettered)["problem"]
    assert "columns={'categories': 'FILE'}" in problem and "--" not in problem


LOSSES = {
    "who may be all the women": lambda rows: rows.assign(sex=rows["sex"].replace("F", "Q")),
    "of the 8 women": lambda rows: rows.assign(age=rows["age"].where(rows["sex"] == "M")),
    "8 women would": lambda rows: rows.assign(time=rows["time"].where(rows["sex"] == "M")),
    "runners of 70-79": lambda rows: rows.assign(sex=rows["sex"].where(rows["age"] < 70)),
    "category 'Kadett'": lambda rows: rows.drop(columns="age").assign(cat=["40-49"] * 96 + ["Kadett"] * 4),
    "'3 Std 5' (15)": lambda rows: rows.assign(time=[*rows["time"][:85], *["3 Std 5"] * 15]),
}


@pytest.fixture
def hundred(truth):
    ages = [40] * 95 + [72] * 5
    return pd.DataFrame({"sex": ["F"] * 8 + ["M"] * 92, "age": ages, "time": clock(truth["finish_s"][20:])})


@pytest.mark.parametrize("cause", LOSSES)
def test_a_one_sided_loss_is_refused(cause, hundred):
    assert cause in check(LOSSES[cause](hundred))["problem"]


def test_what_is_no_loss(hundred):
    assert check(hundred.assign(sex="F"))["problem"] is None
    assert check(hundred.assign(age=hundred["age"].mask(hundred.index % 20 == 0)))["problem"] is None
    unfinished = np.where(hundred.index % 3, hundred["time"], ["DNF", "", "00:00:00", "NC"] * 25)
    assert check(hundred.assign(time=unfinished))["problem"] is None


def test_a_race_without_ages_is_named_and_left_out_only_whole(truth, save):
    aged, ageless = truth[:60], truth[60:].drop(columns="age")
    facts = check([save(aged, "a-2020.csv"), save(ageless, "a-2021.csv")])
    assert (
        facts["problem"] is None and "left out" in facts["columns"][-1] and "a-2021" in facts["columns"][-1]
    )
    facts = check([save(aged, "a-2020.csv"), save(ageless, "a-2020-women.csv")])
    assert "its part of a-2020 would be left out" in facts["problem"]
    facts = check([save(aged, "a-2020.csv"), save(truth[60:].drop(columns="sex"), "a-2021.csv")])
    assert "a-2021.csv: 60 of 60 finishers would be left out: no sex" in facts["problem"]
