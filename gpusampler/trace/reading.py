"""A fit as an xarray DataTree, and what analyses take from it. xarray loads on first use."""

import json
import math
import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Union

import numpy as np
import pandas as pd

from gpusampler.core.errors import InputError, UnconvergedWarning
from gpusampler.core.protocols import Arrays
from gpusampler.core.settings import Settings
from gpusampler.trace import layout
from gpusampler.trace.file import SavedFit, Trace, open_trace, refusing_damage
from gpusampler.trace.records import RELIABLE, attributes

if TYPE_CHECKING:
    import xarray as xr

Fit = Union[str, PathLike[str], "xr.DataTree"]
Table = TypeVar("Table", pd.DataFrame, pd.Series)


def open_fit(fit: Fit, *, max_draws: int | None = None) -> "xr.DataTree":
    """The committed draws of a trace, in memory. The file may be in the middle of a run.

    It may also be a fit that was saved with `to_netcdf`.
    `max_draws` thins each chain evenly to at most that many draws.
    """
    import xarray as xr

    if isinstance(fit, xr.DataTree):
        if "gpusampler_format" not in fit.attrs:
            raise InputError("this DataTree is not a gpusampler fit")
        if fit.attrs["status"] == "running" and layout.CHECKPOINT in fit:
            raise InputError("this DataTree may hold uncommitted draws: pass the trace's path instead")
        return fit
    if not isinstance(fit, str | PathLike):
        raise InputError(f"expected a fit or a trace's path, not {type(fit).__name__}")
    try:
        with open_trace(fit) as trace, refusing_damage(fit):
            return to_tree(trace, max_draws)
    except SavedFit:
        with refusing_damage(fit):
            return _load_saved(Path(fit).expanduser(), max_draws)


def _load_saved(path: Path, max_draws: int | None) -> "xr.DataTree":
    import xarray as xr

    from gpusampler.trace.tree import FitTree

    groups = {}
    with xr.open_datatree(path, engine="h5netcdf") as saved:
        for name, group in saved.to_dict().items():
            every = slice(None, None, _step(group.sizes.get("draw", 0), max_draws))
            groups[name] = group.isel(draw=every, missing_dims="ignore").load().drop_encoding()
    return FitTree.from_dict(groups)


def _step(draws: int, max_draws: int | None) -> int:
    return max(1, math.ceil(draws / (max_draws or math.inf)))


def to_tree(trace: Trace, max_draws: int | None = None) -> "xr.DataTree":
    import xarray as xr

    from gpusampler.trace.tree import FitTree

    header, draws = trace.header, trace.progress.draws
    inputs = {name: (layout.input_dims(name, values), values) for name, values in trace.inputs().items()}
    groups = {"/": xr.Dataset(attrs=attributes(header, trace.progress)), layout.INPUTS: xr.Dataset(inputs)}
    arrays: dict[str, dict[str, xr.DataArray]] = {"posterior": {}, "sample_stats": {}}
    for name, variable in header.variables.items():
        step = _step(variable.rows(draws), max_draws)
        coords = layout.coords_of(header, variable, draws)
        coords["draw"] = coords["draw"][::step]
        arrays.setdefault(layout.group_of(variable), {})[name] = xr.DataArray(
            trace.draws(name, step),
            coords,
            ("chain", "draw", *variable.dims),
            attrs=layout.describe(variable),
        )
    return FitTree.from_dict(groups | {name: xr.Dataset(group) for name, group in arrays.items()})


def settings_of(fit: "xr.DataTree") -> Settings:
    return Settings(**json.loads(fit.attrs["settings"]))


def inputs_of(fit: "xr.DataTree") -> Arrays:
    """The model's inputs, as its family prepared them."""
    return {str(name): np.asarray(values) for name, values in fit["constant_data"].data_vars.items()}


def input_rows(fit: "xr.DataTree") -> np.ndarray:
    """Each used row's place among those read, from 0. A trace that lacks them counts the used rows alone."""
    inputs = inputs_of(fit)
    return inputs["row"] if "row" in inputs else np.arange(len(inputs["held_out"]))


def account_of(fit: "xr.DataTree") -> dict[str, Any]:
    """Rows read, used and skipped, and the reader's notes."""
    return json.loads(fit.attrs["reading"])


def recorded(fit: "xr.DataTree", name: str, default: Any) -> Any:
    """One of the JSON attributes that an older trace lacks."""
    return json.loads(fit.attrs[name]) if name in fit.attrs else default


def fitted_files(fit: "xr.DataTree") -> list[str]:
    """Paths as they were typed. The reader's note on a file starts with its path, and so may other notes."""
    return [note.partition(": ")[0] for note in account_of(fit).get("notes", ()) if ": " in note]


def is_converged(fit: "xr.DataTree") -> bool:
    return bool(fit.attrs["converged"])


def is_reliable(fit: "xr.DataTree") -> bool:
    """Whether the fit is converged or stable, so that its results need no warning."""
    return fit.attrs["status"] in RELIABLE


def require_model(fit: "xr.DataTree", models: tuple[str, ...], purpose: str) -> None:
    """Refuse a fit that `purpose`, such as "grade", cannot use."""
    if fit.attrs["model"] not in models:
        raise InputError(f"{purpose} needs a fit of {' or '.join(models)}, and this is {fit.attrs['model']}")


def require_draws(fit: "xr.DataTree") -> None:
    if fit["posterior"].sizes["draw"] == 0:
        raise InputError("the fit has no draws yet, as it is still in warm-up: let it run, or resume it")


def sample_draws(fit: "xr.DataTree", count: int | None = None, group: str = "posterior") -> "xr.Dataset":
    """At most `count` draws, spread evenly over the chains, along a leading dimension "sample"."""
    import xarray as xr

    posterior = fit[group].to_dataset()
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    require_draws(fit)
    total = chains * draws
    count = total if count is None else min(count, total)
    chain, draw = np.divmod((2 * np.arange(count) + 1) * total // (2 * count), draws)
    return posterior.isel(chain=xr.Variable("sample", chain), draw=xr.Variable("sample", draw))


def caveat(fit: "xr.DataTree") -> str | None:
    """The sentence that goes with all that is made from a fit that is neither converged nor stable."""
    if is_reliable(fit):
        return None
    return "The fit has not converged, so these results may be wrong. Continue it with `gpusampler resume`."


def mark_convergence(table: Table, fit: "xr.DataTree", stacklevel: int = 3) -> Table:
    """Set `attrs["converged"]`. Unless the fit is reliable, also warn and add the column `fit_converged`."""
    if message := caveat(fit):
        warnings.warn(message, UnconvergedWarning, stacklevel=stacklevel)
        if isinstance(table, pd.DataFrame):
            table = table.assign(fit_converged=False)
    table.attrs["converged"] = is_converged(fit)
    table.attrs["fitted_files"] = fitted_files(fit)  # so that the table is never written over one
    return table
