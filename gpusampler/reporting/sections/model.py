"""What a fit's model is, the priors that it used, and which of its quantities are judged."""

import xarray as xr

from gpusampler.core.protocols import Role
from gpusampler.families.dpcluster.model import DPClusterModel
from gpusampler.families.finish.reference import ReferenceCurves
from gpusampler.families.registry import family_of
from gpusampler.reporting.content import Row, Section, Table
from gpusampler.reporting.sections import centiles
from gpusampler.reporting.words import listed
from gpusampler.trace.reading import inputs_of, recorded, settings_of

_MIXTURE = "Finishing times are a mixture of normal clusters, whose number is learned from the results"
_PAPER = "Pradier, Ruiz and Perez-Cruz (2016)"
DESCRIPTIONS = {
    "fair": f"{_MIXTURE}, with weights for each race. Smooth curves over age shift and stretch the times of "
    "each sex onto that mixture, so that groups are compared at the front as well as in the middle.",
    "addp": f"{_MIXTURE}, as in {_PAPER}. A smooth curve over age shifts all of a sex's clusters together.",
    "h-addp": f"{_MIXTURE}, with weights for each race, as in {_PAPER}. A smooth curve over age shifts all "
    "of a sex's clusters together.",
    "interaction": f"{_MIXTURE}, as in {_PAPER}. One smooth curve over age shifts every cluster, and a "
    "second gives women's gap to men at each age.",
    "cluster-shifts": f"{_MIXTURE}, as in {_PAPER}. Each cluster has its own smooth curve over age, which "
    "varies around one that all share.",
    "gaussian-hdp": f"{_MIXTURE}, with weights for each sex and age. It has no curves, so it learns nothing "
    "of one age from the next.",
    "pacing": "The fractions of their time that runners spend in each segment are a mixture of Dirichlet "
    f"clusters, whose number is learned, as in {_PAPER}. Each course, sex and age band has its own weights.",
    "forecast": "A runner's age and log pace in every segment are a mixture of multivariate normal clusters, "
    "whose number is learned, with weights for each sex and race. A forecast is that mixture, given the "
    "splits so far.",
    "places": "The positions at which the person stood still are a mixture of normal clusters in the plane, "
    "whose number is learned, as in Nurmi's DPCluster. A cluster is a place if it is compact and has a long "
    "enough visit.",
}
_MEANINGS = {
    "mu_mean": "the mean of a cluster's centre, in hours of a marathon",
    "mu_variance": "its variance",
    "sigma_shape": "the shape of the inverse gamma prior on a cluster's variance",
    "sigma_scale": "its scale",
    "theta_variance": "the variance of the curves",
    "nu": "the curves' length scale",
    "kappa": "directions of a curve with less variance are dropped",
    "delta_variance": "the variance of the gap between the sexes",
    "omega_ratio": "the variance of a sex's own curve, against that of the shared one",
    "scale_variance": "the variance of a group's log stretch",
    "bend_variance": "the variance of that stretch from the front of the field to the back",
    "course_share": "the share of the curves' variance that is a course's own",
    "tau": "how tight a cluster of profiles is",
    "epsilon": "the weight of an even pace in a profile's prior, for each km",
    "alpha_shape": "the shape of the {family} prior on the weights' concentration",
    "alpha_rate": "its rate",
    "gamma_shape": "the shape of the {family} prior on the concentration of the weights that all share",
    "gamma_rate": "its rate",
    "beta_shape": "the shape of the inverse gamma prior on how alike the clusters' spreads are",
    "beta_rate": "its rate",
}


def model_section(fit: xr.DataTree) -> Section:
    name = fit.attrs["model"]
    text = [centiles.description(name) if _of_outcome(fit) else DESCRIPTIONS[name], _judged(fit)]
    return Section("Model", f"The model: {name}", text, [_priors(fit)])


def _of_outcome(fit: xr.DataTree) -> bool:
    return "outcome_column" in fit["constant_data"]


def _judged(fit: xr.DataTree) -> str:
    judged = [
        f"{name} ({about})" if (about := values.attrs["description"]) else str(name)
        for name, values in fit["posterior"].data_vars.items()
        if values.attrs["role"] == Role.JUDGED.value
    ]
    return (
        "A fit is judged on the quantities that its answers rest on"
        f"{': ' + listed(judged) if judged else ''}. Single clusters are not judged, because chains "
        "number and arrange them differently while they agree on the judged answers."
    )


def _priors(fit: xr.DataTree) -> Table:
    settings = settings_of(fit)
    family = family_of(settings.model)
    model = family.build(inputs_of(fit), settings)
    priors = recorded(fit, "priors", family.priors(model) if family.priors else {})
    distribution = "inverse gamma" if isinstance(model, DPClusterModel) else "gamma"
    meanings = _MEANINGS | (centiles.MEANINGS if _of_outcome(fit) else {})
    rows: list[Row] = [
        [
            name,
            f"{value:.4g}",
            "chosen" if name in settings.priors else "default",
            meanings.get(name, "").format(family=distribution),
        ]
        for name, value in priors.items()
    ]
    if ReferenceCurves.of(inputs_of(fit)):
        rows.insert(
            0, ["curves", "", "reference", "what the reference fit has learned of age, sex and distance"]
        )
    return Table("The priors that were used", ["Prior", "Value", "Source", "Meaning"], rows, worded=(3,))
