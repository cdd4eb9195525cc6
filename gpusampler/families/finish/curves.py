"""Gaussian-process curves over age, as bases whose coefficients are standard normal."""

import numpy as np

from gpusampler.families.finish.forms import Form


def eigenbasis(covariance: np.ndarray, smallest: float) -> np.ndarray:
    """B with B Bᵀ = covariance, less the directions whose variance is under `smallest`. The largest stays."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances >= min(smallest, variances[-1])
    directions = directions[:, kept]
    # Fixing each sign makes stored coefficients mean the same under every LAPACK.
    signs = np.sign(np.exp(np.linspace(0, 3, len(directions))) @ directions)
    return (directions * signs * np.sqrt(variances[kept]))[:, ::-1]


def squared_exponential(points: np.ndarray, length: float) -> np.ndarray:
    return np.exp(-0.5 * ((points[:, None] - points) / length) ** 2)


def curve_basis(form: Form, sexes: int, years: np.ndarray) -> np.ndarray:
    """(sexes, ages, coefficients)."""
    priors = form.priors
    if form.curves == "none":
        return np.zeros((sexes, len(years), 0))
    by_age = eigenbasis(priors.theta_variance * squared_exponential(years, priors.nu), priors.kappa)
    own, level = np.eye(sexes), np.full((len(years), 1), np.sqrt(priors.delta_variance))
    terms: list[tuple[np.ndarray, np.ndarray]]
    if form.curves == "by sex":
        terms = [(own, by_age)]
    elif form.curves == "interaction":
        female = own[:, 1:]
        terms = [
            (np.ones((sexes, 1)), by_age),
            (female, level),
            (female, np.sqrt(priors.omega_ratio) * by_age),
        ]
    else:  # the same for any number of sexes, with none as the base
        terms = [(np.linalg.cholesky(1 + priors.omega_ratio / 2 * own), by_age), (own, level)]
    return np.hstack([np.kron(*term) for term in terms]).reshape(sexes, len(years), -1)
