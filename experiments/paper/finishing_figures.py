"""The figures of section 6.1 that the report has no use for, in the report's style."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.special import softmax

from gpusampler.analysis.tables.clusters import MainClusters
from gpusampler.data.output import format_times
from gpusampler.families.finish.predictions.bands import choose_bands
from gpusampler.families.finish.predictions.posterior import Kinds
from gpusampler.reporting.figures.sexes import age_axis, colour_of
from gpusampler.reporting.figures.style import (
    INK,
    MUTED,
    PALETTE,
    RULE,
    banded_line,
    key,
    legend,
    new_figure,
    panel_title,
    percent_axis,
    time_axis,
)
from gpusampler.reporting.findings.finish import FinishFindings

AGES = np.arange(18, 70)  # the paper reports no older runners
_LEAST_LOG_DENSITY = 1e-4
_SLOWEST_CLUSTER_S = 6 * 3600


def density_and_clusters(fits: Sequence[FinishFindings], sex: str, age: int, *, log: bool = False) -> Figure:
    """Figures 4, 11 and 12: a panel a fit, with the weighted clusters of a representative draw."""
    title, converged = f"{fits[0].heading(sex)} of {age}", all(found.converged for found in fits)
    figure, panels = new_figure(title, converged, 1.5 + 2.1 * len(fits), len(fits), sharex=True)
    colour = colour_of(fits[0], sex)
    for found, axes in zip(fits, panels, strict=True):
        table = found.densities_in(choose_bands(found.posterior, str(age))).query("sex == @sex")
        seconds = table["time_s"].to_numpy()
        landmarks = MainClusters(found.posterior, found.races)
        mixture = landmarks.conditions.distributions(_kind(found, sex, age))
        draw = landmarks.chosen
        distances = (mixture.to_latent(seconds[None, None])[draw].T - mixture.means[draw]) / mixture.sigma[
            draw
        ]
        clusters = (
            mixture.weights[draw] * np.exp(-(distances**2) / 2) / (mixture.sigma[draw] * np.sqrt(2 * np.pi))
        )
        axes.bar(seconds, table["observed"], seconds[1] - seconds[0], color=RULE, alpha=0.75, linewidth=0)
        axes.plot(seconds, clusters, ":", color=INK, linewidth=0.9)
        banded_line(axes, table["time_s"], table[["density", "low", "high"]], colour)
        panel_title(axes, found.fit.attrs["model"])
        axes.set(ylabel="Density (per hour)", xmargin=0)
        if log:
            axes.set(yscale="log", ylim=(_LEAST_LOG_DENSITY, 1))
    time_axis(axes.xaxis, 6)
    axes.set_xlabel("Finishing time (h:mm:ss)")
    dotted = key(INK, linestyle=":", linewidth=0.9)
    legend(figure, {"Results": Patch(color=RULE), "Model": key(colour), "One draw's clusters": dotted})
    return figure


def cluster_shares_by_age(fits: Sequence[FinishFindings]) -> Figure:
    """Figure 5: a panel a fit, a group of bars a cluster, and a bar an age."""
    converged = all(found.converged for found in fits)
    figure, panels = new_figure("The share of each age in each cluster", converged, 6, len(fits))
    colours = ScalarMappable(Normalize(AGES[0], AGES[-1]), colormaps["viridis"])
    for found, axes in zip(fits, panels, strict=True):
        landmarks = MainClusters(found.posterior, found.races)
        seconds = landmarks.times(landmarks.conditions, found.posterior.reference)[0, 0]
        shown = np.arange(max(1, np.count_nonzero(seconds < _SLOWEST_CLUSTER_S)))
        width = 0.85 / len(AGES)
        for age in np.intersect1d(AGES, found.runners.low):
            places = shown + width * (age - AGES.mean())
            shares = _memberships(found, landmarks, age)[shown]
            axes.bar(places, shares, width, color=colours.to_rgba(age), linewidth=0, snap=False)
        axes.set_xticks(shown, format_times(seconds[shown].round(-1)), rotation=45, ha="right")
        axes.set(ylabel="Share of runners", xmargin=0.01)
        percent_axis(axes.yaxis, 1)
        panel_title(axes, found.fit.attrs["model"])
    axes.set_xlabel("The cluster's mean time for men of 28 (h:mm:ss)")
    figure.colorbar(colours, ax=panels, label="Age (years)", aspect=40)
    return figure


def clusters_and_standards(
    found: FinishFindings, standards: Mapping[str, pd.DataFrame], records: pd.DataFrame | None
) -> Figure:
    """Figure 6."""
    figure, panels = new_figure(
        "The two fastest clusters, and entry standards", found.converged, 7.2, 2, sharex=True
    )
    sigma_s = 60 * found.fit["posterior"]["sigma_min"].mean().item()
    keys = {"Cluster mean ± σ": key(MUTED)}
    for sex, axes in zip("MF", panels, strict=True):
        for _, curve in _curves(found, sex).query("cluster <= 2").groupby("cluster"):
            band = curve["mean_s"].to_numpy()[:, None] + [0, -sigma_s, sigma_s]
            banded_line(axes, curve["age"], pd.DataFrame(band), MUTED)
        for (name, standard), colour in zip(standards.items(), PALETTE, strict=False):
            own = standard[standard["sex"] == sex]
            axes.step(own["age"], own["time_s"], where="mid", color=colour, linewidth=1.5)
            keys[name] = key(colour, linewidth=1.5)
        if records is not None:
            own = records[(records["sex"] == sex) & records["age_low"].isin(AGES)]
            axes.plot(own["age_low"], own["time_s"], "--", color=INK, linewidth=1.2)
            keys["WMA 2010 records"] = key(INK, linestyle="--", linewidth=1.2)
        panel_title(axes, found.heading(sex))
        time_axis(axes.yaxis, 7)
        axes.set_ylabel("Finishing time (h:mm:ss)")
    age_axis(axes, found)
    legend(figure, keys)
    return figure


def cluster_means(found: FinishFindings, sex: str) -> Figure:
    """Figures 9 and 10, with the small, fast cluster that the report's `cluster_curves` leaves out."""
    figure, (axes,) = new_figure(f"Cluster means: {found.people(sex)}", found.converged, 5.4)
    clusters, curves, keys = found.cluster_weights[: len(PALETTE)], _curves(found, sex), {}
    for cluster, colour in zip(clusters.itertuples(), PALETTE, strict=False):
        curve = curves[curves["cluster"] == cluster.cluster]
        banded_line(axes, curve["age"], curve[["mean_s", "low_s", "high_s"]], colour)
        keys[f"Cluster {cluster.cluster}: {cluster.weight:.1%}"] = key(colour)
    age_axis(axes, found)
    time_axis(axes.yaxis, 8)
    axes.set_ylabel("Mean finishing time (h:mm:ss)")
    legend(figure, keys)
    return figure


def _kind(found: FinishFindings, sex: str, age: float) -> Kinds:
    return Kinds.one(found.posterior.sex_names.index(sex), age, age)


def _curves(found: FinishFindings, sex: str) -> pd.DataFrame:
    curves = found.cluster_curves
    return curves[(curves["sex"] == sex) & curves["age"].isin(AGES)]


def _memberships(found: FinishFindings, landmarks: MainClusters, age: float) -> np.ndarray:
    """The share of the runners of this age, of both sexes, that each main cluster is expected to hold."""
    posterior, draws, total = found.posterior, np.s_[::10], np.zeros(landmarks.count)
    for index, sex in enumerate(posterior.sex_names):
        own = posterior.inputs["finish_s"][(posterior.kinds.sex == index) & (posterior.kinds.low == age)]
        minutes, counts = np.unique(np.rint(own / 60), return_counts=True)
        mixture = landmarks.conditions.distributions(_kind(found, sex, age))
        latent = mixture.to_latent(60 * minutes[None, None])[draws].swapaxes(1, 2)
        distances = (latent - mixture.means[draws]) / mixture.sigma[draws, None, None]
        chances = softmax(np.log(mixture.weights[draws] + 1e-300) - distances**2 / 2, axis=2)
        total += (counts @ (chances @ landmarks.members[draws])).sum(axis=0)
    return total / total.sum()
