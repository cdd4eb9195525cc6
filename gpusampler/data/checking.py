"""What the reader makes of some results, before any fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.data.axes import group_fields
from gpusampler.data.cells import median
from gpusampler.data.gps_checking import are_fixes, check_fixes, describe_fixes
from gpusampler.data.output import format_time
from gpusampler.data.results import Results, Source, read_on_axes
from gpusampler.data.segments import skip_impossible


def check_reading(
    sources: Source | Sequence[Source], columns: Mapping[str, Any], distance: str | float | None
) -> pd.Series:
    """The entries that `gpusampler.check` lists."""
    try:
        results = read_on_axes(sources, columns, distance)[0]
    except InputError:
        if are_fixes(sources, columns):
            return check_fixes(sources, columns)
        raise
    account = results.account()
    if not account["used"] and are_fixes(sources, columns):
        return check_fixes(sources, columns)
    usable = (results.runners["skipped"] == "").to_numpy()
    runners = results.runners[usable]
    if "outcome" in columns:
        return _of_outcome(results, runners, columns)
    facts = {
        "rows": account["rows"],
        "usable": account["used"],
        "women": int((runners["sex"] == "F").sum()),
        "median_finish_s": round(median(runners["finish_s"].to_numpy()), 3) if len(runners) else None,
        "complete_splits": int((_complete_splits(results) & usable).sum()),
        "skipped": account["skipped"],
        "races": {race: int(count) for race, count in runners["race"].value_counts(sort=False).items()},
        "distances_km": {
            race: found.km if found.source else None for race, found in results.distances.items()
        },
        "checkpoints": list(results.splits.columns),
        "columns": results.notes,
        "split_problem": _split_problem(results),
        "problem": results.why_unfit(),
    }
    return pd.Series(facts, dtype=object)


def _of_outcome(results: Results, rows: pd.DataFrame, columns: Mapping[str, str]) -> pd.Series:
    account, numbers = results.account(), {"finish_s": "outcome", "covariate": "covariate"}
    facts = {
        "kind": "outcome",
        "rows": account["rows"],
        "usable": account["used"],
        "ranges": {
            columns[field]: rows[name].quantile([0, 0.5, 1]).tolist()
            for name, field in numbers.items()
            if name in rows and len(rows)
        },
        "groups": {columns[field]: rows[field].value_counts().to_dict() for field in group_fields(columns)},
        "skipped": account["skipped"],
        "columns": results.notes,
        "problem": results.why_unfit(),
    }
    return pd.Series(facts, dtype=object)


def describe(facts: Mapping[str, Any]) -> str:
    """The result of `check` as text."""
    if facts.get("kind") == "gps":
        return describe_fixes(facts)
    lines = [note.replace(": ", ":\n  ", 1).replace("; ", "\n  ") for note in facts["columns"]]
    lines += ["", f"{facts['rows']:>10,} rows", f"{facts['usable']:>10,} usable"]
    if facts.get("kind") == "outcome":
        lines += [
            f"{'':11}{x}: {low:g} to {high:g}, median {middle:g}"
            for x, (low, middle, high) in facts["ranges"].items()
        ]
        lines += [f"{len(counts):>10,} labels of {name}" for name, counts in facts["groups"].items()]
    elif facts["usable"]:
        lines[-1] += f", with a median finish of {format_time(facts['median_finish_s'])}"
        lines.append(f"{facts['women']:>10,} of them women")
        if facts["checkpoints"]:
            lines.append(f"{facts['complete_splits']:>10,} of them with complete, increasing splits")
        lines += [f"{count:>10,} of them in {race}" for race, count in facts["races"].items()]
    lines += [f"{count:>10,} skipped: {reason}" for reason, count in facts["skipped"].items()]
    lines += [f"\n{facts[key]}" for key in ("split_problem", "problem") if facts.get(key)]
    return "\n".join(lines)


def _split_problem(results: Results) -> str | None:
    if results.splits.empty:
        return None
    try:
        notes = skip_impossible(results, results.splits.to_numpy(), results.checkpoints_km).notes
    except InputError as error:
        return f"for models of splits, {error}"
    return f"for models of splits, {notes[-1]}" if len(notes) > len(results.notes) else None


def _complete_splits(results: Results) -> np.ndarray:
    """Rows with a time at every checkpoint of their own race, increasing up to the finish."""
    race = results.runners["race"].cat.codes.to_numpy()
    latest, complete = np.zeros(len(race)), np.ones(len(race), bool)
    for _, column in results.splits.items():
        times = column.to_numpy()
        in_race = np.bincount(race, np.isfinite(times))[race] > 0
        complete &= ~in_race | (times > latest)
        latest = np.fmax(latest, times)
    return complete & (latest > 0) & (results.runners["finish_s"].to_numpy() > latest)
