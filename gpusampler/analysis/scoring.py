"""`score`: how well a fit predicts rows that it has not seen."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpusampler.analysis.summary import verdict
from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.results import Source
from gpusampler.families.registry import family_of, models_with
from gpusampler.trace.reading import Fit, is_converged, mark_convergence, open_fit, require_model, settings_of


def score(
    fit: Fit, sources: Source | Sequence[Source] | None = None, *, columns: Mapping[str, str] | None = None
) -> pd.Series:
    """The mean log posterior predictive density of `sources`, or of the rows that the fit held out.

    For a finishing-time model it is the density of the time in hours. Beside `mean_log_density` are its
    `standard_error`, the `rows` read, those `scored`, those `skipped` by reason, and the mean `by_race`.
    """
    fit = open_fit(fit)
    require_model(fit, models_with(lambda family: family.log_densities), "score")
    if sources is None and not settings_of(fit).holdout:
        raise InputError(
            f"this fit held nothing out: give a file to score, or fit with {option('holdout', 0.2)}"
        )
    log_densities = family_of(fit.attrs["model"]).log_densities
    assert log_densities is not None
    rows = log_densities(fit, sources, columns or {})
    scored = rows[rows["log_density"].notna()]
    skipped = {
        str(reason): int(count)
        for reason, count in rows["skipped"].value_counts().items()
        if reason and count
    }
    if scored.empty:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in skipped.items())
        raise InputError(f"no row can be scored: {reasons or 'there is none'}")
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
