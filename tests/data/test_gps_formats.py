import gzip
import json
import struct

import numpy as np
import pandas as pd
import pytest

import gpusampler
from gpusampler import InputError
from gpusampler.cli.app import run
from gpusampler.data.gps import read_fixes
from gpusampler.data.results import read_results
from gpusampler.data.stays import stay_points

TIMES = pd.to_datetime(["2024-05-09 23:58:00", "2024-05-10 00:04:00", "2024-05-10 13:05:00"], utc=True)
SECONDS = np.array([1715299080, 1715299440, 1715346300])
FIXES = list(zip(TIMES, [-33.44891, -33.44896, -33.4512], [-70.66931, -70.66942, -70.6701], strict=True))


def lines(header, row):
    return header + "".join(f"{row(*fix)}\n" for fix in FIXES)


def local(time):
    return time.tz_convert("-04:00").isoformat(timespec="milliseconds")


def e7(lat, lon, wrap=0):
    return {"latitudeE7": round(lat * 1e7) + wrap, "longitudeE7": round(lon * 1e7) + wrap}


GPX = lines(
    "<gpx><trk><trkseg>", lambda t, y, x: f'<trkpt lat="{y}" lon="{x}"><time>{local(t)}</time></trkpt>'
)
GPX += "</trkseg></trk></gpx>"
PLT = lines(
    "Geolife trajectory\r\nWGS 84\r\nAltitude is in Feet\r\nReserved 3\r\n0,2,255,My Track,0,0,2,8\r\n0\r\n",
    lambda t, y, x: f"{y},{x},0,-777,45421.5,{t:%Y-%m-%d,%H:%M:%S}\r",
)
ACTIVITY = {"activity": [{"timestamp": "2020-01-01T00:00:00Z", "activity": [{"type": "STILL"}]}]}
RECORDS = json.dumps(
    {"locations": [e7(y, x) | ACTIVITY | {"timestamp": local(t)} for t, y, x in FIXES]}, indent=2
)
PATH = [{"point": f"{y}°, {x}°", "time": local(t)} for t, y, x in FIXES]
READ = {
    "gpx after a blank line": f'\ufeff\r\n<?xml version="1.0"?>\n<!-- a <kml> it is not -->\n{GPX}',
    "gpx in utf-16": f'<?xml version="1.0" encoding="UTF-16"?>{GPX}'.encode("utf-16"),
    "geolife": PLT,
    "records": RECORDS,
    "gzipped records": gzip.compress(RECORDS.encode()),
    "old records": json.dumps(
        {
            "locations": [
                e7(y, x, 2**32) | {"timestampMs": f"{t.timestamp():.0f}000"} for t, y, x in FIXES[::-1]
            ]
        }
    ),
    "android timeline": json.dumps(
        {
            "semanticSegments": [{"timelinePath": PATH[:2]}, {"activity": {}}],
            "rawSignals": [
                {"wifiScan": {}},
                {"position": {"LatLng": PATH[2]["point"], "timestamp": PATH[2]["time"]}},
            ],
        }
    ),
    "iphone timeline": json.dumps(
        [
            {
                "startTime": "2024-05-09T22:00:00.000Z",
                "timelinePath": [
                    {"point": f"geo:{y},{x}", "durationMinutesOffsetFromStartTime": minutes}
                    for minutes, (_, y, x) in zip(["118", "124", "905"], FIXES, strict=True)
                ],
            }
        ]
    ),
    "owntracks": lines(
        '2024-05-09T20:00:00Z\tlwt\t{"_type":"lwt","tst":1715280000}\n',
        lambda t, y, x: (
            f'2024-05-11T00:00:00Z\t*   \t{{"_type":"location","lat":{y},"lon":{x},"tst":{t.timestamp()}}}'
        ),
    ),
    "columbus logger": lines(
        "INDEX,TAG,DATE,TIME,LATITUDE N/S,LONGITUDE E/W,HEIGHT\n",
        lambda t, y, x: f"1\0\0,T,{t:%y%m%d,%H%M%S},{-y}S,0{-x}W,570\0",
    ),
    "hemispheres apart": lines(
        "INDEX,UTC DATE,UTC TIME,LATITUDE,N/S,LONGITUDE,E/W\n",
        lambda t, y, x: f"1,{t:%Y/%m/%d,%H:%M:%S},{-y},S,{-x},W",
    ),
    "signs and hemispheres": lines("time,lat,NS,lon,EW\n", lambda t, y, x: f"{t},{y},S,{x},W"),
    "zone by name": lines(
        "time,lat,lon\n", lambda t, y, x: f"{t.tz_convert('-04:00'):%d %b %Y %H:%M} GMT-04:00,{y},{x}"
    ),
}
REFUSED = {
    "KML": '<?xml version="1.0"?>\n<kml xmlns="http://www.opengis.net/kml/2.2">\n1,2,3\n4,5,6</kml>',
    "TCX": '<?xml version="1.0"?><TrainingCenterDatabase></TrainingCenterDatabase>',
    "FIT": struct.pack("<BBHI4sH", 14, 32, 2100, 0, b".FIT", 0),
    "NMEA": "$GPGGA,120000,3326.93,S,07040.15,W,1,08,0.9,570,M,32,M,,*4F\r\n" * 3,
    "GeoJSON": '{"type": "FeatureCollection", "features": []}',
}


@pytest.mark.parametrize("name", READ)
def test_each_format_gives_the_same_fixes(name, save):
    path = save(READ[name], "export")
    fixes = read_fixes(path)
    assert fixes.time_s == pytest.approx(SECONDS, rel=0, abs=0.01)
    assert fixes.positions == pytest.approx(np.array([fix[1:] for fix in FIXES]), abs=1e-9)
    facts = gpusampler.check(path)
    assert (facts["kind"], facts["usable"], facts["first_fix"]) == ("gps", 3, "2024-05-09T23:58:00Z")


@pytest.mark.parametrize("read", [read_fixes, read_results, gpusampler.check])
@pytest.mark.parametrize("name", REFUSED)
def test_other_formats_are_refused_by_name(name, read, save):
    with pytest.raises(InputError, match=f"this is .*{name}.*export.* GPX"):
        read(save(REFUSED[name]))


@pytest.mark.parametrize("content", [GPX, RECORDS], ids=["gpx", "records"])
def test_a_file_that_is_cut_off_or_taken_for_results(content, save):
    with pytest.raises(InputError, match="cut off"):
        read_fixes(save(content[:-30]))
    with pytest.raises(InputError, match="model='places'"):
        read_results(save(content))


def test_a_fix_from_a_mast_is_skipped(save):
    records = [
        e7(y, x) | {"timestamp": local(t), "accuracy": 1500 if y < -33.45 else 20} for t, y, x in FIXES
    ]
    account = read_fixes(save(json.dumps({"locations": records}))).account
    assert (account["used"], account["skipped"]) == (2, {"accuracy worse than 200 m": 1})


def test_a_date_in_six_digits_needs_its_order(save):
    path = save(lines("date,time,lat,lon\n", lambda t, y, x: f"{t:%d%m%y,%H%M%S},{y},{x}"))
    with pytest.raises(InputError, match="order of the date 090524 is unclear"):
        read_fixes(path)
    assert list(read_fixes(path, {"dates": "day-first"}).time_s) == list(SECONDS)


def stay_minutes(time_s, positions):
    points = stay_points(time_s, positions, radius_m=50, still_min=5, gap_min=720)
    return list(np.bincount(points.stay, points.end_s - points.start_s).round(3) / 60)


START, END = "2024-05-10T18:00:00Z", "2024-05-12T08:30:00Z"
SPAN = {"startTime": START, "endTime": END}
VISITS = {
    "android": {
        "semanticSegments": [
            {"timelinePath": [{"point": "-33.46°, -70.66°", "time": "2024-05-11T03:00:00Z"}]},
            SPAN
            | {
                "visit": {
                    "hierarchyLevel": 0,
                    "topCandidate": {"placeLocation": {"latLng": "-33.45°, -70.67°"}},
                }
            },
            SPAN
            | {
                "visit": {
                    "hierarchyLevel": 1,
                    "topCandidate": {"placeLocation": {"latLng": "-33.46°, -70.67°"}},
                }
            },
        ]
    },
    "iphone": [
        SPAN | {"visit": {"hierarchyLevel": "0", "topCandidate": {"placeLocation": "geo:-33.45,-70.67"}}}
    ],
    "takeout": {
        "timelineObjects": [
            {"activitySegment": {}},
            {
                "placeVisit": {
                    "location": e7(-33.45, -70.67),
                    "duration": {"startTimestamp": START, "endTimestamp": END},
                }
            },
        ]
    },
}


@pytest.mark.parametrize("name", VISITS)
def test_a_timelines_visit_is_one_stay_of_its_own_length(name, save):
    fixes = read_fixes(save(json.dumps(VISITS[name])))
    assert np.unique(fixes.positions, axis=0).tolist() == [[-33.45, -70.67]]
    assert stay_minutes(fixes.time_s, fixes.positions) == [38.5 * 60]


@pytest.mark.parametrize("every_s", [1, 20, 180, 900])
def test_a_stay_lasts_from_its_first_fix_to_its_last(every_s):
    time_s = np.r_[-3000, np.arange(0, 901, every_s), 4000] + 1.7e9 + 7
    lat = np.r_[10.1, np.full(len(time_s) - 2, 10.0), 10.2]
    assert stay_minutes(time_s, np.column_stack([lat, lat])) == [15]


def test_an_identifier_stays_text(save, capsys):
    users = ["007", "007", "7", "NA", ""]
    path = save({"uid": users, "time": 1.7e9 + np.arange(5), "lat": [1, 2, 3, 4, 5], "lon": 9})
    assert [list(read_fixes(path, user=name).positions[:, 0]) for name in users[1:4]] == [[1, 2], [3], [4]]
    assert run(["check", str(path)]) == 0
    text = capsys.readouterr().out
    assert "2 of them of user 007" in text and "--model places and --option user=NAME" in text


def test_geolifes_folders_name_the_person(save, tmp_path):
    for person in ("000", "010"):
        save(PLT, f"Data/{person}/Trajectory/20240509.plt")
    pattern = str(tmp_path / "Data/*/Trajectory/*.plt")
    with pytest.raises(InputError, match=r"2 users \(000, 010\)"):
        read_fixes(pattern)
    assert read_fixes(pattern, user="010").users == {"010": 3}


def test_results_with_home_towns_positions_are_still_results(truth):
    assert gpusampler.check(truth.assign(lat=48.2, lon=16.4))["women"] == (truth["sex"] == "F").sum()


def test_a_fit_of_fixes_as_results_names_the_model(save):
    with pytest.raises(InputError, match="GPS fixes, not results: give model='places'"):
        gpusampler.fit(save(READ["hemispheres apart"]), device="cpu")
