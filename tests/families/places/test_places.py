import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gpusampler
from gpusampler.analysis.places import place_map
from gpusampler.cli.app import run
from gpusampler.data.geodesy import from_plane, to_space
from gpusampler.data.simulate_gps import simulate_commutes
from gpusampler.families.places.answers import farthest_match

pytestmark = pytest.mark.filterwarnings("ignore::gpusampler.trace.reading.UnconvergedWarning")


def fitted(fixes, **options):
    return gpusampler.fit(fixes, model="places", device="cpu", chains=1, warmup=60, draws=30, options=options)


def metres(first, second):
    return cdist(*(to_space(frame[["lat", "lon"]].to_numpy()) for frame in (first, second)))


def trace(offsets, every_s=30, origin=(10.0, 20.0)):
    fixes = pd.DataFrame(from_plane(np.array(offsets, float), np.array(origin)), columns=["lat", "lon"])
    return fixes.assign(time=1.7e9 + every_s * np.arange(len(fixes)))


def assert_commute_is_recovered(table, visits, every_s):
    truth = visits.groupby("name").agg(
        lat=("lat", "first"), lon=("lon", "first"), minutes=("minutes", "sum"), visits=("minutes", "size")
    )
    distances = metres(table, truth)
    assert distances.min(axis=1).max() < 20
    sure = (truth["minutes"] >= 2 * every_s / 60).to_numpy()  # a stay needs two fixes
    assert distances.min(axis=0)[sure].max() < 20
    assert len(set(distances.argmin(axis=1))) == len(table)
    truth = truth.iloc[distances.argmin(axis=1)]
    assert table["visits"].tolist() == truth["visits"].tolist()
    # A visit's fixes miss up to one interval at each end. A slow approach adds a minute or two within reach.
    excess = (table["minutes"].to_numpy() - truth["minutes"]) / truth["visits"]
    assert excess.between(-max(3, 2 * every_s / 60), 3).all()


@pytest.mark.parametrize("every_s", [1, 60, 600])
def test_the_logging_rate_does_not_matter(every_s):
    fixes, visits = simulate_commutes(3, every_s=every_s)
    assert_commute_is_recovered(gpusampler.places(fitted(fixes)), visits, every_s)


@pytest.mark.parametrize("home", [(-16.8, 179.99999), (89.99, -40.0)], ids=["date line", "pole"])
def test_any_part_of_the_earth(home):
    fixes, visits = simulate_commutes(3, home=home)
    assert_commute_is_recovered(gpusampler.places(fitted(fixes)), visits, 60)


def test_one_trace_on_both_sides_of_the_earth():
    here, there = (simulate_commutes(1, home=home) for home in [(52.0, 5.0), (-43.5, 172.6)])
    there[0]["time"] += pd.Timedelta(days=3)
    distances = metres(gpusampler.places(fitted([here[0], there[0]])), pd.concat([here[1], there[1]]))
    assert len(distances) == 8
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 20


@pytest.mark.parametrize("options", [{"cluster_size_m": 15}, {"centre": "points"}])
def test_the_two_variants(options):
    fixes, visits = simulate_commutes(3)
    fit = fitted(fixes, **options)
    assert_commute_is_recovered(gpusampler.places(fit), visits, 60)
    assert np.allclose(fit["posterior"]["typical_sd"], 15) == ("cluster_size_m" in options)


def test_a_phone_that_repeats_one_position():
    fit = gpusampler.fit(trace(np.zeros((40, 2))), model="places", device="cpu", chains=1, draws=300)
    (place,) = gpusampler.places(fit).itertuples()
    assert (place.lat, place.lon, place.visits) == (10, 20, 1)
    assert place.minutes == pytest.approx(20, abs=1)
    assert place.major_m == place.minor_m == 24.5


def test_the_ellipse_follows_the_stay():
    along = np.random.default_rng(0).uniform(-30, 30, (60, 1)).repeat(10, axis=0)
    (place,) = gpusampler.places(fitted(trace(along * [0.5, -(3**0.5) / 2]))).itertuples()
    assert place.bearing_deg == 150
    assert place.major_m > 40 > 25 > place.minor_m


def test_a_traffic_jam_and_a_short_stop_are_no_places():
    jam = [(1000 + 7 * step, 0) for step in range(160)]
    fit = fitted(trace([(0, 0)] * 60 + jam + [(5000, 0)] * 14 + [(9000, 0)]), cluster_size_m=200)
    points, table = place_map(fit)
    assert len(table) == 1
    assert (points["place"] == (np.abs(points["east_m"] - table["east_m"][0]) < 100)).all()
    assert (points["place"] == 0).sum() > 10


def test_a_journey_has_no_places():
    with pytest.raises(gpusampler.InputError, match="there are no places"):
        fitted(trace([(100 * step, 0) for step in range(100)]))


def test_command_line(tmp_path, capsys):
    source, fit = str(tmp_path / "gps.csv"), str(tmp_path / "fit.h5")
    simulate_commutes(2)[0].to_csv(source, index=False)
    options = ["--model", "places", "--device", "cpu", "--holdout", "0.2", "--chains", "1", "--draws", "20"]
    assert run(["fit", source, "-o", fit, *options, "--option", "radius_m=-1"]) == 2
    assert run(["fit", source, "-o", fit, *options]) == 3
    for name in ("places.csv", "places.geojson"):
        assert run(["places", fit, "-o", str(tmp_path / name)]) == 0
    table, shapes = (
        pd.read_csv(tmp_path / "places.csv"),
        json.loads((tmp_path / "places.geojson").read_text()),
    )
    assert [each["geometry"]["coordinates"] for each in shapes["features"]] == table[
        ["lon", "lat"]
    ].values.tolist()
    assert len(table) >= 3
    assert not table["fit_converged"].any()
    assert shapes["converged"] is False
    capsys.readouterr()
    assert run(["score", fit, source, "--json"]) == 0
    assert -25 < json.loads(capsys.readouterr().out)["mean_log_density"] < -np.log(2 * np.pi * 10**2)


def test_one_short_stay_ends_soon_although_a_draws_density_swings():
    """On a few points its sd is about 1, so chains would take 10,000 draws to agree within 0.02."""
    fit = gpusampler.fit(trace(np.zeros((24, 2))), model="places", device="cpu")
    assert fit.attrs["status"] in ("stable", "converged")
    assert fit.attrs["draws"] < 200
    assert "fit_converged" not in gpusampler.places(fit)


def test_places_are_the_same_only_if_each_has_a_near_match():
    here = np.array([[0.0, 0, 0], [500, 0, 0]])
    assert farthest_match(here, here[::-1] + np.array([0, 3, 4])) == 5
    assert farthest_match(here, here[:1]) == np.inf
    assert farthest_match(here[:0], here[:0]) == 0
