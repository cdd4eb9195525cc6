"""`simulate`: a field drawn from a fit's posterior predictive distribution."""

import numpy as np
import pandas as pd

from gpusampler.core.checks import whole_number
from gpusampler.core.limits import MAX_ROWS
from gpusampler.core.spelling import option
from gpusampler.families.registry import family_of, models_with
from gpusampler.trace.reading import Fit, inputs_of, mark_convergence, open_fit, require_model


def simulate(fit: Fit, *, rows: int | None = None, seed: int = 0) -> pd.DataFrame:
    """A field like the fitted one, under one draw of the posterior, which `seed` chooses. `fit` can read it.

    It has a row for each that the fit used, in the same race and group. `rows` asks for another number, in
    the same proportions. The last column, `simulated`, marks every row as no real result.
    """
    count = whole_number(option("rows"), rows, 1, MAX_ROWS)
    rng = np.random.default_rng(whole_number(option("seed"), seed, 0, 2**63 - 1))
    fit = open_fit(fit)
    require_model(fit, models_with(lambda family: family.simulate), "simulate")
    draw_field = family_of(fit.attrs["model"]).simulate
    assert draw_field is not None
    used = len(inputs_of(fit)["held_out"])
    chosen = np.sort(np.resize(rng.permutation(used), count or used))
    table = mark_convergence(draw_field(fit, chosen, rng).assign(simulated=True), fit)
    table.attrs["notes"] = []
    return table
