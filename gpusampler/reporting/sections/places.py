"""The story of a `places` fit."""

import numpy as np
import pandas as pd

from gpusampler.reporting import figures
from gpusampler.reporting.content import Cell, Chart, Fact, Row, Section, Story, Table
from gpusampler.reporting.findings.places import PlaceFindings
from gpusampler.reporting.words import counted, cyclic_runs, duration

_LISTED = 12
_HEADER = ["Place", "Time", "Visits", "Longest visit", "Usual days", "Usual hours", "Position", "Ellipse (m)"]
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_USUAL = 0.4  # of the time on the busiest day, or in the busiest hour: a half day at work still counts
_MOST_RUNS = 3  # more stretches than this are no habit


def story(found: PlaceFindings) -> Story:
    places, still = found.places, found.points["minutes"].sum()
    facts = [Fact("Time standing still", duration(still), counted(len(found.points), "stay point"))]
    blocks: list[Chart | Table] = [Chart(figures.place_map(found), "Places are numbered from the most used.")]
    headline, lead = "No place was found", "No stay was both long and compact enough to count as a place."
    if len(places):
        first, share = places.iloc[0], places["minutes"].sum() / still
        verb = "holds" if len(places) == 1 else "hold"
        headline = f"{counted(len(places), 'place')} {verb} {share:.0%} of the time spent still"
        visits = counted(first["visits"], "visit")
        lead = f"The most used has {first['minutes'] / still:.0%} of that time, over {visits}."
        facts.append(Fact("Places", f"{len(places):,}", counted(places["visits"].sum(), "visit")))
        facts.append(Fact("At the most used", duration(first["minutes"]), visits))
        rows = [_row(found, place) for _, place in places.iterrows()]
        blocks.append(
            Chart(figures.place_closeups(found), "An ellipse holds 95% of a place, allowing for GPS error.")
        )
        blocks.append(Table("Places, most used first", _HEADER, rows[:_LISTED], _caption(found)))
        if rest := rows[_LISTED:]:
            blocks.append(Table(f"The other {counted(len(rest), 'place')}", _HEADER, rest, folded=True))
    text = [
        "A place is a cluster of the positions at which the person stood still, from a representative draw."
    ]
    notes = ["This page shows where a person has been, and may show their home. Share it with care."]
    return Story(
        "Places", headline, lead, facts, [Section("Map", "Where the time was spent", text, blocks, notes)]
    )


def _row(found: PlaceFindings, place: pd.Series) -> Row:
    week = found.week(int(place["place"]))
    lat, lon = f"{place['lat']:.5f}", f"{place['lon']:.5f}"  # with a plain minus, which a map's search reads
    length, width = f"{2 * place['major_m']:.0f}", f"{2 * place['minor_m']:.0f}"
    link = f"https://www.openstreetmap.org/?mlat={lat}&mlon={lon}#map=17/{lat}/{lon}"
    return [
        f"{place['place']:.0f}",
        Cell(duration(place["minutes"]), values={"minutes": f"{place['minutes']:.1f}"}),
        f"{place['visits']:,.0f}",
        Cell(duration(place["longest_min"]), values={"minutes": f"{place['longest_min']:.1f}"}),
        _usual_days(week.sum(axis=1)),
        _usual_hours(week.sum(axis=0)),
        Cell(f"{lat}, {lon}", values={"latitude": lat, "longitude": lon}, link=link),
        Cell(f"{length} × {width}", values={"length": length, "width": width}),
    ]


def _usual_days(minutes: np.ndarray) -> str:
    runs = cyclic_runs(list(minutes >= _USUAL * minutes.max()))
    return (
        ", ".join(_DAYS[first] + f"–{_DAYS[last]}" * (last != first) for first, last in runs) or "every day"
    )


def _usual_hours(minutes: np.ndarray) -> str:
    usual = minutes >= _USUAL * minutes.max()
    runs = cyclic_runs(list(usual | (np.roll(usual, 1) & np.roll(usual, -1))))  # an hour out is no break
    if len(runs) > _MOST_RUNS:
        return "no usual hours"
    return ", ".join(f"{first:02}–{last + 1:02} h" for first, last in runs) or "all hours"


def _caption(found: PlaceFindings) -> str:
    clock = "as the file gives them" if found.wall_clock else "in each place's local time"
    return (
        f"Days and hours are {clock}, and cover only the time that was logged. A position opens "
        "OpenStreetMap, which learns of it only when you click."
    )
