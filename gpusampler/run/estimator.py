"""DPCluster with scikit-learn's conventions. scikit-learn is used if it is installed, and is not required."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from gpusampler.core.errors import InputError
from gpusampler.core.limits import check_limit
from gpusampler.families.dpcluster.draws import mixtures, predictive_log_density, representative
from gpusampler.families.dpcluster.model import MAX_DIMENSIONS
from gpusampler.families.dpcluster.numbers import dequantised
from gpusampler.run.fitting import sample
from gpusampler.run.request import Request

DRAWS_KEPT = 50  # a prediction scores every point under each, so its cost grows with this

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import validate_data
except ImportError:
    if not TYPE_CHECKING:
        BaseEstimator, DensityMixin = type("BaseEstimator", (), {}), type("DensityMixin", (), {})
        NotFittedError, validate_data = InputError, None


@dataclass(kw_only=True, eq=False, repr=validate_data is None)
class DPCluster(DensityMixin, BaseEstimator):
    """A Dirichlet-process mixture of full-covariance Gaussians, with every hyperparameter sampled.

    `score_samples` averages the density over the posterior. `predict`, `predict_proba`, `labels_`,
    `weights_`, `means_` and `covariances_` come from one representative draw, largest cluster first: the one
    whose labels agree best with those of the other draws. `trace_` holds the draws, in standardised units,
    and `converged_` says whether they met the convergence rule.
    """

    draws: int | None = 200  # a chain; None runs until converged
    warmup: int = 200
    chains: int = 2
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
        ).settings("cuda" if self.device == "cuda" else "cpu")
        standard = (values - centre) / scale
        inputs = {"values": dequantised(standard, self._resolution(scale), rng)}
        self.trace_ = sample(inputs, settings, device=self.device, draws=self.draws, max_time=self.max_time)
        self.converged_ = bool(self.trace_.attrs["converged"])

        self._centre, self._scale, self._draws = centre, scale, mixtures(self.trace_, DRAWS_KEPT)
        self._best = best = representative(self._draws, standard)
        self.weights_, self.means_ = best.weights[0], centre + scale * best.means
        self.covariances_ = best.covariances * np.outer(scale, scale)
        self.labels_ = self._best.probabilities(standard).argmax(axis=1)
        return self

    def fit_predict(self, X: ArrayLike, y: object = None) -> np.ndarray:
        return self.fit(X).labels_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's likeliest cluster."""
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each row's probability of belonging to each cluster."""
        standard = self._standardised(X)
        return self._best.probabilities(standard)

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log of the posterior predictive density at each row."""
        standard = self._standardised(X)
        return predictive_log_density(self._draws, standard) - np.log(self._scale).sum()

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _resolution(self, scale: np.ndarray) -> np.ndarray | None:
        if self.resolution is None:
            return None
        steps = np.asarray(self.resolution, float)
        if steps.shape not in ((), scale.shape) or not (np.isfinite(steps) & (steps >= 0)).all():
            raise InputError("resolution must be one number, or one for each column, and not negative")
        return steps / scale

    def _standardised(self, X: ArrayLike) -> np.ndarray:
        if not hasattr(self, "labels_"):
            raise NotFittedError("this DPCluster is not fitted yet: call fit first")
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
