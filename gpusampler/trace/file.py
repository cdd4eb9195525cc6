"""Reading a trace file, even while it is being written."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO

import h5py
import numpy as np

from gpusampler.core.errors import InputError
from gpusampler.core.protocols import Arrays, Role, Variable
from gpusampler.core.settings import Settings
from gpusampler.trace import layout
from gpusampler.trace.records import FORMAT_VERSION, PROVENANCE, Header, Progress, decode_states

_ATTRIBUTES_WITHIN = 1 << 20  # bytes; they are written before any array


class SavedFit(InputError):
    """The file was written by `to_netcdf`. It has all that analyses need, and no checkpoint."""


class Trace:
    """An open trace, as of one commit. Draws beyond `progress.draws` in its datasets are not committed."""

    def __init__(self, file: h5py.File, header: Header, progress: Progress, commits: int) -> None:
        self.file, self.header, self.progress, self.commits = file, header, progress, commits
        self.datasets = {
            name: file[layout.group_of(variable)][name] for name, variable in header.variables.items()
        }

    def inputs(self) -> Arrays:
        datasets = self.file[layout.INPUTS].items()
        return {
            name: layout.load(dataset) for name, dataset in datasets if not layout.is_bare_dimension(dataset)
        }

    def draws(self, name: str, step: int = 1) -> np.ndarray:
        """A variable's committed draws."""
        shape = layout.trailing_shape(self.header, name, self.progress.widths)
        rows = slice(0, self.header.variables[name].rows(self.progress.draws), step)
        selection = (slice(None), rows, *map(slice, shape))
        return layout.load(self.datasets[name], selection)

    def state_bytes(self) -> bytes:
        """The sampler's encoded state. Only the holder of the writer's lock can rely on it."""
        checkpoint, slot = self.file[layout.CHECKPOINT], self.commits % 2
        return checkpoint["state"][slot, : checkpoint["state_bytes"][slot]].tobytes()

    def states(self) -> list[Arrays]:
        settings = self.header.settings
        return decode_states(self.state_bytes(), -(-settings.chains // settings.chains_per_launch))


@contextmanager
def refusing_damage(path: str | PathLike[str]) -> Iterator[None]:
    """Turn whatever a malformed file raises into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
        OverflowError,
        zipfile.BadZipFile,
    ) as error:
        cause = "cut off, as by an unfinished copy" if "truncated" in str(error) else f"damaged ({error})"
        raise InputError(f"{path} is {cause}") from error


@contextmanager
def open_trace(path: str | PathLike[str]) -> Iterator[Trace]:
    """Open for reading. HDF5 is given a Python file, so it takes no lock that could stop a run."""
    try:
        stream = Path(path).expanduser().open("rb", buffering=0)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    with stream:
        if stream.read(len(layout.SIGNATURE)) != layout.SIGNATURE:
            raise InputError(f"{path} is not a trace: `gpusampler fit` makes one")
        with refusing_damage(path):
            file = h5py.File(stream, "r")
        with file:
            with refusing_damage(path):
                trace = _parse(file, stream, path)
            yield trace


def is_trace(path: Path) -> bool:
    """Of any format. One that is too damaged to open is known by the name of its first attribute."""
    with path.open("rb") as stream:
        if not (head := stream.read(_ATTRIBUTES_WITHIN)).startswith(layout.SIGNATURE):
            return False
        try:
            with h5py.File(stream, "r") as file:
                return "gpusampler_format" in file.attrs and layout.CHECKPOINT in file
        except (OSError, KeyError, RuntimeError):
            return b"gpusampler_format" in head


def is_meant_as_trace(path: str | PathLike[str]) -> bool:
    """By its content or its name, so that a missing or damaged trace is told as such."""
    file = Path(path).expanduser()
    return file.suffix.lower() in (".h5", ".hdf5", ".nc") or (file.is_file() and h5py.is_hdf5(file))


def _parse(file: h5py.File, stream: IO[bytes], path: str | PathLike[str]) -> Trace:
    version = file.attrs.get("gpusampler_format")
    if version is None:
        raise InputError(f"{path} is an HDF5 file, but not a gpusampler trace")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has trace format {version}, and this gpusampler reads up to {FORMAT_VERSION}: upgrade it"
        )
    if layout.CHECKPOINT not in file and "_NCProperties" in file.attrs:
        raise SavedFit(
            f"{path} was saved from memory, without the sampler's state, so it cannot be continued: "
            "fit again with an output file"
        )
    return Trace(file, _read_header(file), *_read_commit(file[layout.CHECKPOINT], stream))


def _read_header(file: h5py.File) -> Header:
    datasets = [item for group in layout.DRAW_GROUPS for item in file.get(group, {}).items()]
    names = {dataset.id: name for name, dataset in datasets}  # HDF5 would search the file for each
    variables = {
        name: Variable(
            Role(dataset.attrs["role"]),
            tuple(names[axis[0].id] for axis in list(dataset.dims)[2:]),
            dataset.attrs["description"],
            dataset.attrs.get("dtype", dataset.dtype.name),
            int(dataset.attrs["every"]),
        )
        for name, dataset in datasets
        if not dataset.is_scale
    }
    coords = {
        name: layout.load(dataset)
        for name, dataset in datasets
        if dataset.is_scale and name not in ("chain", "draw") and not layout.is_bare_dimension(dataset)
    }
    return Header(
        settings=Settings(**json.loads(file.attrs["settings"])),
        warmup=int(file.attrs["warmup"]),
        reading=json.loads(file.attrs["reading"]),
        coords=coords,
        variables=variables,
        provenance={name: file.attrs[name] for name in PROVENANCE if name in file.attrs},
    )


def _read_commit(checkpoint: h5py.Group, stream: IO[bytes]) -> tuple[Progress, int]:
    """The latest commit, read past HDF5's caches, and again if the writer made another meanwhile."""

    def read(name: str, start: int, size: int) -> bytes:
        stream.seek(checkpoint[name].id.get_offset() + start)
        return stream.read(size)

    while True:
        counter = read("commits", 0, 8)
        commits = int(np.frombuffer(counter, checkpoint["commits"].dtype)[0])
        record = read("progress", commits % 2 * layout.PROGRESS_BYTES, layout.PROGRESS_BYTES)
        if read("commits", 0, 8) == counter:
            return Progress(**json.loads(record)), commits
