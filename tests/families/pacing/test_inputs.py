"""Which splits a fit uses, and what it says of the others."""

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.core.settings import Settings
from gpusampler.data.checkpoints import HALF_KM, MARATHON_KM, MILE_KM
from gpusampler.data.output import format_times
from gpusampler.data.segments import NOT_INCREASING, TOO_FAST, read_finishers
from gpusampler.families.pacing.groups import groups_of
from gpusampler.families.pacing.inputs import prepare


def steady(mats, km, runners=40, **about):
    """Runners who slow a little, at mats given as {column: km}."""
    paces = np.linspace(270, 420, runners)
    times = {name: format_times(paces * at * (at / km) ** 0.04) for name, at in (mats | {"time": km}).items()}
    return pd.DataFrame({"sex": "F", "age": 35} | about | times)


def test_impossible_runners_are_left_out_counted_and_named(planted):
    field = planted.field(50, seed=0)
    field.loc[3, "30k"] = field.loc[3, "half"]
    field.loc[7, "10k"] = field.loc[7, "5k"] + 500
    field.loc[8, list(planted.mats)] = np.nan
    field.loc[9, ["5k", "40k"]] = np.nan
    read = read_finishers([planted.field(100, seed=1, race="sound"), field], None)
    assert list(np.flatnonzero(~read.usable)) == [103, 107, 108]
    assert read.results.account()["skipped"] == {NOT_INCREASING: 1, TOO_FAST: 1, "no splits": 1}
    assert any("row 4 of hilly-2020 (30k), row 8 of hilly-2020 (10k)" in note for note in read.results.notes)


def test_a_year_without_a_mat_joins_the_others(planted):
    later = planted.field(30, seed=1).assign(year=2021).drop(columns="15k")
    read = read_finishers([planted.field(30, seed=0), later], None)
    assert read.usable.all() and read.km[2] == 15
    np.testing.assert_array_equal(np.argwhere(np.isnan(read.times)), [(row, 2) for row in range(30, 60)])


@pytest.mark.parametrize(
    ("mats", "km"),
    [
        ({"Mile 10": 10 * MILE_KM, "half": HALF_KM, "20 mi": 20 * MILE_KM}, MARATHON_KM),
        ({"half": HALF_KM}, MARATHON_KM),
        ({"5k": 5, "10k": 10, "15k": 15}, HALF_KM),
        ({"5k": 5}, 10),
    ],
)
def test_mats_in_any_unit_and_the_distance_are_found(mats, km):
    np.testing.assert_allclose(read_finishers(steady(mats, km), None).km, [*mats.values(), km])


def test_the_distance_can_be_set_but_not_mixed():
    ten, marathon = steady({"5k": 5}, 10, race="park"), steady({"5k": 5}, MARATHON_KM, race="city")
    assert read_finishers(ten, None, distance_km=9.6).km[-1] == 9.6
    with pytest.raises(InputError, match="cannot have a split at 5k"):
        read_finishers(ten, None, distance_km=4)
    with pytest.raises(InputError, match="fit each distance alone"):
        read_finishers([ten, marathon], None)


def test_a_column_read_as_hours_is_named_and_can_be_left_out(planted):
    field = planted.field(40, seed=0)
    field["5k"] *= 60
    with pytest.raises(InputError, match=r"40 of 40 runners.*Column 5k is 60 times too large.*'5k': ''"):
        read_finishers([planted.field(200, seed=1, race="sound"), field], None)
    read = read_finishers(field, {"5k": ""})
    assert read.usable.all() and read.km[0] == 10


def test_a_file_without_splits_is_refused():
    with pytest.raises(InputError, match="no split times"):
        read_finishers(steady({}, MARATHON_KM), None)


def test_groups_respect_an_organisers_bands_and_need_no_age():
    mats = {"half": HALF_KM}
    banded = steady(mats, MARATHON_KM, race="a").assign(age=["18-39", "40-44", "45-49", "70+"] * 10)
    ageless = steady(mats, MARATHON_KM, race="b").drop(columns="age")
    groups = groups_of(prepare([banded, ageless], Settings(model="pacing"), None).inputs)
    assert groups[["course", "age_band", "runners"]].to_numpy().tolist() == [
        ["a", "under 40", 10],
        ["a", "40-49", 20],
        ["a", "70+", 10],
        ["b", "unknown", 40],
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"priors": {"sigma": 1.0}}, "no prior 'sigma'"),
        ({"priors": {"tau": 1e9}}, "tau must be from"),
        ({"priors": {"epsilon": 0.0}}, "above 0"),
        ({"options": {"patterns": 2.5}}, "whole number"),
        ({"holdout": 0.95}, "at least 5 runners"),
    ],
)
def test_bad_settings_are_named(planted, given, message):
    with pytest.raises(InputError, match=message):
        prepare(planted.field(20, seed=0), Settings(model="pacing", **given), None)
