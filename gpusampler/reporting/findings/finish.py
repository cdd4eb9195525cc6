"""A finishing-time fit's tables for one race or course.

Their columns are named "sex" and "age", also where a group and a covariate stand in for those.
"""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpusampler.analysis.published import published_names
from gpusampler.analysis.standards import USUAL_BANDS, USUAL_TOP, standards
from gpusampler.analysis.tables.age_effects import peak_ages, sex_gap, shifts
from gpusampler.analysis.tables.clusters import cluster_curves, cluster_weights
from gpusampler.analysis.tables.densities import densities
from gpusampler.analysis.tables.fairness import fairness
from gpusampler.analysis.tables.races import slower_races
from gpusampler.families.finish.predictions.bands import Bands, choose_bands
from gpusampler.families.finish.predictions.posterior import Posterior, Races
from gpusampler.families.finish.time_scale import MARATHON_MEDIANS_H
from gpusampler.reporting.findings.base import Findings
from gpusampler.reporting.words import PEOPLE, capital, proper, tidied
from gpusampler.trace.reading import Fit

_FEW_YEARS = 12
_RARE = 3e-4  # of a sex's runners
_PLAUSIBLE_SHARES = (0.005, 0.8)  # a marathon standard that admits fewer or more is for another race


class FinishFindings(Findings):
    def __init__(self, fit: Fit, race: str | None = None) -> None:
        super().__init__(fit)
        self.posterior = posterior = Posterior(self.fit, "this figure")
        self.races = posterior.races(race)
        self.years = posterior.course(posterior.inputs["race_course"][self.races.indices[0]])
        self.runners = posterior.kinds.take(posterior.rows_of(self.races))
        self.typical_s = posterior.typical_s(self.races)
        self.sex_axis, self.age_axis = posterior.axes
        self.sex_column, self.age_column = posterior.inputs["axis_columns"].tolist()
        self.age_heading = "Age" if self.age_axis == "age" else self.age_column
        self.reference = self.tidy(posterior.describe(posterior.reference))
        self.reference_sex = posterior.sex_names[posterior.model.reference_sex]
        self.by_race = posterior.model.form.weights == "race"
        pooled = not self.by_race and len(posterior.race_names) > 1
        self.name = proper(self.races.name)
        self.field = "the fitted races" if pooled else self.name  # what a percentile is relative to
        sizes = np.bincount(self.runners.sex, minlength=len(posterior.sex_names))
        order = np.arange(len(sizes)) if self.sex_axis == "sex" else np.argsort(-sizes, kind="stable")
        self.sexes = [posterior.sex_names[sex] for sex in order if sizes[sex]]
        self.banded = bool(np.mean(self.runners.low < self.runners.high) > 0.5)
        self._slower_years: dict[str | float | None, pd.DataFrame] = {}
        self._standards: dict[tuple, pd.DataFrame] = {}

    def people(self, sex: str) -> str:
        """Such as "women"."""
        return {"sex": PEOPLE.get(sex, sex), "group": sex, "": "all runners"}[self.sex_axis]

    def tidy(self, text: str) -> str:
        """Text that names ages or bands, for showing."""
        return tidied(text) if self.age_axis == "covariate" else text

    def heading(self, sex: str) -> str:
        """Such as "Women". A group's label stays as it was written."""
        return sex if self.sex_axis == "group" else capital(self.people(sex))

    def group_name(self, row: pd.Series) -> str:
        """Such as "women 40-49", from a row with a sex and a band."""
        band = row["band"]
        if self.age_axis == "covariate":
            band = f"with {self.age_column} {self.tidy(band)}"
        if self.sex_axis == "group":
            return f"{self.sex_column} {row['sex']}, {band}".strip(", ")
        return f"{self.people(row['sex'])} {band}".strip()

    @cached_property
    def bands(self) -> Bands:
        """Decades; the organiser's own bands if most ages are not exact; single years if there are few."""
        if not self.banded:
            years = np.unique(self.runners.middle.round())
            few = self.age_axis == "age" and np.ptp(years) < _FEW_YEARS
            return Bands(years, years) if few else choose_bands(self.posterior, None)
        own: list[tuple[float, float]] = []
        for low, high in (
            pd.DataFrame({"low": self.runners.low, "high": self.runners.high}).value_counts().index
        ):
            if low < high and all(high < other[0] or other[1] < low for other in own):
                own.append((low, high))
        return Bands(*np.array(sorted(own)).T)

    @staticmethod
    def band_order(band: str) -> tuple[float, ...]:
        """A key that sorts the names of bands."""
        return tuple(map(float, re.findall(r"(?:^-)?[\d.]+(?:e[+-]\d+)?", band)))

    @cached_property
    def shifts(self) -> pd.DataFrame:
        return self.shifts_in(self.races)

    def shifts_in(self, races: Races) -> pd.DataFrame:
        return self._observed(self._plain(shifts(self.posterior, races)), races)

    def trimmed(self, table: pd.DataFrame, races: Races | None = None) -> pd.DataFrame:
        """Without the rarest ages at both ends, whose wide intervals would dwarf the rest."""
        return self._observed(table, races or self.races, _RARE)

    @cached_property
    def sex_gap(self) -> pd.DataFrame:
        """At the ages that both sides have."""
        gaps = self._observed(self._plain(sex_gap(self.posterior, self.races)), self.races)
        return gaps[gaps["age"].isin(self.shifts["age"][self.shifts["sex"] == self.reference_sex])]

    @cached_property
    def peak_ages(self) -> pd.DataFrame:
        return self._plain(peak_ages(self.posterior, self.races)).set_index("sex").loc[self.sexes]

    def slower_years(self, time: str | float | None) -> pd.DataFrame:
        if time not in self._slower_years:
            self._slower_years[time] = slower_races(self.posterior, self.years, time)
        return self._slower_years[time]

    @cached_property
    def densities(self) -> pd.DataFrame:
        return self.densities_in(self.bands)

    def densities_in(self, bands: Bands) -> pd.DataFrame:
        return self._plain(densities(self.posterior, self.races, bands))

    @cached_property
    def cluster_weights(self) -> pd.DataFrame:
        table = cluster_weights(self.posterior, self.races, every_race=True)
        return table.rename(columns={"race": "weight_set"})

    @cached_property
    def cluster_curves(self) -> pd.DataFrame:
        return self._observed(self._plain(cluster_curves(self.posterior, self.races)), self.races)

    @cached_property
    def fairness(self) -> pd.DataFrame:
        """Of the held-out runners, if there are any."""
        table = self._plain(fairness(self.posterior, self.races, self.bands))
        return table[table["sample"] == table["sample"].iloc[-1]].reset_index(drop=True)

    @cached_property
    def published(self) -> list[str]:
        """Each organiser's latest standard, if this seems to be a marathon."""
        is_marathon = MARATHON_MEDIANS_H[0] <= self.typical_s / 3600 <= MARATHON_MEDIANS_H[1]
        adults = self.runners.take(self.runners.high >= 18)
        by_sex = {self.posterior.sex_names[sex] for sex in np.unique(adults.sex)} & {"M", "F"}
        if not (is_marathon and self.posterior.axes == ["sex", "age"] and by_sex):
            return []
        latest = {name.partition("-")[0]: name for name in published_names()}.values()
        return [name for name in latest if _PLAUSIBLE_SHARES[0] < self.admitted(name) < _PLAUSIBLE_SHARES[1]]

    def standard(self, name: str) -> pd.DataFrame:
        return self._standard(standard=name)

    def admitted(self, name: str) -> float:
        """The share of the whole field that a standard admits."""
        return float(
            self.standard(name)["admitted"].sum() / self.posterior.race_sizes[self.races.indices].mean()
        )

    def top_like(self, name: str | None) -> float:
        """The whole percentage that a standard admits, or with no standard the usual one."""
        return USUAL_TOP if name is None else float(np.clip(round(self.admitted(name), 2), 0.01, 0.99))

    def equal_standard(self, top: float, like: str | None = None) -> pd.DataFrame:
        """Times that admit `top` of every group, in the bands of the standard `like`."""
        return self._standard(top=top, bands=self.standard_bands(like))

    def standard_bands(self, like: str | None) -> tuple[str, ...] | None:
        """Those of the standard `like`. None leaves them to `standards`, whose own are for adults."""
        if like is not None:
            return tuple(self.standard(like)["band"].unique())
        suits = not self.banded and np.median(self.runners.middle) >= USUAL_BANDS[0]
        return None if suits or self.age_axis != "age" else tuple(self.bands.names)

    def _standard(self, **options: Any) -> pd.DataFrame:
        if (key := tuple(options.items())) not in self._standards:
            self._standards[key] = self.within_field(
                standards(self.posterior, race=self.races.name, **options)
            )
        return self._standards[key]

    def within_field(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table by sex and band, without the bands that lie beyond the field's ages."""
        table = self._plain(table)
        if self.age_axis:
            youngest, oldest = self._reach(table, self.races)
            table = table[(table["age_low"] <= oldest) & ~(table["age_high"] < youngest)]
        return table[table["sex"].isin(self.sexes)]

    def _plain(self, table: pd.DataFrame) -> pd.DataFrame:
        names = {"group": "sex"} | {
            name: name.replace("covariate", "age") for name in table if "covar" in name
        }
        table = table.rename(columns=names).reset_index(drop=True)
        constants = {"sex": self.posterior.sex_names[0]} if not self.sex_axis else {}
        return table.assign(**constants, **({} if self.age_axis else {"age": 0, "band": ""}))

    def _observed(self, table: pd.DataFrame, races: Races, tail: float = 0) -> pd.DataFrame:
        """The rows within the ages that each sex has in these races. Beyond them a curve is its prior."""
        return table[table["age"].between(*self._reach(table, races, tail))]

    def _reach(self, table: pd.DataFrame, races: Races, tail: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the youngest and oldest age of its sex, less a share `tail` at each end."""
        posterior = self.posterior
        runners = posterior.kinds.take(posterior.rows_of(races))
        ends = np.full((len(posterior.sex_names), 2), np.nan)
        for sex in np.flatnonzero(np.bincount(runners.sex)):
            own = runners.take(runners.sex == sex)
            low, high = (
                np.quantile(own.low, tail, method="lower"),
                np.quantile(own.high, 1 - tail, method="higher"),
            )
            ends[sex] = posterior.ages[posterior.model.ages.nearest(np.array([low, high]))]
        return tuple(ends[pd.Index(posterior.sex_names).get_indexer(table["sex"])].T)
