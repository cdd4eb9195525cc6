"""A fit's rows under each draw: leave-one-out densities, and `to_arviz`."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import xarray as xr

from gpusampler.core.checks import whole_number
from gpusampler.core.errors import InputError, UnconvergedWarning
from gpusampler.core.family import Pointwise
from gpusampler.core.protocols import Role
from gpusampler.core.spelling import option
from gpusampler.families.registry import family_of, models_with
from gpusampler.mcmc.psis import FEWEST_DRAWS, LeftOut, leave_one_out
from gpusampler.trace.reading import (
    Fit,
    caveat,
    input_rows,
    inputs_of,
    open_fit,
    require_draws,
    require_model,
)

DRAWS = 400  # as many as a converged fit is sure to have effective ones
MOST_VALUES = 25_000_000  # of draws × rows in each of ArviZ's groups, by default: 200 MB
_BLOCK_VALUES = 1 << 20
_DIMENSIONS = ("chain", "draw", "row")


class Thinned:
    """A fit, with each chain thinned evenly to about `draws` draws in all."""

    def __init__(self, fit: xr.DataTree, draws: int | None, purpose: str) -> None:
        require_model(fit, models_with(lambda family: family.pointwise), purpose)
        require_draws(fit)
        wanted = whole_number(option("draws"), draws, FEWEST_DRAWS) or DRAWS
        posterior = fit["posterior"].to_dataset()
        chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
        kept = min(-(-wanted // chains), length)
        self.places = (2 * np.arange(kept) + 1) * length // (2 * kept)
        self.posterior, self.draws = posterior.isel(draw=self.places), chains * kept
        chain, draw = (xr.Variable("sample", index) for index in np.divmod(np.arange(self.draws), kept))
        of_fit = family_of(fit.attrs["model"]).pointwise
        assert of_fit is not None
        self.pointwise: Pointwise = of_fit(fit, self.posterior.isel(chain=chain, draw=draw))

    def blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        yield from np.array_split(rows, min(1 + len(rows) * self.draws // _BLOCK_VALUES, len(rows)))

    def left_out(self, rows: np.ndarray) -> LeftOut:
        """In memory that does not grow with rows × draws."""
        if self.draws < FEWEST_DRAWS:
            raise InputError(
                f"leave-one-out needs {FEWEST_DRAWS} draws, and a fit has {self.draws}: resume it"
            )
        parts = (leave_one_out(self.pointwise.log_likelihoods(block)) for block in self.blocks(rows))
        return LeftOut(*map(np.concatenate, zip(*parts, strict=True)))

    def replicates(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([self.pointwise.replicates(block, rng) for block in self.blocks(rows)])


def subsample(count: int, max_rows: int | None) -> np.ndarray:
    """Places among `count` rows, in order. The two numbers fix them, so fits of one file share them."""
    most = whole_number(option("max_rows"), max_rows, 2)
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def to_arviz(fit: Fit, *, draws: int | None = None, max_rows: int | None = None, seed: int = 0) -> Any:
    """The fit with `log_likelihood`, `posterior_predictive` and `observed_data`, for `az.loo` and the like.

    It is an `InferenceData` if the installed ArviZ is older than 1.0, and otherwise a `DataTree`. Chains are
    thinned to `draws` in all, by default 400. Of more than `max_rows` fitted rows, by default 62,500, a
    random sample is taken. `seed` is that of the predictive draws.
    """
    rng = np.random.default_rng(whole_number(option("seed"), seed, 0, 2**63 - 1))
    fit = open_fit(fit)
    thinned, fitted = Thinned(fit, draws, "to_arviz"), np.flatnonzero(~inputs_of(fit)["held_out"])
    rows = fitted[subsample(len(fitted), MOST_VALUES // DRAWS if max_rows is None else max_rows)]
    if max_rows is None and len(rows) < len(fitted):
        message = f"This is a sample of {len(rows):,} of {len(fitted):,} rows: {option('max_rows')} sets it."
        warnings.warn(message, stacklevel=2)
    if unfinished := caveat(fit):
        warnings.warn(unfinished, UnconvergedWarning, stacklevel=2)

    pointwise, posterior = thinned.pointwise, thinned.posterior
    name = pointwise.name + "_value" * (pointwise.name in _DIMENSIONS)
    row = {"row": input_rows(fit)[rows] + 1}

    def by_draw(values: np.ndarray) -> xr.Dataset:
        shaped = values.reshape(posterior.sizes["chain"], -1, len(rows))
        coords = {"chain": posterior["chain"], "draw": posterior["draw"], **row}
        return xr.Dataset({name: (_DIMENSIONS, shaped)}, coords)

    # ArviZ averages the effective sample size over the whole posterior, so one padded value would spoil it.
    whole = [
        name
        for name, values in posterior.data_vars.items()
        if values.attrs["role"] != Role.STORED.value and not values.isnull().any()
    ]
    labels = pointwise.labels(rows).drop(columns="row", errors="ignore")
    groups: dict[str, Any] = {
        "posterior": posterior[whole],
        "sample_stats": fit["sample_stats"].to_dataset().isel(draw=thinned.places),
        "log_likelihood": by_draw(np.hstack([pointwise.log_likelihoods(x) for x in thinned.blocks(rows)])),
        "posterior_predictive": by_draw(thinned.replicates(rows, rng)),
        "observed_data": xr.Dataset({name: ("row", pointwise.observed[rows])}, row),
        "constant_data": xr.Dataset({name: ("row", x.to_numpy()) for name, x in labels.items()}, row),
    }
    attrs = {name: value for name, value in fit.attrs.items() if name != "gpusampler_format"}
    with suppress(PackageNotFoundError):
        if version("arviz").startswith("0."):
            from arviz import InferenceData

            return InferenceData(attrs=attrs, **groups)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})
