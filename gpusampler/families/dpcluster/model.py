"""DPCluster as the run loop sees it. Its uses differ in their data, their weights and what they report."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusampler.backends.cpu.small_matrices import inverse_root, invert_lower
from gpusampler.backends.labelled import Points
from gpusampler.backends.multivariate import gaussian_points
from gpusampler.core.errors import InputError
from gpusampler.core.limits import MAX_CLUSTERS, check_limit
from gpusampler.core.protocols import Arrays, Backend, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.families.dpcluster.algebra import Whitening, pack
from gpusampler.families.dpcluster.concentration import InverseGammaPrior
from gpusampler.families.dpcluster.draws import GaussianMixture
from gpusampler.families.dpcluster.hyperparameters import Hyperprior
from gpusampler.families.dpcluster.likelihood import GaussianLikelihood
from gpusampler.mcmc.mixture.candidates import Candidates
from gpusampler.mcmc.mixture.chains import Chains, padded
from gpusampler.mcmc.mixture.priors import SparseHierarchy
from gpusampler.mcmc.mixture.sampler import MOVE_VARIABLES, MOVES, MixtureSampler
from gpusampler.mcmc.weights import DirichletProcess

SNAPSHOT_EVERY = 10
MAX_DIMENSIONS = 64


def check_settings(settings: Settings, options: Mapping[str, type], *, grouped: bool = False) -> None:
    """Refuse unknown priors and options. `options` gives each one's type; numbers must be positive."""
    symbols = ("alpha", "beta", "gamma")[: 2 + grouped]
    options = {**options, "start_clusters": int, "centre": str}
    priors = {f"{symbol}_{part}": float for symbol in symbols for part in ("shape", "rate")}
    for kind, given, known in (("prior", settings.priors, priors), ("option", settings.options, options)):
        for name, value in given.items():
            if name not in known:
                choices = ", ".join(known)
                raise InputError(f"model {settings.model} has no {kind} {name!r}: choose from {choices}")
            if known[name] is not str and not (type(value) in (int, known[name]) and 0 < value < math.inf):
                number = "whole number" if known[name] is int else "number"
                raise InputError(f"{kind} {name} must be a positive {number}, not {value!r}")
    if (centre := settings.options.get("centre", "normal")) not in ("normal", "points"):
        raise InputError(f"option centre must be normal or points, not {centre!r}")
    check_limit(settings.options.get("start_clusters", 1), MAX_CLUSTERS, "starting clusters")


@dataclass(frozen=True, kw_only=True)
class Reported:
    """What one use of the model is judged on, with a predictive `log_density` on which chains must agree.

    The log-likelihood cannot serve as that, since it rises with the number of clusters.
    """

    variables: Mapping[str, Variable]
    coords: Mapping[str, np.ndarray]  # with "axis", and "group" if there are groups
    of: Callable[
        [GaussianMixture, np.ndarray], Arrays
    ]  # from the chains' clusters end to end, and their edges


@dataclass(frozen=True, kw_only=True)
class DPClusterModel:
    """With `groups` the weights have an HDP prior, and without them a DP prior."""

    values: np.ndarray
    settings: Settings
    reported: Reported
    warmup: int
    start_clusters: int
    sweeps: int = len(MOVES)
    bound: int = 0  # on the number of clusters, with groups
    draw_budget: float = math.inf
    snapshot_every: int = SNAPSHOT_EVERY
    groups: np.ndarray | None = None
    resolution: float = 0.0  # added to the spread of the data, which a few points may lack
    cluster_size: float | None = None  # fixes the expected cluster precision at I / size²

    @property
    def coords(self) -> Mapping[str, np.ndarray]:
        axes = self.reported.coords["axis"]
        entries = [f"{row}, {column}" for index, row in enumerate(axes) for column in axes[: index + 1]]
        return {"group": np.array(["all"]), **self.reported.coords, "entry": np.array(entries)}

    @property
    def variables(self) -> Mapping[str, Variable]:
        def snapshot(dims: tuple[str, ...], description: str, dtype: str) -> Variable:
            return Variable(Role.STORED, dims, description, dtype, every=self.snapshot_every)

        top = {"gamma": Variable(Role.SHOWN, description="concentration of the weights that groups share")}
        return {
            **self.reported.variables,
            "log_likelihood": Variable(Role.SHOWN, description="with the assignments summed out"),
            "clusters": Variable(Role.SHOWN, description="occupied clusters"),
            "alpha": Variable(Role.SHOWN, description="concentration of the weights"),
            **({} if self.groups is None else top),
            "beta": Variable(Role.SHOWN, description="degrees of freedom of the clusters' precisions"),
            "typical_sd": Variable(
                Role.SHOWN, ("axis",), "a typical cluster's spread: the root of W's diagonal"
            ),
            "cluster_weight": snapshot(("group", "cluster"), "cluster 0 is all the empty ones", "float32"),
            "cluster_mean": snapshot(("cluster", "axis"), "in the data's units", "float64"),
            "cluster_root": snapshot(("cluster", "entry"), "lower triangle of U; precision UᵀU", "float64"),
            **MOVE_VARIABLES,
        }

    @property
    def priors(self) -> dict[str, float]:
        """Those that can be set, as they are used."""
        symbols = ("alpha",) if self.groups is None else ("alpha", "gamma")
        defaults = {f"{symbol}_{part}": 0.5 for symbol in symbols for part in ("shape", "rate")}
        defaults |= {"beta_shape": Hyperprior.beta_shape, "beta_rate": self.values.shape[1] / 2}
        return defaults | self.settings.priors

    @cached_property
    def _whitening(self) -> Whitening:
        return Whitening.of(self.values, self.resolution)

    @cached_property
    def _points(self) -> tuple[Points, Candidates]:
        """Batches share them."""
        groups = np.zeros(len(self.values), np.int32) if self.groups is None else self.groups
        points = gaussian_points(self._whitening.whiten(self.values), groups)
        return points, Candidates.of(points.values)

    def sampler(self, backend: Backend) -> MixtureSampler:
        (points, candidates), priors = self._points, self.priors
        highest = max(len(self.values), 100)
        alpha, *gamma = (
            InverseGammaPrior(priors[f"{name}_shape"], priors[f"{name}_rate"], highest)
            for name in ("alpha", "gamma")
            if f"{name}_shape" in priors
        )
        return MixtureSampler(
            likelihood=GaussianLikelihood(points, self._hyperprior(self._whitening), backend),
            candidates=candidates,
            prior=SparseHierarchy(alpha, *gamma) if gamma else DirichletProcess(alpha),
            describe=self._describe,
            start_clusters=self.settings.options.get("start_clusters", self.start_clusters),
            sweeps=self.sweeps,
            moves=MOVES if self.settings.sampler == "full" else (),
            bound=self.bound,
        )

    def _hyperprior(self, whitening: Whitening) -> Hyperprior:
        centre = self.settings.options.get("centre")
        inverse, size = invert_lower(whitening.factor), self.cluster_size or self.resolution
        return Hyperprior(
            dimensions=self.values.shape[1],
            beta_shape=self.settings.priors.get("beta_shape", Hyperprior.beta_shape),
            beta_rate=self.settings.priors.get("beta_rate"),
            spread=size**2 * inverse @ inverse.T if size else None,
            fixed=self.cluster_size is not None,
            centre_choices=whitening.whiten(self.values) if centre == "points" else None,
        )

    def _describe(self, chains: Chains, log_weights: np.ndarray) -> Arrays:
        shared, factor = chains.shared, self._whitening.factor
        between, weights = inverse_root(shared["centre_precision"]), np.exp(log_weights)
        empty = pack(shared["centre"], inverse_root(between.mT @ between + shared["spread"]))
        firsts = chains.clusters.cumsum() - chains.clusters
        weights = np.insert(weights, firsts, (1 - chains.totals(weights)).clip(0), axis=0)
        means, roots = self._whitening.restore_clusters(np.insert(chains.parameters, firsts, empty, axis=0))
        edges = np.append(0, np.cumsum(chains.clusters + 1)).astype(np.int32)
        held = np.arange(chains.clusters.max() + 1) <= chains.clusters[:, None]
        entries = pack(means, roots)[:, means.shape[1] :]
        return {
            **self.reported.of(GaussianMixture(weights.T, means, roots), edges),
            "cluster_weight": padded(weights, held, np.nan).swapaxes(1, 2),
            "cluster_mean": padded(means, held, np.nan),
            "cluster_root": padded(entries, held, np.nan),
            "log_likelihood": chains.log_likelihood - len(self.values) * np.log(factor.diagonal()).sum(),
            "clusters": chains.clusters,
            "alpha": chains.alpha,
            "gamma": chains.gamma,
            "beta": shared["degrees"],
            "typical_sd": np.sqrt((factor @ shared["spread"] @ factor.T).diagonal(axis1=1, axis2=2)),
        }
