"""One runner's grade in plain words."""

import pandas as pd

from gpusampler.data.output import format_time, short_time
from gpusampler.reporting.words import capital, proper


def runner_sentences(graded: pd.DataFrame) -> list[str]:
    """From `grade`'s table for one runner: how good the time is, its graded time, and its margin."""
    runner, facts = graded.iloc[0], graded.attrs
    sentences = [
        f"{runner['finish_time']} is faster than {_share(100 - runner['percentile'])} of {facts['peers']} in "
        f"{_field(runner)}.",
        f"It grades to {runner['graded_time']} (probably {runner['graded_low_time']} to "
        f"{runner['graded_high_time']}), which is as good a time for {facts['reference']}.",
    ]
    if "equivalent_time" in runner:
        sentences.append(f"In the other race, the same effort would take {runner['equivalent_time']}.")
    if "margin_s" in runner:
        sentences.append(_margin(runner))
    return sentences + [f"{capital(runner['flag'])}."] * bool(runner["flag"])


def _field(runner: pd.Series) -> str:
    race = runner["race"]
    if race == "race":  # the reader's label where there is no name
        return "the fitted field"
    return runner["relative_to"].replace(race, race if race.startswith("reference") else proper(race))


def _share(percent: float) -> str:
    """Never 0% or 100%, and finer near those."""
    edge = min(percent, 100 - percent)
    if edge < 0.05:
        return "over 99.9%" if percent > 50 else "under 0.1%"
    return f"{percent:.{1 if edge < 5 else 0}f}%"


def _margin(runner: pd.Series) -> str:
    asked, margin = format_time(runner["standard_s"]), runner["margin_s"]
    asked = asked.removesuffix(":00") if runner["standard_s"] >= 7200 else asked  # 1:30 could be minutes
    side = f"{short_time(abs(margin))} {'inside' if margin > 0 else 'outside'}" if margin else "just on it"
    organiser, _, year = proper(runner["standard"]).rpartition(" ")
    if organiser and year.isdecimal():
        return f"{organiser} asks {asked}; you are {side}, by its {year} standard."
    return f"{runner['standard']} asks {asked}; you are {side}."
