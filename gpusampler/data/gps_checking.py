"""What the reader makes of GPS files, before any fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option
from gpusampler.data.gps import holds_fixes, read_fixes
from gpusampler.data.sources import Source, expand_sources


def are_fixes(sources: Source | Sequence[Source], columns: Mapping[str, Any] | None) -> bool:
    return all(holds_fixes(source, columns) for source in expand_sources(sources))


@contextmanager
def recognising_fixes(
    sources: Source | Sequence[Source], columns: Mapping[str, Any] | None
) -> Iterator[None]:
    """Around the reading of results: an error about GPS files names the model that they need."""
    try:
        yield
    except InputError as error:
        if are_fixes(sources, columns):
            raise InputError(f"these are GPS fixes, not results: give {option('model', 'places')}") from error
        raise


def check_fixes(sources: Source | Sequence[Source], columns: Mapping[str, Any] | None) -> pd.Series:
    """`kind` ("gps"), `rows`, `usable`, `first_fix`, `last_fix`, `users`, `skipped` and `columns`."""
    fixes = read_fixes(sources, columns, everyone=True)
    first, last = pd.to_datetime(fixes.time_s[[0, -1]], unit="s", utc=True).strftime("%Y-%m-%dT%H:%M:%SZ")
    facts = {
        "kind": "gps",
        "rows": fixes.account["rows"],
        "usable": fixes.account["used"],
        "first_fix": first,
        "last_fix": last,
        "users": fixes.users,
        "skipped": fixes.account["skipped"],
        "columns": fixes.account["notes"],
        "problem": None,
    }
    return pd.Series(facts, dtype=object)


def describe_fixes(facts: Mapping[str, Any]) -> str:
    lines = [note.replace(": ", ":\n  ", 1).replace("; ", "\n  ") for note in facts["columns"]]
    lines += ["", f"{facts['rows']:>10,} GPS fixes"]
    lines.append(f"{facts['usable']:>10,} usable, from {facts['first_fix']} to {facts['last_fix']}")
    lines += [f"{count:>10,} of them of user {user}" for user, count in facts["users"].items()]
    lines += [f"{count:>10,} skipped: {reason}" for reason, count in facts["skipped"].items()]
    if facts["problem"]:
        return "\n".join([*lines, "", facts["problem"]])
    person = f" and {option('options', {'user': 'NAME'})}" * (len(facts["users"]) > 1)
    return "\n".join([*lines, "", f"Fit them with {option('model', 'places')}{person}."])
