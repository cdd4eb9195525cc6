"""The right column, in the right unit, or a question."""

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.data.output import format_times as clock
from gpusampler.data.results import read_results
from gpusampler.data.times import parse_time

pytestmark = pytest.mark.usefixtures("flags_in_messages")


def spelled(form):
    return lambda times: [form.format(h=t // 3600, m=t // 60 % 60, s=t % 60, t=t, mm=t // 60) for t in times]


SPELLINGS = [
    "{h}:{m:02}:{s:02}",
    " {h:02}:{m:02}:{s:02}.0 ",
    "{h}:{m:02}:{s:02},00",
    "{h}.{m:02}.{s:02}",
    "{h}:{m:02}.{s:02},0",
    "{mm}:{s:02}",
    "{mm}.{s:02}",
    "{h}{m:02}{s:02}",
    "{h}h{m:02}'{s:02}''",
    "{h}H {m}M {s}S",
    "PT{h}H{m}M{s}S",
    "0 days {h:02}:{m:02}:{s:02}",
    "1899-12-30T{h:02}:{m:02}:{s:02}.000Z",
    "1/0/1900 {h}:{m:02}:{s:02} AM",
    "{h}:{m:02}:{s:02} AM",
    "{h}:{m:02}:{s:02} (12)",
    "{h}:{m:02}:{s:02} PB",
    '="{h}:{m:02}:{s:02}"',
    "'{h}:{m:02}:{s:02}",
    "{t}",
    "{t}000",
    "{t} secs",
    "{h}:{m:02}:{s:02} New PB!",
    "{h}:{m:02}:{s:02} (5:20)",
    "{h}:{m:02}:{s:02} (+12:01)",
]
FORMS = {form: spelled(form) for form in SPELLINGS} | {
    "minutes": lambda times: (times / 60).round(2),
    "minutes with their unit": lambda times: [f"{t / 60:.3f} min" for t in times],
    "hours": lambda times: (times / 3600).round(5),
    "gun (net)": lambda times: clock(times + times % 900) + " (" + clock(times) + ")",
    "net / gun": lambda times: clock(times) + " / " + clock(times + times % 900),
    "days": lambda times: times / 86400,
    "days among text": lambda times: np.where(times % 5, clock(times), times / 86400),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_spellings_of_a_time(form, truth, read, assert_true_runners):
    assert_true_runners(read(truth[["sex", "age"]].assign(time=form(truth["finish_s"]))))


@pytest.mark.parametrize("mark", ",.")
def test_grouped_thousands_need_a_unit(mark, truth, read, assert_true_runners):
    people, cells = truth[["sex", "age"]], [f"{time:,}".replace(",", mark) for time in truth["finish_s"]]
    with pytest.raises(InputError, match="--column unit="):
        read(people.assign(time=cells))
    assert_true_runners(read(people.assign(time=cells), unit="seconds"))
    assert_true_runners(read(people.assign(time_s=cells)))


@pytest.mark.parametrize("unit_s", [0.001, 1, 60, 3600, 86400])
@pytest.mark.parametrize("mat", ["5k", "40k"])
def test_splits_settle_the_unit(unit_s, mat, truth, read, assert_true_runners):
    assert_true_runners(read(truth[["sex", "age", mat]].assign(time=truth["finish_s"] / unit_s)))


@pytest.mark.parametrize(
    "name",
    ["Result", "Finish", "FINISH_TIME", "Official.Time", "overallTime", "Time (h:mm:ss)", "Nettozeit",
     "Temps réel", "Tiempo Neto", "Eindtijd", "Chip Elapsed Time", "Marathon", "42.195 km", "time taken"],
)  # fmt: skip
def test_names_of_the_finish(name, truth, read, assert_true_runners):
    results = read(truth[["sex", "age"]].assign(**{name: clock(truth["finish_s"])}))
    assert_true_runners(results)
    assert set(results.runners["race"]) == {"valley-2020"}


DECOYS = {
    "Gun Time": lambda times: clock(times + times % 900),
    "clockTime": lambda times: times + times % 900,
    "Pace": lambda times: clock(times / 26.2),
    "Proj Time": lambda times: clock(times * 1.01),
    "Age Graded Time": lambda times: clock(times * 0.9),
    "Time of Day": lambda times: clock(times + 9 * 3600),
    "Net": lambda times: "",
    "Finish": lambda times: times.rank(method="first").astype(int),
    "Result": lambda times: 100 + 2 * times.rank(method="first").astype(int),
    "Chip": lambda times: 12_000 + times * 7919 % 6000,
    "Official": lambda times: 1,
    "Tempo": lambda times: (times / 60 / 42.195).round(3),
    "Overall": lambda times: 5000 + times.rank(method="first"),
    "Zieleinlauf": lambda times: clock(times + 9 * 3600),
    "Media": lambda times: spelled("{mm}:{s:02}")(times // 42),
}


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("decoy", DECOYS)
def test_lookalikes_are_not_the_finish(decoy, first, truth, read, assert_true_runners):
    table = truth[["sex", "age"]].assign(Time=clock(truth["finish_s"]))
    table.insert(0 if first else 3, decoy, DECOYS[decoy](truth["finish_s"]))
    results = read(table)
    assert_true_runners(results)
    assert results.splits.shape[1] == 0


def test_net_seconds_come_before_a_gun_clock(truth, read, assert_true_runners):
    times = truth["finish_s"]
    assert_true_runners(read(truth[["sex", "age"]].assign(Time=clock(times + times % 900), Net=times)))


def test_gun_time_fills_the_gaps_in_net_time(read):
    results = read("sex,age,gun,net\nM,30,3:01:00,3:00:00\nF,40,3:31:00,00:00:00\nF,50,4:05:00,4:00:00\n")
    assert list(results.runners["finish_s"]) == [10800, 12660, 14400]
    assert "gun (h:mm:ss) in 1 rows" in results.notes[0]


@pytest.mark.parametrize(
    ("columns", "option"),
    [
        (lambda t: {"Time": clock(t / 26.2)}, "finish="),
        (lambda t: {"Time": clock(t), "Result": clock(t + 300)}, "finish="),
        (lambda t: {"Start": "9:00:00", "Finish": clock(t + 9 * 3600)}, "finish="),
        (lambda t: {"Time": spelled("{h}:{m:02}")(t)}, "unit=hours"),
        (lambda t: {"Time": spelled("{mm}:{s:02}:00")(t // 8)}, "unit=minutes"),
        (lambda t: {"Time": t / 19}, "unit=seconds"),
        (lambda t: {"Tempo": t / 60 / 42.195}, "finish="),
        (lambda t: {"Time": t / 60 / 42.195, "Laufdauer": clock(t / 2)}, "finish="),
        (lambda t: {"Run Time": clock(t), "Overall": clock(3 * t)}, "finish="),
        (lambda t: {"Run Time": clock(t), "Yhteensä": clock(3 * t)}, "finish="),
        (
            lambda t: {"Place": t.rank(), "Time": clock(t.sample(frac=1, random_state=0)), "T": clock(t)},
            "finish=",
        ),
        (lambda t: {"Place": t.rank(method="first"), "Result": 2e6 / t}, "finish="),
        (lambda t: {"Result": 2e6 / t}, "finish="),
        (lambda t: {"Time": t / 60 / 42.195}, "unit="),
        (lambda t: {"Time": t / 60 / 42.195, "20k": clock(t * 0.47)}, "finish="),
        (lambda t: {"Finish": clock(t + 9 * 3600)}, "finish="),
        (lambda t: {"Time": "24:00:00"}, "finish="),
        (lambda t: {"40k": clock(t), "Time": clock(0.8 * t)}, "finish="),
    ],
    ids=[
        "pace",
        "two times",
        "time of day",
        "h:mm",
        "mm:ss:00",
        "no unit",
        "tempo",
        "pace beside a time",
        "a leg",
        "a leg of an unknown total",
        "against the places",
        "km by place",
        "km",
        "decimal pace",
        "pace of a split",
        "bunched time of day",
        "timed event",
        "before a split",
    ],
)
def test_an_ambiguous_file_names_the_option(columns, option, truth, read):
    with pytest.raises(InputError, match=f"--column {option}"):
        read(truth[["sex", "age"]].assign(**columns(truth["finish_s"])))


def test_a_total_beside_its_legs(truth, read, assert_true_runners):
    legs = {
        name: clock(truth["finish_s"] * share)
        for name, share in (("Swim", 0.1), ("Bike", 0.5), ("Run Time", 0.4))
    }
    assert_true_runners(read(truth[["sex", "age"]].assign(**legs, Overall=clock(truth["finish_s"]))))


def test_a_pace_is_no_split(truth, read):
    paces = {"5 km Tempo": truth["5k"] / 300, "10 km Tempo": spelled("{mm}:{s:02}")(truth["10k"] // 10)}
    assert read(truth[["sex", "age", "finish_s"]].assign(**paces)).splits.shape[1] == 0
    times = truth[["sex", "age"]].assign(
        **{"Tempo 10 km": clock(truth["10k"]), "Tempo": clock(truth["finish_s"])}
    )
    assert list(read(times).splits["10k"]) == list(truth["10k"])


def test_the_rows_of_a_timed_event_have_no_finish(read):
    rows = "F,30,50 km,5:10:00,\nM,40,Loop,101.5 km,12\nM,50,6 Hour,5:58:10,\nM,60,Lap,,9\n"
    results = read("sex,age,event,result,hours\n" + rows)
    timed = "timed event, whose result is a distance"
    assert list(results.runners["skipped"]) == ["", timed, timed, "no finish time"]


def test_the_unit_option_settles_it(truth, read):
    people, times, hours = truth[["sex", "age"]], truth["finish_s"], spelled("{h}:{m:02}")
    results = read(people.assign(Half=hours(truth["half"]), Time=hours(times)), unit="hours")
    assert list(results.runners["finish_s"]) == list(times // 60 * 60)
    assert list(results.splits["half"]) == list(truth["half"] // 60 * 60)
    results = read(people.assign(Time=spelled("{mm}:{s:02}:00")(times // 8)), unit="minutes")
    assert list(results.runners["finish_s"]) == list(times // 8)


@pytest.mark.parametrize("factor", [0.105, 0.22, 0.47, 3, 7], ids=["5k", "10k", "half", "100k", "100mi"])
def test_other_distances_need_no_option(factor, truth, read):
    times = (truth["finish_s"] * factor).astype(int)
    for cells in (times, np.where(times < 3600, spelled("{mm}:{s:02}")(times), clock(times))):
        assert list(read(truth[["sex", "age"]].assign(time=cells)).runners["finish_s"]) == list(times)


@pytest.mark.parametrize(
    ("time", "reason"),
    [(time, "impossible time") for time in ("0:00:01", "0:23:59", "1:25:00", "23:59:59", "99:59:59")]
    + [(time, "no finish time") for time in ("", "-", "–", "N/A", "NULL", "00:00:00", "#VALUE!", '3:31"47')]
    + [(time, "") for time in ("2:01:09", "9:59:00")],
)
def test_one_odd_time(time, reason, truth, read):
    results = read(truth[["sex", "age"]].assign(sex="M", age=30, time=[time, *clock(truth["finish_s"][1:])]))
    assert list(results.runners["skipped"]) == [reason] + [""] * 119
    assert np.isnan(results.runners["finish_s"][0]) == bool(reason)


def test_each_race_has_its_own_impossible_times(truth):
    short = truth[["sex", "age"]].assign(race="park", finish_s=truth["finish_s"] // 9)
    assert read_results(pd.concat([short, truth.assign(race="city")])).account()["used"] == 240


def test_typed_times():
    assert [parse_time(text) for text in ("1:45:00", "52:30", "1h45", "90 min")] == [6300, 3150, 6300, 5400]
    for text in ("", "105", "1:75:00", "0:00:00", "soon"):
        with pytest.raises(InputError, match="h:mm:ss"):
            parse_time(text)


def test_a_typed_time_is_read_near_the_usual_one():
    for text in ("3:50", "3h50", "3:50:00", "230 min", "230:00", "13800", 13_800, pd.Timedelta(minutes=230)):
        assert parse_time(text, 15_000) == 13_800
    assert parse_time("23:50", 1700) == 1430
    with pytest.raises(InputError, match="230 is read as 0:03:50, where the usual time is about 4:10:00"):
        parse_time("230", 15_000)
