"""`score`: how well a fit predicts rows that it has not seen."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, overload

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gpusampler.analysis.summary import verdict
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.results import Source
from gpusampler.families.registry import family_of, models_with
from gpusampler.trace.reading import (
    Fit,
    input_rows,
    inputs_of,
    is_converged,
    mark_convergence,
    open_fit,
    require_model,
    settings_of,
)

if TYPE_CHECKING:
    import xarray as xr


Sources = Source | Sequence[Source] | None
Columns = Mapping[str, str] | None


@overload
def score(fit: Fit, sources: Sources = None, *, by: None = None, columns: Columns = None) -> pd.Series: ...
@overload
def score(fit: Fit, sources: Sources = None, *, by: str, columns: Columns = None) -> pd.DataFrame: ...
def score(
    fit: Fit, sources: Sources = None, *, by: str | None = None, columns: Columns = None
) -> pd.Series | pd.DataFrame:
    """The mean log posterior predictive density of `sources`, or of the rows that the fit held out.

    For a finishing-time model it is the density of the time in hours, or of an outcome in its own units.
    Beside `mean_log_density` are its `standard_error`, the `rows` read, those `scored`, those `skipped` by
    reason, and the mean `by_race`.

    `by="row"` gives a table instead: each `row`, counted from 1, its `log_density`, or the `reason` for none.
    """
    if by not in (None, "row"):
        raise InputError(f"{option('by')} takes only row, not {by!r}")
    fit = open_fit(fit)
    require_model(fit, models_with(lambda family: family.log_densities), "score")
    if sources is None and not settings_of(fit).holdout:
        raise InputError(
            f"this fit held nothing out: give a file to score, or fit with {option('holdout', 0.2)}"
        )
    rows = log_densities(fit, sources, columns)
    scored = rows[rows["log_density"].notna()]
    skipped = {
        str(reason): int(count)
        for reason, count in rows["skipped"].value_counts().items()
        if reason and count
    }
    if scored.empty:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in skipped.items())
        raise InputError(f"no row can be scored: {reasons or 'there is none'}")
    if by:
        return mark_convergence(_by_row(fit, sources, rows), fit)
    values = scored["log_density"]
    by_race = values.groupby(scored["race"], observed=True).mean() if "race" in scored else pd.Series()
    facts = {
        "model": fit.attrs["model"],
        "of": rows.attrs.get("of"),
        "mean_log_density": float(values.mean()),
        "standard_error": float(values.std() / np.sqrt(len(values))) if len(values) > 1 else None,
        "rows": len(rows),
        "scored": len(scored),
        "skipped": skipped,
        "by_race": {str(race): float(mean) for race, mean in by_race.items()},
        "converged": is_converged(fit),
        "status": fit.attrs["status"],
    }
    result = mark_convergence(pd.Series(facts, dtype=object), fit)
    result.attrs["notes"] = list(rows.attrs.get("notes", ()))
    return result


def log_densities(fit: "xr.DataTree", sources: Sources, columns: Columns) -> pd.DataFrame:
    of_family = family_of(fit.attrs["model"]).log_densities
    assert of_family is not None
    with threadpool_limits(1):  # the matrices are small, so more BLAS threads would only spin
        return of_family(fit, sources, columns or {})


def _by_row(fit: "xr.DataTree", sources: Sources, rows: pd.DataFrame) -> pd.DataFrame:
    places = input_rows(fit)[inputs_of(fit)["held_out"]] if sources is None else np.arange(len(rows))
    labels = [name for name in rows if name not in ("log_density", "skipped")]
    table = rows[[*labels, "log_density"]].assign(reason=rows["skipped"].astype(str)).reset_index(drop=True)
    table.insert(0, "row", places + 1)
    if isinstance(sources, pd.DataFrame) and len(sources) == len(table):
        table.index = sources.index
    table.attrs = {"of": rows.attrs.get("of"), "notes": list(rows.attrs.get("notes", ()))}
    return table


def as_text(facts: pd.Series) -> str:
    error = "" if facts["standard_error"] is None else f" (standard error {facts['standard_error']:.4f})"
    lines = [
        f"{facts['model']}: {verdict(facts['status'])}",
        f"mean log density of {facts['of']}: {facts['mean_log_density']:.4f}{error}",
        f"scored {facts['scored']:,} of {facts['rows']:,} rows",
        *(f"  {reason}: {count:,}" for reason, count in facts["skipped"].items()),
    ]
    if len(facts["by_race"]) > 1:
        lines += [f"{race}: {mean:.4f}" for race, mean in facts["by_race"].items()]
    return "\n".join(lines)
