"""A fit as an xarray DataTree, and what analyses take from it."""

import json
import warnings
from os import PathLike
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from gpusampler.errors import InputError
from gpusampler.models.catalog import provider
from gpusampler.sampling.interface import Arrays
from gpusampler.settings import Settings

Fit = str | PathLike[str] | xr.DataTree
Table = TypeVar("Table", pd.DataFrame, pd.Series)


class UnconvergedWarning(UserWarning):
    """A result was made from a fit that has not converged."""


def open_fit(fit: Fit, *, max_draws: int | None = None) -> xr.DataTree:
    """The committed draws of a trace, in memory. The file may be in the middle of a run.

    `max_draws` thins each chain evenly to that many draws.
    """
    if isinstance(fit, xr.DataTree):
        return fit
    return xr.open_datatree(fit).load()


def settings_of(fit: xr.DataTree) -> Settings:
    return Settings(**json.loads(fit.attrs["settings"]))


def inputs_of(fit: xr.DataTree) -> Arrays:
    """The model's inputs, as its provider prepared them."""
    return {str(name): values.to_numpy() for name, values in fit["constant_data"].data_vars.items()}


def account_of(fit: xr.DataTree) -> dict[str, Any]:
    """Rows read, used and skipped, and the reader's notes."""
    return json.loads(fit.attrs["reading"])


def model_of(fit: xr.DataTree) -> Any:
    """The model, rebuilt by its provider."""
    settings = settings_of(fit)
    return provider(settings.model).build(inputs_of(fit), settings)


def is_converged(fit: xr.DataTree) -> bool:
    return bool(fit.attrs["converged"])


def require_model(fit: xr.DataTree, models: tuple[str, ...], purpose: str) -> None:
    """Refuse a fit that `purpose`, such as "grade", cannot use."""
    if fit.attrs["model"] not in models:
        raise InputError(f"{purpose} needs a fit of {' or '.join(models)}, and this is {fit.attrs['model']}")


def sample_draws(fit: xr.DataTree, count: int | None = None) -> xr.Dataset:
    """At most `count` draws, spread evenly over the chains, along a leading dimension "sample"."""
    posterior = fit["posterior"].to_dataset()
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    if draws == 0:
        raise InputError("the fit has no draws yet, as it is still in warm-up: let it run, or resume it")
    total = chains * draws
    count = total if count is None else min(count, total)
    chain, draw = np.divmod((2 * np.arange(count) + 1) * total // (2 * count), draws)
    return posterior.isel(chain=xr.Variable("sample", chain), draw=xr.Variable("sample", draw))


def caveat(fit: xr.DataTree) -> str | None:
    """The sentence that goes with all that is made from an unconverged fit."""
    if is_converged(fit):
        return None
    return "The fit has not converged, so these results may be wrong. Continue it with `gpusampler resume`."


def mark_convergence(table: Table, fit: xr.DataTree) -> Table:
    """Set `attrs["converged"]`. For an unconverged fit, also warn and add a column `fit_converged` of False."""
    if message := caveat(fit):
        warnings.warn(message, UnconvergedWarning, stacklevel=3)
        if isinstance(table, pd.DataFrame):
            table = table.assign(fit_converged=False)
    table.attrs["converged"] = is_converged(fit)
    return table
