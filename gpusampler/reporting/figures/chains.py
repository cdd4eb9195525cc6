"""Trace and rank plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpusampler.reporting.figures.style import INK, PALETTE, key, label, legend, new_figure, panel_title
from gpusampler.reporting.findings.base import Source
from gpusampler.reporting.findings.chains import ChainFindings

_POINTS = 1600  # in a panel, over all chains
_RANK_BINS = 10


def traces(fit: Source, quantities: Sequence[str] | None = None) -> Figure:
    """Each chain's draws, thinned. `quantities` are named as in `summary`; by default, the worst mixing."""
    figure, panels = _panels(fit, quantities, "Traces")
    for axes, values in panels:
        draws = np.arange(0, values.shape[1], -(-values.size // _POINTS))
        axes.plot(
            1 + draws, values[:, draws].T, linewidth=0.7, alpha=0.8, marker="." if len(draws) < 3 else ""
        )
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
        axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.set_xlabel("Draw after warm-up")
    return figure


def ranks(fit: Source, quantities: Sequence[str] | None = None) -> Figure:
    """The histogram of each chain's ranks among all draws. Chains that agree give flat ones."""
    figure, panels = _panels(fit, quantities, "Ranks within all chains")
    edges = np.linspace(0, 100, _RANK_BINS + 1)
    for axes, values in panels:
        rank = 100 * (pd.Series(values.ravel()).rank().to_numpy() - 0.5) / values.size
        shares = [100 * np.histogram(chain, edges)[0] / len(chain) for chain in rank.reshape(values.shape)]
        axes.plot(edges.repeat(2)[1:-1], np.transpose(shares).repeat(2, axis=0), linewidth=1.2, alpha=0.85)
        axes.axhline(100 / _RANK_BINS, color=INK, linewidth=0.8, linestyle="--")
        axes.set_ylim(0, max(200 / _RANK_BINS, 1.05 * np.max(shares)))
        axes.set_ylabel("% of draws")
    axes.set_xlabel("Rank (percentile)")
    return figure


def _panels(
    fit: Source, quantities: Sequence[str] | None, title: str
) -> tuple[Figure, list[tuple[Axes, np.ndarray]]]:
    found = ChainFindings.of(fit)
    draws = found.draws(quantities)
    figure, panels = new_figure(title, found.converged, 1.1 + 1.05 * len(draws), len(draws), sharex=True)
    for quantity, axes in zip(draws, panels, strict=True):
        axes.set_prop_cycle(color=PALETTE)
        axes.locator_params("y", nbins=3)
        axes.margins(x=0)
        panel_title(axes, label(quantity, 50))
    if 1 < (chains := int(found.fit.attrs["chains"])) <= len(PALETTE):
        legend(figure, {f"Chain {chain}": key(PALETTE[chain]) for chain in range(chains)})
    return figure, list(zip(panels, draws.values(), strict=True))
