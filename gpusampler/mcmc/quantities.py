"""The scalar entries of recorded variables: their names, and their figures in bounded memory."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from gpusampler.mcmc.diagnostics import diagnose

Stored = Any  # a NumPy array or an HDF5 dataset, shaped (chain, draw, ...)

FIGURES = np.dtype([("mean", float), ("sd", float), ("ess_bulk", float), ("r_hat", float), ("varies", bool)])
_VALUES_IN_MEMORY = 1 << 21  # 16 MB, however long the run
_VALUES_IN_CACHE = 1 << 16  # 512 kB, so that ranking and the FFT work within a core's cache


def entry_count(variable: Stored) -> int:
    return math.prod(variable.shape[2:])


def entry_name(
    name: str, dims: Sequence[str], shape: Sequence[int], coords: Mapping[str, np.ndarray], entry: int
) -> str:
    """Such as "sigma_min" or "shift_min[M,40]"."""
    if not dims:
        return name
    position = np.unravel_index(entry, shape)
    labels = [coords[dim][at] if dim in coords else at for dim, at in zip(dims, position, strict=True)]
    return f"{name}[{','.join(f'{x:g}' if isinstance(x, float | np.floating) else str(x) for x in labels)}]"


def read_entries(variable: Stored, entries: np.ndarray, draws: int) -> np.ndarray:
    """The first `draws` draws of some flat entries, shaped (entry, chain, draw)."""
    values = np.empty((len(entries), variable.shape[0], draws), variable.dtype)
    rows = max(1, _VALUES_IN_CACHE * 4 // entry_count(variable))
    for chain in range(variable.shape[0]):
        for start in range(0, draws, rows):
            block = variable[chain, start : min(start + rows, draws)]
            values[:, chain, start : start + rows] = block.reshape(len(block), -1)[:, entries].T
    return values


def entry_figures(
    variable: Stored, entries: np.ndarray, draws: int, superchain: int = 1, threads: int = 1
) -> np.ndarray:
    """FIGURES of some entries. One that is the same in every draw, or always NaN, does not vary."""
    size = variable.shape[0] * draws
    parts = [np.empty(0, FIGURES)]
    with ThreadPoolExecutor(threads) as pool:
        for chunk in _chunks(entries, _VALUES_IN_MEMORY // size):
            pieces = _chunks(read_entries(variable, chunk, draws), _VALUES_IN_CACHE // size)
            parts += pool.map(partial(_figures, superchain=superchain), pieces)
    return np.concatenate(parts)


def _chunks(values: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(values, range(max(size, 1), len(values), max(size, 1))) if len(values) else []


def _figures(values: np.ndarray, superchain: int) -> np.ndarray:
    figures = np.full(len(values), np.array((np.nan, np.nan, np.nan, np.nan, False), FIGURES))
    flat = values.reshape(len(values), -1).astype(float)
    with np.errstate(invalid="ignore"):
        figures["mean"] = flat.mean(axis=1)
        if flat.shape[1] > 1:
            figures["sd"] = flat.std(axis=1, ddof=1)
    figures["varies"] = (flat != flat[:, :1]).any(axis=1) & ~np.isnan(flat).all(axis=1)
    usable = figures["varies"] & np.isfinite(figures["mean"])
    if usable.any():
        figures["r_hat"][usable], figures["ess_bulk"][usable] = diagnose(values[usable], superchain)
    return figures
