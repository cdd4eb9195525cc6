"""The outcome, covariate and groups that a user names, as fields of the reader's `columns`."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from gpusampler.core.errors import InputError
from gpusampler.core.spelling import option

GROUP_FIELDS = ("group", "group2", "group3", "group4")

Groups = str | Sequence[str] | None


def listed(values: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if values is None:
        return []
    return [values] if isinstance(values, str) or not hasattr(values, "__len__") else list(values)


def with_axes(
    columns: Mapping[str, Any] | None,
    outcome: object = None,
    covariate: object = None,
    group: Groups = None,
) -> dict[str, Any]:
    """`columns` with these fields too. The groups become "group", "group2" and so on."""
    merged = dict(columns or {})
    for field, given in (("outcome", outcome), ("covariate", covariate), ("group", group)):
        names, fields = listed(given), GROUP_FIELDS if field == "group" else (field,)
        earlier = listed(merged.pop(field, None))
        if names and earlier and names != earlier:
            raise InputError(f"give {option(field)} once, and not also in {option('columns')}")
        names = names or earlier
        if len(names) > len(fields) or not all(isinstance(name, str | int) and name != "" for name in names):
            most = f"the names of up to {len(fields)} columns" if fields[1:] else "the name of one column"
            raise InputError(f"{option(field)} takes {most}")
        if len(set(names)) < len(names):
            raise InputError(f"{option(field)} names a column twice: {', '.join(map(str, names))}")
        merged |= dict(zip(fields, map(str, names), strict=False))
    return merged


def group_fields(columns: Container[str]) -> list[str]:
    return [field for field in GROUP_FIELDS if field in columns]
