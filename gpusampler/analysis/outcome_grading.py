"""`grade` for a fit of any measured quantity: each row's centile and z-score."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.axes import Groups, listed
from gpusampler.data.output import append_columns
from gpusampler.data.results import Source
from gpusampler.families.finish.predictions.centiles import z_scores
from gpusampler.families.finish.predictions.entrants import beyond_ages, fitted_columns, read_entrants
from gpusampler.families.finish.predictions.posterior import Posterior


def grade_rows(
    posterior: Posterior, sources: Source | Sequence[Source], columns: Mapping[str, str] | None
) -> pd.DataFrame:
    entrants = read_entrants(posterior, sources, columns, keep_rows=True)
    usable, account = (entrants.skipped == "").to_numpy(), entrants.account()
    scores = np.full((3, len(usable)), np.nan)
    scores[:, usable] = z_scores(posterior, entrants.kinds.take(usable), entrants.seconds[usable])
    found = dict(zip(("centile", "centile_low", "centile_high"), (100 * ndtr(scores)).round(4), strict=True))
    found |= dict(zip(("z_score", "z_low", "z_high"), scores.round(4) + 0.0, strict=True))
    covariate, (low, high) = posterior.inputs["axis_columns"][1], posterior.ages[[0, -1]]
    beyond = (beyond_ages(posterior, entrants.kinds) & usable).astype(np.int8)
    flags = ["", f"graded at the nearest {covariate} in the fitted {low:g} to {high:g}"]
    remarks = {
        "flag": pd.Categorical.from_codes(beyond, flags),
        "reason": entrants.skipped.cat.remove_unused_categories(),
    }
    posterior.notes.append(account)
    posterior.notes.append(f"A centile is the percentage of like rows with a lower {posterior.outcome}.")
    assert entrants.rows is not None
    return append_columns(entrants.rows, found | remarks)


def grade_values(posterior: Posterior, outcome: object, covariate: object, group: Groups) -> pd.DataFrame:
    """One row, whose values are spelled as a file's cells may be."""
    fitted, row = fitted_columns(posterior), dict[str, list[object]]()
    for field, given in (("group", group), ("covariate", covariate), ("outcome", outcome)):
        names, values = [name for own, name in fitted.items() if own.startswith(field)], listed(given)
        if len(values) != len(names):
            wanted = (
                f"give {' and then '.join(names)} with" if names else f"this fit has no {field}: leave out"
            )
            raise InputError(f"{wanted} {option(field)}")
        row |= {name: [value] for name, value in zip(names, values, strict=True)}
    graded = grade_rows(posterior, pd.DataFrame(row), None)
    del posterior.notes[0], posterior.notes[-2]  # how a file was read, and how many of its rows
    return graded
