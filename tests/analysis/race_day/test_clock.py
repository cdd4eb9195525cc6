"""The clock, the starts, and runners who are overdue."""

import numpy as np
import pandas as pd
import pytest
from town import MATS, coverage, error, race

import gpusampler
from gpusampler import InputError
from gpusampler.analysis.race_day.starts import read_clock

FORECASTS = ["low_s", "predicted_s", "high_s"]


def clock_of(clock="2:30:00", waves=None, chosen=None, **columns):
    return read_clock(clock, pd.DataFrame(columns), chosen or {}, waves or {}, 14_000)


@pytest.mark.parametrize(
    "given",
    [
        {"start_s": [0, 1500]},
        {"Start": ["0:00:00", "0:25:00"]},
        {"start": ["0:00", "25:00"]},
        {"start": ["0:00", "0:25"]},
        {"start": pd.to_timedelta([0, 25], "min")},
        {"Start Time": ["10:00:00", "10:25:00"]},
        {"start": ["10:00", "10:25"], "clock": "12:30"},
        {"start": ["12:50 PM", "1:15 pm"], "clock": "3:20 pm"},
        {"start": ["12:50", "13:15"], "clock": "15:20"},
        {"start": pd.to_datetime(["2024-04-15 10:00", "2024-04-15 10:25"]), "clock": "2:30"},
        {"start": ["2024-04-15T10:00:00-04:00", "2024-04-15T10:25:00-04:00"], "clock": 9000},
        {"wave": [1.0, 2.0], "waves": {1: 0, "2": "0:25:00"}},
        {"Wave": ["Red", "blue"], "waves": {"red": "9:00", "Blue": "9:25"}},
        {"wave": ["a", "b"], "start": [0, None], "waves": {"b": 1500}},
        {"off": [0, 1500], "start": ["x", "y"], "chosen": {"start": "off"}},
    ],
    ids=str,
)
def test_starts_are_read_as_people_write_them(given):
    clock = clock_of(**given)
    assert list(clock.now_s - clock.starts_s) == [9000, 7500]


@pytest.mark.parametrize(
    "given, message",
    [
        ({"wave": [1, 2]}, r"waves with no start time \(1, 2\)"),
        ({"age": [40], "waves": {1: 0}}, "no column gives the runners' waves"),
        ({"start": ["0:00:00", "10:25:00"]}, "mix times of day"),
        ({"start": ["0:00:00", "soon"]}, "'soon', which is not a time"),
        ({"age": [40], "clock": "noon"}, "not a time"),
        ({"age": [40], "chosen": {"start": "gun"}}, "no column 'gun'"),
    ],
)
def test_unclear_starts_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        clock_of(**given)


def test_an_overdue_runner_is_slower_the_later_it_gets(town):
    runner = {"splits": {"10k": "0:52:00", "20k": "1:45:00"}, "target": "4:00:00"}
    clocks = 60 * np.array([110, 158, 161, 165, 175, 200, 300])
    table = pd.concat([gpusampler.predict(town, **runner, clock=clock) for clock in clocks])
    np.testing.assert_allclose(
        table[FORECASTS].iloc[0], gpusampler.predict(town, **runner)[FORECASTS].iloc[0]
    )
    assert (table["predicted_s"].diff()[1:] > 0).all() and table["target_chance"].is_monotonic_decreasing
    assert (table["low_30k_s"] > clocks).all() and (table["low_s"] > table["low_35k_s"]).all()
    assert table["predicted_s"].iloc[-1] < clocks[-1] + 2 * 3600
    assert (table["high_30k_s"] - table["low_30k_s"]).iloc[-1] > 1800  # nobody knows when a long stop ends
    assert table["forecast_note"].iloc[-1] == "if they finish; overdue at 30k"


def test_forecasts_of_the_overdue_are_calibrated(town):
    """Each runner's start puts the clock where an even pace would just have reached 30k."""
    field = race(3000, seed=2)
    field["start_s"] = 12_000 - (1.51 * field["20k"]).round()
    field = field[(field["start_s"] >= 0) & (field["30k"] + field["start_s"] > 12_000)]
    timed, untimed = gpusampler.predict(town, field, clock=12_000), gpusampler.predict(town, field, at="20k")
    below = timed[FORECASTS].gt(field["finish_s"].to_numpy(), axis=0).mean()
    np.testing.assert_allclose(below, [0.05, 0.5, 0.95], atol=0.045)
    assert error(timed) < 0.85 * error(untimed)


@pytest.mark.parametrize("missing", [0.3, 1])
def test_a_failing_mat_does_not_make_runners_overdue(town, missing):
    field = race(2000, seed=3)
    field["30k"] = field["30k"].mask(np.random.default_rng(0).random(2000) < missing)
    table = gpusampler.predict(town, field, clock="3:00:00")
    missed = table[(table["forecast_from"] == "20k") & (race(2000, seed=3)["30k"] < 10_500)]
    assert len(missed) > 50 and coverage(missed) > 0.8


def test_no_time_after_the_clock_is_read(town):
    field = race(300, seed=1, year=2021)
    times = field[[*MATS, "finish_s"]]
    live = field.assign(**times.where(times <= 11_000))
    first, second = (gpusampler.predict(town, each, clock=11_000)[FORECASTS] for each in (field, live))
    pd.testing.assert_frame_equal(first, second)
