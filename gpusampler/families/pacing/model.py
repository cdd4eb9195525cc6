"""The pacing model as the run loop sees it: its sampler, and what is recorded of each draw."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpusampler.core.protocols import Arrays, Backend, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.data.segments import point_names
from gpusampler.families.forecasting import snapshot_every
from gpusampler.families.pacing.choices import choices_of
from gpusampler.families.pacing.fractions import Fractions
from gpusampler.families.pacing.groups import groups_of
from gpusampler.families.pacing.inputs import landmarks_of
from gpusampler.families.pacing.landmarks import spherical
from gpusampler.families.pacing.likelihood import DirichletLikelihood
from gpusampler.families.pacing.mixture import DirichletMixture
from gpusampler.families.pacing.probes import LEVELS, STAGES, probe_forecasts
from gpusampler.mcmc.mixture.candidates import Candidates
from gpusampler.mcmc.mixture.chains import Chains
from gpusampler.mcmc.mixture.priors import SparseHierarchy
from gpusampler.mcmc.mixture.sampler import MOVE_VARIABLES, MOVES, MixtureSampler
from gpusampler.mcmc.weights import GammaPrior

SWEEPS = 3  # an iteration; with fewer, the moves and the record would keep a GPU waiting
WARMUP = 50  # by then, Boston's mean log density is within 0.02 of where it ends
SNAPSHOT_EVERY = 20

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
}


class PacingModel:
    def __init__(self, inputs: Arrays, settings: Settings) -> None:
        self.inputs, self.settings, self.km = inputs, settings, inputs["km"]
        self.priors, self.options = choices_of(settings)
        self.groups, self.landmarks = groups_of(inputs), landmarks_of(inputs)
        self.prior_shapes = self.priors.epsilon * np.diff(self.km, prepend=0)
        self._group_sizes = self.groups["runners"].to_numpy()
        self._runners = int(self._group_sizes.sum())
        self.warmup, every = WARMUP, snapshot_every(inputs, SNAPSHOT_EVERY)
        self.variables: Mapping[str, Variable] = {
            name: replace(x, every=every) if x.every > 1 else x for name, x in VARIABLES.items()
        }
        # A few minutes' worth. More would not take a large field out of its modes.
        self.draw_budget = max(400, 100_000_000 // self._runners)
        self.coords: Mapping[str, np.ndarray] = {
            "course": inputs["course_names"],
            "group": self.groups[["course", "sex", "age_band"]].agg(" ".join, axis=1).to_numpy(str),
            "segment": np.array(point_names(self.km)),
            "pattern": np.arange(1, inputs["landmarks"].shape[1] + 1),
            "stage": np.array(list(STAGES)),
            "level": np.array(list(LEVELS)),
        }

    @cached_property
    def _data(self) -> tuple[Fractions, Candidates]:
        """Batches share them."""
        fitted, first, tau = ~self.inputs["held_out"], self.landmarks[0], self.priors.tau
        times, groups = self.inputs["times"][fitted], self.inputs["group"][fitted]
        typical = np.append(0, first.shares @ first.fractions).cumsum()
        elapsed = np.interp(self.km, np.append(0, self.km[first.points]), typical)
        data = Fractions(times, groups, len(self.groups), tau * np.diff(elapsed, prepend=0))
        return data, Candidates.of(spherical(np.exp(data.guess(np.arange(len(times)))), tau))

    def sampler(self, backend: Backend) -> MixtureSampler:
        (data, candidates), priors = self._data, self.priors
        return MixtureSampler(
            likelihood=DirichletLikelihood(data, priors.tau, self.prior_shapes, backend),
            candidates=candidates,
            prior=SparseHierarchy(
                GammaPrior(priors.alpha_shape, priors.alpha_rate),
                GammaPrior(priors.gamma_shape, priors.gamma_rate),
            ),
            describe=self.describe,
            # About as many as real fields settle at.
            start_clusters=self.options.start_clusters or int(self._runners**0.6 / 3) + 1,
            sweeps=SWEEPS,
            moves=MOVES if self.settings.sampler == "full" else (),
        )

    def mixture(self, profiles: np.ndarray, weights: np.ndarray) -> DirichletMixture:
        """These clusters, and one more component for all others."""
        rest = (1 - weights.sum(axis=1, dtype=float)).clip(1e-12)
        shapes = np.vstack([self.priors.tau * profiles.astype(float), self._new_cluster])
        return DirichletMixture(shapes, np.column_stack([weights, rest]))

    @property
    def _new_cluster(self) -> np.ndarray:
        """The shapes of the Dirichlet with the prior predictive mean and variance."""
        return self.prior_shapes * self.priors.tau / (self.priors.tau + self.prior_shapes.sum() + 1)

    def describe(self, chains: Chains, log_weights: np.ndarray) -> Arrays:
        cluster_weights, cluster_shapes = np.exp(log_weights), chains.parameters[:, :-1]
        # Each chain's last slot stands for the clusters that hold no runner.
        rest = (1 - chains.totals(cluster_weights)).clip(1e-12)
        weights = np.hstack([chains.padded(cluster_weights), rest[:, None]]).swapaxes(1, 2)
        shapes = np.tile(self._new_cluster, (len(chains), weights.shape[2], 1))
        shapes[:, :-1][chains.held] = cluster_shapes
        values = {
            name: np.full([len(chains), *(len(self.coords[dim]) for dim in variable.dims)], np.nan)
            for name, variable in VARIABLES.items()
            if variable.role is Role.JUDGED
        }
        for course in range(len(self.landmarks)):
            self._describe_course(course, shapes, weights, values)
        return values | {
            "cluster_profile": chains.padded(cluster_shapes / self.priors.tau, np.nan),
            "cluster_weight": chains.padded(cluster_weights, np.nan).swapaxes(1, 2),
            "log_density": chains.log_likelihood / self._runners,
            "log_likelihood": chains.log_likelihood,
            "clusters": chains.clusters,
            "alpha": chains.alpha,
            "gamma": chains.gamma,
        }

    def _describe_course(self, course: int, shapes: np.ndarray, weights: np.ndarray, values: Arrays) -> None:
        """Fill in one course's part of the judged variables."""
        landmarks, groups = self.landmarks[course], np.flatnonzero(self.inputs["group_course"] == course)
        weights, sizes, patterns = weights[:, groups], self._group_sizes[groups], len(landmarks.shares)
        profiles, field = shapes / shapes.sum(axis=2, keepdims=True), sizes / sizes.sum() @ weights
        memberships = landmarks.memberships(profiles.reshape(-1, len(self.km)), self.priors.tau)
        memberships, own = memberships.reshape(len(shapes), -1, patterns), landmarks.merged(profiles)
        masses = memberships.swapaxes(1, 2) * field[:, None]
        values["group_profile"][:, groups[:, None], landmarks.points] = weights @ own
        values["pattern_share"][:, groups, :patterns] = weights @ memberships
        by_pattern = masses @ own / masses.sum(axis=2, keepdims=True)
        values["pattern_profile"][:, course, :patterns][:, :, landmarks.points] = by_pattern
        values["probe_forecast"][:, course, :patterns] = probe_forecasts(landmarks, self.km, shapes, field)
