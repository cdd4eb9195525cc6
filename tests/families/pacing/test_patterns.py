"""Planted patterns come back, in every view."""

import io

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler import InputError
from gpusampler.cli.app import run
from gpusampler.data.times import parse_time

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")


def fractions(table):
    elapsed = table.pivot(index="pattern", columns="to_km", values="elapsed_s").to_numpy()
    return np.diff(elapsed, prepend=0) / elapsed[:, -1:]


def test_patterns_are_recovered_as_speeds_for_a_chosen_finish(fit, planted):
    table = gpusampler.patterns(fit, finish="4:00")
    assert table.attrs["notes"][0] == "for a finish in 4:00:00"
    assert fit.attrs["converged"] and fit["posterior"]["clusters"].median() == 3
    np.testing.assert_allclose(fractions(table), planted.patterns, rtol=0.01)
    table = table.sort_values("pattern", kind="stable")
    hours = (table["to_km"] - table["from_km"]) / table["speed_kmh"]
    np.testing.assert_allclose(hours.groupby(table["pattern"]).sum(), 4, rtol=1e-3)
    assert [name.split(" (")[0] for name in table["name"].unique()] == [
        "negative split",
        "fade",
        "heavy fade",
    ]


def test_a_plan_leads_with_the_pattern_of_those_who_reach_the_time(planted, short_fit):
    field = planted.field(900, seed=7)
    field[[*planted.mats, "finish_s"]] *= 1.15 ** (field[["truth"]].to_numpy() - 1)
    fit = short_fit(field, warmup=60)
    for finish, pattern in (("3:20:00", 1), ("6:35:00", 3)):
        plan = gpusampler.patterns(fit, finish=finish)
        assert plan["pattern"][0] == pattern and plan["share_at_finish"][0] > 0.6
        assert plan["share_at_finish"].is_monotonic_decreasing
        assert f"pattern {pattern}," in plan.attrs["notes"][1]
    assert "fastest runners, as none" in gpusampler.patterns(fit, finish="2:10:00").attrs["notes"][1]


def test_a_plan_by_km_or_mile_passes_the_mats_on_time(fit, trace, tmp_path):
    mats, kms, miles = (gpusampler.patterns(fit, finish="4:00:00", by=by) for by in ("segment", "km", "mile"))
    assert (len(kms), len(miles)) == (43, 27) and miles["elapsed_time"].iloc[-1] == "4:00:00"
    at_30k = mats.query("to_km == 30")["elapsed_s"].iloc[0]
    assert kms.set_index("segment")["elapsed_s"]["km 30"] == at_30k
    np.testing.assert_allclose(miles["pace_s_per_mi"][:26].cumsum(), miles["elapsed_s"][:26], atol=2)
    assert parse_time(miles["pace_per_mi"][0]) == pytest.approx(miles["elapsed_s"][0], abs=0.6)
    for unit in ("mi", "km"):
        assert (
            run(["patterns", str(trace), "--finish", "4:00", "--unit", unit, "-o", str(tmp_path / "a.csv")])
            == 0
        )
        assert f"pace_per_{unit}" in pd.read_csv(tmp_path / "a.csv")


def test_group_shares_are_recovered_with_honest_intervals(fit, training):
    table = gpusampler.patterns(fit, by="group")
    band = np.where(training["age"] < 40, "30-39", "40-49")
    drawn = training.groupby(["sex", band])["truth"].value_counts(normalize=True).sort_index().to_numpy()
    np.testing.assert_allclose(table["share"], drawn, atol=0.02)
    binomial = 2 * 1.645 * np.sqrt(drawn * (1 - drawn) / table["runners"])
    np.testing.assert_allclose(table["high"] - table["low"], binomial, rtol=0.25)


def test_the_hill_is_hard_and_neither_the_start_nor_the_fade_is(fit):
    table = gpusampler.patterns(fit, by="course").set_index("segment")
    assert list(table.index[table["hard"]]) == ["15k to half"]
    assert table["extra_s"].idxmax() == "15k to half"


def test_runners_get_their_own_pattern_and_odd_rows_get_none(fit, planted, training):
    field = planted.field(400, seed=2)
    field.loc[0, "30k"], field.loc[1, "finish_s"], field.loc[2:99, "10k"] = 100, np.nan, np.nan
    table = gpusampler.patterns(fit, field)
    assert list(np.flatnonzero(table["pattern"].isna())) == [0, 1]
    assert (table["pattern"] == field["truth"])[2:].mean() > 0.98
    assert (gpusampler.patterns(fit, by="runner")["pattern"] == training["truth"]).mean() > 0.98


@pytest.mark.parametrize("start", [1, 200])
def test_neither_start_nor_seed_decides_the_patterns(fit, training, short_fit, start):
    other = short_fit(training, seed=start, warmup=100, options={"start_clusters": start})
    ours, theirs = gpusampler.patterns(fit), gpusampler.patterns(other)
    assert other["posterior"]["clusters"].median() <= 4
    assert list(ours["name"]) == list(theirs["name"])
    np.testing.assert_allclose(fractions(theirs), fractions(ours), rtol=0.005)
    np.testing.assert_allclose(theirs["share"], ours["share"], atol=0.02)


def test_courses_keep_their_own_patterns_and_mats(planted, short_fit):
    hilly, flat = planted.field(600, seed=3), planted.field(600, seed=4, race="flat")
    flat = flat[flat["truth"] == 1].drop(columns=["5k", "35k"])
    fit = short_fit([hilly, flat], warmup=60)
    table = gpusampler.patterns(fit).groupby("course")
    assert table["pattern"].nunique().to_dict() == {"flat": 1, "hilly": 3}
    assert table["segment"].nunique().to_dict() == {"flat": 6, "hilly": 8}
    flat_s, hilly_s = (
        gpusampler.predict(fit, splits={"10k": "0:50:00"}, course=name)["high_s"][0]
        for name in ("flat", "hilly")
    )
    assert flat_s + 600 < hilly_s


def test_every_back_end_recovers_the_patterns(backend, planted, short_fit, monkeypatch):
    monkeypatch.setattr("gpusampler.run.fitting.select_backend", lambda device: (backend, "under test"))
    fit = short_fit(planted.field(300, seed=5), chains=2, chains_per_launch=2)
    assert fit.attrs["device"] == backend.name
    np.testing.assert_allclose(fractions(gpusampler.patterns(fit)), planted.patterns, rtol=0.025)


def test_the_command_gives_what_python_gives(fit, trace, capfd):
    assert run(["patterns", str(trace), "--by", "group"]) == 0
    written = pd.read_csv(io.StringIO(capfd.readouterr().out))
    pd.testing.assert_frame_equal(written, gpusampler.patterns(fit, by="group"), check_dtype=False)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"by": "course", "unit": "mi"}, "takes km or mi"),
        ({"by": "age"}, "`by` takes"),
        ({"by": "group", "finish": "4:00:00"}, "no effect"),
        ({"finish": "1:10:00"}, "faster than any human"),
        ({"finish": "240"}, "240 is read as 0:04:00"),
        ({"by": "course", "sources": "results.csv"}, "takes no file"),
    ],
)
def test_bad_requests_are_named(fit, given, message):
    with pytest.raises(InputError, match=message):
        gpusampler.patterns(fit, **given)
