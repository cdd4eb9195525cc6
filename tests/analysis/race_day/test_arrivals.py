"""Counts of arrivals, against simulated races."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from make_trace_fixture import FIXTURES
from town import KM, MATS, race

import gpusampler
from gpusampler import InputError
from gpusampler.analysis.race_day.simulation import Bunching
from gpusampler.cli.app import run


@pytest.fixture(autouse=True)
def few_simulations(monkeypatch):
    monkeypatch.setattr("gpusampler.analysis.race_day.simulation._RUNNER_DRAWS", 1)


def counted(table, seconds):
    return np.histogram(seconds, np.append(table["from_s"], table["to_s"].iloc[-1]) + 1e-6)[0]


def held(table, seconds):
    counts = counted(table, seconds)
    return ((table["low"] <= counts) & (counts <= table["high"]))[table["expected"] > 3]


@pytest.mark.parametrize("mat, column", [("finish", "finish_s"), ("35k", "35k")])
def test_intervals_hold_the_counts_and_beat_even_pace(town, mat, column):
    inside, errors = [], []
    for seed, clock in enumerate([4500, 7500, 10_500]):
        field = race(3000, seed=10 + seed)
        table = gpusampler.arrivals(town, field, clock=clock, mat=mat)
        assert list(table)[:5] == ["from_s", "to_s", "expected", "low", "high"]
        assert table["from_s"][0] == clock and set(table["to_s"] - table["from_s"]) == {300}
        assert table["expected"].sum() == pytest.approx((field[column] > clock).sum(), rel=0.01)
        paces = (field[MATS].where(field[MATS] <= clock) / KM[:-1]).ffill(axis=1)["35k"][
            field[column] > clock
        ]
        even = counted(table, paces * (35 if mat == "35k" else KM[-1]))
        inside += list(held(table, field[column]))
        errors.append(
            [np.abs(each - counted(table, field[column])).sum() for each in (table["expected"], even)]
        )
    assert 0.85 < np.mean(inside) < 0.98
    assert np.divide(*np.sum(errors, axis=0)) < 0.8


def test_an_unknown_day_widens_the_intervals(town):
    field = race(3000, seed=1)
    known, unknown = (gpusampler.arrivals(town, field.assign(year=year), clock=4500) for year in (2020, 2021))
    assert (unknown["high"] - unknown["low"]).sum() > 1.5 * (known["high"] - known["low"]).sum()


@pytest.mark.parametrize("mat, column", [("finish", "finish_s"), ("10k", "10k")])
def test_a_seeded_wave_that_has_no_split_yet_is_counted(town, mat, column):
    field = race(3000, seed=2)
    field["wave"] = 1 + (field["10k"] > field["10k"].median())
    table = gpusampler.arrivals(town, field, clock="1:10:00", mat=mat, waves={1: 0, 2: "1:00:00"})
    truth = field[column] + 3600 * (field["wave"] - 1)
    assert np.average(table["from_s"] + 150, weights=table["expected"]) == pytest.approx(
        truth[truth > 4200].mean(), abs=150
    )
    assert table["expected"].sum() == pytest.approx((truth > 4200).sum(), rel=0.01)


def test_those_who_stopped_or_never_started_are_not_awaited(town):
    field = race(1000, seed=3)
    field.loc[:49, [*MATS[1:], "finish_s"]] = field.loc[50:99, [*MATS, "finish_s"]] = np.nan
    table = gpusampler.arrivals(town, field, clock="3:30:00")
    assert table["expected"].sum() == pytest.approx((field["finish_s"] > 12_600).sum(), abs=15)
    assert "have stopped, never started" in table.attrs["notes"][-1]


def test_a_file_without_finishes_is_not_a_field_that_is_overdue(town):
    field = race(2000, seed=4)
    table = gpusampler.arrivals(town, field.drop(columns="finish_s"), clock="4:00:00")
    assert table["expected"].sum() == pytest.approx((field["finish_s"] > 14_400).sum(), rel=0.03)
    assert held(table, field["finish_s"]).mean() > 0.8


@pytest.mark.parametrize("clock", [7000, 9000])
def test_those_who_have_passed_an_untimed_distance_are_counted(town, clock):
    field = race(2000, seed=6)
    table = gpusampler.arrivals(town, field, clock=clock, mat="25k")
    passed = ((field["20k"] + field["30k"]) / 2 <= clock).sum()
    told = [int(each.replace(",", "")) for each in re.findall(r"about ([\d,]+)", table.attrs["notes"][-1])]
    assert told[:2] == pytest.approx([passed, 2000 - passed], abs=30)
    assert sum(told[2:]) < 10


def test_the_edges_of_a_race(town):
    field = race(40, seed=5)
    assert gpusampler.arrivals(town, field, clock="9:00:00").empty
    unstarted = field.assign(**dict.fromkeys([*MATS, "finish_s"], np.nan))
    late_mats = field.drop(columns=MATS[:2])
    assert gpusampler.arrivals(town, late_mats, clock="1:30:00")["expected"].sum() == pytest.approx(
        40, abs=0.5
    )
    for rows, given in [(unstarted, {"clock": 0}), (field, {"clock": "0:45", "mat": "20mi", "every": 1})]:
        assert gpusampler.arrivals(town, rows, **given)["expected"].sum() == pytest.approx(40, abs=0.5)
    assert gpusampler.arrivals(town, field[:1], clock="2:00:00")["expected"].sum() == pytest.approx(
        1, abs=0.05
    )


def test_bunching_gives_a_smooth_field_the_fitted_dip_under_a_round_time():
    rng = np.random.default_rng(0)
    smooth = np.exp(rng.normal(np.log(14_400), 0.15, 100_000))
    chasing = smooth - 240 * ((smooth > 14_400) & (smooth < 14_640) & (rng.random(len(smooth)) < 0.3))
    moved = smooth * np.exp(Bunching.of(chasing).at(np.log(smooth)))
    before, after, truth = (
        np.histogram(each, [14_100, 14_400, 14_700])[0] for each in (smooth, moved, chasing)
    )
    assert (abs(after - truth) < 0.5 * abs(before - truth)).all()


@pytest.mark.parametrize(
    "given, message",
    [
        ({"every": 0}, "takes minutes"),
        ({"mat": "50k"}, "within the race"),
        ({"clock": None}, "since the gun"),
    ],
)
def test_bad_requests_are_named(town, given, message):
    with pytest.raises(InputError, match=message):
        gpusampler.arrivals(town, race(5, seed=0), **{"clock": "2:00:00"} | given)


@pytest.mark.parametrize("suffix", ["png", "svg"])
def test_the_command_gives_what_python_gives_and_redraws_its_figure(tmp_path, capfd, suffix):
    fit, file, picture = (
        FIXTURES / "format-1-pacing.h5",
        tmp_path / "live.csv",
        tmp_path / f"arrivals.{suffix}",
    )
    pd.read_csv(FIXTURES.parents[2] / "data/sample.csv")[:60].assign(wave=[1, 2] * 30).to_csv(
        file, index=False
    )
    command = ["arrivals", str(fit), str(file), "--clock", "2:30", "--wave", "1=0", "--wave", "2=0:20:00"]
    assert run([*command, "--figure", str(picture)]) == 0
    written = pd.read_csv(io.StringIO(capfd.readouterr().out))
    expected = gpusampler.arrivals(fit, file, clock=9000, waves={1: 0, 2: 1200})
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)
    assert run([*command, "--figure", str(picture)]) == 0
    picture.write_bytes(b"\x89PNG a photograph")
    assert run([*command, "--figure", str(picture)]) == 2
