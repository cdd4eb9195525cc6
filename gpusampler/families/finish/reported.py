"""What a finishing-time fit records at each draw. Convergence is never judged on labelled clusters."""

import numpy as np

from gpusampler.core.protocols import Arrays, Role, Variable
from gpusampler.families.finish.model import Draws, FinishModel
from gpusampler.families.finish.warps import unwarped

MOVES = ("mixture", "curve", "swap", "sketch")
LEVELS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
PROBE_AGE_LEVELS = np.array([0.05, 0.5, 0.95])
SCALE_SPAN = np.array([-0.6, 0.0, 0.6])  # latent hours: about the middle half of a field, and its centre


class Reported:
    """Shifts at every age, and the quantiles and densities of a few probe cohorts."""

    def __init__(self, model: FinishModel) -> None:
        self.model, inputs, ages = model, model.inputs, model.ages.points
        course_race = np.unique(model.race_course[:-1], return_index=True)[1]
        # Where clusters have curves of their own, the mean shift is taken under the top weights.
        race = course_race[:, None, None] if model.stretched else -1
        self.table = model.cohorts(np.asarray(race), np.arange(model.sexes)[:, None], ages, ages)
        self.probes, probe_names, self.probe_seconds = self._probes()
        self.coords = {"sex": inputs["sex_names"], "age": ages, "probe": probe_names, "level": LEVELS}
        self.coords["weight_set"] = self._weight_set_names()
        self.coords["dimension"] = np.arange(len(model.rotation))

        table = ("course", "sex", "age") if model.courses > 1 else ("sex", "age")
        judged, stored = Role.JUDGED, Role.STORED
        self.variables = {
            "sigma_min": Variable(judged, (), "spread within a cluster, in minutes"),
            "log_likelihood": Variable(judged, (), "of the times in hours, assignments summed out"),
            "shift_min": Variable(judged, table, "minutes behind the reference runner"),
            "quantile_min": Variable(judged, ("probe", "level"), "finishing time in minutes"),
            "density": Variable(judged, ("probe", "level"), "per hour, at the observed quantile"),
            "alpha": Variable(Role.SHOWN, (), "concentration of the weights"),
            "clusters": Variable(Role.SHOWN, (), "occupied clusters"),
            "location": Variable(
                stored, ("cluster", "dimension"), "standard normal under the prior", "float32"
            ),
            "weight": Variable(stored, ("weight_set", "cluster"), "clusters are ordered by mean", "float32"),
            "top_weight": Variable(stored, ("cluster",), "the weights that the sets vary around", "float32"),
        }
        if model.courses > 1:
            self.coords["course"] = inputs["course_names"]
        if model.stretched:
            self.variables["scale"] = Variable(
                judged, table, "spread of times against the reference runner's"
            )
        if model.hierarchical:
            self.variables["gamma"] = Variable(Role.SHOWN, (), "concentration of the top weights")
        if model.basis.size:
            self.coords["coefficient"] = np.arange(self.table.design.shape[1])
            self.coords["channel"] = np.arange(len(model.warp.channels))
            dims = ("coefficient", "channel")
            self.variables["curve_coefficient"] = Variable(
                stored, dims, "standard normal under the prior", "float32"
            )
        for move in MOVES:
            self.variables[f"{move}_acceptance"] = Variable(
                Role.STATISTIC, (), f"of the {move} move", "float32"
            )

    def values(self, draws: Draws) -> Arrays:
        probes = self.model.distributions(draws, self.probes)
        return {
            "sigma_min": draws.sigma * self.model.unit_s / 60,
            "quantile_min": probes.quantile(LEVELS) / 60,
            "density": np.exp(probes.log_density(self.probe_seconds)),
            "curve_coefficient": draws.curve,
            **self._shifts(draws),
            **self._clusters(draws),
        }

    def _shifts(self, draws: Draws) -> Arrays:
        model, table = self.model, self.table
        shape = (len(draws.sigma), model.courses, model.sexes, -1)
        reference = np.s_[:, :, model.reference_sex, model.ages.reference, None, None]
        curves, values = model.curves(draws.curve, table.design), {}
        if model.stretched:
            span = unwarped(model.warp.coefficients(curves), model.warp.knots, SCALE_SPAN[None, None])
            fast, seconds, slow = np.moveaxis(table.time_scale.seconds(span), 2, 0)
            spread = (slow - fast).reshape(shape)
            values["scale"] = spread / spread[reference]
        else:
            mean_location = (draws.weights @ draws.location)[:, table.weight_set]
            seconds = (curves[..., 0] + (mean_location * table.mean_basis).sum(axis=2)) * model.unit_s
        minutes = seconds.reshape(shape) / 60
        values["shift_min"] = minutes - minutes[reference]
        if model.form.weights == "group":  # nothing links an age without runners to its neighbours
            values["shift_min"][:, (table.weight_set < 0).reshape(shape[1:])] = np.nan
        return values if model.courses > 1 else {name: value[:, 0] for name, value in values.items()}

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

    def _probes(self) -> tuple:
        """The reference runner in each race; and young, middling and old ones where their mixtures differ."""
        model, inputs = self.model, self.model.inputs
        reference_age = model.ages.points[model.ages.reference]
        races = range(model.races) if model.form.weights == "race" else [-1]
        probes = [(race, model.reference_sex, reference_age) for race in races]
        if model.form.cluster_curves or model.form.curves in ("none", "stretch"):
            for first in np.unique(model.race_course[races], return_index=True)[1] + races[0]:
                for each in range(min(model.sexes, 2)):
                    own = inputs["age_low"][inputs["sex"] == each]
                    nearest = model.ages.nearest(np.quantile(own, PROBE_AGE_LEVELS, method="nearest"))
                    probes += [(first, each, age) for age in model.ages.points[nearest]]
        race, sex, age = map(np.array, zip(*dict.fromkeys(probes), strict=True))
        race_names = np.append(inputs["race_names"], "all")
        names = [
            f"{race_names[r]} {inputs['sex_names'][s]} {a:g}" for r, s, a in zip(race, sex, age, strict=True)
        ]
        observed = {
            r: np.quantile(inputs["finish_s"][(inputs["race"] == r) | (r < 0)], LEVELS) for r in races
        }
        return model.cohorts(race, sex, age, age), np.array(names), np.array([observed[r] for r in race])

    def _weight_set_names(self) -> np.ndarray:
        model, ages = self.model, self.model.ages.points
        if model.form.weights != "group":
            return model.inputs["race_names"] if model.form.weights == "race" else np.array(["all"])
        names = [
            f"{model.inputs['sex_names'][sex]} {ages[first]:g}" + (f"-{ages[last]:g}" if last > first else "")
            for _, sex, first, last in zip(*model.groups, strict=True)
        ]
        return np.array(names)
