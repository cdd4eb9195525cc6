"""DPCluster with scikit-learn's conventions. scikit-learn is used if it is installed, and is not required."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from gpusampler.core.checks import whole_number
from gpusampler.core.errors import InputError, UnconvergedWarning
from gpusampler.core.limits import check_limit
from gpusampler.families.dpcluster.draws import GaussianMixture, mixtures, predictive_log_density
from gpusampler.families.dpcluster.groups import find_groups
from gpusampler.families.dpcluster.model import MAX_DIMENSIONS
from gpusampler.families.dpcluster.numbers import dequantised
from gpusampler.run.fitting import sample
from gpusampler.run.request import Request
from gpusampler.trace.reading import is_reliable

DRAWS_KEPT = 50  # a prediction scores every point under each, so its cost grows with this
LONE_CHAIN_DRAWS = 200  # one chain can meet no stopping rule

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.exceptions import ConvergenceWarning, NotFittedError
    from sklearn.utils.validation import validate_data
except ImportError:
    if not TYPE_CHECKING:
        BaseEstimator, DensityMixin = type("BaseEstimator", (), {}), type("DensityMixin", (), {})
        NotFittedError, validate_data = InputError, None
        ConvergenceWarning = UserWarning


class UnstableFitWarning(UnconvergedWarning, ConvergenceWarning):
    """A filter for either library's warning catches it."""


@dataclass(kw_only=True, eq=False, repr=validate_data is None)
class DPCluster(DensityMixin, BaseEstimator):
    """A Dirichlet-process mixture of full-covariance Gaussians, with every hyperparameter sampled.

    `score_samples` and `sample` use the density averaged over the posterior. `labels_`, `predict`,
    `predict_proba`, `weights_`, `means_` and `covariances_` describe the groups that the draws agree on,
    largest first, and a group may take several Gaussians. `trace_` holds the draws, in standardised units.
    `status_` is "stable" or "converged", and otherwise `fit` warns. `converged_` is true only for the latter.
    """

    draws: int | None = None  # a chain; None runs until stable
    warmup: int = 100
    chains: int = 4
    start_clusters: int = 10
    resolution: ArrayLike | None = None  # the step in which each column is recorded; by default, the smallest
    priors: Mapping[str, float] | None = None
    max_time: float | None = None
    device: str = "auto"
    random_state: int | np.random.RandomState | np.random.Generator | None = 0

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        values = self._checked(X, fitting=True)
        rows, columns = values.shape
        check_limit(columns, MAX_DIMENSIONS, "columns")
        if rows <= columns:
            raise InputError(f"DPCluster needs more rows than columns, and got {rows} sample(s) of {columns}")
        varies = np.ptp(values, axis=0) > 0
        centre, scale = values.mean(axis=0), np.where(varies, values.std(axis=0), 1.0)
        rng = np.random.default_rng(self.random_state)
        settings = Request(
            model="dpcluster",
            seed=int(rng.integers(2**63)),
            chains=self.chains,
            warmup=self.warmup,
            priors=self.priors,
            options={"start_clusters": np.asarray(self.start_clusters).tolist()},
        ).settings("cuda" if self.device == "cuda" else "cpu", rows=rows)
        standard = (values - centre) / scale
        inputs = {"values": dequantised(standard, self._resolution(scale), rng)}
        draws = LONE_CHAIN_DRAWS if self.draws is None and settings.chains == 1 else self.draws
        with warnings.catch_warnings(action="ignore", category=UnconvergedWarning):
            trace = sample(
                inputs, settings, device=self.device, rows=rows, draws=draws, max_time=self.max_time
            )
        self.trace_, self.status_, self.converged_ = (
            trace,
            trace.attrs["status"],
            bool(trace.attrs["converged"]),
        )
        if not is_reliable(trace):
            warnings.warn(
                f"DPCluster is not stable after {trace.attrs['draws']} draws a chain. "
                "That takes at least 4 chains that agree on the density: raise draws or max_time.",
                UnstableFitWarning,
                stacklevel=2,
            )

        self._centre, self._scale, self._draws = centre, scale, mixtures(trace, DRAWS_KEPT)
        self._groups, self.labels_ = find_groups(self._draws, standard)
        self.weights_, means, covariances = self._groups.moments(inputs["values"])
        self.means_, self.covariances_ = centre + scale * means, covariances * np.outer(scale, scale)
        return self

    def fit_predict(self, X: ArrayLike, y: object = None) -> np.ndarray:
        return self.fit(X).labels_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's likeliest group."""
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each row's probability of belonging to each group."""
        standard = self._standardised(X)
        return self._groups.probabilities(standard)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log of the posterior predictive density at each row."""
        standard = self._standardised(X)
        return predictive_log_density(self._draws, standard) - np.log(self._scale).sum()

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Rows from the posterior predictive distribution, and a group drawn for each."""
        self._require_fit()
        rng, count = np.random.default_rng(self.random_state), whole_number("n_samples", n_samples, 1) or 1
        standard = GaussianMixture.pooled(self._draws).sample(count, rng)
        passed = self._groups.probabilities(standard).cumsum(axis=1)[:, :-1] < rng.random((count, 1))
        return self._centre + self._scale * standard, passed.sum(axis=1)

    def _resolution(self, scale: np.ndarray) -> np.ndarray | None:
        if self.resolution is None:
            return None
        steps = np.asarray(self.resolution, float)
        if steps.shape not in ((), scale.shape) or not (np.isfinite(steps) & (steps >= 0)).all():
            raise InputError("resolution must be one number, or one for each column, and not negative")
        return steps / scale

    def _require_fit(self) -> None:
        if not hasattr(self, "labels_"):
            raise NotFittedError("this DPCluster is not fitted yet: call fit first")

    def _standardised(self, X: ArrayLike) -> np.ndarray:
        self._require_fit()
        return (self._checked(X, fitting=False) - self._centre) / self._scale

    def _checked(self, X: ArrayLike, *, fitting: bool) -> np.ndarray:
        if validate_data is not None:
            return validate_data(self, X, dtype=np.float64, reset=fitting)
        values = np.asarray(X, float)
        if values.ndim != 2 or not values.size or not np.isfinite(values).all():
            raise InputError("X must be a table of rows and columns, without NaN or infinity")
        if fitting:
            self.n_features_in_ = values.shape[1]
        if values.shape[1] != self.n_features_in_:
            raise InputError(f"X has {values.shape[1]} columns, and the fit had {self.n_features_in_}")
        return values
