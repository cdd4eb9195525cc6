"""`awards`: the overall winners by graded time, and the fastest of each sex and band."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpusampler.analysis.grading import GradedField, fit_and_sources, grade_field
from gpusampler.analysis.prize_bands import prize_bands
from gpusampler.core.checks import whole_number
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.headers import checked_choices
from gpusampler.data.losses import IMPLAUSIBLE, NO_AGE, NO_SEX
from gpusampler.data.names import runner_bibs, runner_names
from gpusampler.data.output import append_columns, format_time, format_times
from gpusampler.data.results import Source
from gpusampler.families.finish.predictions.posterior import Posterior
from gpusampler.trace.reading import Fit

OVERALL = "overall"
USUAL_PLACES = 3
_DOUBT = 0.25  # the chance of the opposite order that makes a place too close; 5% would mark nearly all
_RIVALS = 30  # behind the last winner; nobody further back has such a chance
_MOST_COMPARED = 1000  # further down, runners are seconds apart and every place is too close
_OF_GRADE = ["percentile", "graded_s", "graded_low_s", "graded_high_s", "graded_time", "graded_rank"]


@dataclass(frozen=True)
class Prizes:
    top: int = USUAL_PLACES
    per_band: int = USUAL_PLACES
    one_prize: bool = False
    bands: str | Sequence[str | float] | None = None

    def __post_init__(self) -> None:
        for name in ("top", "per_band"):
            whole_number(option(name), getattr(self, name), 0)
        if not self.top + self.per_band:
            raise InputError(
                f"there is no prize to give: {option('top')} and {option('per_band')} are both 0"
            )


@dataclass(frozen=True)
class Standings:
    """Both tables are indexed by the position of the input row."""

    field: GradedField
    prizes: Prizes
    # Every row: race, name, bib, sex, band, band_start, finish_s, graded_s, and the places rank and band_rank
    runners: pd.DataFrame
    winners: pd.DataFrame  # a row a prize: those columns, and award, place, tied and too_close
    notes: list[str]


def awards(
    fit: Fit | Source | Sequence[Source],
    sources: Source | Sequence[Source] | None = None,
    *,
    top: int = USUAL_PLACES,
    per_band: int = USUAL_PLACES,
    one_prize: bool = False,
    bands: str | Sequence[str | float] | None = None,
    distance: str | float | None = None,
    race: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The winners' rows, race by race, with `award` ("overall", or a sex and band) and `place`.

    The first `top` by graded time win overall, and the first `per_band` by finishing time win in each sex and
    band. With `one_prize`, an overall winner's band prize passes down. Equal times share a place, and are
    `tied`. An overall place is `too_close` if it has one chance in four of a swap. `bands` are by default the
    file's own categories, or else decades. The fit is optional, and the other arguments are those of `grade`.
    """
    prizes = Prizes(top, per_band, one_prize, bands)
    found = standings(*fit_and_sources(fit, sources), prizes, distance=distance, race=race, columns=columns)
    return winners_table(found)


def standings(
    fit: Fit | Posterior | None,
    sources: Source | Sequence[Source] | None,
    prizes: Prizes,
    *,
    distance: str | float | None,
    race: str | None,
    columns: Mapping[str, str] | None,
) -> Standings:
    if sources is None:
        raise InputError("awards needs a results file")
    field = grade_field(
        fit, sources, min(prizes.top + _RIVALS, _MOST_COMPARED), distance=distance, race=race, columns=columns
    )
    graded, entrants = field.table.reset_index(drop=True), field.entrants
    banded, band_note = prize_bands(field, prizes.bands, columns)
    runners = banded.assign(
        race=entrants.race.to_numpy(), finish_s=entrants.seconds, graded_s=graded["graded_s"]
    )
    assert entrants.rows is not None
    chosen = checked_choices(columns)
    runners = runners.assign(name=runner_names(entrants.rows, chosen), bib=runner_bibs(entrants.rows, chosen))
    ranked = runners.dropna(subset="graded_s")
    in_band = ranked[ranked["band"] != ""]
    runners["rank"] = _places(ranked, ["race"], "graded_s")
    runners["band_rank"] = _places(in_band, ["race", "sex", "band"], "finish_s")

    overall = _prizes(runners.loc[ranked.index], ["race"], "graded_s", prizes.top).assign(award=OVERALL)
    overall["too_close"] = _too_close(field, ranked).reindex(overall.index, fill_value=True)
    eligible = runners.loc[in_band.index.difference(overall.index) if prizes.one_prize else in_band.index]
    by_band = _prizes(eligible, ["race", "sex", "band"], "finish_s", prizes.per_band)
    by_band = by_band.sort_values(["sex", "band_start", "band", "place"], kind="stable")
    by_band = by_band.assign(award=(by_band["sex"] + " " + by_band["band"]).str.strip(), too_close=False)
    winners = pd.concat([overall, by_band]).sort_values("race", kind="stable")
    notes = [
        *field.table.attrs["notes"],
        *[band_note] * bool(prizes.per_band),
        *_ungraded_note(field, winners),
    ]
    return Standings(field, prizes, runners, winners, notes)


def winners_table(found: Standings) -> pd.DataFrame:
    winners, graded, rows = found.winners, found.field.table, found.field.entrants.rows
    assert rows is not None
    first = {"award": winners["award"], "place": winners["place"]}
    if found.runners["race"].nunique() > 1:
        first = {"award_race": winners["race"], **first}
    last = {
        "finish_time": format_times(winners["finish_s"]),
        **{name: graded[name].iloc[winners.index] for name in _OF_GRADE},
        **{name: winners[name] for name in ("tied", "too_close")},
        **{name: graded[name].iloc[winners.index] for name in ["fit_converged"] if name in graded},
    }
    table = append_columns(rows.iloc[winners.index].reset_index(drop=True), first | last)
    table = table[[*first, *table.columns.drop(list(first))]]
    table.attrs = graded.attrs | {"notes": found.notes}
    return table


def _places(runners: pd.DataFrame, among: list[str], time: str) -> pd.Series:
    """Equal times share a place, and the next is left out: 1, 2, 2, 4."""
    return runners.groupby(among)[time].rank(method="min")


def _prizes(runners: pd.DataFrame, among: list[str], time: str, count: int) -> pd.DataFrame:
    placed = runners.assign(
        place=_places(runners, among, time).astype(int), tied=runners.duplicated([*among, time], keep=False)
    )
    return placed[placed["place"] <= count].sort_values("place", kind="stable")


def _too_close(field: GradedField, ranked: pd.DataFrame) -> pd.Series:
    """Of the leaders: whether some other runner may well belong on the other side of them."""
    upsets = [
        field.upsets[str(race)].rename(dict(enumerate(runners.index)))
        for race, runners in ranked.groupby("race")
    ]
    return pd.concat(upsets) >= _DOUBT


def _ungraded_note(field: GradedField, winners: pd.DataFrame) -> list[str]:
    """A blank cell can cost a runner a prize, so the organiser should hear of it."""
    seconds = field.entrants.seconds[lacks_only_a_grade(field)]
    if not (faster := np.count_nonzero(seconds <= winners["finish_s"].max())):
        return []
    return [
        f"{faster:,} of the finishers without an age or a sex ran faster than a winner, the first in "
        f"{format_time(seconds.min())}. They can win nothing until the file gives both."
    ]


def lacks_only_a_grade(field: GradedField) -> np.ndarray:
    """Finishers whose time is sound, but whose age or sex is unknown."""
    return field.entrants.skipped.isin([NO_AGE, NO_SEX, IMPLAUSIBLE]).to_numpy()
