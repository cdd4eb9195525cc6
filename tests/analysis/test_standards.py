import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler import InputError
from gpusampler.analysis.published import published_names, read_standard


def admitted(rows, standard):
    """Each band's count of runners, and of those within its time."""
    counts = []
    for band in standard.fillna({"age_high": np.inf}).itertuples():
        own = rows[(rows["sex"] == band.sex) & rows["age"].between(band.age_low, band.age_high)]
        counts.append((len(own), (own["finish_s"] <= band.time_s).sum()))
    return np.array(counts).T


@pytest.mark.parametrize("options", [{"top": "20%"}, {"standard": "boston-2026"}])
def test_shares_are_those_of_the_runners(fitted, field, options):
    got = gpusampler.standards(fitted("fair"), **options)
    runners, within = admitted(field, got)
    assert (abs(within - runners * got["share"]) <= 1 + 3 * np.sqrt(runners * got["share"])).all()
    assert got["admitted"].sum() == pytest.approx(within.sum() / 2, rel=0.06)


def test_equal_times_match_scipy(fitted, field, plain):
    fit = fitted("fair")
    got = gpusampler.standards(fit, top=0.1, bands="40-42,60-60", race="2020", round_to=1).set_index(
        ["sex", "band"]
    )
    counts = field.query("year == 2020 and sex == 'F'")["age"].value_counts()[[40, 41, 42]]
    time = got["exact_s"]["F", "40-42"]
    shares = sum(n * plain(fit, 0, "F", age).cdf(time) for age, n in counts.items()) / counts.sum()
    assert shares.mean() == pytest.approx(0.1, abs=3e-4)
    ends = np.quantile(plain(fit, 0, "M", 60).quantile(np.full(100, 0.1)), [0.05, 0.95])
    np.testing.assert_allclose(got.loc[("M", "60"), ["low_s", "high_s"]].to_numpy(float), ends, atol=3)
    runner = gpusampler.grade(fit, time=got["time"]["M", "60"], sex="M", age=60, race="2020")
    assert runner["percentile"].item() == pytest.approx(10, abs=0.03)


def test_times_are_rounded_and_the_share_is_of_the_rounded_time(fitted):
    got = gpusampler.standards(fitted("fair"), top=0.1, bands=[18, 40, 60], round_to=300)
    assert list(got["band"]) == ["18-39", "40-59", "60+"] * 2
    assert list(got["time_s"]) == list((got["exact_s"] / 300).round() * 300)
    assert list(got["share"] > 0.1) == list(got["time_s"] > got["exact_s"])


def test_a_field_size_is_a_share_of_the_applicants(fitted):
    got = gpusampler.standards(fitted("fair"), field_size=5000, applicants=20_000, round_to=1)
    np.testing.assert_allclose(got["share"], 0.25, atol=1e-3)
    assert got["admitted"].sum() == pytest.approx(5000, rel=2e-3)
    assert gpusampler.standards(fitted("fair"), field_size=600)["admitted"].sum() == pytest.approx(
        600, rel=0.03
    )


def test_a_standard_can_be_scaled_to_a_share(fitted):
    given, scaled = (gpusampler.standards(fitted("fair"), standard="boston", top=top) for top in (None, 0.3))
    assert np.ptp(scaled["time_s"] / given["time_s"]) < 1e-3
    assert scaled["admitted"].sum() == pytest.approx(1800, rel=2e-3)


def test_bostons_standards():
    def minutes(name, sex):
        table = read_standard(name)
        return table["time_s"][table["sex"] == sex].to_numpy() / 60

    early = np.array([190, 195, 200, 210, 215, 225, 240, 255, 270, 285, 300])
    latest = np.array([175, 180, 185, 195, 200, 210, 230, 245, 260, 275, 290])
    for year, men in {2003: early, 2012: early, 2013: early - 5, 2025: early - 10, 2026: latest}.items():
        np.testing.assert_array_equal(minutes(f"boston-{year}", "men"), men)
        np.testing.assert_array_equal(minutes(f"Boston {year}", "women"), men + 30)
    for name in published_names():
        table = read_standard(name).query("sex == 'men'")
        assert list(table["age_low"][1:] - 1) == list(table["age_high"][:-1])
        assert (table["age_low"].iloc[0], table["age_high"].iloc[-1]) == (18, np.inf)


@pytest.mark.parametrize(
    "text",
    [
        "band,men,women\n18-39,3:10,3:40\n40+,3:30,4:00\n",
        "Our standards\n\nAge Group;Men;Women\n18 – 39;3hrs 10min;3h40\n40 and over;3:30:00;4:00:00\n",
        "Gender,Age,Time\nMale,18-39,190\nMale,40+,210\nW,18-39,220\nW,40+,240\n",
        "sex,age_low,time_s\nM,18,11400\nM,40,12600\nF,18,13200\nF,40,14400\n",
    ],
)
def test_users_tables(fitted, tmp_path, text):
    (path := tmp_path / "ours.csv").write_text(text, encoding="utf-8")
    got = gpusampler.standards(fitted("fair"), standard=path)
    assert list(got["sex"] + got["band"]) == ["M18-39", "M40+", "F18-39", "F40+"]
    assert list(got["time"]) == ["3:10:00", "3:30:00", "3:40:00", "4:00:00"]


def test_age_factors(fitted):
    fit, ages = fitted("fair"), np.arange(5, 101)
    factors = pd.concat(
        pd.DataFrame(
            {"edition": edition, "sex": sex, "age": ages, "factor": np.minimum(1, 1.3 - ages / 100)}
        ).assign(open_standard_s=best + (2020 - edition) * 10)
        for edition in (2010, 2020)
        for sex, best in (("M", 7200), ("F", 8100))
    )

    def times(table, **options):
        return gpusampler.standards(fit, standard=table, **options).set_index(["sex", "band"])

    assert times(factors, age_grade=60)["time_s"]["F", "50"] == 8100 / 0.8 / 0.6
    assert times(factors, age_grade=50, edition=2010)["time_s"]["M", "25"] == 7300 / 0.5
    scaled = times(factors, top=0.2)
    assert scaled["admitted"].sum() == pytest.approx(1200, rel=5e-3)
    assert scaled["time_s"]["F", "50"] / scaled["time_s"]["M", "25"] == pytest.approx(
        8100 / 0.8 / 7200, abs=1e-3
    )
    bare = times(factors.drop(columns="open_standard_s"), top=0.2)
    by_sex = bare["admitted"].groupby("sex").sum() / (bare["admitted"] / bare["share"]).groupby("sex").sum()
    np.testing.assert_allclose(by_sex, 0.2, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 10}, "such as 0.1 or 10%"),
        ({"top": "most"}, "such as 0.1 or 10%"),
        ({"top": 0.1, "field_size": 5}, "not both"),
        ({"field_size": 7000}, "below the 6,000 applicants"),
        ({"bands": "18-40,40-50"}, "overlap"),
        ({"bands": "young"}, "not a number or a band"),
        ({"bands": "90+"}, "it covers 18-84"),
        ({"round_to": 0}, "whole seconds"),
        ({"standard": "boston-1990"}, "neither a file nor a published standard"),
        ({"standard": "boston", "age_grade": 70}, "needs a table with factor"),
        ({"standard": pd.DataFrame({"a": [1]})}, "needs rows under the columns"),
        ({"standard": pd.DataFrame({"band": ["18-39"], "men": ["soon"]})}, "cannot read"),
        ({"standard": pd.DataFrame({"band": ["18-39", "35-44"], "men": "3:00:00"})}, "more than one time"),
    ],
)
def test_bad_options_name_their_cause(fitted, options, message):
    with pytest.raises(InputError, match=message):
        gpusampler.standards(fitted("fair"), **options)
