"""Section 6.2: running patterns, and the check that τ changes only their granularity."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.figure import Figure
from study import Study

from gpusampler.families.pacing.groups import groups_of
from gpusampler.families.pacing.landmarks import fade
from gpusampler.reporting import figures
from gpusampler.reporting.figures.style import key, legend, new_figure, panel_title
from gpusampler.reporting.findings.splits import SplitFindings
from gpusampler.trace.reading import inputs_of
from paper import CLAIM, Results

RACE = "nyc-2021"  # the paper's course, in a year whose splits are public
TAUS = (2500, 5000, 10_000)
PAPER_TAU = 5000
DRAWS = 400  # a field of this size does not converge in any affordable number
LARGEST = 12
FADES = (0.05, 0.2)  # how much slower the second half is


def patterns(study: Study) -> Results:
    found = _fit(study, PAPER_TAU)
    yield "figure-13.png", _largest_clusters({"": found})
    yield "figure-13-patterns.png", figures.pacing_patterns(found)
    yield "figure-13-shares.png", figures.pattern_shares(found)
    counts = _counts(found)
    rows = [
        ("runners", "194,778", f"{len(found.times):,}"),
        ("clusters", "46", counts["clusters"]),
        ("share of the twelve largest", "about 90%", counts["in the twelve largest"]),
        ("clusters that hold 90%", "about 12", counts["clusters that hold 90%"]),
    ]
    yield "Running patterns", pd.DataFrame(rows, columns=CLAIM)


def granularity(study: Study) -> Results:
    fits = {tau: _fit(study, tau) for tau in TAUS}
    yield "tau.png", _largest_clusters({f"τ = {tau:,}": found for tau, found in fits.items()})
    usual, columns = fits[PAPER_TAU].profile["relative_speed"].to_numpy(), {}
    for tau, found in fits.items():
        apart = abs(found.profile["relative_speed"].to_numpy() / usual - 1).max()
        columns[f"{tau:,}"] = _counts(found) | _fading(found)
        columns[f"{tau:,}"] |= {
            f"the field's speed in any segment, against τ = {PAPER_TAU:,}": f"within {apart:.2%}",
            "hard segments": ", ".join(found.profile.query("hard")["segment"]) or "none",
        }
    yield "The same runners at three values of τ", pd.DataFrame(columns).rename_axis("τ").reset_index()


def _fit(study: Study, tau: int) -> SplitFindings:
    priors = {} if tau == PAPER_TAU else {"tau": tau}
    name, files = f"{RACE}-pacing-{tau}", study.files([RACE])
    return SplitFindings(study.fit(name, files, model="pacing", priors=priors, draws=DRAWS))


def _weights(found: SplitFindings, whose: str = "runners > 0") -> xr.DataArray:
    """(chain, draw, cluster): each cluster's share of the runners in the groups that `whose` selects."""
    groups = groups_of(inputs_of(found.fit))
    sizes = xr.DataArray((groups["runners"] * groups.eval(whose)).to_numpy(), dims="group")
    return found.fit["snapshots"]["cluster_weight"].fillna(0).weighted(sizes).mean("group")


def _range_of_chains(values: np.ndarray | xr.DataArray, form: str) -> str:
    means = np.asarray(values).mean(axis=1)
    return f"{means.min():{form}} to {means.max():{form}}"


def _counts(found: SplitFindings) -> dict[str, str]:
    held = np.sort(_weights(found), axis=-1)[..., ::-1].cumsum(axis=-1)
    return {
        "clusters": _range_of_chains(found.fit["posterior"]["clusters"], ".0f"),
        "in the twelve largest": _range_of_chains(held[..., :LARGEST][..., -1], ".0%"),
        "clusters that hold 90%": _range_of_chains(1 + (held < 0.9).sum(axis=-1), ".0f"),
    }


def _fading(found: SplitFindings) -> dict[str, str]:
    """Shares of clusters by their fade, which means the same at every τ."""
    slowing = fade(found.fit["snapshots"]["cluster_profile"].to_numpy(), found.km)
    even, heavy = slowing < FADES[0], slowing > FADES[1]
    rows = {
        f"in clusters that fade under {FADES[0]:.0%}": _weights(found) * even,
        f"in clusters that fade over {FADES[1]:.0%}": _weights(found) * heavy,
        "the same, of men under 30": _weights(found, "sex == 'M' and age_high < 30") * heavy,
        "the same, of men of 40-49": _weights(found, "sex == 'M' and age_low == 40") * heavy,
        "the same, of women under 30": _weights(found, "sex == 'F' and age_high < 30") * heavy,
    }
    return {name: _range_of_chains(shares.sum("cluster"), ".0%") for name, shares in rows.items()}


def _largest_clusters(fits: dict[str, SplitFindings]) -> Figure:
    """Figure 13, a panel a fit. Clusters have no fixed labels, so these are the first chain's last."""
    converged, height = all(found.converged for found in fits.values()), 2.6 + 1.9 * len(fits)
    figure, panels = new_figure(
        "The twelve largest clusters of one draw", converged, height, len(fits), sharex=True, sharey=True
    )
    keys = {}
    for (name, found), axes in zip(fits.items(), panels, strict=True):
        weights = _weights(found)[0, -1].to_numpy()
        largest = np.argsort(-weights)[: min(LARGEST, np.count_nonzero(weights))]
        profiles = found.fit["snapshots"]["cluster_profile"][0, -1].to_numpy()[largest]
        lengths = np.diff(found.km, prepend=0)
        colours = colormaps["viridis"](np.linspace(0, 0.92, len(largest)))
        for index, colour in zip(np.argsort(fade(profiles, found.km)), colours, strict=True):
            share, speeds = weights[largest[index]], 3600 * lengths / (found.typical_s * profiles[index])
            axes.plot(found.km - lengths / 2, speeds, color=colour, linewidth=0.6 + 12 * share)
            keys[f"{len(keys) + 1}: {share:.1%}"] = key(colour)
        panel_title(
            axes, f"{name or 'All finish in the median time'}: {weights[largest].sum():.0%} of runners"
        )
        axes.set_ylabel("Speed (km/h)")
    axes.set_xlabel("Distance (km)")
    if len(fits) == 1:
        legend(figure, keys)
    return figure
