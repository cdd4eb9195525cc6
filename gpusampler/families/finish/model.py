"""A finishing-time model put together for one set of results."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gpusampler.backends.shifted import Field
from gpusampler.core.errors import InputError
from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.families.finish.ages import ADULT_AGES, AgeGrid
from gpusampler.families.finish.curve_priors import curve_tree, has_pooled_curves, has_race_curves
from gpusampler.families.finish.curve_tree import ROOT, UNSEEN, CurveDesign
from gpusampler.families.finish.curves import curve_basis
from gpusampler.families.finish.distribution import Distributions
from gpusampler.families.finish.factors import Factors
from gpusampler.families.finish.forms import (
    HDP_ALPHA_RATE,
    Priors,
    bandwidth_prior,
    finest_spread,
    form_of,
    outcome_bandwidth_prior,
    sized_to_outcome,
)
from gpusampler.families.finish.outcome_scale import OutcomeScale
from gpusampler.families.finish.reference import ReferenceCurves
from gpusampler.families.finish.sketch import bin_width, sketch
from gpusampler.families.finish.time_scale import TYPICAL_HOURS, LogTimeScale, TimeScale, floor_of
from gpusampler.families.finish.tree_factor import TreeFactor
from gpusampler.families.finish.warps import Shift, SmoothStretch, Stretch, Warp
from gpusampler.mcmc.weights import DirichletProcess, GammaPrior, HierarchicalDirichletProcess, WeightPrior

MANY_RACES = 10
ROUGHEST_RACE = 0.5  # `finest_spread` over the whole: Boston's is 0.54, and only separate peaks give less


class Cohorts(NamedTuple):
    """Kinds of runner, such as women of 40 in one race, as the model sees them."""

    design: CurveDesign
    mean_basis: np.ndarray  # (cohorts, dimensions of a cluster's location)
    weight_set: np.ndarray  # (cohorts,); UNSEEN takes the top weights
    time_scale: TimeScale  # of scalars, or of arrays shaped (cohorts, 1)


class Draws(NamedTuple):
    """The parameters that fix every distribution, with draws or chains on the first axis."""

    curve: np.ndarray  # (draws, curve coefficients, channels)
    location: np.ndarray  # (draws, clusters, dimensions)
    weights: np.ndarray  # (draws, sets + 1, clusters); the last set is the top weights
    sigma: np.ndarray  # (draws,)


class FinishModel:
    def __init__(self, inputs: Arrays, settings: Settings) -> None:
        self.inputs, self.settings, self.form = inputs, settings, form_of(settings)
        self.outcome = OutcomeScale.of(inputs)  # None for finishing times
        if self.outcome:
            self.form = sized_to_outcome(self.form, inputs["signal"], settings.priors)
        # Times are recorded in minutes, and an outcome in its own units.
        self.recorded_unit, self.suffix = (1, "") if self.outcome else (60, "_min")
        priors, self.factors = self.form.priors, Factors.of(inputs)
        self.stretched = self.form.curves == "stretch"
        stretch = SmoothStretch if has_pooled_curves(inputs) else Stretch
        self.warp: Warp = stretch(priors) if self.stretched else Shift()
        low, high = inputs["age_low"], inputs["age_high"]
        if inputs["axis_fields"][1] != "age":
            self.ages = AgeGrid.of_covariate(inputs)
        elif ReferenceCurves.of(inputs):
            self.ages = AgeGrid.of_ages(low, high, ADULT_AGES)
        else:
            self.ages = AgeGrid.of_ages(low, high)
        self.sexes, self.races = len(inputs["sex_names"]), len(inputs["race_names"])
        self.reference_sex = (
            0 if inputs["axis_fields"][0] == "sex" else int(np.bincount(inputs["sex"]).argmax())
        )
        self.courses = len(inputs["course_names"]) if self.stretched else 1
        self.race_course = np.append(
            inputs["race_course"] if self.stretched else np.zeros(self.races, int), UNSEEN
        )
        self.fitted = ~(inputs["held_out"] | inputs.get("apart", False))
        self.time_scales = self.outcome or self._time_scales()
        self.unit_s = float(self.time_scales[UNSEEN].unit_s)
        self.tree = curve_tree(self.form, self.warp, self.ages, inputs)
        self.basis = self.tree.basis
        # Clusters with curves of their own vary smoothly around the shared ones.
        first_labels = self.factors.shape[0] if self.form.cluster_curves else 1
        self.cluster_basis = curve_basis(self.form, first_labels, self.ages.years)

        # Runners of one race, sex and age form a kind; kinds that the model treats alike form a cell.
        first, last = (self.ages.nearest(each[self.fitted]) for each in (low, high))
        kinds, self._runner_kind = _distinct(
            inputs["race"][self.fitted], inputs["sex"][self.fitted], first, last
        )
        self._kind_race = kinds[0]
        self.groups, self._kind_group = _distinct(self.tree.race_node[kinds[0]], *kinds[1:])
        self.group_sizes = np.bincount(self._kind_group, np.bincount(self._runner_kind))
        self.weight_sets = {"one": 1, "race": self.races, "group": len(self.group_sizes)}[self.form.weights]
        if not self.hierarchical and (unused := settings.priors.keys() & {"gamma_shape", "gamma_rate"}):
            raise InputError(f"with one set of weights there is no {min(unused)}: set alpha's prior")

        rows = self._rows(*self.groups[1:])
        self._centring = np.zeros((len(self.tree.mean), rows.shape[1]))
        # Each race's curves average zero over its runners, as their level trades off with the mixture.
        if self.stretched:
            shares = self.tree.ancestry[self.groups[0]].T @ sparse.diags_array(self.group_sizes)
            self._centring[:-1] = shares @ rows / np.maximum(shares.sum(axis=1), 1)[:, None]
            for node in np.flatnonzero(shares.sum(axis=1) == 0):  # all its runners are held out
                self._centring[node] = self._centring[self.tree.parent[node]]
            self._centring[UNSEEN] = self._centring[ROOT]
        # Turn a cluster's coordinates so that the data inform each one separately.
        locations = self._location_rows(rows)
        information = locations.T @ (locations * self.group_sizes[:, None]) / self.group_sizes.sum()
        spread, self.rotation = np.linalg.eigh(information)
        self.location_information = np.maximum(spread, 0)
        self.group_cohorts = self._cohorts(rows, np.zeros(len(rows), int), *self.groups)
        self._sketches: dict[float, Field] = {}

    def cohorts(
        self,
        race: np.ndarray,
        sex: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        *,
        usual_year: np.ndarray | bool = False,
    ) -> Cohorts:
        """From indices of race (or UNSEEN) and sex, and intervals of age; all four broadcast together.

        `usual_year` takes the curves of the race's course. An unseen race takes the top weights, the curves
        that courses share and the whole fit's typical time.
        """
        node = np.where(usual_year, self.tree.course_node[self.race_course[race]], self.tree.race_node[race])
        race, node, sex, low, high = (
            each.ravel() for each in np.broadcast_arrays(race, node, sex, low, high)
        )
        first, last = self.ages.nearest(low), self.ages.nearest(high)
        rows = self._rows(sex, first, last)
        if self.outcome:  # its covariate is continuous
            left, right, part = self.ages.between(low)
            exact = self.basis[sex, left] * (1 - part[:, None]) + self.basis[sex, right] * part[:, None]
            rows = np.where((low == high)[:, None], exact, rows)
        return self._cohorts(rows, race, node, sex, first, last)

    def time_scale_of(self, seconds: np.ndarray, km: float) -> TimeScale:
        """The time scale of a field that the fit has not seen."""
        return self._time_scale_type.of_field(seconds, self._floor(km, seconds))

    def distributions(self, draws: Draws, cohorts: Cohorts) -> Distributions:
        return Distributions(
            np.take(draws.weights, cohorts.weight_set, axis=1),
            self.means(draws.location, cohorts.mean_basis),
            draws.sigma,
            self.warp.coefficients(cohorts.design.curves(draws.curve)),
            self.warp.knots,
            cohorts.time_scale,
        )

    def means(self, location: np.ndarray, mean_basis: np.ndarray) -> np.ndarray:
        """(draws, cohorts, clusters)."""
        return self.form.priors.mu_mean - TYPICAL_HOURS + mean_basis @ location.swapaxes(1, 2)

    def draws_of(self, posterior: Mapping) -> Draws:
        """From stored variables with one leading dimension, as `sample_draws` gives them."""
        location, weights = (
            np.nan_to_num(np.asarray(posterior[name], float)) for name in ("location", "weight")
        )
        weights = np.concatenate(
            [weights, np.nan_to_num(np.asarray(posterior["top_weight"]))[:, None]], axis=1
        )
        curve = np.zeros((len(weights), *self.tree.shape))
        if self.basis.size:
            curve = np.asarray(posterior["curve_coefficient"], float)
        sigma = np.asarray(posterior[f"sigma{self.suffix}"]) * self.recorded_unit / self.unit_s
        return Draws(curve, location @ self.rotation, weights / weights.sum(axis=2, keepdims=True), sigma)

    @cached_property
    def field(self) -> Field:
        kind_set = {"one": 0 * self._kind_race, "race": self._kind_race, "group": self._kind_group}[
            self.form.weights
        ]
        kind_means = self._kind_group * self.form.cluster_curves
        (means, sets, group), kind_cell = _distinct(kind_means, kind_set, self._kind_group)
        (row_means, row_sets), cell_row = _distinct(means, sets)
        cell = kind_cell[self._runner_kind]
        values = self._runner_time_scale().values(self._observed).astype(np.float32)
        order = np.argsort(values)
        return Field(
            values=values[
                order[np.argsort(cell[order].astype(np.min_scalar_type(len(group))), kind="stable")]
            ],
            cell_start=np.append(0, np.bincount(cell).cumsum()),
            cell_warp=group,
            cell_tally=group * self.conjugate_curves,
            cell_row=cell_row,
            row_weights=row_sets,
            row_means=row_means,
            knots=self.warp.knots,
            mean_basis=self.group_cohorts.mean_basis[: row_means[-1] + 1],
            mean_centre=self.form.priors.mu_mean - TYPICAL_HOURS,
        )

    @cached_property
    def priors(self) -> Priors:
        """With those that follow the field filled in."""
        defaults = {"alpha_rate": HDP_ALPHA_RATE} if self.hierarchical else {}
        if self.stretched and self.outcome:
            defaults |= outcome_bandwidth_prior(self.ridge_fit[1], self.settings.priors)
        elif self.stretched:
            spread = float(np.mean(self.ridge_fit[1] ** 2)) ** 0.5
            if has_race_curves(self.inputs):  # clusters wider than a peak would bend the curves to fit it
                spread = min(spread, finest_spread(self.ridge_fit[1]) / ROUGHEST_RACE)
            defaults |= bandwidth_prior(spread, self.field.runners, self.races, self.settings.priors)
        return replace(self.form.priors, **(defaults | self.settings.priors))

    @cached_property
    def weight_prior(self) -> WeightPrior:
        alpha = GammaPrior(self.priors.alpha_shape, self.priors.alpha_rate)
        gamma = GammaPrior(self.priors.gamma_shape, self.priors.gamma_rate)
        if self.hierarchical:
            return HierarchicalDirichletProcess(alpha, gamma, collapsed_steps=4)
        return DirichletProcess(alpha)

    @cached_property
    def ridge_fit(self) -> tuple[np.ndarray, np.ndarray]:
        """The curves' coefficients if the field were one Gaussian, and the values about their shifts."""
        field, design = self.field, self.group_cohorts.design
        curve = np.zeros((1, *self.tree.shape))
        group = np.repeat(field.cell_warp, np.diff(field.cell_start))
        residuals = field.values - field.values.mean(dtype=float) - design.curves(curve)[0, group, 0]
        shift = np.eye(len(self.warp.channels))[0]
        information, pull = (
            self.group_sizes[:, None, None] * np.outer(shift, shift),
            np.bincount(group, residuals),
        )
        gradient, variance = design.pull_back(np.outer(pull, shift)[None]), np.mean(residuals**2)
        shifts = np.zeros(len(self.group_sizes))
        for _ in range(3 if curve.size else 0):
            factor = TreeFactor(design, information, np.full(curve.size, max(variance, 1e-4)))
            fitted = factor.colour(factor.whiten(gradient)).reshape(curve.shape)
            curve, shifts = fitted, (design.curves(fitted) - design.curves(0 * fitted))[0, :, 0]
            variance = np.mean((residuals - shifts[group]) ** 2)
        return curve[0], residuals - shifts[group]

    def sketch(self, sigma: float) -> Field:
        """The field, or a much smaller one that serves as well for clusters of about this spread."""
        width = bin_width(sigma, self.field.runners)
        if width not in self._sketches:
            shifts = self.group_cohorts.design.curves(self.ridge_fit[0][None])[0, :, 0]
            sketched = sketch(self.field, width, shifts)
            self._sketches[width] = sketched if 2 * len(sketched.values) < self.field.runners else self.field
        return self._sketches[width]

    @cached_property
    def set_sizes(self) -> np.ndarray:
        """Runners under each set of weights."""
        sets = self.field.row_weights[self.field.cell_row]
        return np.bincount(sets, np.diff(self.field.cell_start), self.weight_sets)

    @cached_property
    def log_jacobian(self) -> float:
        """Turns the kernels' log-likelihood into that of the times in hours."""
        return float(np.log(self._runner_time_scale().rate(self._observed)).sum())

    @property
    def conjugate_curves(self) -> bool:
        return self.form.curves in ("by sex", "interaction")

    @property
    def hierarchical(self) -> bool:
        return self.weight_sets > 1

    @property
    def many_mixtures(self) -> bool:
        """So many that a cluster is slow to leave them all."""
        return self.form.mixture_by_group or self.weight_sets > MANY_RACES

    @property
    def _observed(self) -> np.ndarray:
        observed = self.inputs["finish_s"][self.fitted]
        return self.outcome.unrounded(observed) if self.outcome else observed

    @property
    def _time_scale_type(self) -> type[TimeScale]:
        return LogTimeScale if self.stretched else TimeScale

    def _floor(self, km: float, seconds: np.ndarray) -> float:
        return floor_of(km, seconds) if has_race_curves(self.inputs) else np.nan

    def _time_scales(self) -> TimeScale:
        """One for each course, and a last one for an unseen course."""
        every, seconds = self.inputs["finish_s"], self.inputs["finish_s"][self.fitted]
        by_course = pd.Series(every).groupby(self.race_course[self.inputs["race"]]).indices
        # A course whose runners are all held out has nothing else to be scaled by.
        fields = [
            every[rows[self.fitted[rows]] if self.fitted[rows].any() else rows] for rows in by_course.values()
        ]
        km = self.inputs.get("course_km", np.full(self.courses, np.nan))[: self.courses]
        km = np.append(km, km[0] if (km == km[0]).all() else np.nan)
        floors = [self._floor(*field) for field in zip(km, [*fields, seconds], strict=True)]
        return self._time_scale_type.of_fields([*fields, seconds], np.array(floors))

    def _runner_time_scale(self) -> TimeScale:
        return self.time_scales[self.race_course[self.inputs["race"][self.fitted]] if self.courses > 1 else 0]

    def _rows(self, sex: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        rows = self.basis[sex, first]
        for each in np.unique(sex[first < last]):
            banded = (sex == each) & (first < last)
            rows[banded] = self.ages.averaging(first[banded], last[banded]) @ self.basis[each]
        return rows

    def _location_rows(self, rows: np.ndarray) -> np.ndarray:
        level = np.full((len(rows), 1), np.sqrt(self.form.priors.mu_variance))
        return (
            np.hstack([level, rows[:, : self.cluster_basis.shape[2]]]) if self.form.cluster_curves else level
        )

    def _cohorts(self, rows: np.ndarray, race: np.ndarray, node: np.ndarray, *kinds: np.ndarray) -> Cohorts:
        sex, first, last = kinds
        design = CurveDesign(self.tree, rows - self._centring[node], node)
        weight_set = race if self.form.weights == "race" else np.zeros(len(race), int)
        if self.form.weights == "group":  # the narrowest fitted group that covers the cohort
            _, own_sex, own_first, own_last = self.groups
            covers = (own_sex == sex[:, None]) & (own_first <= first[:, None]) & (last[:, None] <= own_last)
            narrowest = np.where(covers, own_last - own_first, np.inf).argmin(axis=1)
            weight_set = np.where(covers.any(axis=1), narrowest, UNSEEN)
        mean_basis = self._location_rows(rows) @ self.rotation
        return Cohorts(design, mean_basis, weight_set, self.time_scales[self.race_course[race, None]])


def _distinct(*keys: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The distinct tuples of non-negative integers, in order, and each entry's index among them."""
    shape = tuple(int(key.max()) + 1 for key in keys)
    index, flat = pd.factorize(np.ravel_multi_index(keys, shape), sort=True)
    return tuple(np.array(np.unravel_index(flat, shape))), index.astype(np.int32)
