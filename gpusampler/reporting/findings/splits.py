"""The tables of a `pacing` or `forecast` fit, for one course."""

from functools import cached_property

import numpy as np
import pandas as pd

from gpusampler.analysis.patterns import patterns
from gpusampler.analysis.prediction import forecast_fan, predict
from gpusampler.core.errors import InputError
from gpusampler.data.output import format_times
from gpusampler.data.segments import mat_names
from gpusampler.families.finish.predictions.posterior import position
from gpusampler.families.pacing.groups import UNKNOWN
from gpusampler.reporting.findings.base import Findings
from gpusampler.reporting.words import PEOPLE, capital
from gpusampler.trace.reading import Fit, inputs_of, require_model

_RECKONER_ROWS = 9
_ROUND_S = np.array([5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600])


class SplitFindings(Findings):
    def __init__(self, fit: Fit, race: str | None = None) -> None:
        super().__init__(fit)
        require_model(self.fit, ("pacing", "forecast"), "this figure")
        self.has_patterns = self.fit.attrs["model"] == "pacing"
        inputs = inputs_of(self.fit)
        self.km: np.ndarray = inputs["km"]
        self.courses: list[str] = inputs["course_names"].tolist()
        by = "group" if self.has_patterns else "race"
        course = inputs[f"{by}_course"][inputs[by]]
        chosen = np.bincount(course).argmax() if race is None else position(race, self.courses)
        if chosen is None:
            raise InputError(f"the fit has no course {race!r}: choose from {', '.join(self.courses)}")
        self.course = self.courses[chosen]
        self.times = inputs["times"][course == chosen]
        self.races = inputs["race"][course == chosen]
        self.race_count = len(np.unique(self.races))
        self.typical_s = float(np.median(self.times[:, -1]))

    @cached_property
    def patterns(self) -> pd.DataFrame:
        return self._of_course("segment")

    @cached_property
    def pattern_names(self) -> dict[object, str]:
        """Such as "2. Mild fade +9%", by the pattern's number."""
        names = self.patterns.groupby("pattern")["name"].first()
        short = names.str.partition(",")[0].str.replace("(", "").str.replace("-", "−").str.capitalize()
        return {number: f"{number}. {name}" for number, name in short.items()}

    @staticmethod
    def group_name(sex: str, band: str) -> str:
        """Such as "Women 30-39"."""
        people = capital(PEOPLE.get(sex, "sex unknown"))
        return people if band in (UNKNOWN, "all") else f"{people} {band}"

    @cached_property
    def shares(self) -> pd.DataFrame:
        table = self._of_course("group")
        return table[table["runners"] > 0]

    @cached_property
    def profile(self) -> pd.DataFrame:
        return self._of_course("course")

    @cached_property
    def fan(self) -> pd.DataFrame:
        return forecast_fan(self.fit)

    @cached_property
    def reckoner(self) -> pd.DataFrame:
        """Forecasts from round times at the mat nearest to halfway, with its name in `attrs["mat"]`."""
        crossed = np.count_nonzero(~np.isnan(self.times[:, :-1]), axis=0)
        mat = np.where(2 * crossed >= crossed.max(), abs(self.km[:-1] - self.km[-1] / 2), np.inf).argmin()
        low, high = np.nanquantile(self.times[:, mat], [0.02, 0.95])
        step = _ROUND_S[abs(_ROUND_S * _RECKONER_ROWS - (high - low)).argmin()]
        seconds, name = step * np.arange(round(low / step), round(high / step) + 1), mat_names(self.km)[mat]
        table = predict(self.fit, pd.DataFrame({name: format_times(seconds)}), course=self.course)
        table = table.assign(split_s=seconds).dropna(subset="predicted_s")
        table.attrs |= {"mat": name, "km": self.km[mat]}
        return table

    def _of_course(self, by: str) -> pd.DataFrame:
        table = patterns(self.fit, by=by)
        return table[table["course"] == self.course]
