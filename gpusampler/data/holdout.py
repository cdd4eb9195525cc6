"""The paper's hold-out: the same share of every race and group."""

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option

_STRATA = ["race", "sex", "age_low", "group", "group2"]


def held_out(runners: pd.DataFrame, share: float, fold: int = 0) -> np.ndarray:
    """Which rows to keep back. The split depends on the rows alone, so all models and seeds share it."""
    if share == 0 and fold == 0:
        return np.zeros(len(runners), bool)
    if not 0 < share < 1:
        raise InputError(f"{option('holdout')} must lie between 0 and 1, not {share:g}")
    folds = int(1 / share + 1e-9)
    if not 0 <= fold < folds:
        raise InputError(f"{option('fold')} must be 0 to {folds - 1} with a hold-out of {share:g}")
    keys = [pd.factorize(runners[name], sort=True)[0] for name in reversed(_STRATA) if name in runners]
    order = np.lexsort([np.random.default_rng(0).random(len(runners)), *keys])
    # Systematic sampling along the strata gives each its share to within one runner.
    phase = ((np.arange(len(runners)) + 0.5) * share) % 1
    mask = np.empty(len(runners), bool)
    mask[order] = phase // share == fold
    return mask
