"""`compare`: fits of the same data, ranked by how well they predict rows that they have not seen."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.analysis.pointwise import Thinned, subsample
from gpusampler.analysis.scoring import log_densities
from gpusampler.core.errors import InputError, UnconvergedWarning
from gpusampler.core.spelling import option
from gpusampler.data.checksums import checksums
from gpusampler.data.sources import Source
from gpusampler.families.registry import family_of, models_with
from gpusampler.mcmc.psis import highest_reliable_k
from gpusampler.trace.reading import (
    Fit,
    caveat,
    fitted_files,
    input_rows,
    inputs_of,
    is_converged,
    is_reliable,
    open_fit,
    recorded,
    require_model,
    settings_of,
)

METHODS = ("holdout", "loo")


@dataclass(frozen=True)
class _Candidate:
    name: str
    fit: xr.DataTree

    @cached_property
    def held_out(self) -> np.ndarray:
        return inputs_of(self.fit)["held_out"]

    @cached_property
    def observed(self) -> list[np.ndarray]:
        return [inputs_of(self.fit)[name] for name in family_of(self.fit.attrs["model"]).observed]


@dataclass(frozen=True)
class _Scores:
    """Of one fit, on the rows that are compared."""

    values: np.ndarray
    of: str
    notes: Sequence[str] = ()
    figures: Mapping[str, float] = field(default_factory=dict)
    blocks: np.ndarray | None = None  # rows with one label are not independent
    seen: bool = False  # the fit knows some of the rows by their values


def compare(
    *fits: Fit | Sequence[Fit] | Mapping[str, Fit],
    sources: Source | Sequence[Source] | None = None,
    method: str | None = None,
    draws: int | None = None,
    max_rows: int | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A row a fit, best first: `mean_log_density`, its `difference` from the best, and that difference's
    paired `standard_error`.

    Give the fits one by one, as a list, or in a mapping from their names. They are scored on `sources`, or
    else on the rows that they held out ("holdout"), or else by Pareto-smoothed leave-one-out ("loo"). That
    takes `draws` draws, by default 400, and all rows or a sample of `max_rows`. The `method` is "in-sample"
    where `sources` hold fitted rows.
    """
    candidates, notes = _candidates(fits), list[str]()
    if method not in (None, *METHODS):
        raise InputError(f"{option('method')} must be {' or '.join(METHODS)}, not {method!r}")
    if sources is not None and method == "loo":
        raise InputError(f"{option('method', 'loo')} scores the fitted rows, so it takes no file")
    if sources is None and columns:
        raise InputError(f"{option('columns')} is for a file to score, and none was given")
    _require_one_quantity(candidates)
    shared = _shared_rows(candidates, notes) if sources is None else []
    method = _method(candidates, shared, method, notes) if sources is None else "holdout"
    if method == "loo":
        scores = _left_out(candidates, shared, draws, max_rows)
    elif draws is not None or max_rows is not None:
        raise InputError(f"{option('draws')} and {option('max_rows')} are for {option('method', 'loo')}")
    elif sources is None:
        scores = [_held_out(each, rows) for each, rows in zip(candidates, shared, strict=True)]
    else:
        scores = [_from(log_densities(each.fit, sources, columns)) for each in candidates]
        method = _method_on_file(candidates, scores, sources, notes)
    table = _ranked(candidates, scores, method, notes)

    if unfinished := [each for each in candidates if not is_reliable(each.fit)]:
        message = f"{caveat(unfinished[0].fit)} That goes for {', '.join(x.name for x in unfinished)}."
        warnings.warn(message, UnconvergedWarning, stacklevel=2)
        table["fit_converged"] = table["fit"].map({each.name: is_reliable(each.fit) for each in candidates})
    table.attrs = {
        "of": scores[0].of,
        "notes": list(dict.fromkeys(notes)),
        "converged": all(is_converged(each.fit) for each in candidates),
        "fitted_files": [name for each in candidates for name in fitted_files(each.fit)],
    }
    return table


def _candidates(given: Sequence[Fit | Sequence[Fit] | Mapping[str, Fit]]) -> list[_Candidate]:
    """A fit is named by its key, or its path, or else its model."""
    named: list[tuple[object, Fit]] = []
    for item in given:
        if isinstance(item, Mapping) and not isinstance(item, xr.DataTree):
            named += item.items()
        else:
            several: Sequence[Any] = item if isinstance(item, list | tuple) else [item]
            named += [(each if isinstance(each, str | PathLike) else None, each) for each in several]
    if len(named) < 2:
        raise InputError("compare needs at least two fits")
    fits = [open_fit(fit) for _, fit in named]
    for fit in fits:
        require_model(fit, models_with(lambda family: family.observed), "compare")
    names = [str(fit.attrs["model"] if x is None else x) for (x, _), fit in zip(named, fits, strict=True)]
    return [
        _Candidate(f"{name} ({place})" if names.count(name) > 1 else name, fit)
        for place, (name, fit) in enumerate(zip(names, fits, strict=True), 1)
    ]


def _require_one_quantity(candidates: Sequence[_Candidate]) -> None:
    first = candidates[0]
    for other in candidates[1:]:
        models = first.fit.attrs["model"], other.fit.attrs["model"]
        if family_of(models[0]) is not family_of(models[1]):
            raise InputError(
                f"{first.name} and {other.name} cannot be compared: {models[0]} and {models[1]} give "
                "densities of different things"
            )
        outcomes = [
            inputs_of(each.fit).get("outcome_column", ["finishing times"])[0] for each in (first, other)
        ]
        if outcomes[0] != outcomes[1]:
            raise InputError(
                f"{first.name} and {other.name} are fits of different data: {' and '.join(outcomes)}"
            )
        if not all(map(np.array_equal, first.observed[1:], other.observed[1:])):
            raise InputError(f"{first.name} and {other.name} are fits of different data, with other mats")


def _shared_rows(candidates: Sequence[_Candidate], notes: list[str]) -> list[np.ndarray]:
    """For each fit, its places of the rows that all used. Models may skip different rows of one file."""
    first, sizes = candidates[0], [len(each.held_out) for each in candidates]
    digests = [[file["sha256"] for file in recorded(each.fit, "inputs", [])] for each in candidates]
    shared = [np.arange(size) for size in sizes]
    if digests[0] and all(digests[0]) and digests.count(digests[0]) == len(digests):
        numbers = [input_rows(each.fit) for each in candidates]
        common = reduce(np.intersect1d, numbers)
        shared = [np.searchsorted(own, common) for own in numbers]
        if 0 < len(common) < max(sizes):
            notes.append(f"The fits skip different rows, so only the {len(common):,} that all use can count.")
    for other, rows in zip(candidates[1:], shared[1:], strict=True):
        ours, theirs = first.observed[0][shared[0]], other.observed[0][rows]
        if len(ours) != len(theirs):
            cause = f"they have {len(ours):,} and {len(theirs):,} rows"
        elif not len(ours):
            cause = "they share no row"
        elif np.array_equal(ours, theirs, equal_nan=True):
            continue
        elif np.array_equal(np.sort(ours, axis=0), np.sort(theirs, axis=0), equal_nan=True):
            cause = "their rows are in another order"
        else:
            cause = "their values differ"
        raise InputError(
            f"{first.name} and {other.name} are fits of different data, as {cause}: fit both to the same "
            "rows, or give a file to score them on"
        )
    return shared


def _method(
    candidates: Sequence[_Candidate], shared: Sequence[np.ndarray], asked: str | None, notes: list[str]
) -> str:
    masks = np.array([each.held_out[rows] for each, rows in zip(candidates, shared, strict=True)])
    splits = [(settings.holdout, settings.fold) for settings in (settings_of(x.fit) for x in candidates)]
    for other, split in zip(candidates, splits, strict=True):
        if split != splits[0]:
            raise InputError(
                f"{candidates[0].name} and {other.name} are fits of different data, as they hold out "
                f"different rows: fit both with the same {option('holdout')} and {option('fold')}"
            )
    same_rows, has_loo = (masks == masks[0]).all(), family_of(candidates[0].fit.attrs["model"]).pointwise
    method = asked or ("holdout" if (masks.any() and same_rows) or not has_loo else "loo")
    if method == "holdout" and not masks.any():
        raise InputError(
            f"these fits held nothing out: give a file to score, or fit with {option('holdout', 0.2)}"
        )
    if not same_rows:
        used = "held out" if method == "holdout" else "fitted"
        notes.append(
            f"As their groups or rows differ, so do the hold-outs. These are the rows that all {used}."
        )
    return method


def _method_on_file(
    candidates: Sequence[_Candidate],
    scores: Sequence[_Scores],
    sources: Source | Sequence[Source],
    notes: list[str],
) -> str:
    given = {file["sha256"] for file in checksums(sources)} - {None}
    seen = [
        each.name
        for each, own in zip(candidates, scores, strict=True)
        if own.seen or any(file["sha256"] in given for file in recorded(each.fit, "inputs", []))
    ]
    if seen:
        notes.append(
            f"Some of these rows were fitted by {', '.join(seen)}, which favours the more flexible model. "
            "Give other rows, or no file."
        )
    return "in-sample" if seen else "holdout"


def _held_out(candidate: _Candidate, rows: np.ndarray) -> _Scores:
    table = log_densities(candidate.fit, None, None)
    return _from(table.set_axis(np.flatnonzero(candidate.held_out)).reindex(rows))


def _from(table: pd.DataFrame) -> _Scores:
    return _Scores(
        table["log_density"].to_numpy(float),
        table.attrs.get("of", ""),
        table.attrs.get("notes", ()),
        blocks=table["stay"].to_numpy() if "stay" in table else None,
        seen=table.attrs.get("seen", False),
    )


def _left_out(
    candidates: Sequence[_Candidate], shared: Sequence[np.ndarray], draws: int | None, max_rows: int | None
) -> list[_Scores]:
    held_out = [each.held_out[rows] for each, rows in zip(candidates, shared, strict=True)]
    fitted = np.flatnonzero(~np.any(held_out, axis=0))
    if not len(fitted):
        raise InputError("these fits share no fitted row")
    chosen, scores = fitted[subsample(len(fitted), max_rows)], []
    for each, rows in zip(candidates, shared, strict=True):
        thinned = Thinned(each.fit, draws, "leave-one-out")
        found, limit = thinned.left_out(rows[chosen]), highest_reliable_k(thinned.draws)
        doubtful = int(np.count_nonzero(found.pareto_k > limit))
        figures = {
            "effective_parameters": len(fitted) * (found.within_sample - found.log_density).mean(),
            "high_k_rows": doubtful,
        }
        note = (
            f"{each.name}: Pareto k is above {limit:.2f} in {doubtful:,} of {len(chosen):,} rows, whose "
            f"scores may be too high. A fit with {option('holdout', 0.2)} is scored exactly."
        )
        scores.append(_Scores(found.log_density, thinned.pointwise.scored, [note] * (doubtful > 0), figures))
    return scores


def _ranked(
    candidates: Sequence[_Candidate], scores: Sequence[_Scores], method: str, notes: list[str]
) -> pd.DataFrame:
    for other, own in zip(candidates, scores, strict=True):
        if len(own.values) != len(scores[0].values):
            raise InputError(f"{candidates[0].name} and {other.name} read different rows from the file")
        notes += own.notes
    values = np.array([own.values for own in scores])
    scored = ~np.isnan(values)
    if not (by_all := scored.all(axis=0)).any():
        raise InputError("no row can be scored by every fit")
    if lost := np.count_nonzero(scored.any(axis=0) & ~by_all):
        notes.append(f"Rows left out, as not every fit scores them: {lost:,}.")
    values, blocks = values[:, by_all], scores[0].blocks
    differences = values - values[values.mean(axis=1).argmax()]
    rows = [
        {"fit": each.name, "model": each.fit.attrs["model"], "method": method, "rows": values.shape[1]}
        | dict(own.figures)
        | {
            "mean_log_density": own_values.mean(),
            "difference": difference.mean(),
            "standard_error": _standard_error(difference, None if blocks is None else blocks[by_all]),
        }
        for each, own, own_values, difference in zip(candidates, scores, values, differences, strict=True)
    ]
    return pd.DataFrame(rows).sort_values("difference", ascending=False, kind="stable", ignore_index=True)


def _standard_error(values: np.ndarray, blocks: np.ndarray | None) -> float:
    """Of their mean, where each block, or else each row, is independent of the others."""
    residuals = values - values.mean()
    totals = residuals if blocks is None else np.bincount(pd.factorize(blocks)[0], residuals)
    return float(np.sqrt(len(totals)) * totals.std(ddof=1) / len(values)) if len(totals) > 1 else np.nan
