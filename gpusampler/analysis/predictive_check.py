"""Each group's quantiles in the data, beside those of data that the fit draws for the same rows."""

import numpy as np
import pandas as pd

from gpusampler.analysis.pointwise import Thinned
from gpusampler.families.finish.predictions.posterior import Posterior, Races

LEVELS = np.array([0.1, 0.5, 0.9])
REPLICATES = 100
MOST_LABELS, MOST_ROWS, FEWEST_ROWS = 6, 2000, 10  # rows of a group; more would slow the page
_PARTS, _PARTS_OF_ONE_LABEL = 3, 5


def predictive_check(posterior: Posterior, races: Races) -> pd.DataFrame:
    """A row a group and `level`: `observed`, and the replicates' median `predicted`, `low` and `high` (90%).

    A group is one of the commonest labels, as the index `sex`, in a part of the second axis, from `first` to
    `last`. Values are in the units of the fit's input. Held-out rows take no part.
    """
    thinned, rng = Thinned(posterior.fit, REPLICATES, "a predictive check"), np.random.default_rng(0)
    rows = posterior.rows_of(races)
    rows = rows[posterior.model.fitted[rows]]
    kinds = posterior.kinds.take(rows)
    labels = pd.Series(kinds.sex).value_counts().index[:MOST_LABELS]
    parts = _PARTS if len(labels) > 1 else _PARTS_OF_ONE_LABEL
    part = np.searchsorted(np.quantile(kinds.middle, np.arange(1, parts) / parts), kinds.middle)
    table = []
    for (sex, _), places in pd.Series(rows).groupby([kinds.sex, part]).groups.items():
        if sex not in labels or len(places) < FEWEST_ROWS:
            continue
        own = kinds.take(places.to_numpy())
        chosen = np.sort(rng.permutation(rows[places])[:MOST_ROWS])
        observed = np.quantile(thinned.pointwise.observed[chosen], LEVELS)
        replicated = np.quantile(thinned.replicates(chosen, rng), LEVELS, axis=1)
        figures = np.vstack([observed, np.quantile(replicated, [0.5, 0.05, 0.95], axis=1)])
        group = sex, own.low.min(), own.high.max(), len(chosen)
        table += [(*group, level, *values) for level, values in zip(LEVELS, figures.T, strict=True)]
    values = ["observed", "predicted", "low", "high"]
    found = pd.DataFrame(table, columns=["sex", "first", "last", "rows", "level", *values])
    found[values] *= 1 if posterior.outcome else 3600
    return found
