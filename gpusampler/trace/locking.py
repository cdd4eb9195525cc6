"""One writer for each trace, with the system's lock or, where the file system has none, a lease."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 30.0  # a holder that is silent for this long is dead: far longer than a file server stalls
HEARTBEAT_SECONDS = 1.0

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # Lustre, NFS, and FUSE or SMB


@contextmanager
def exclusive(path: Path) -> Iterator[Callable[[], bool]]:
    """Raise `Timeout` if another process holds `path`. Gives a function that tells whether we still do."""
    lock = FileLock(path.with_name(f".{path.name}.lock"), fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        lock = _lease(path.with_name(f".{path.name}.lease"))
    try:
        yield lambda: not isinstance(lock, SoftFileLease) or getattr(lock.owner, "token", "") == lock.token
    finally:
        lock.release()


def _lease(marker: Path) -> SoftFileLease:
    """A dead holder gives way at once on this machine, and after `LEASE_SECONDS` on another."""
    lease = SoftFileLease(
        marker, lease_duration=LEASE_SECONDS, heartbeat_interval=HEARTBEAT_SECONDS, thread_local=False
    )
    heartbeats, deadline = set(), time.monotonic() + 2 * LEASE_SECONDS
    while True:
        try:
            lease.acquire(timeout=HEARTBEAT_SECONDS)
            return lease
        except Timeout:
            with suppress(FileNotFoundError):
                heartbeats.add(marker.stat().st_mtime_ns)
            if len(heartbeats) > 1 or time.monotonic() > deadline:
                raise
