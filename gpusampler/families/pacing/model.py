"""The pacing model as the run loop sees it: its sampler, and what is recorded of each draw."""

from collections.abc import Mapping

import numpy as np

from gpusampler.core.family import Question
from gpusampler.core.protocols import Arrays, Backend, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.data.segments import point_names
from gpusampler.families.pacing.choices import choices_of
from gpusampler.families.pacing.fractions import Fractions
from gpusampler.families.pacing.groups import groups_of
from gpusampler.families.pacing.inputs import landmarks_of
from gpusampler.families.pacing.landmarks import Landmarks
from gpusampler.families.pacing.likelihood import DirichletLikelihood
from gpusampler.families.pacing.mixture import DirichletMixture
from gpusampler.mcmc.mixture.chain import Chain
from gpusampler.mcmc.mixture.retiling import Retiling
from gpusampler.mcmc.mixture.sampler import MOVE_VARIABLES, RETILING_VARIABLES, MixtureSampler
from gpusampler.mcmc.weights import GammaPrior, HierarchicalDirichletProcess

SWEEPS = 3  # an iteration, which then cost about as much as its other moves and its record
SNAPSHOT_EVERY = 20
LEVELS = {"low": 0.05, "median": 0.5, "high": 0.95}
PROBE_STAGES = {"quarter": 0.25, "half": 0.5, "three quarters": 0.75}

VARIABLES = {
    "group_profile": Variable(
        Role.JUDGED, ("group", "segment"), "mean fraction of the time spent in the segment", "float32"
    ),
    "pattern_profile": Variable(
        Role.JUDGED, ("course", "pattern", "segment"), "the same for a main pattern", "float32"
    ),
    "pattern_share": Variable(Role.JUDGED, ("group", "pattern"), "share of the main pattern", "float32"),
    "probe_forecast": Variable(
        Role.JUDGED,
        ("course", "pattern", "stage", "level"),
        "forecast over true finish, for a runner on the pattern's landmark",
        "float32",
    ),
    "log_density": Variable(Role.AGREED, description="mean log density of a runner's fractions"),
    "log_likelihood": Variable(Role.SHOWN, description="with the assignments summed out"),
    "clusters": Variable(Role.SHOWN, description="occupied clusters"),
    "alpha": Variable(Role.SHOWN, description="concentration of a group's weights around the shared ones"),
    "gamma": Variable(Role.SHOWN, description="concentration of the shared weights"),
    "cluster_weight": Variable(
        Role.STORED, ("group", "cluster"), "the rest is for new clusters", "float32", SNAPSHOT_EVERY
    ),
    "cluster_profile": Variable(
        Role.STORED, ("cluster", "segment"), "fractions of the time, p", "float32", SNAPSHOT_EVERY
    ),
    **MOVE_VARIABLES,
    **RETILING_VARIABLES,
}


class PacingModel:
    variables: Mapping[str, Variable] = VARIABLES

    def __init__(self, inputs: Arrays, settings: Settings) -> None:
        self.inputs, self.settings, self.km = inputs, settings, inputs["km"]
        self.priors, self.options = choices_of(settings)
        self.groups, self.landmarks = groups_of(inputs), landmarks_of(inputs)
        self.prior_shapes = self.priors.epsilon * np.diff(self.km, prepend=0)
        self._group_sizes = self.groups["runners"].to_numpy()
        self._runners = int(self._group_sizes.sum())
        self.warmup = 200 + self._runners // 1000
        # The draws that a run spends by default. More would not take a large field out of its modes.
        self.draw_budget = max(800, 30_000_000 // self._runners)
        self.coords: Mapping[str, np.ndarray] = {
            "course": inputs["course_names"],
            "group": self.groups[["course", "sex", "age_band"]].agg(" ".join, axis=1).to_numpy(str),
            "segment": np.array(point_names(self.km)),
            "pattern": np.arange(1, inputs["landmarks"].shape[1] + 1),
            "stage": np.array(list(PROBE_STAGES)),
            "level": np.array(list(LEVELS)),
        }

    def sampler(self, backend: Backend) -> MixtureSampler:
        fitted, priors = ~self.inputs["held_out"], self.priors
        times, groups = self.inputs["times"][fitted], self.inputs["group"][fitted]
        first = self.landmarks[0]
        elapsed = np.interp(
            self.km,
            np.append(0, self.km[first.points]),
            np.append(0, first.shares @ first.fractions).cumsum(),
        )
        data = Fractions(times, groups, priors.tau * np.diff(elapsed, prepend=0))
        return MixtureSampler(
            DirichletLikelihood(data, priors.tau, self.prior_shapes, backend),
            groups,
            HierarchicalDirichletProcess(
                GammaPrior(priors.alpha_shape, priors.alpha_rate),
                GammaPrior(priors.gamma_shape, priors.gamma_rate),
            ),
            self.describe,
            start_clusters=self.options.start_clusters or int(self._runners**0.5 / 2) + 1,
            sweeps=SWEEPS,
            moves=self.settings.sampler == "full",
            group_count=len(self.groups),
            retiling=Retiling(freedom=len(self.km) - 1),
        )

    def mixture(self, profiles: np.ndarray, weights: np.ndarray) -> DirichletMixture:
        """These clusters, and for all others one component with the prior predictive mean and variance."""
        tau, prior = self.priors.tau, self.prior_shapes
        rest = (1 - weights.sum(axis=1, dtype=float)).clip(1e-12)
        shapes = np.vstack([tau * profiles.astype(float), prior * tau / (tau + prior.sum() + 1)])
        return DirichletMixture(shapes, np.column_stack([weights, rest]))

    def describe(self, chain: Chain) -> Arrays:
        clusters = {
            "cluster_profile": chain.parameters[:, :-1] / self.priors.tau,
            "cluster_weight": np.exp(chain.log_weights),
        }
        mixture = self.mixture(*clusters.values())
        values = {
            name: np.full([len(self.coords[dim]) for dim in variable.dims], np.nan)
            for name, variable in VARIABLES.items()
            if variable.role is Role.JUDGED
        }
        profiles = mixture.profiles
        for course, landmarks in enumerate(self.landmarks):
            groups, patterns = np.flatnonzero(self.inputs["group_course"] == course), len(landmarks.shares)
            weights, own = mixture.weights[groups], landmarks.merged(profiles)
            field = np.average(weights, axis=0, weights=self._group_sizes[groups])
            memberships = landmarks.memberships(profiles, self.priors.tau)
            masses = memberships.T * field
            values["group_profile"][np.ix_(groups, landmarks.points)] = weights @ own
            values["pattern_share"][groups, :patterns] = weights @ memberships
            values["pattern_profile"][course, :patterns][:, landmarks.points] = (
                masses @ own / masses.sum(axis=1, keepdims=True)
            )
            values["probe_forecast"][course, :patterns] = self._probe(
                DirichletMixture(mixture.shapes, field[None]), landmarks
            )
        return (
            values
            | clusters
            | {
                "log_density": np.array(chain.log_likelihood / self._runners),
                "log_likelihood": np.array(chain.log_likelihood),
                "clusters": np.array(chain.clusters),
                "alpha": np.array(chain.alpha),
                "gamma": np.array(chain.gamma),
            }
        )

    def _probe(self, mixture: DirichletMixture, landmarks: Landmarks) -> np.ndarray:
        mats = landmarks.points[:-1]
        wanted = self.km[-1] * np.array(list(PROBE_STAGES.values()))
        stages = mats[np.abs(self.km[mats] - wanted[:, None]).argmin(axis=1)]
        elapsed = np.full((len(landmarks.shares), 1, len(self.km)), np.nan)
        elapsed[:, 0, landmarks.points] = landmarks.fractions.cumsum(axis=1)
        times = np.where(np.arange(len(self.km)) <= stages[:, None], elapsed, np.nan).reshape(
            -1, len(self.km)
        )
        kinds, levels = np.zeros(len(times), int), np.array(list(LEVELS.values()))
        quantiles, _ = mixture.forecast(
            times, kinds, Question(np.array([len(self.km) - 1]), levels, np.ones(len(times)))
        )
        return quantiles[:, -1].reshape(len(elapsed), len(stages), len(levels))
