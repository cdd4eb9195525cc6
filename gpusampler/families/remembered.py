"""The columns that were chosen for a fit, for reading more files with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpusampler.data.checkpoints import checkpoint_km
from gpusampler.data.checksums import checksums
from gpusampler.data.headers import FIELDS, SETTINGS, IfPresent, field_named
from gpusampler.data.sources import Source
from gpusampler.trace.reading import recorded

if TYPE_CHECKING:
    import xarray as xr


def remembered_columns(
    fit: "xr.DataTree", sources: Source | Sequence[Source], given: Mapping[str, Any] | None
) -> dict[str, Any]:
    """`given`, and for other fields the fit's own choices.

    A column's name holds for any file that has it. A position, a constant such as sex=F, or a setting such as
    the unit describes one file, and so holds only for those that were fitted.
    """
    given = dict(given or {})
    chosen = {field_named(field): column for field, column in recorded(fit, "columns", {}).items()}
    chosen = {field: chosen[field] for field in chosen if field not in set(map(field_named, given))}
    if not chosen:
        return given
    fitted = {each["sha256"] for each in recorded(fit, "inputs", [])} - {None}
    same_files = all(each["sha256"] in fitted for each in checksums(sources))
    kept: dict[str, Any] = {}
    for field, column in chosen.items():
        if field in FIELDS or checkpoint_km(field):
            if same_files and (field in ("sex", "year") or not column or column.isdecimal()):
                kept[field] = column
            elif column and not column.isdecimal():
                kept[field] = IfPresent(column)
        elif same_files and field in SETTINGS and (field != "categories" or _is_still_there(column)):
            kept[field] = column
    return kept | given


def _is_still_there(categories: Any) -> bool:
    """They are a mapping, pairs as text, or a file's name."""
    return not isinstance(categories, str) or "=" in categories or Path(categories).expanduser().is_file()
