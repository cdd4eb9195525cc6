"""The story of a `pacing` or `forecast` fit."""

import numpy as np

from gpusampler.data.output import format_time, short_time
from gpusampler.reporting import figures
from gpusampler.reporting.calculators import forecast, plan
from gpusampler.reporting.content import Calculator, Cell, Chart, Fact, Row, Section, Story, Table
from gpusampler.reporting.findings.splits import SplitFindings
from gpusampler.reporting.words import capital, counted, duration, listed, number, proper


def story(found: SplitFindings) -> Story:
    races = f" in {found.race_count} races" * (found.race_count > 1)
    subject = f"{capital(proper(found.course))} · {counted(len(found.times), 'finisher')}{races}"
    facts = [Fact("Median finish", format_time(found.typical_s), "of the whole field")]
    row = found.reckoner.iloc[abs(found.reckoner["predicted_s"] - found.typical_s).argmin()]
    split, mat = format_time(row["split_s"]), _mat(found)
    span = f"{row['low_time']} to {row['high_time']}"
    facts.append(Fact(f"Forecast from {split} at {mat}", row["predicted_time"], f"nine in ten: {span}"))
    outcome = f"Of those who reach {mat} in {split} and finish, nine in ten take from {span}."
    if not found.has_patterns:
        even = row["split_s"] * found.km[-1] / found.reckoner.attrs["km"]
        lost = (row["predicted_s"] - even) / 60
        facts.append(Fact("Against an even pace", "+" * bool(lost > 0) + duration(lost), format_time(even)))
        headline = f"{split} at {mat} points to a {row['predicted_time']} finish"
        lead = f"Holding that pace would give {format_time(even)}. {outcome}"
        return Story(subject, headline, lead, facts, [forecast_section(found)])

    patterns = found.patterns.groupby("pattern").first()
    kinds = patterns.groupby(patterns["name"].str.partition(" (")[0])["share"].sum()
    fading = kinds[kinds.index.str.contains("fade")].sum()
    commonest = patterns["share"].idxmax()
    share = f"{patterns['share'][commonest]:.0%} of runners"
    facts.append(Fact("Commonest pattern", found.pattern_names[commonest].partition(" ")[2], share))
    hard = found.profile[found.profile["hard"]]
    if len(hard):
        hardest = hard.loc[(hard["extra_s"] / (hard["to_km"] - hard["from_km"])).idxmax()]
        facts.append(
            Fact("Hardest segment", hardest["segment"], f"costs {duration(hardest['extra_s'] / 60)}")
        )
    headline = (
        f"About {fading:.0%} of runners fade in the second half" if fading else "Runners hold their pace here"
    )
    lead = f"The field has {counted(len(patterns), 'main pacing pattern')}. {outcome}"
    return Story(
        subject,
        headline,
        lead,
        facts,
        [plan_section(found), pattern_section(found), course_section(found), forecast_section(found)],
    )


def plan_section(found: SplitFindings) -> Section:
    text = [
        "Type a target to get the splits that the runners who reach it most often run. They are what people "
        "do on this course, which need not be the best way to run it."
    ]
    return Section("Plan", "Plan a pace", text, [Calculator("plan", plan.calculator_data(found))])


def pattern_section(found: SplitFindings) -> Section:
    median, names = format_time(found.typical_s), found.pattern_names
    text = [
        "A pattern is a way of dividing the race's time, whatever the finishing time. Its percentage says "
        "how much slower the second half is than the first."
    ]
    paces = found.patterns.pivot_table("pace_s_per_km", "segment", "pattern", sort=False)
    pace_rows: list[Row] = [
        [segment, *(Cell(short_time(pace), values={"": format_time(pace)}) for pace in row)]
        for segment, row in paces.iterrows()
    ]
    share_rows: list[Row] = [
        [
            found.group_name(*group),
            f"{rows['runners'].iloc[0]:,}",
            *(
                Cell.with_interval(f"{row.share:.0%}", f"{row.low:.0%}", f"{row.high:.0%}")
                for row in rows.itertuples()
            ),
        ]
        for group, rows in found.shares.groupby(["sex", "age_band"], sort=False)
    ]
    blocks: list[Chart | Table] = [
        Chart(figures.pacing_patterns(found), f"Every line is a finish in {median}."),
        Chart(
            figures.pattern_shares(found),
            "Each cluster of the model counts towards the nearest main pattern.",
        ),
        Table(f"Time per km, for a finish in {median}", ["Segment", *names.values()], pace_rows),
        Table(
            "The shares, with 90% intervals", ["Group", "Runners", *names.values()], share_rows, folded=True
        ),
    ]
    notes = [
        f"The fit has the courses {listed(map(proper, found.courses))}. This page is about "
        f"{proper(found.course)}: `gpusampler report --race` chooses another."
    ]
    return Section("Patterns", "How the race is paced", text, blocks, notes * (len(found.courses) > 1))


def course_section(found: SplitFindings) -> Section:
    hard = found.profile["segment"][found.profile["hard"]]
    verdict = f"The hard ones here: {listed(hard)}." if len(hard) else "None is here."
    text = [
        "Runners tire on any course, so segments are judged by the runners who pace most evenly. A segment "
        f"is hard if they surely lose time there, beyond their own steady slowing. {verdict}"
    ]
    rows: list[Row] = [
        [
            Cell(row.segment, flagged=row.hard),
            number(row.extra_s, signed=True),
            number(row.extra_s / (row.to_km - row.from_km), 1, signed=True),
            "hard" if row.hard else "",
        ]
        for row in found.profile.itertuples()
    ]
    finish = f"For an evenly paced finish in {format_time(found.typical_s)}."
    blocks: list[Chart | Table] = [
        Chart(figures.course_profile(found), finish),
        Table("Time lost by segment", ["Segment", "Seconds", "Seconds a km", "Verdict"], rows, finish),
    ]
    return Section("Course", "Where the course is hard", text, blocks)


def forecast_section(found: SplitFindings) -> Section:
    text = [
        "Type any times since the start. Each one narrows the range, as do age and sex. On race day, "
        "`gpusampler predict` also learns the day from the whole field."
    ]
    rows = [
        [format_time(row.split_s), row.predicted_time, Cell.span(row.low_time, row.high_time)]
        for row in found.reckoner.itertuples()
    ]
    caption = (
        "Three finishers from the fit, chosen by how much they slowed. Each point uses the splits up to it."
    )
    blocks: list[Chart | Table | Calculator] = [
        Calculator("forecast", forecast.calculator_data(found)),
        Chart(figures.forecast_fan(found), caption),
        Table(f"From the time at {_mat(found)}", [capital(_mat(found)), "Finish", "Nine in ten"], rows),
    ]
    return Section("Forecasts", "What the splits say about the finish", text, blocks)


def _mat(found: SplitFindings) -> str:
    return (
        "halfway" if np.isclose(found.reckoner.attrs["km"], found.km[-1] / 2) else found.reckoner.attrs["mat"]
    )
