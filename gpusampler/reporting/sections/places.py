"""The story of a `places` fit."""

from gpusampler.reporting import figures
from gpusampler.reporting.content import Chart, Fact, Section, Story, Table
from gpusampler.reporting.findings.places import PlaceFindings
from gpusampler.reporting.words import counted, duration, number

_LISTED = 12
_HEADER = ["Place", "Time", "Visits", "Longest visit", "Latitude", "Longitude", "Ellipse (m)"]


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
        rows = [
            [
                f"{place.place}",
                duration(place.minutes),
                f"{place.visits:,}",
                duration(place.longest_min),
                number(place.lat, 5),
                number(place.lon, 5),
                f"{2 * place.major_m:.0f} × {2 * place.minor_m:.0f}",
            ]
            for place in places.itertuples()
        ]
        blocks.append(
            Chart(figures.place_closeups(found), "An ellipse holds 95% of a place, allowing for GPS error.")
        )
        blocks.append(Table("Places, most used first", _HEADER, rows[:_LISTED]))
        if rest := rows[_LISTED:]:
            blocks.append(Table(f"The other {counted(len(rest), 'place')}", _HEADER, rest, folded=True))
    text = [
        "A place is a cluster of the positions at which the person stood still, from a representative draw."
    ]
    notes = ["This page shows where a person has been, and may show their home. Share it with care."]
    return Story(
        "Places", headline, lead, facts, [Section("Map", "Where the time was spent", text, blocks, notes)]
    )
