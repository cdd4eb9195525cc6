"""Where a trace's bytes live: a locked file that is replaced atomically, or memory."""

import io
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import Timeout

from gpusampler.core.errors import InputError
from gpusampler.trace.locking import exclusive

RENAME_PATIENCE_SECONDS = 30.0


class DiskStream(io.FileIO):
    """Holds back a failed write until `sync`, because HDF5 cannot close a file after seeing one."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        with self._deferring():
            while rest and not self.failure:
                rest = rest[self.write_some(rest) :]
        return size

    def write_some(self, data: memoryview) -> int:
        return super().write(data)

    def truncate(self, size: int | None = None, /) -> int:
        with self._deferring():
            super().truncate(size)
        return size or 0

    def sync(self) -> None:
        if self.failure:
            raise self.failure
        os.fsync(self.fileno())

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error


class MemoryStream(io.BytesIO):
    def sync(self) -> None:
        pass

    def close(self) -> None:
        """Keep the bytes, so that the stream can be opened again."""


class Memory:
    """Storage for a fit with no file."""

    def open(self) -> MemoryStream:
        return self._current

    @contextmanager
    def draft(self) -> Iterator[MemoryStream]:
        self._draft = MemoryStream()
        yield self._draft

    def install_draft(self) -> None:
        self._current = self._draft


class Disk:
    """A trace's path, whose lock is held."""

    def __init__(self, path: Path, holds_lock: Callable[[], bool]) -> None:
        self.path, self._holds_lock = path, holds_lock
        self._draft = path.with_name(f".{path.name}.draft")

    def __str__(self) -> str:
        return str(self.path)

    def open(self) -> DiskStream:
        return DiskStream(self.path, "r+")

    @contextmanager
    def draft(self) -> Iterator[DiskStream]:
        """An empty file that `install_draft` will put in the trace's place."""
        self._require_lock()
        self.discard_draft()
        with DiskStream(self._draft, "x+") as stream:
            with suppress(OSError):  # there may be no trace yet, and some file systems have no modes
                shutil.copymode(self.path, self._draft)
            try:
                yield stream
            finally:
                stream.sync()

    def install_draft(self) -> None:
        self._require_lock()
        deadline = time.monotonic() + RENAME_PATIENCE_SECONDS
        while True:
            try:
                os.replace(self._draft, self.path)
                return _sync_folder(self.path.parent)
            except PermissionError:  # Windows refuses while a reader has the trace open
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def discard_draft(self) -> None:
        if self._holds_lock():
            self._draft.unlink(missing_ok=True)

    def _require_lock(self) -> None:
        """A suspended run may lose its lease. Its successor works on a copy, which it must not replace."""
        if not self._holds_lock():
            raise OSError("another run has taken over")


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on systems that can open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def locked(path: str | PathLike[str]) -> Iterator[Disk]:
    """Become the trace's only writer. A writer that dies gives way to the next."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {Path(path).parent}")
    with ExitStack() as stack:
        try:
            disk = Disk(target, stack.enter_context(exclusive(target)))
        except Timeout:
            raise InputError(f"another run is writing {path}") from None
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        stack.callback(disk.discard_draft)
        yield disk
