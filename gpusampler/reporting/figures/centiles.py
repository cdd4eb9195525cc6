"""The centile chart of a measured quantity."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gpusampler.families.finish.predictions.centiles import centile_values
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.posterior import Posterior, opened
from gpusampler.reporting.figures.style import INK, PALETTE, RULE, SMALL, banded_line, label, new_figure
from gpusampler.trace.reading import Fit, is_reliable

CENTILES = np.array([3, 10, 25, 50, 75, 90, 97])
_MOST_DOTS = 1500  # more would only make the page heavy


def centile_chart(fit: Fit | Posterior, group: int | None = None) -> Figure:
    """Of the group with this index, by default the largest. With no covariate, it shows the density."""
    posterior = opened(fit, "report")
    group = posterior.model.reference_sex if group is None else group
    name, covariate = label(posterior.outcome or "seconds"), label(posterior.inputs["axis_columns"][1])
    title = f"Centiles of {name}" + f": {label(posterior.sex_names[group])}" * (len(posterior.sex_names) > 1)
    figure, (axes,) = new_figure(title, is_reliable(posterior.fit))
    conditions, own = Conditions(posterior, posterior.races(None)), posterior.kinds.sex == group
    x, y, kinds = posterior.kinds.low[own], posterior.inputs["finish_s"][own], posterior.every_kind
    seen = np.isin(np.arange(len(posterior.ages)), posterior.model.ages.nearest(x))
    inside = np.tile((seen.cumsum() > 0) & (seen[::-1].cumsum()[::-1] > 0), len(posterior.sex_names))
    kinds = kinds.take((kinds.sex == group) & inside & posterior.knows(kinds))
    values = centile_values(conditions, kinds, CENTILES)
    least, most, reach = values[0].min(), values[0].max(), np.ptp(values[0], axis=1).max() / 2
    limits = max(min(y.min(), least), least - reach), min(max(y.max(), most), most + reach)
    if len(posterior.ages) == 1:
        at = np.linspace(*limits, 200)
        drawn = np.exp(conditions.distributions(kinds).log_density(at[None, None]))[:, 0]
        counts, edges = np.histogram(y, int(np.clip(len(y) ** 0.5, 5, 50)), limits)
        axes.stairs(counts / len(y) / np.diff(edges), edges, fill=True, color=RULE, alpha=0.6)
        band = pd.DataFrame([drawn.mean(axis=0), *np.quantile(drawn, [0.05, 0.95], axis=0)]).T
        banded_line(axes, list(at), band, PALETTE[0])
        for centile, value in zip(CENTILES[::3], values[0, 0, ::3], strict=True):
            axes.axvline(value, color=INK, linewidth=0.8)
            axes.text(value, 1, f" {centile}", transform=axes.get_xaxis_transform(), size=SMALL, va="top")
        axes.set(xlabel=name, ylabel="density")
        return figure
    shown = np.random.default_rng(0).permutation(len(x))[:_MOST_DOTS]
    axes.plot(x[shown], y[shown], ".", color=RULE, markersize=3, markeredgewidth=0)
    for centile, (middle, low, high) in zip(CENTILES, np.moveaxis(values, 2, 0), strict=True):
        axes.fill_between(kinds.low, low, high, color=PALETTE[0], alpha=0.17, linewidth=0)
        look = {"linewidth": 2.2 if centile == 50 else 1, "marker": "o" if len(middle) < 3 else ""}
        axes.plot(kinds.low, middle, color=PALETTE[0], **look)  # type: ignore[arg-type]
        end = kinds.low[-1], middle[-1]
        axes.annotate(f"{centile}", end, (3, 0), textcoords="offset points", size=8, color=INK, va="center")
    axes.set(xlabel=covariate, ylabel=name, ylim=(limits[0] - reach / 10, limits[1] + reach / 10))
    return figure
