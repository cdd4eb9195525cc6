"""Distances, impossible times, two events in one field, and runners given twice."""

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError, check
from gpusampler.data.checkpoints import HALF_KM, MARATHON_KM, MILE_KM
from gpusampler.data.distances import distance_in, fastest_possible_s, parse_distance, refuse_impossible_time
from gpusampler.data.results import read_results

pytestmark = pytest.mark.usefixtures("flags_in_messages")


def field(count, median_s, seed=0, spread=0.16, fastest=0.68):
    rng = np.random.default_rng(seed)
    ratios = np.maximum(np.exp(rng.normal(0, spread, count)), fastest + rng.random(count) / 10)
    people = {"sex": rng.choice(["M", "F"], count), "age": rng.integers(20, 60, count)}
    return pd.DataFrame(people | {"finish_s": (median_s * ratios).round()})


def with_rows(frame, *times):
    return pd.concat([pd.DataFrame({"sex": "M", "age": 30, "finish_s": times}), frame], ignore_index=True)


@pytest.mark.parametrize(
    ("km", "spellings"),
    [
        (MARATHON_KM, ["marathon", "Full", "42k", "42.195", 42.195, "26.2mi", "42195m"]),
        (HALF_KM, ["half", "Half Marathon", "half-marathon", "21,1 km", "13.1 miles", "Halbmarathon"]),
        (10, ["10k", "10 km", 10, "10,000m", "10000"]),
        (10 * MILE_KM, ["10mi", "10M", "ten miles"]),
        (5, ["5000m", "5K", "parkrun"]),
        (MILE_KM, ["mile"]),
    ],
)
def test_typed_distances(km, spellings):
    assert [parse_distance(text) for text in spellings] == pytest.approx([km] * len(spellings))


@pytest.mark.parametrize("text", ["", "far", "0", "-5k", "26.2", "5k 10k", np.nan, "ultra marathon"])
def test_what_is_no_distance(text):
    with pytest.raises(InputError, match="distance"):
        parse_distance(text)


@pytest.mark.parametrize("name", ["Half Ironman", "Marathon and Half", "24h Run", "Trail 2000", "M40"])
def test_names_without_one_distance(name):
    assert np.isnan(distance_in(name))


def test_the_bound_lies_just_inside_the_records():
    km, sex = [MARATHON_KM, MARATHON_KM, MARATHON_KM, HALF_KM, 5], ["M", "F", "M", "F", "M"]
    shares = fastest_possible_s(km, sex, [23, 30, 73, np.nan, 23]) / [7235, 7796, 10488, 3772, 755]
    assert ((shares > 0.85) & (shares < 1)).all()
    assert (
        fastest_possible_s(10, "X", 18, 39)
        == fastest_possible_s(10)
        < fastest_possible_s(10, "M", 70, np.inf)
    )
    assert np.isnan(fastest_possible_s(np.nan))


def test_a_typed_time_is_judged_like_a_row():
    refuse_impossible_time(6300, HALF_KM, "F", 52)
    with pytest.raises(InputError, match=r"no woman of 52 runs the marathon in 1:45:00.*--distance"):
        refuse_impossible_time(6300, MARATHON_KM, "F", 52)


@pytest.mark.parametrize(
    ("name", "median_s", "extra", "km", "source"),
    [
        ("a.csv", 15_500, {}, MARATHON_KM, "times"),
        ("a.csv", 3300, {}, 10, "times"),
        ("a.csv", 5600, {}, np.nan, ""),
        ("ten-mile.csv", 5600, {}, 10 * MILE_KM, "name"),
        ("a.csv", 5600, {"Distance (km)": 15}, 15, "column"),
        ("a.csv", 5600, {"Event": "Leeds 10 Miler"}, 10 * MILE_KM, "name"),
        ("city-marathon.csv", 7000, {}, HALF_KM, "times"),
        ("sample-10k.csv", 15_500, {}, MARATHON_KM, "times"),
        ("a.csv", 9500, {"10k": lambda rows: rows["finish_s"] * 0.39}, 25, "splits"),
    ],
)
def test_where_a_distance_comes_from(name, median_s, extra, km, source, save):
    (found,) = read_results(save(field(60, median_s).assign(**extra), name)).distances.values()
    assert (found.km, found.source) == (pytest.approx(km, nan_ok=True), source)
    assert found.stated == (source not in ("", "times"))


@pytest.mark.parametrize(
    ("count", "median_s", "wrong"),
    [(50, 16_500, [5300, 6000, 6700]), (15, 16_000, [4000]), (30, 5600, [2100]), (500, 1800, [600, 610])],
)
def test_wrong_rows_cannot_set_their_own_bound(count, median_s, wrong):
    skipped = read_results(with_rows(field(count, median_s), *wrong)).runners["skipped"]
    assert list(skipped) == ["impossible time"] * len(wrong) + [""] * count


def test_a_time_can_be_impossible_for_an_age():
    rows = with_rows(field(50, 15_500), 8700, 8700)
    rows.loc[0, ["sex", "age"]] = "F", 72
    assert list(read_results(rows).runners["skipped"][:2]) == ["impossible time", ""]


def test_the_winners_of_a_slow_half_need_its_distance():
    rows = with_rows(field(400, 12_500), 3900, 4300)
    facts = check(rows)
    assert facts["skipped"] == {"impossible time": 2} and "--distance" in facts["columns"][0]
    facts = check(rows, distance="half")
    assert (facts["usable"], facts["distances_km"]) == (402, {"race": HALF_KM})


@pytest.mark.parametrize(("short", "long"), [(300, 600), (900, 100), (40, 40)])
def test_two_events_in_one_field_are_refused(short, long):
    rows = pd.concat([field(short, 7400).assign(at="a"), field(long, 15_800, seed=1).assign(at="b")])
    for distance in (None, "marathon"):
        with pytest.raises(InputError, match="seems to hold two events"):
            read_results(rows, distance=distance).require_usable()
    assert check(rows, columns={"race": "at"})["problem"] is None


def test_a_wide_field_or_one_with_walkers_is_one_event(save):
    for seed in range(20):
        assert not read_results(field(40 + 20 * seed, 22_000, seed, spread=0.32, fastest=0.4)).mixed
    walked = pd.concat([field(300, 1600), field(50, 3300, spread=0.08)])
    assert not read_results(save(walked, "park-5k.csv")).mixed


@pytest.mark.parametrize("race", [{}, {"race": "town", "year": 2020}], ids=["by file", "by column"])
@pytest.mark.parametrize("part", [lambda rows: rows[::-1], lambda rows: rows[rows["sex"] == "F"]])
def test_overlapping_files_are_refused(race, part, save):
    rows = field(200, 15_500).assign(**race)
    with pytest.raises(InputError, match=r"b\.csv holds the same results as .*a\.csv"):
        read_results([save(rows, "a.csv"), save(part(rows), "b.csv")])


@pytest.mark.parametrize("step_s", [1, 60])
def test_chance_ties_are_not_duplicates(step_s):
    rows = field(16_000, 5600).assign(race="town", age=30)
    rows["finish_s"] //= step_s
    rows["finish_s"] *= step_s
    assert rows.duplicated().mean() > 0.5
    assert read_results([rows[:8000], rows[8000:]]).account()["used"] == 16_000


def test_a_number_in_a_name_is_not_always_a_year():
    rows = field(20, 15_500).assign(race=["Trail 1950", "Trail 2000", "Town 2020", "Town"] * 5, year=2020)
    assert list(check(rows)["races"]) == ["town-2020", "trail-1950-2020", "trail-2000-2020"]
