"""The HDF5 layout: netCDF-4 conventions, with every dataset contiguous and allocated when it is made.

Filling such a dataset changes no HDF5 metadata, so a writer that dies cannot damage the file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from gpusampler.core.protocols import Arrays, Role, Variable
from gpusampler.trace.records import Header, Progress, attributes

SIGNATURE = b"\x89HDF\r\n\x1a\n"
INPUTS = "constant_data"
CHECKPOINT = "checkpoint"
DRAW_GROUPS = ("posterior", "sample_stats", "snapshots")
PROGRESS_BYTES = 2048
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


@dataclass(frozen=True)
class Capacity:
    """The room in a file."""

    draws: int
    widths: Mapping[str, int]
    state_bytes: int


def group_of(variable: Variable) -> str:
    if variable.every > 1:
        return "snapshots"
    return "sample_stats" if variable.role is Role.STATISTIC else "posterior"


def coords_of(header: Header, variable: Variable, draws: int) -> dict[str, np.ndarray]:
    own = {dim: np.asarray(header.coords[dim]) for dim in variable.dims if dim in header.coords}
    return {"chain": np.arange(header.settings.chains), "draw": np.arange(0, draws, variable.every), **own}


def describe(variable: Variable) -> dict[str, Any]:
    return {"role": variable.role.value, "description": variable.description, "every": variable.every}


def input_dims(name: str, values: np.ndarray) -> list[str]:
    return [f"{name}_dim_{axis}" for axis in range(values.ndim)]


def trailing_shape(header: Header, name: str, widths: Mapping[str, int]) -> tuple[int, ...]:
    coords = header.coords
    return tuple(
        len(coords[dim]) if dim in coords else widths.get(dim, 0) for dim in header.variables[name].dims
    )


def lay_out(file: h5py.File, header: Header, inputs: Arrays, progress: Progress, capacity: Capacity) -> None:
    """Make every group and dataset of an empty file."""
    file.attrs.update(attributes(header, progress))
    chains = header.settings.chains
    for name in sorted({"posterior", "sample_stats", *map(group_of, header.variables.values())}):
        file.create_group(name, track_order=True).attrs.update(
            inference_library="gpusampler", converged=int(progress.converged)
        )
    for name, variable in header.variables.items():
        group, dims = file[group_of(variable)], ("chain", "draw", *variable.dims)
        coords = coords_of(header, variable, capacity.draws)
        shape = (chains, variable.rows(capacity.draws), *trailing_shape(header, name, capacity.widths))
        dtype = np.dtype(variable.dtype)
        if dtype.kind != "f" and not all(dim in coords for dim in dims):
            dtype = np.dtype(float)  # to hold the padding
        dataset = _allocate(group, name, shape, dtype)
        dataset.attrs.update(describe(variable))
        _attach(dataset, dims, coords)

    group = file.create_group(INPUTS)
    for name, values in inputs.items():
        _attach(_store(group, name, values), input_dims(name, values), {})

    group = file.create_group(CHECKPOINT)
    group.create_dataset("commits", data=np.int64(0))
    _attach(_allocate(group, "state_bytes", (2,), np.dtype("int64")), ["slot"], {})
    for name, size in (("progress", PROGRESS_BYTES), ("state", capacity.state_bytes)):
        _attach(_allocate(group, name, (2, size), np.dtype("uint8")), ["slot", f"{name}_byte"], {})


def load(dataset: h5py.Dataset, selection: Any = ()) -> np.ndarray:
    """A dataset's values, with the type that they were stored from."""
    if h5py.check_string_dtype(dataset.dtype):
        return np.array(dataset.asstr()[selection], dtype=str)
    return np.asarray(dataset[selection], dtype=bool if "dtype" in dataset.attrs else None)


def is_bare_dimension(dataset: h5py.Dataset) -> bool:
    return dataset.attrs.get("NAME", b"").startswith(BARE_DIMENSION.encode())


def _allocate(group: h5py.Group, name: str, shape: tuple[int, ...], dtype: np.dtype) -> h5py.Dataset:
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    stored = np.dtype("int8") if dtype.kind == "b" else dtype
    fill = np.nan if dtype.kind == "f" else 0
    dataset = group.create_dataset(name, shape, stored, dcpl=plan, fillvalue=fill, fill_time="alloc")
    if dtype.kind == "b":
        dataset.attrs["dtype"] = "bool"  # xarray's convention, as netCDF has no such type
    return dataset


def _store(group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    if values.dtype.kind in "UO":
        return group.create_dataset(name, data=values.astype(str).astype(object), dtype=h5py.string_dtype())
    if values.dtype.kind != "b":
        return group.create_dataset(name, data=values)
    dataset = _allocate(group, name, values.shape, values.dtype)
    dataset[...] = values
    return dataset


def _attach(dataset: h5py.Dataset, dims: Sequence[str], coords: Mapping[str, np.ndarray]) -> None:
    """Give each axis its dimension scale, made on first use."""
    group = dataset.parent
    for axis, dim, size in zip(dataset.dims, dims, dataset.shape, strict=True):
        if dim not in group and dim in coords:
            _store(group, dim, coords[dim]).make_scale(dim)
        elif dim not in group:
            group.create_dataset(dim, (size,), "float32").make_scale(f"{BARE_DIMENSION}{size:10d}")
        axis.attach_scale(group[dim])
