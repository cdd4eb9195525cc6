"""What the families share in drawing a field from a fit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusampler.data.segments import point_names
from gpusampler.trace.reading import require_draws

if TYPE_CHECKING:
    import xarray as xr


def one_draw(fit: "xr.DataTree", rng: np.random.Generator, group: str = "posterior") -> "xr.Dataset":
    """A draw at random, along a dimension "sample" of length one."""
    import xarray as xr

    require_draws(fit)
    draws = fit[group].to_dataset()
    return draws.isel({x: xr.Variable("sample", [rng.integers(draws.sizes[x])]) for x in ("chain", "draw")})


def choose_clusters(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(..., count) draws from each set of weights (..., clusters), by one search through all of them."""
    edges = np.cumsum(weights, axis=-1, dtype=float).reshape(-1, weights.shape[-1])
    sets = np.arange(len(edges))[:, None]
    found = np.searchsorted(
        (sets + edges / edges[:, -1:]).ravel(), sets + rng.random((len(edges), count)), "right"
    )
    return (found - sets * edges.shape[1]).clip(0, edges.shape[1] - 1).reshape(*weights.shape[:-1], count)


def clusters_by_group(weights: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A cluster for each runner, from weights (groups, clusters)."""
    clusters = np.empty(len(groups), int)
    for group, rows in pd.Series(groups).groupby(groups).indices.items():
        clusters[rows] = choose_clusters(weights[group], len(rows), rng)
    return clusters


def age_column(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Numbers if all are exact, and otherwise text such as "40-44" and "70+"."""
    if (low == high).all():
        return low if (low % 1).any() else low.astype(int)
    index, bands = pd.factorize(pd.MultiIndex.from_arrays([low, high]), use_na_sentinel=False)
    names = [
        "" if np.isnan(a) else f"{a:g}+" if np.isinf(b) else f"{a:g}" if a == b else f"{a:g}-{b:g}"
        for a, b in bands
    ]
    return np.array(names)[index]


def split_columns(segment_s: np.ndarray, km: np.ndarray) -> dict[str, np.ndarray]:
    """Whole seconds since the start, at each mat and the finish, from the seconds in each segment."""
    times = np.rint(segment_s.cumsum(axis=1)).astype(int)
    return dict(zip([*point_names(km)[:-1], "finish_s"], times.T, strict=True))
