"""The page of a fit of any measured quantity, in words that suit any."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gpusampler.families.finish.predictions.centiles import centile_values, z_scores
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior
from gpusampler.reporting.content import Cell, Chart, Fact, Row, Section, Story, Table
from gpusampler.reporting.figures.centiles import CENTILES, centile_chart
from gpusampler.reporting.words import listed, number, tidied
from gpusampler.trace.reading import Fit

_MOST_CHARTS, _MOST_CHECKED = 6, 50_000
_CHECKED = {3: -1.8808, 50: 0.0, 97: 1.8808}  # centiles, and their z-scores
_ORDINALS = {3: "3rd"}
_MIXTURE = "The outcome is a mixture of normal clusters, whose number is learned from the data"
_DESCRIPTIONS = {
    "fair": "It is first put on an arcsinh scale that evens out its spread. Curves then shift, scale and "
    "skew each group onto the mixture, and learn from the data how fast they may change.",
    "cluster-shifts": "Each cluster has its own curves, which vary around those that all share.",
    "gaussian-hdp": "Each group has its own weights at each value of the covariate, and there are no curves.",
}
_SHIFTED = "Curves shift all of a group's clusters together, so the spread and the shape stay the same."
MEANINGS = {
    "mu_mean": "the mean of a cluster's centre, on a scale where the data have centre 4.25 and spread 0.75",
    "delta_variance": "the variance of a group's level",
    "omega_ratio": "the variance of a group's own curve, against that of the shared one",
    "bend_variance": "the variance of that stretch from one tail to the other",
    "course_share": "not used for an outcome",
}


def description(model: str) -> str:
    return f"{_MIXTURE}. {_DESCRIPTIONS.get(model, _SHIFTED)}"


def story(fit: Fit, race: str | None) -> Story:
    posterior = Posterior(fit, "report")
    conditions, name = Conditions(posterior, posterior.races(race)), posterior.outcome
    covariate, factors = str(posterior.inputs["axis_columns"][1]), posterior.model.factors
    against = [*filter(None, [covariate, *factors.columns])]
    typical = centile_values(conditions, posterior.reference, CENTILES[::3])[:, 0]
    digits = max(0, 2 - int(np.floor(np.log10(np.ptp(typical[0])))))
    low, middle, high = (number(value, digits) for value in typical[0])
    whom = tidied(posterior.describe(posterior.reference)) if against else "all rows"
    facts = [
        Fact(f"Median {name}", middle, f"for {whom}"),
        Fact("3rd to 97th centile", f"{low} to {high}", "94 in 100 lie between"),
        Fact("Rows", f"{np.count_nonzero(posterior.model.fitted):,}", "in the fit"),
    ]
    headline = f"How {name} varies with {listed(against)}" if against else f"The distribution of {name}"
    lead = f"For {whom}, the median {name} is {middle}, and 94 in 100 lie between {low} and {high}."
    sizes = np.bincount(posterior.kinds.sex)
    largest = np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_CHARTS, np.count_nonzero(sizes))])
    caption = "Grey shows the data, and the bands are 90% intervals."
    blocks: list[Chart | Table] = [Chart(centile_chart(posterior, int(each)), caption) for each in largest]
    text = [f"The 10th centile is the {name} that 10 in 100 like rows lie below, and so on."]
    if len(largest) < np.count_nonzero(sizes):
        text.append(f"These are the {len(largest)} largest groups. `gpusampler table FIT.h5` gives them all.")
    blocks.append(_centile_table(posterior, conditions, largest, digits))
    sections = [Section("Centiles", f"Centiles of {name}", text, blocks), _calibration(posterior)]
    return Story(name, headline, lead, facts, sections)


def _centile_table(posterior: Posterior, conditions: Conditions, groups: np.ndarray, digits: int) -> Table:
    ages = posterior.ages
    if len(ages) > 12:
        ticks = np.array(MaxNLocator(10).tick_values(ages[0], ages[-1]))
        ages = ticks[(ages[0] <= ticks) & (ticks <= ages[-1])]
    kinds = Kinds(np.repeat(groups, len(ages)), *[np.tile(ages, len(groups))] * 2)
    kinds = kinds.take(posterior.knows(kinds))
    kinds = kinds if len(kinds.sex) else posterior.reference
    labels = posterior.labels(kinds.sex, age=[f"{age:.6g}" for age in kinds.low]) or {"Rows": ["all"]}
    values = centile_values(conditions, kinds, CENTILES)[0]
    rows: list[Row] = [
        [*map(str, own), *(number(value, digits) for value in row)]
        for own, row in zip(pd.DataFrame(labels).to_numpy(), values, strict=True)
    ]
    return Table("The centiles", [*labels, *map(_ordinal, CENTILES)], rows, folded=len(rows) > 25)


def _calibration(posterior: Posterior) -> Section:
    """On the held-out rows where there are any, as those are the harder test."""
    held_out = posterior.inputs["held_out"] & posterior.knows(posterior.kinds)
    rows = np.flatnonzero(held_out if held_out.any() else posterior.model.fitted)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_CHECKED]
    kinds = posterior.kinds.take(rows)
    scores = pd.Series(z_scores(posterior, kinds, posterior.inputs["finish_s"][rows])[0])
    fifth = np.searchsorted(np.quantile(kinds.low, [0.2, 0.4, 0.6, 0.8]), kinds.low)
    covariate, table = str(posterior.inputs["axis_columns"][1]), list[Row]()
    for index, own in scores.groupby(fifth):
        span = kinds.low[fifth == index]
        part = f"{span.min():.6g} to {span.max():.6g}" if covariate else "all"
        table.append([part, f"{len(own):,}", *(_share(own < z, centile) for centile, z in _CHECKED.items())])
    header = [covariate or "Part", "Rows", *(f"Below the {_ordinal(centile)}" for centile in _CHECKED)]
    text = (
        f"About 3%, 50% and 97% of the {'held-out' if held_out.any() else 'fitted'} rows should lie below "
        "these centiles. A share that is more than three standard errors off is marked."
    )
    return Section("Calibration", "Do the centiles hold?", [text], [Table("Shares below", header, table)])


def _share(below: pd.Series, centile: float) -> Cell:
    share, error = 100 * below.mean(), np.sqrt(centile * (100 - centile) / len(below))
    return Cell(f"{share:.1f}%", flagged=bool(abs(share - centile) > 3 * error + 50 / len(below)))


def _ordinal(centile: int) -> str:
    return _ORDINALS.get(centile, f"{centile}th")
