"""What each named finishing-time model is made of, and its priors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from gpusampler.core.errors import InputError
from gpusampler.core.settings import Settings
from gpusampler.core.spelling import option
from gpusampler.families.finish.time_scale import TYPICAL_HOURS


@dataclass(frozen=True, kw_only=True)
class Priors:
    """In hours of a marathon, whatever the distance. The defaults are those of Pradier et al. (2016).

    Two depend on the field: see `HDP_ALPHA_RATE` and `bandwidth_prior`.
    """

    mu_mean: float = 5.0
    mu_variance: float = 1.0
    sigma_shape: float = 1.0
    sigma_scale: float = 1.0
    theta_variance: float = 0.05
    nu: float = 10.0
    kappa: float = 1e-6
    delta_variance: float = 0.05
    omega_ratio: float = 0.5
    alpha_shape: float = 1.0
    alpha_rate: float = 10.0
    gamma_shape: float = 1.0
    gamma_rate: float = 10.0
    scale_variance: float = 0.0225
    bend_variance: float = 0.0675
    course_share: float = 0.4


@dataclass(frozen=True, kw_only=True)
class Form:
    curves: Literal["none", "by sex", "interaction", "stretch"] = "by sex"
    weights: Literal["one", "race", "group"] = "one"
    cluster_curves: bool = False
    priors: Priors = Priors()

    @property
    def mixture_by_group(self) -> bool:
        """Each age and sex has a mixture of its own, and so a grid of its own in a trajectory."""
        return self.cluster_curves or self.weights == "group"


FORMS = {
    "fair": Form(curves="stretch", weights="race", priors=Priors(mu_mean=4.25, mu_variance=2.25, kappa=1e-4)),
    "addp": Form(),
    "h-addp": Form(weights="race"),
    "interaction": Form(curves="interaction"),
    "cluster-shifts": Form(cluster_curves=True),
    "gaussian-hdp": Form(curves="none", weights="group"),
}
FINISH_MODELS = tuple(FORMS)
CHOICE_OF_WEIGHTS = ("interaction", "cluster-shifts")
CURVE_PRIORS = {
    *("theta_variance", "nu", "kappa", "delta_variance", "omega_ratio"),
    *("scale_variance", "bend_variance", "course_share"),
}
# Under an HDP, α says how alike the sets of weights are, and γ alone keeps the clusters few.
HDP_ALPHA_RATE = 0.1
FINEST_SHARE = 0.15  # of the spread; ties would otherwise ask for clusters of no width


def bandwidth_prior(spread: float, runners: int, races: int, given: Mapping[str, float]) -> dict[str, float]:
    """For `fair`, σ is a smoothing bandwidth: its prior follows the field's spread and a race's size.

    Evenly spaced clusters at any of several σ fit a field about equally well, and chains seldom cross
    between those modes. The prior is firm enough to choose one, yet a large field's finer structure wins.
    """
    shape = given.get("sigma_shape", max(200, math.sqrt(runners) / 2))
    bandwidth = max(1.1 * spread * (runners / races) ** (-1 / 9), 0.01)
    return {"sigma_shape": shape, "sigma_scale": shape * bandwidth**2}


def outcome_bandwidth_prior(residuals: np.ndarray, given: Mapping[str, float]) -> dict[str, float]:
    """Wider than a race's, whose times bunch below round hours. Growth data held out score best so."""
    rows = len(residuals)
    # A few rows cannot vouch for a firm prior, and the curves overfit them, which shrinks the residuals.
    shape = given.get("sigma_shape", max(min(200, rows / 2), rows / 10))
    spread = max(finest_spread(residuals), math.exp(-rows / 30))
    bandwidth = spread * min(1.7 * rows ** (-1 / 9), 0.75)
    return {"sigma_shape": shape, "sigma_scale": shape * bandwidth**2}


def finest_spread(residuals: np.ndarray) -> float:
    """The spread of a normal density as rough as the residuals', so that separate peaks get narrow clusters.

    It solves ∫f″² = 3 / (8√π s⁵), with the integral estimated at the bandwidth that s gives (Sheather and
    Jones, 1991).
    """
    whole = spread = float(residuals.std()) or 1.0
    counts, edges = np.histogram(residuals.clip(-8 * whole, 8 * whole), 1024)
    pairs, gaps = np.correlate(counts, counts, "full"), (edges[1] - edges[0]) * np.arange(-1023, 1024)
    for _ in range(10):
        width = 1.24 * spread * len(residuals) ** (-1 / 7)
        z = (gaps / width) ** 2
        roughness = pairs @ ((z**2 - 6 * z + 3) * np.exp(-z / 2)) / (len(residuals) ** 2 * width**5)
        spread = float(np.clip((3 / (4 * math.sqrt(2) * roughness)) ** 0.2, FINEST_SHARE * whole, whole))
    return float(np.float32(spread))


def sized_to_outcome(form: Form, signal: np.ndarray, given: Mapping[str, float]) -> Form:
    """Clusters centre on the data, and reach the furthest residual, or with no curves the furthest group."""
    reach = signal[2] / 3 + (math.hypot(*signal[:2]) if form.curves == "none" else 0)
    sized = {"mu_mean": TYPICAL_HOURS, "mu_variance": max(form.priors.mu_variance, reach**2)}
    return replace(form, priors=replace(form.priors, **(sized | dict(given))))


def form_of(settings: Settings) -> Form:
    """The named model with the user's options and priors."""
    form = FORMS[settings.model]
    for name, value in settings.options.items():
        if name == "distance":  # the reader's
            continue
        if name == "reference" and form.curves == "stretch":
            if not isinstance(value, bool):
                raise InputError(f"{option('reference')} must be true or false, not {value!r}")
            continue
        if name != "weights":
            raise InputError(f"model {settings.model} has no option {name!r}")
        if value not in ("one", "race"):
            raise InputError(
                f"{option('weights')} says which rows share cluster weights: one or race, not {value!r}"
            )
        if value != form.weights and settings.model not in CHOICE_OF_WEIGHTS:
            raise InputError(
                f"weights by {value} are for {' and '.join(CHOICE_OF_WEIGHTS)}, not {settings.model}"
            )
        form = replace(form, weights=value)
    if settings.sampler == "gibbs" and form.curves == "stretch":
        raise InputError(
            f"{option('sampler', 'gibbs')} cannot fit fair, whose curves have no conjugate draw: use h-addp"
        )
    known = prior_names(form)
    for name, value in settings.priors.items():
        if name not in known:
            raise InputError(f"model {settings.model} has no prior {name!r}: choose from {', '.join(known)}")
        if not 0 < value < (1 if name == "course_share" else math.inf):
            allowed = "between 0 and 1" if name == "course_share" else "positive and finite"
            raise InputError(f"prior {name} must be {allowed}, not {value:g}")
    return replace(form, priors=replace(form.priors, **settings.priors))


def starts_from_reference(settings: Settings) -> bool:
    """A user who sets a prior of the curves wants that one."""
    own_prior = settings.priors.keys() & CURVE_PRIORS
    return (
        FORMS[settings.model].curves == "stretch"
        and settings.options.get("reference", True)
        and not own_prior
    )


def prior_names(form: Form) -> list[str]:
    applies = {
        ("theta_variance", "nu", "kappa"): form.curves != "none",
        ("delta_variance", "omega_ratio"): form.curves in ("interaction", "stretch"),
        ("gamma_shape", "gamma_rate"): form.weights != "one",
        ("scale_variance", "bend_variance", "course_share"): form.curves == "stretch",
    }
    unused = {name for names, used in applies.items() if not used for name in names}
    return [field.name for field in fields(Priors) if field.name not in unused]
