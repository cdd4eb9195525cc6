"""Writing a trace so that no moment of failure loses a committed draw."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import h5py
import numpy as np

from gpusampler.core.errors import SamplingError
from gpusampler.core.protocols import Arrays
from gpusampler.trace import layout
from gpusampler.trace.file import Trace
from gpusampler.trace.layout import Capacity
from gpusampler.trace.records import Header, Progress, encode_states
from gpusampler.trace.storage import Disk, Memory

FIRST_CAPACITY = 512
FIRST_STATE_BYTES = 1 << 18  # enough that most fits need no copy during warm-up
_VALUES_PER_COPY = 1 << 19


class Writer:
    """Commits go: draws and the spare checkpoint slot, sync, the counter that names that slot, sync.

    Anything that would change HDF5 metadata is done on a copy, which then replaces the file.
    """

    def __init__(self, storage: Disk | Memory, header: Header, inputs: Arrays, progress: Progress) -> None:
        self._storage, self._header, self._inputs = storage, header, inputs
        self.progress = progress
        self._state = b""
        self._capacity = Capacity(0, {}, 0)  # of a file taken over too, so that the first commit copies it
        self._trace: Trace | None = None

    @property
    def trace(self) -> Trace:
        assert self._trace is not None
        return self._trace

    @property
    def is_open(self) -> bool:
        return self._trace is not None

    def create(self) -> None:
        self._rewrite(self.progress, Capacity(0, {}, FIRST_STATE_BYTES))

    def reopen(self, commits: int) -> None:
        """Take over an existing trace, whose latest commit is `progress`."""
        with self._explaining():
            self._open(commits)
            self._state = self.trace.state_bytes()

    def commit(self, progress: Progress, states: Sequence[Arrays], draws: Sequence[Arrays]) -> None:
        """Append each batch's draws, shaped (chain, draw, ...), and checkpoint the states after them."""
        widths = dict(self.progress.widths)
        for name, values in (item for batch in draws for item in batch.items()):
            for dim, size in zip(self._header.variables[name].dims, values.shape[2:], strict=True):
                if dim not in self._header.coords:
                    widths[dim] = max(size, widths.get(dim, 0))
                elif size != len(self._header.coords[dim]):
                    raise ValueError(f"{name} does not match the coordinates of {dim}")
        progress, state = replace(progress, widths=widths), encode_states(states)
        self._make_room(progress, len(state))
        with self._explaining():
            for name in draws[0]:
                first = self._header.variables[name].rows(self.progress.draws)
                _write_rows(self.trace.datasets[name], first, [batch[name] for batch in draws])
            _write_slot(self.trace.file, self.trace.commits + 1, progress, state)
            self._sync()
            self.trace.file[layout.CHECKPOINT]["commits"][()] = self.trace.commits + 1
            self._sync()
        self.trace.commits += 1
        self.trace.progress = self.progress = progress
        self._state = state

    def finish(self, progress: Progress) -> None:
        """Record how the run ended, in a file trimmed to the committed draws."""
        self._rewrite(progress, Capacity(progress.draws, progress.widths, len(self._state)))

    def close(self) -> None:
        if self._trace is not None:
            self._trace.file.close()
            self._stream.close()
            self._trace = None

    def _make_room(self, progress: Progress, state_bytes: int) -> None:
        old = self._capacity
        draws = old.draws
        if progress.draws > draws:
            draws = int(min(max(FIRST_CAPACITY, 2 * progress.draws), progress.target or math.inf))
        fits = all(size <= old.widths.get(dim, 0) for dim, size in progress.widths.items())
        if draws == old.draws and fits and state_bytes <= old.state_bytes:
            return
        widths = {dim: size + size // 2 for dim, size in progress.widths.items()}
        running = replace(
            self.progress, status="running", target=progress.target, until_converged=progress.until_converged
        )
        state_bytes = max(old.state_bytes, len(self._state), 2 * state_bytes)
        self._rewrite(running, Capacity(draws, widths, state_bytes))

    def _rewrite(self, progress: Progress, capacity: Capacity) -> None:
        with self._explaining():
            with self._storage.draft() as stream, h5py.File(stream, "w") as file:
                layout.lay_out(file, self._header, self._inputs, progress, capacity)
                for name, target in Trace(file, self._header, progress, 0).datasets.items():
                    shape = layout.trailing_shape(self._header, name, progress.widths)
                    kept = self._header.variables[name].rows(progress.draws)
                    for rows in _row_blocks(target.shape[0], kept, shape):
                        target[rows] = self.trace.datasets[name][rows]
                _write_slot(file, 0, progress, self._state)
            self.close()
            self._storage.install_draft()
            self.progress, self._capacity = progress, capacity
            self._open(0)

    def _open(self, commits: int) -> None:
        self._stream = self._storage.open()
        self._trace = Trace(h5py.File(self._stream, "r+"), self._header, self.progress, commits)

    def _sync(self) -> None:
        self.trace.file.flush()
        self._stream.sync()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with suppress(OSError):
                self.close()
            kept = f"; its {self.progress.draws} committed draws a chain are safe" * bool(self.progress.draws)
            raise SamplingError(f"cannot write {self._storage}: {error.strerror or error}{kept}") from error


def _write_rows(dataset: h5py.Dataset, first: int, batches: Sequence[np.ndarray]) -> None:
    count = batches[0].shape[1]
    block, chain = np.full((dataset.shape[0], count, *dataset.shape[2:]), dataset.fillvalue, dataset.dtype), 0
    for values in batches:
        block[chain:][tuple(map(slice, values.shape))] = values
        chain += len(values)
    dataset[:, first : first + count] = block


def _write_slot(file: h5py.File, commits: int, progress: Progress, state: bytes) -> None:
    checkpoint, slot = file[layout.CHECKPOINT], commits % 2
    checkpoint["progress"][slot] = np.frombuffer(progress.encode().ljust(layout.PROGRESS_BYTES), np.uint8)
    checkpoint["state_bytes"][slot] = len(state)
    if state:
        checkpoint["state"][slot, : len(state)] = np.frombuffer(state, np.uint8)


def _row_blocks(chains: int, draws: int, shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    """Selections that cover a variable's committed draws, each of bounded size."""
    if size := math.prod(shape):
        step = max(1, _VALUES_PER_COPY // size)
        for chain in range(chains):
            for start in range(0, draws, step):
                yield (chain, slice(start, min(start + step, draws)), *map(slice, shape))
