"""Centile curves: the value below which a given share of each group lies, along the covariate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.axes import listed
from gpusampler.data.output import append_columns
from gpusampler.families.finish.predictions.centiles import centile_values
from gpusampler.families.finish.predictions.conditions import Conditions
from gpusampler.families.finish.predictions.posterior import Kinds, Posterior, Races, whole

CENTILES = (3, 10, 25, 50, 75, 90, 97)
_MOST_KINDS, _FEWEST_POINTS = 1000, 5  # with many groups, the table takes fewer points unless it is told

Numbers = str | float | Sequence[float] | None


def centile_table(posterior: Posterior, races: Races, levels: Numbers, at: Numbers) -> pd.DataFrame:
    wanted = _numbers("centiles", CENTILES if levels is None else levels)
    if not 0 < wanted[0] <= wanted[-1] < 100:
        raise InputError(f"{option('centiles')} must lie between 0 and 100, such as 3,50,97")
    points, groups = _points(posterior, at), len(posterior.sex_names)
    kinds = Kinds(np.repeat(np.arange(groups), len(points)), *[np.tile(points, groups)] * 2)
    kinds = kinds.take(posterior.knows(kinds))
    if not len(kinds.sex):
        raise InputError(f"this model has no curves, and no rows at {option('at', at)}")
    values = centile_values(Conditions(posterior, races), kinds, wanted).reshape(3, -1)
    rows = kinds.take(np.repeat(np.arange(len(kinds.sex)), len(wanted)))
    # A hundredth of the usual interval is beyond what the draws can tell.
    values = values.round(_digits(np.median(values[2] - values[1]) / 100) if posterior.outcome else 1) + 0.0
    name = posterior.outcome or "finish_s"
    name += "_value" * (name in ("centile", "low", "high"))
    figures = {"centile": whole(np.tile(wanted, len(kinds.sex)))}
    figures |= dict(zip((name, "low", "high"), values, strict=True))
    posterior.notes.append(f"Centiles of {posterior.outcome or 'the time in seconds'}, with 90% intervals.")
    labels = posterior.labels(rows.sex, age=whole(rows.low))
    return append_columns(pd.DataFrame(labels, index=range(len(rows.sex))), figures)


def _points(posterior: Posterior, at: Numbers) -> np.ndarray:
    ages = posterior.ages
    if at is not None:
        if not posterior.axes[1]:
            raise InputError(f"this fit has no covariate: leave out {option('at')}")
        points = _numbers("at", at)
        if points[0] < ages[0] or points[-1] > ages[-1]:
            raise InputError(f"{option('at')} must lie within the fitted {ages[0]:g} to {ages[-1]:g}")
        return points
    count = min(len(ages), max(_MOST_KINDS // len(posterior.sex_names), _FEWEST_POINTS))
    points = ages[np.linspace(0, len(ages) - 1, count).round().astype(int)]
    if posterior.outcome and not np.isin(points, posterior.kinds.low).all():
        points[1:-1] = points[1:-1].round(_digits(np.diff(points).min() / 2))
    return points


def _digits(step: float) -> int:
    """The decimals that show a step of this size."""
    return int(np.ceil(-np.log10(step))) if step > 0 else 15


def _numbers(keyword: str, given: Numbers) -> np.ndarray:
    try:
        numbers = np.unique(np.array(given.split(",") if isinstance(given, str) else listed(given), float))
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if not (len(numbers) and np.isfinite(numbers).all()):
        raise InputError(f"{option(keyword)} takes numbers with commas between them, not {given!r}")
    return numbers
