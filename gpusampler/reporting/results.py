"""`results_page`: the winners and the whole field, as one page to send to runners.

It is made from `Standings.runners` and never from the file's own rows, so it holds only what it shows.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusampler.analysis.awards import OVERALL, USUAL_PLACES, Prizes, Standings, lacks_only_a_grade, standings
from gpusampler.analysis.grading import fit_and_sources
from gpusampler.data.output import check_output, format_time, write_text
from gpusampler.data.results import Source
from gpusampler.reporting.content import Calculator, Cell, Fact, Row, Section, Story, Table
from gpusampler.reporting.rendering import render
from gpusampler.reporting.words import PEOPLE, capital, counted, listed, proper
from gpusampler.trace.reading import Fit, caveat

_HEADLINED = 3  # winners


def results_page(
    fit: Fit | Source | Sequence[Source],
    sources: Source | Sequence[Source] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    title: str | None = None,
    top: int = USUAL_PLACES,
    per_band: int = USUAL_PLACES,
    one_prize: bool = False,
    bands: str | Sequence[str | float] | None = None,
    distance: str | float | None = None,
    race: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> str:
    """The page's HTML, which is also written to `output` if that is given. See `awards` for the rest."""
    check_output(output)
    prizes = Prizes(top, per_band, one_prize, bands)
    found = standings(*fit_and_sources(fit, sources), prizes, distance=distance, race=race, columns=columns)
    html = as_page(found, title)
    if output is not None:
        write_text(html, output)
    return html


def as_page(found: Standings, title: str | None) -> str:
    runners = found.runners[found.runners["rank"].notna() | lacks_only_a_grade(found.field)]
    races, posterior = sorted(runners["race"].unique()), found.field.posterior
    reference = posterior.describe(posterior.reference)
    name = f"{len(races)} races" if len(races) > 1 else "" if races == ["race"] else proper(races[0])
    overall = found.winners[found.winners["award"] == OVERALL]
    story = Story(
        subject=f"Results · {counted(len(runners), 'finisher')}",
        headline=title or name or "Race results",
        lead=f"Everyone is ranked on one scale. A graded time is the time that would be just as good for "
        f"{reference}, so runners of any sex and age can be compared.",
        facts=[] if len(races) > 1 else [_fact(row) for row in overall[:_HEADLINED].itertuples()],
        sections=[_field_section(found, runners), _winners_section(found, len(races) > 1)],
    )
    source = "public race results" if posterior.is_reference else "the results that were fitted"
    return render(
        "results.html", story=story, title=story.headline, source=source, alert=caveat(posterior.fit)
    )


def podium(found: Standings) -> list[str]:
    """The first overall places in a line each, for a terminal."""
    overall = found.winners[found.winners["award"] == OVERALL]
    if overall["race"].nunique() > 1:
        return []
    facts = map(_fact, overall[:_HEADLINED].itertuples())
    lines = [f"{fact.name}: {fact.value}, {fact.detail}" for fact in facts]
    return ["".join(letter if letter.isprintable() else " " for letter in line) for line in lines]


def _fact(winner: Any) -> Fact:
    times = f"{format_time(winner.finish_s)}, graded {format_time(winner.graded_s)}"
    remark = f" ({remark})" if (remark := _remark(winner)) else ""
    group = f"{winner.sex} {winner.band}".strip()
    return Fact(f"{_ordinal(winner.place)} overall{remark}", _who(winner), f"{group}, {times}")


def _who(runner: Any) -> str:
    return runner.name or (
        f"Bib {runner.bib}" if runner.bib else f"Finisher in {format_time(runner.finish_s)}"
    )


def _remark(winner: Any) -> str:
    return ", ".join(["tied"] * bool(winner.tied) + ["too close to call"] * bool(winner.too_close))


def _ordinal(place: int) -> str:
    return (
        f"{place}{'th' if place % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(place % 10, 'th')}"
    )


def _sex_name(sex: str) -> str:
    return capital(PEOPLE[sex]) if sex in PEOPLE else sex


def _winners_section(found: Standings, several_races: bool) -> Section:
    prizes, tables = found.prizes, []
    for race, winners in found.winners.groupby("race"):
        prefix, is_overall = f"{proper(str(race))}: " * several_races, winners["award"] == OVERALL
        if is_overall.any():
            header = ["Place", "Runner", "Band", "Time", "Graded"]
            rows: list[Row] = []
            for x in winners[is_overall].itertuples():
                band = f"{x.sex} {x.band}".strip()
                rows.append([_place(x), _runner(x), band, format_time(x.finish_s), format_time(x.graded_s)])
            tables.append(Table(f"{prefix}Overall", header, rows, worded=(1,), whole_row=True))
        for sex, of_sex in winners[~is_overall].groupby("sex", sort=False):
            by_band: list[Row] = [
                [x.band, _place(x), _runner(x), format_time(x.finish_s)] for x in of_sex.itertuples()
            ]
            title = f"{prefix}{_sex_name(str(sex)) or 'All'}, by band"
            tables.append(
                Table(title, ["Band", "Place", "Runner", "Time"], by_band, worded=(2,), folded=several_races)
            )
    rules = ["overall places go by graded time"] * bool(prizes.top)
    rules += ["places in a band by finishing time" if prizes.top else "places go by finishing time"] * bool(
        prizes.per_band
    )
    text = f"{capital(listed(rules))}." + " An overall winner takes no prize in a band." * prizes.one_prize
    doubt = (
        "Grading is an estimate. A place that is too close to call could as well have gone to a runner "
        "just ahead or behind."
    )
    return Section("Winners", "The winners", [text], tables, [doubt] * bool(found.winners["too_close"].any()))


def _place(winner: Any) -> Cell:
    return Cell("=" * bool(winner.tied) + str(winner.place), values={"": str(winner.place)})


def _runner(winner: Any) -> Cell:
    details = [f"bib {winner.bib}"] * bool(winner.bib and winner.name) + [_remark(winner)]
    values = {"name": winner.name, "bib": winner.bib, "remark": _remark(winner)}
    return Cell(_who(winner), "; ".join(filter(None, details)), values={k: x for k, x in values.items() if x})


def _field_section(found: Standings, runners: pd.DataFrame) -> Section:
    runners = runners.sort_values(["race", "rank", "finish_s"], kind="stable")
    choices = {
        "race": sorted(runners["race"].unique()),
        "sex": sorted(set(runners["sex"]) - {""}),
        "band": [x for x in runners.sort_values(["band_start", "band"])["band"].unique() if x],
    }
    numbers = {"rank": "rank", "bandRank": "band_rank", "finish": "finish_s", "graded": "graded_s"}
    data = {
        "choices": choices | {"race": list(map(proper, choices["race"]))},
        "sexNames": list(map(_sex_name, choices["sex"])),
        **{name: pd.Index(labels).get_indexer(runners[name]).tolist() for name, labels in choices.items()},
        **{name: np.rint(runners[x].fillna(0)).astype(int).tolist() for name, x in numbers.items()},
        **{name: runners[name].tolist() if (runners[name] != "").any() else None for name in ("name", "bib")},
    }
    others, ungraded = len(found.runners) - len(runners), int(runners["rank"].isna().sum())
    notes = [
        f"At the end, with no grade for want of an age or a sex: {counted(ungraded, 'finisher')}."
    ] * bool(ungraded)
    notes += [
        f"Not listed: {counted(others, 'row')} of the results, such as those who did not finish or who raced "
        "in a wheelchair."
    ] * bool(others)
    return Section("All results", "Find a runner", [], [Calculator("field", data)], notes)
