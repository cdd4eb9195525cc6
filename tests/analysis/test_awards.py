"""`awards`, from the reference."""

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler import InputError
from gpusampler.cli.app import run
from gpusampler.data.names import runner_bibs, runner_names
from gpusampler.data.output import format_time
from gpusampler.data.simulate import simulate_results


@pytest.fixture(scope="module")
def results():
    rows = simulate_results(400, races=1, seed=5)[["sex", "age", "finish_s"]]
    return rows.assign(name=[f"Runner {index}" for index in range(len(rows))])


def club(*runners, columns=("name", "sex", "age", "time")):
    return pd.DataFrame(runners, columns=list(columns))


def prizes(table):
    return [tuple(row) for row in table[["award", "place", "name"]].to_numpy()]


def test_overall_goes_by_graded_time_and_a_band_by_finishing_time(results):
    winners = gpusampler.awards(results, top=5, per_band=2)
    best = gpusampler.grade(results).nsmallest(5, "graded_s")
    assert prizes(winners[:5]) == [("overall", at, name) for at, name in enumerate(best["name"], 1)]
    assert winners["graded_s"][:5].tolist() == best["graded_s"].tolist()
    decade = results["age"] // 10 * 10
    for (sex, start), rows in results[decade.between(20, 60)].groupby(["sex", decade]):
        band = winners[winners["award"] == f"{sex} {start}-{start + 9}"]
        assert band["name"].tolist() == rows.nsmallest(2, "finish_s", keep="all")["name"].tolist()


def test_one_prize_passes_a_band_prize_down(results):
    double, single = (gpusampler.awards(results, one_prize=once) for once in (False, True))
    assert double["name"].duplicated().any() and not single["name"].duplicated().any()
    assert prizes(single[:3]) == prizes(double[:3])
    champion = double["name"][0]
    band = double[3:].set_index("name")["award"][champion]
    left = [name for name in double[double["award"] == band]["name"] if name not in set(double["name"][:3])]
    assert single[single["award"] == band]["name"].tolist()[: len(left)] == left


def test_ties_share_a_place_and_only_a_doubtful_order_is_too_close():
    twin = gpusampler.grade(time="3:30:00", sex="F", age=60)["graded_s"][0]
    rows = club(
        ("Ann", "F", 40, "2:40:00"),
        ("Bea", "F", 40, "2:40:00"),
        ("Cat", "F", 40, "2:40:01"),
        ("Di", "F", 60, "3:30:00"),
        ("Ed", "M", 28, format_time(twin + 5)),
        ("Flo", "F", 45, "5:00:00"),
    )
    winners = gpusampler.awards(rows, top=5, per_band=1, distance="marathon")
    assert winners["name"][:5].tolist() == ["Ann", "Bea", "Cat", "Di", "Ed"]
    assert winners["place"][:5].tolist() == [1, 1, 3, 4, 5]
    assert winners["tied"][:5].tolist() == [True, True, False, False, False]
    assert winners["too_close"][:5].tolist() == [False, False, False, True, True]
    assert prizes(winners[winners["award"] == "F 40-49"]) == [("F 40-49", 1, "Ann"), ("F 40-49", 1, "Bea")]


def test_the_bands_are_the_files_own_unless_others_are_given():
    rows = club(
        ("Al", "M", 25, "Elite", "35:00"),
        ("Bo", "M", 41, "M40-44", "38:00"),
        ("Cy", "M", 47, "M45-49", "39:00"),
        ("Di", "F", 46, "F45-49", "44:00"),
        columns=("name", "sex", "age", "Category", "time"),
    )
    own = gpusampler.awards(rows, top=0, distance="10k")
    assert own["award"].tolist() == ["F 45-49", "M Elite", "M 40-44", "M 45-49"]
    veterans = gpusampler.awards(rows, top=0, bands="40+", distance="10k")
    assert prizes(veterans) == [("F 40+", 1, "Di"), ("M 40+", 1, "Bo"), ("M 40+", 2, "Cy")]


def test_a_runner_known_only_by_a_band_stays_in_it():
    rows = club(
        ("Al", "M", "18-39", "3:00:00"), ("Bo", "M", "40-44", "3:10:00"), ("Cy", "M", "45-49", "3:20:00")
    )
    options = {"top": 0, "distance": "marathon"}
    assert gpusampler.awards(rows, **options)["award"].tolist() == ["M 18-39", "M 40-44", "M 45-49"]
    assert gpusampler.awards(rows, bands="18,30,40", **options)["award"].tolist() == [
        "M 18-39",
        "M 40+",
        "M 40+",
    ]


def test_each_race_has_its_own_winners():
    winners = gpusampler.awards(simulate_results(400, races=2, seed=1), top=2, per_band=0)
    assert winners[["award_race", "place"]].to_numpy().tolist() == [
        [f"demo-{year}", place] for year in (2020, 2021) for place in (1, 2)
    ]


def test_a_fast_runner_without_an_age_is_pointed_out(results):
    fastest = results["finish_s"].idxmin()
    winners = gpusampler.awards(results.assign(age=results["age"].drop(fastest)))
    assert results["name"][fastest] not in set(winners["name"])
    assert any("without an age or a sex" in note for note in winners.attrs["notes"])


@pytest.mark.parametrize(
    "options", [{"top": -1}, {"per_band": 1.5}, {"top": 0, "per_band": 0}, {"bands": "old"}]
)
def test_bad_prizes_are_refused(results, options):
    with pytest.raises(InputError):
        gpusampler.awards(results, **options)


def test_the_command_keeps_the_files_own_place_and_replaces_only_its_own_table(results, tmp_path, capsys):
    source, output = tmp_path / "town.csv", tmp_path / "winners.csv"
    results.assign(place=np.arange(len(results))).to_csv(source, index=False)
    for _ in range(2):
        assert run(["awards", str(source), "--top", "1", "-o", str(output)]) == 0
    winners = pd.read_csv(output)
    assert list(winners)[:2] == ["award", "place"] and "input_place" in winners
    assert "1st overall" in (said := capsys.readouterr().err) and winners["name"][0] in said
    assert run(["awards", str(source), "-o", str(source)]) == 2


@pytest.mark.parametrize(
    "cells, name, bib",
    [
        ({"Name": "Ann Lee", "Bib": "007", "ID": "850412", "Team name": "Harriers"}, "Ann Lee", "007"),
        ({"Last Name": "Lee", "First Name": "Ann", "No": 1, "Race Number": 52}, "Ann Lee", "52"),
        ({"Name": "Müller", "Vorname": "Jörg", "No": 1, "Startnr": 52}, "Jörg Müller", "52"),
        ({"Name": "Lee, Ann"}, "Lee, Ann", ""),
        ({"Nome": "Gina", "Cognome": "Rossi", "Number": "07700 900123"}, "Gina Rossi", ""),
        ({"Name": "Ann Lee", "First": "Ann", "Last": "Lee"}, "Ann Lee", ""),
        ({"Name": "Ann Lee <ann@example.org> (12/04/1985)", "Email": "ann@example.org"}, "Ann Lee", ""),
    ],
)
def test_names_and_bibs_come_from_their_own_columns(cells, name, bib):
    rows = pd.DataFrame([cells])
    assert (runner_names(rows, {})[0], runner_bibs(rows, {})[0]) == (name, bib)
