"""Gaussian-process curves over age, as bases whose coefficients are standard normal."""

import numpy as np

from gpusampler.families.finish.forms import Form

LOCAL_BUMPS = (9, 17, 33)  # over the whole grid, from the coarsest to the finest
LOCAL_REGIONS = 4  # parts of the range, which each learn how large the bumps of each width are
LOCAL_SHARE = 0.2  # a bump's variance before it is learned, against that of the smooth curve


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


def local_basis(form: Form, sexes: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Bumps that all groups share, (sexes, points, bumps); each one's learned spread; and the spreads' names.

    A covariate with few values, such as the year, gets one bump for each, so that any of them may stand out.
    """
    index, bumps, spread, names = np.arange(len(points)), [], [], list[str]()
    for count in [
        *[count for count in LOCAL_BUMPS if count < len(points)][: len(LOCAL_BUMPS) - 1],
        min(len(points), LOCAL_BUMPS[-1]),
    ]:
        centres, spacing = np.linspace(0, index[-1], count), max(index[-1], 1) / max(count - 1, 1)
        distance = (index[:, None] - centres) / spacing
        bumps.append(np.eye(count) if count == len(points) else np.exp(-(distance**2)))
        for part in np.array_split(centres, LOCAL_REGIONS if count > LOCAL_BUMPS[0] else 1):
            spread += [len(names)] * len(part)
            low, high = np.interp(part[[0, -1]], index, points)
            names.append(f"{count} bumps, {low:.4g} to {high:.4g}")
    basis = np.sqrt(LOCAL_SHARE * form.priors.theta_variance) * np.hstack(bumps)
    return np.tile(basis, (sexes, 1, 1)), np.array(spread), tuple(names)
