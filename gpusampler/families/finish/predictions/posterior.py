"""A finishing-time fit opened for analysis: its draws, its races and its kinds of runner."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.cells import median
from gpusampler.data.checkpoints import MARATHON_KM
from gpusampler.data.distances import distance_name, parse_distance
from gpusampler.data.output import format_time
from gpusampler.families.finish.curve_tree import UNSEEN
from gpusampler.families.finish.factors import positions
from gpusampler.families.finish.forms import FINISH_MODELS
from gpusampler.families.finish.model import FinishModel
from gpusampler.families.finish.predictions.reference_fit import reference_fit
from gpusampler.families.finish.time_scale import MARATHON_MEDIANS_H
from gpusampler.trace.reading import Fit, inputs_of, open_fit, require_model, sample_draws, settings_of

DRAWS = 200
INTERVAL = (0.05, 0.95)
_SAME_DISTANCE = 0.02
_OF_RACES = ("standards", "awards")
_PEOPLE = {"M": "men", "F": "women", "X": "runners of sex X"}


class Kinds(NamedTuple):
    """Kinds of runner: an index of sex and an inclusive interval of age each."""

    sex: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def one(cls, sex: int, low: float, high: float) -> "Kinds":
        return cls(np.array([sex]), np.array([low]), np.array([high]))

    @property
    def middle(self) -> np.ndarray:
        return np.where(np.isinf(self.high), self.low, (self.low + self.high) / 2)

    def take(self, chosen: np.ndarray | list[int] | slice) -> "Kinds":
        return Kinds(self.sex[chosen], self.low[chosen], self.high[chosen])


class Races(NamedTuple):
    """One fitted race, or the years of one course."""

    name: str
    indices: np.ndarray


class Posterior:
    def __init__(self, fit: Fit, purpose: str) -> None:
        self.fit = open_fit(fit)
        require_model(self.fit, FINISH_MODELS, purpose)
        self.model = FinishModel(inputs_of(self.fit), settings_of(self.fit))
        self.outcome = str(self.model.inputs["outcome_column"][0]) if self.model.outcome else ""
        self.draws = self.model.draws_of(sample_draws(self.fit, DRAWS))
        self.inputs = inputs = self.model.inputs
        self.ages = self.model.ages.points
        self.axes: list[str] = inputs["axis_fields"].tolist()
        self.sex_names: list[str] = inputs["sex_names"].tolist()
        self.race_names: list[str] = inputs["race_names"].tolist()
        self.course_names: list[str] = inputs["course_names"].tolist()
        self.race_sizes = np.bincount(inputs["race"])
        self.kinds = Kinds(inputs["sex"].astype(np.int32), inputs["age_low"], inputs["age_high"])
        self.is_reference = "reference" in self.fit.attrs
        self.notes: list[str] = []  # for the user, gathered as the analysis goes

    def races(self, name: str | int | None) -> Races:
        """A race or a course by name, or a race by its year. With no name, the course with most runners."""
        course = self.inputs["race_course"]
        if name is not None and self.is_reference:
            raise InputError(f"the reference has no races: give a fit that has {name}")
        if name is None:
            races = self.course(int(np.bincount(course, self.race_sizes).argmax()))
            if len(self.course_names) > 1:
                self.notes.append(
                    f"This is for {races.name}, the largest of the courses {_listed(self.course_names)}: "
                    f"choose another with {option('race')}."
                )
            return races
        years = [race.rpartition("-")[2] for race in self.race_names]
        if (race := position(name, self.race_names)) is not None:
            return self.race(race)
        if years_of_course := self.course_named(name):
            return years_of_course
        if years.count(str(name)) == 1:
            return self.race(years.index(str(name)))
        raise InputError(f"the fit has no race {name!r}: choose from {_listed(self.race_names)}")

    def race(self, index: int) -> Races:
        return Races(self.race_names[index], np.array([index]))

    def course(self, index: int) -> Races:
        indices = np.flatnonzero(self.inputs["race_course"] == index)
        return self.race(indices[0]) if len(indices) == 1 else Races(self.course_names[index], indices)

    def course_named(self, name: str | int) -> Races | None:
        index = position(name, self.course_names)
        return None if index is None else self.course(index)

    def rows_of(self, races: Races) -> np.ndarray:
        """The fit's own runners in these races."""
        return np.flatnonzero(np.isin(np.arange(len(self.race_names)), races.indices)[self.inputs["race"]])

    def typical_s(self, races: Races) -> float:
        return median(self.inputs["finish_s"][self.rows_of(races)])

    def km(self, races: Races) -> float:
        """NaN if it is not known. A trace without distances has a marathon where the times look like one."""
        if "course_km" in self.inputs:
            return float(self.inputs["course_km"][self.inputs["race_course"][races.indices[0]]])
        return (
            MARATHON_KM
            if MARATHON_MEDIANS_H[0] <= self.typical_s(races) / 3600 <= MARATHON_MEDIANS_H[1]
            else np.nan
        )

    def is_other_distance(self, races: Races, km: float) -> bool:
        """Only where both are known. Names round a distance, as 16k does ten miles."""
        return bool(abs(np.log(km / self.km(races))) > _SAME_DISTANCE)

    def require_distance(self, races: Races, km: float) -> None:
        if self.is_other_distance(races, km):
            raise InputError(
                f"the distance of {races.name} is {distance_name(self.km(races))}, not {distance_name(km)}: "
                f"leave out the fit, and the reference serves any distance"
            )

    def refuse_race_options(self, **given: object) -> None:
        for name, value in given.items():
            if self.outcome and value is not None:
                raise InputError(f"{option(name)} is for races, and this is a fit of {self.outcome}")

    def field_name(self, races: Races) -> str:
        """What a percentile in these races is relative to."""
        if self.model.form.weights != "race" and len(self.race_names) > 1:
            return "all fitted races as one field"
        return f"the {races.name} field" + ", all fitted years" * (len(races.indices) > 1)

    def reference_at(self, km: float) -> "Posterior":
        """The reference at a distance, adding to the same notes."""
        other = Posterior(reference_fit(km), "")
        other.notes = self.notes
        return other

    def note_field(self, races: Races) -> None:
        if self.is_reference:
            self.notes.append(
                f"The {races.name} field is like New York's, open to all, with a median of "
                f"{format_time(self.typical_s(races))}. A fit of your own race would replace it."
            )

    @cached_property
    def every_kind(self) -> Kinds:
        """Each sex at each age, sex by sex."""
        ages = np.tile(self.ages, len(self.sex_names))
        return Kinds(np.repeat(np.arange(len(self.sex_names)), len(self.ages)), ages, ages)

    @cached_property
    def reference(self) -> Kinds:
        """Men of 28, or the nearest age that the model knows."""
        sex, age = self.model.reference_sex, self.ages[self.model.ages.reference]
        kinds = self.every_kind.take((self.every_kind.sex == sex) & self.knows(self.every_kind))
        return kinds.take(np.argsort(abs(kinds.low - age), kind="stable")[:1])

    def distinct(self, kinds: Kinds) -> tuple[Kinds, np.ndarray]:
        """The kinds that the model tells apart, and each entry's index among them."""
        if self.outcome:  # its covariate is continuous
            index, pairs = pd.factorize(kinds.sex + 1j * kinds.low, sort=True)
            return Kinds(pairs.real.astype(int), pairs.imag, pairs.imag), index
        shape = (len(self.sex_names), len(self.ages), len(self.ages))
        keys = self.cell_of(kinds) * len(self.ages)
        keys += self.model.ages.nearest(kinds.high)
        occurs = np.bincount(keys) > 0
        sex, first, last = np.unravel_index(np.flatnonzero(occurs), shape)
        return Kinds(sex, self.ages[first], self.ages[last]), (occurs.cumsum(dtype=np.int32) - 1)[keys]

    def cell_of(self, kinds: Kinds) -> np.ndarray:
        """The index in `every_kind` of each entry's sex and lowest age."""
        return self.model.ages.nearest(kinds.low) + kinds.sex * len(self.ages)

    def knows(self, kinds: Kinds) -> np.ndarray:
        """A model without curves knows nothing of a group in which it saw no runner."""
        if self.model.form.weights != "group" or not len(kinds.sex):
            return np.ones(len(kinds.sex), bool)
        distinct, index = self.distinct(kinds)
        return (self.model.cohorts(np.array(UNSEEN), *distinct).weight_set != UNSEEN)[index]

    def describe(self, kind: Kinds) -> str:
        """Such as "women aged 40-49"."""
        second = self.inputs["axis_columns"][1]
        name, band = self.sex_names[kind.sex[0]], band_name(kind.low[0], kind.high[0])
        group = ", ".join(f"{column} {x[0]}" for column, x in self.model.factors.named(kind.sex).items())
        people = {"sex": _PEOPLE.get(name), "group": group, "": "rows" if self.outcome else "runners"}[
            self.axes[0]
        ]
        ages = {"age": f" aged {band}", "covariate": f" with {second} {band}", "": ""}[self.axes[1]]
        return f"{people}{ages}"

    def note_if_extrapolated(self, reference: Kinds) -> None:
        own = self.kinds.take(self.kinds.sex == reference.sex[0])
        if not own.low.min() <= reference.high[0] or not reference.low[0] <= own.high.max():
            self.notes.append(f"The fit has no {self.describe(reference)}, so their times are extrapolated.")

    def labels(self, sex: np.ndarray, **ages: object) -> dict[str, object]:
        """The leading columns of a table, named for this fit's axes. A constant axis has none."""
        if self.outcome:
            first, covariate = (
                self.model.factors.named(sex) if self.axes[0] else {},
                self.inputs["axis_columns"][1],
            )
            return first | {name.replace("age", covariate): ages[name] for name in ages if self.axes[1]}
        first = {self.axes[0]: np.array(self.sex_names)[sex]} if self.axes[0] else {}
        return first | {name.replace("age", self.axes[1]): ages[name] for name in ages if self.axes[1]}

    def noted(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs["notes"] = list(dict.fromkeys(self.notes))
        return table


def opened(fit: Fit | Posterior | None, purpose: str, distance: str | float | None = None) -> Posterior:
    """For one analysis, with no notes yet. Passing a `Posterior` saves reading the fit again.

    With no fit it is the reference at `distance`, by default a marathon.
    """
    if fit is None:
        fit = reference_fit(MARATHON_KM if distance is None else parse_distance(distance))
    posterior = copy(fit) if isinstance(fit, Posterior) else Posterior(fit, purpose)
    if posterior.outcome and purpose in _OF_RACES:
        raise InputError(f"{purpose} needs a fit of finishing times, and this is of {posterior.outcome}")
    posterior.notes = []
    return posterior


def races_at(posterior: Posterior, race: str | None, distance: str | float | None) -> Races:
    """The races that a table is about, which must be of `distance` if that is given."""
    races = posterior.races(race)
    if distance is not None:
        posterior.require_distance(races, parse_distance(distance))
    posterior.note_field(races)
    return races


def position(name: object, names: list[str]) -> int | None:
    """Of a name however it is cased and spaced: "NYC 2010" finds "nyc-2010"."""
    index = positions([name], names)[0]
    return None if index < 0 else index


def band_name(low: float, high: float) -> str:
    return f"{low:g}+" if np.isinf(high) else f"{low:g}" if low == high else f"{low:g}-{high:g}"


def interval(draws: np.ndarray) -> np.ndarray:
    """The ends of the 90% interval over the first axis."""
    ordered = np.sort(np.moveaxis(draws, 0, -1))  # several times faster than np.quantile
    below, part = np.divmod(np.array(INTERVAL) * (len(draws) - 1), 1)
    low, high = (ordered.take(below.astype(int) + step, -1, mode="clip") for step in (0, 1))
    return np.moveaxis(low + part * (high - low), -1, 0)


def _listed(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def whole(ages: np.ndarray) -> np.ndarray:
    """As integers, if all are."""
    return ages if (ages % 1).any() else ages.astype(int)
