import gzip

import numpy as np
import pandas as pd
import pytest

from gpusampler import InputError
from gpusampler.data.gps import read_fixes

TIMES = pd.to_datetime(["2024-05-13 23:59:30", "2024-05-14 00:00:30", "2024-05-14 13:05:00"], utc=True)
SECONDS = np.array([1715644770, 1715644830, 1715691900])
LAT, LON = [-33.86785, -33.86791, -33.8712], [151.20732, 151.20741, 151.2101]


def written(tmp_path, name="trace.csv", sep=",", decimal=".", **columns):
    path = tmp_path / name
    pd.DataFrame(columns).to_csv(path, index=False, sep=sep, decimal=decimal)
    return path


def assert_right(fixes):
    assert fixes.time_s == pytest.approx(SECONDS, abs=0.01)
    assert fixes.positions == pytest.approx(np.column_stack([LAT, LON]), abs=1e-9)


@pytest.mark.parametrize(
    "times",
    [
        TIMES.strftime("%Y-%m-%dT%H:%M:%SZ"),
        TIMES.strftime("%Y-%m-%d %H:%M:%S.000 UTC"),
        TIMES.strftime("%Y/%m/%d %H:%M:%S"),
        ["2024-05-14T09:59:30+10:00", "2024-05-13T21:00:30-03:00", "2024-05-14T13:05:00Z"],
        TIMES.strftime("%d/%m/%Y %H:%M:%S"),
        TIMES.strftime("%d.%m.%y, %H:%M:%S"),
        ["5/13/2024 11:59:30 PM", "5/14/2024 12:00:30 AM", "5/14/2024 1:05:00 PM"],
        TIMES.strftime("%d %b %Y %H:%M:%S"),
        TIMES.strftime("%Y%m%d%H%M%S"),
        SECONDS,
        SECONDS * 1000,
        SECONDS * 10**9,
        SECONDS / 86400 + 25569,
    ],
    ids=lambda times: str(times[0]),
)
def test_spellings_of_time(tmp_path, times):
    assert_right(read_fixes(written(tmp_path, time=times, lat=LAT, lon=LON)))


def test_layouts(tmp_path):
    apart = {"Date": TIMES.strftime("%d.%m.%Y"), "Time": TIMES.strftime("%H:%M:%S")}
    assert_right(read_fixes(written(tmp_path, sep=";", decimal=",", **apart, Longitude=LON, Latitude=LAT)))
    e7 = {"latitudeE7": np.rint(np.array(LAT) * 1e7), "longitudeE7": np.rint(np.array(LON) * 1e7)}
    assert_right(read_fixes(written(tmp_path, timestampMs=SECONDS * 1000, **e7)))
    compass = {"lat": [f"{-each}° S" for each in LAT], "lon": [f"{each}E" for each in LON]}
    assert_right(read_fixes(written(tmp_path, time=TIMES, **compass)))
    assert_right(read_fixes(written(tmp_path, t=TIMES, y=LAT, x=LON), {"time": "t", "lat": "y", "lon": "3"}))
    assert_right(read_fixes(pd.DataFrame({"lat": LAT, "lng": LON}, TIMES.rename("time"))[::-1]))
    pd.DataFrame({"time": TIMES.tz_localize(None), "lat": LAT, "lon": LON}).to_excel(tmp_path / "a.xlsx")
    assert_right(read_fixes(tmp_path / "a.xlsx"))


@pytest.mark.parametrize("name", ["walk.GPX", "walk.gpx.gz"])
def test_gpx_takes_the_track_and_not_the_waypoints(tmp_path, name):
    points = (
        f'<trkpt lon="{lon}" lat="{lat}"><ele>3</ele><time>{time:%Y-%m-%dT%H:%M:%SZ}</time></trkpt>'
        for time, lat, lon in zip(TIMES, LAT, LON, strict=True)
    )
    text = (
        '<gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="1" lon="1">'
        f"<time>2020-01-01T00:00:00Z</time></wpt>"
        f"<trk><trkseg>{'</trkseg><trkseg>'.join(points)}</trkseg></trk></gpx>"
    ).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    assert_right(read_fixes(tmp_path / name))


def test_bad_rows_are_counted(tmp_path):
    times = [*TIMES.astype(str), *TIMES.astype(str), "soon"]
    fixes = read_fixes(written(tmp_path, time=times, lat=[*LAT, None, 0, 95, 1], lon=[*LON, 1, 0, 1, 1]))
    assert_right(fixes)
    assert fixes.account["skipped"] == {"no position": 2, "position out of range": 1, "no time": 1}


def test_one_person_at_a_time(tmp_path):
    users = ["Zoé", "Zoe\u0301", "Zoé", "Bo"]
    path = written(tmp_path, user=users, time=[*TIMES, TIMES[0]], lat=[*LAT, 1], lon=[*LON, 1])
    with pytest.raises(InputError, match=r"2 users \(Zoé, Bo\).*'user': 'NAME'"):
        read_fixes(path)
    with pytest.raises(InputError, match="no user 'Al': there are Zoé, Bo"):
        read_fixes(path, user="Al")
    assert_right(read_fixes(path, user="zoé"))
    assert len(read_fixes(path, {"user": ""}).time_s) == 4


def test_an_ambiguous_date_is_settled_by_an_option(tmp_path):
    path = written(tmp_path, time=["01/02/2024 10:00", "02/02/2024 10:00"], lat=1.5, lon=1.5)
    with pytest.raises(InputError, match="'dates': 'day-first'"):
        read_fixes(path)
    assert np.diff(read_fixes(path, {"dates": "day-first"}).time_s) == 86400
    assert np.diff(read_fixes(path, {"dates": "month-first"}).time_s) == 31 * 86400


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time": TIMES.strftime("%H:%M:%S")}, "times without dates"),
        ({"time": TIMES.strftime("%Y-%m-%d")}, "no times of day"),
        ({"time": TIMES.strftime("%H%M%S"), "date": TIMES.strftime("%Y-%m-%d")}, "bare numbers"),
        ({"time": None}, "'time': 'COLUMN'"),
        ({"lat": LON, "lon": LAT}, "not degrees"),
        ({"latitude": [1, 2, 3]}, "may each hold lat"),
    ],
)
def test_refusals_name_the_cause(tmp_path, changes, message):
    columns = {"time": TIMES, "lat": LAT, "lon": LON} | changes
    with pytest.raises(InputError, match=message):
        read_fixes(written(tmp_path, **{name: cells for name, cells in columns.items() if cells is not None}))
