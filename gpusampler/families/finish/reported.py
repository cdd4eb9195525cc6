"""What a finishing-time fit records at each draw. Convergence is never judged on labelled clusters."""

import numpy as np
import pandas as pd

from gpusampler.backends.cpu.shifted_summaries import CpuSummariser
from gpusampler.backends.shifted_chains import Probes, Summariser
from gpusampler.core.protocols import Arrays, Role, Variable
from gpusampler.families.finish.curve_priors import has_pooled_curves, has_race_curves
from gpusampler.families.finish.curve_tree import UNSEEN
from gpusampler.families.finish.model import Cohorts, Draws, FinishModel
from gpusampler.families.finish.time_scale import TYPICAL_HOURS
from gpusampler.families.finish.warps import unwarped

MOVES = ("mixture", "curve", "swap", "sketch")
LEVELS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
PROBE_AGE_LEVELS = np.array([0.05, 0.5, 0.95])
# So many of the largest have their curves recorded at every draw. The others' follow from the coefficients.
MOST_COURSES, MOST_RACES, MOST_GROUPS = 12, 30, 8
PROBE_NEIGHBOURS = 20  # an outcome's probe takes its observed quantiles from a twentieth of its group
SCALE_SPAN = np.array([-0.6, 0.0, 0.6])  # latent hours: about the middle half of a field, and its centre
_OF_TIMES = {
    "sigma": "spread within a cluster, in minutes",
    "log_likelihood": "of the times in hours, assignments summed out",
    "shift": "minutes behind the reference runner",
    "quantile": "finishing time in minutes",
    "density": "per hour, at the observed quantile",
    "scale": "spread of times against the reference runner's",
}
_OF_OUTCOME = {
    "sigma": "spread within a cluster, in the outcome's units at its median",
    "log_likelihood": "of the outcome in its own units, assignments summed out",
    "shift": "difference from the largest group at the median covariate",
    "quantile": "of the outcome",
    "density": "per unit of the outcome, at the observed quantile",
    "scale": "spread against that of the largest group at the median covariate",
}


def every_sex_and_age(
    model: FinishModel, races: np.ndarray, usual_year: np.ndarray, sexes: np.ndarray
) -> Cohorts:
    """In each of these races. Where clusters have curves of their own, they take the top weights."""
    race, ages = races[:, None, None] if model.stretched else np.array(UNSEEN), model.ages.points
    return model.cohorts(race, sexes[:, None], ages, ages, usual_year=usual_year[:, None, None])


def shifts_of(
    model: FinishModel, draws: Draws, table: Cohorts, sexes: np.ndarray, span: np.ndarray | None = None
) -> Arrays:
    """`shift_min`, and for `fair` the `scale`, of `every_sex_and_age`: (draws, races, sexes, ages).

    `span` is `SCALE_SPAN` unwarped for each cohort, if a back end has done that.
    """
    shape = (len(draws.sigma), -1, len(sexes), len(model.ages.points))
    reference = np.s_[:, :, np.searchsorted(sexes, model.reference_sex), model.ages.reference, None, None]
    values = {}
    if model.stretched:
        if span is None:
            warp = model.warp.coefficients(table.design.curves(draws.curve))
            span = unwarped(warp, model.warp.knots, SCALE_SPAN[None, None])
        fast, seconds, slow = np.moveaxis(table.time_scale.seconds(span), 2, 0)
        spread = (slow - fast).reshape(shape)
        values["scale"] = spread / spread[reference]
    else:
        curves, mean_location = (
            table.design.curves(draws.curve),
            (draws.weights @ draws.location)[:, table.weight_set],
        )
        seconds = (curves[..., 0] + (mean_location * table.mean_basis).sum(axis=2)) * model.unit_s
    minutes = seconds.reshape(shape) / model.recorded_unit
    values[f"shift{model.suffix}"] = shifts = minutes - minutes[reference]
    if model.form.weights == "group":  # nothing links an age without runners to its neighbours
        shifts[:, (table.weight_set < 0).reshape(shape[1:])] = np.nan
    return values


class Reported:
    """Shifts at every age, and the quantiles and densities of a few probe cohorts."""

    def __init__(self, model: FinishModel) -> None:
        self.model, inputs, ages = model, model.inputs, model.ages.points
        self.courses = self._largest(model.race_course[inputs["race"]], MOST_COURSES)
        course_race = np.unique(model.race_course[:-1], return_index=True)[1][self.courses]
        several_years = np.bincount(model.race_course[:-1])[self.courses] > 1
        self.sexes = self._largest(inputs["sex"], MOST_GROUPS)
        self.table = every_sex_and_age(model, course_race, several_years, self.sexes)
        cohorts, probe_names, probe_seconds = self._probe_cohorts()
        self.probes = self._probes(cohorts, probe_seconds)
        self._time_scale, self._rates = cohorts.time_scale, cohorts.time_scale.rate(probe_seconds)
        axes = ("group", "covariate") if model.outcome else ("sex", "age")
        self.coords = dict(zip(axes, (inputs["sex_names"][self.sexes], ages), strict=True))
        self.coords |= {"probe": probe_names, "level": LEVELS}
        self.coords["weight_set"] = self._weight_set_names()
        self.coords["dimension"] = np.arange(len(model.rotation))

        table = ("course", *axes) if model.courses > 1 else axes
        judged, stored = Role.JUDGED, Role.STORED
        about = _OF_OUTCOME if model.outcome else _OF_TIMES
        self.variables = {
            f"sigma{model.suffix}": Variable(judged, (), about["sigma"]),
            "log_likelihood": Variable(judged, (), about["log_likelihood"]),
            f"shift{model.suffix}": Variable(judged, table, about["shift"]),
            f"quantile{model.suffix}": Variable(judged, ("probe", "level"), about["quantile"]),
            "density": Variable(judged, ("probe", "level"), about["density"]),
            "alpha": Variable(Role.SHOWN, (), "concentration of the weights"),
            "clusters": Variable(Role.SHOWN, (), "occupied clusters"),
            "location": Variable(
                stored, ("cluster", "dimension"), "standard normal under the prior", "float32"
            ),
            "weight": Variable(stored, ("weight_set", "cluster"), "clusters are ordered by mean", "float32"),
            "top_weight": Variable(stored, ("cluster",), "the weights that the sets vary around", "float32"),
        }
        if model.courses > 1:
            self.coords["course"] = inputs["course_names"][self.courses]
        if model.stretched:
            self.variables["scale"] = Variable(judged, table, about["scale"])
        if model.hierarchical:
            self.variables["gamma"] = Variable(Role.SHOWN, (), "concentration of the top weights")
        if model.basis.size:
            self.coords["coefficient"] = np.arange(model.tree.shape[0])
            self.coords["channel"] = np.arange(len(model.warp.channels))
            dims = ("coefficient", "channel")
            self.variables["curve_coefficient"] = Variable(
                stored, dims, "normal under the prior, with sd 1 or a curve_spread", "float32"
            )
        if model.tree.spread_names:
            self.coords["spread"] = np.array(model.tree.spread_names)
            self.variables["curve_spread"] = Variable(
                Role.SHOWN, ("spread",), "how much the curves vary, against what the prior expects"
            )
        for move in MOVES:
            self.variables[f"{move}_acceptance"] = Variable(
                Role.STATISTIC, (), f"of the {move} move", "float32"
            )

    def values(self, draws: Draws, summariser: Summariser | None = None) -> Arrays:
        """`summariser` is a back end's for `probes`, and by default the CPU's."""
        model, summary = self.model, (summariser or CpuSummariser(self.probes))(*draws)
        return {
            f"sigma{model.suffix}": draws.sigma * model.unit_s / model.recorded_unit,
            f"quantile{model.suffix}": self._time_scale.seconds(summary.quantiles) / model.recorded_unit,
            "density": np.exp(summary.log_densities) * self._rates,
            "curve_coefficient": draws.curve,
            **self._shifts(draws, summary.spans),
            **self._clusters(draws),
        }

    def _shifts(self, draws: Draws, span: np.ndarray | None) -> Arrays:
        values = shifts_of(self.model, draws, self.table, self.sexes, span)
        return values if self.model.courses > 1 else {name: value[:, 0] for name, value in values.items()}

    def _clusters(self, draws: Draws) -> Arrays:
        """Clusters that hold any weight to speak of, fastest first."""
        location = draws.location @ self.model.rotation.T
        kept = draws.weights.max(axis=1) > 1e-8
        order = np.argsort(np.where(kept, location[..., 0], np.inf), axis=1)[:, : kept.sum(axis=1).max()]
        chain = np.arange(len(kept))[:, None]
        blank = np.where(kept[chain, order], 0, np.nan)[..., None]
        weights = (draws.weights[chain, :, order] + blank).swapaxes(1, 2)
        return {
            "location": location[chain, order] + blank,
            "weight": weights[:, :-1],
            "top_weight": weights[:, -1],
        }

    def _largest(self, labels: np.ndarray, most: int) -> np.ndarray:
        """The commonest labels, in their own order. Release 0.1.0 recorded all."""
        by_size = np.argsort(-np.bincount(labels), kind="stable")[: len(np.unique(labels))]
        return np.sort(by_size[:most] if has_race_curves(self.model.inputs) else by_size)

    def _probes(self, cohorts: Cohorts, seconds: np.ndarray) -> Probes:
        model = self.model
        described = np.column_stack([cohorts.weight_set, cohorts.mean_basis])
        _, first, mixture = np.unique(described, axis=0, return_index=True, return_inverse=True)
        return Probes(
            warp=model.warp,
            design=cohorts.design,
            mixture=mixture.ravel(),
            weight_set=cohorts.weight_set[first],
            mean_basis=cohorts.mean_basis[first],
            mean_centre=model.form.priors.mu_mean - TYPICAL_HOURS,
            levels=LEVELS,
            values=cohorts.time_scale.values(seconds),
            table=self.table.design if model.stretched else None,
            span=SCALE_SPAN,
        )

    def _probe_cohorts(self) -> tuple:
        """The reference runner in each race; and young, middling and old ones where their mixtures differ."""
        model, inputs = self.model, self.model.inputs
        reference_age = model.ages.points[model.ages.reference]
        races = range(model.races) if model.form.weights == "race" else [-1]
        probes = [(race, model.reference_sex, reference_age) for race in races]
        if model.form.cluster_curves or model.form.curves in ("none", "stretch"):
            with_curves = np.unique(model.race_course[races], return_index=True)[1] + races[0]
            if model.stretched and has_race_curves(inputs):
                with_curves = self._largest(inputs["race"], MOST_RACES)
            sexes = self._largest(inputs["sex"], 2) if has_pooled_curves(inputs) else self.sexes[:2]
            for first in with_curves:
                for each in sexes:
                    own = inputs["age_low"][inputs["sex"] == each]
                    nearest = model.ages.nearest(np.quantile(own, PROBE_AGE_LEVELS, method="nearest"))
                    probes += [(first, each, age) for age in model.ages.points[nearest]]
        race, sex, age = map(np.array, zip(*dict.fromkeys(probes), strict=True))
        race_names = np.append(inputs["race_names"], "all")
        names = [
            f"{race_names[r]} {inputs['sex_names'][s]} {a:g}" for r, s, a in zip(race, sex, age, strict=True)
        ]
        seconds, rows = inputs["finish_s"], pd.Series(inputs["race"]).groupby(inputs["race"]).indices
        observed = {r: np.quantile(seconds[rows.get(r, slice(None))], LEVELS) for r in races}
        at = self._observed_near(sex, age) if model.outcome else [observed[r] for r in race]
        return model.cohorts(race, sex, age, age), np.array(names), np.array(at)

    def _observed_near(self, sexes: np.ndarray, ages: np.ndarray) -> list[np.ndarray]:
        inputs, found = self.model.inputs, []
        for sex, age in zip(sexes, ages, strict=True):
            own = inputs["sex"] == sex
            distance = abs(inputs["age_low"][own] - age)
            near = distance <= np.quantile(distance, 1 / PROBE_NEIGHBOURS)
            found.append(np.quantile(inputs["finish_s"][own][near], LEVELS))
        return found

    def _weight_set_names(self) -> np.ndarray:
        model, ages = self.model, self.model.ages.points
        if model.form.weights != "group":
            return model.inputs["race_names"] if model.form.weights == "race" else np.array(["all"])
        names = [
            f"{model.inputs['sex_names'][sex]} {ages[first]:g}" + (f"-{ages[last]:g}" if last > first else "")
            for _, sex, first, last in zip(*model.groups, strict=True)
        ]
        return np.array(names)
