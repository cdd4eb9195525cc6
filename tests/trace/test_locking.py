"""Writers on a file system that has no flock."""

import errno
import socket
import subprocess
import sys

import pytest

from gpusampler import InputError
from gpusampler.trace import locking
from gpusampler.trace.storage import locked

fcntl = pytest.importorskip("fcntl")

KILLED_WRITER = """
import errno, fcntl, os, sys
def flock(*_):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock = flock
from gpusampler.trace import locking, storage
locking.LEASE_SECONDS, locking.HEARTBEAT_SECONDS = float(sys.argv[2]), 0.01
with storage.locked(sys.argv[1]):
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def without_flock(monkeypatch):
    def remove(number=errno.ENOSYS, lease_seconds=600.0):
        def flock(*_):
            raise OSError(number, "no flock")

        monkeypatch.setattr(fcntl, "flock", flock)
        monkeypatch.setattr(locking, "LEASE_SECONDS", lease_seconds)
        monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.01)

    return remove


def write(disk, content):
    with disk.draft() as stream:
        stream.write(content)
    disk.install_draft()


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_second_writer_is_refused_until_the_first_is_done(number, without_flock, tmp_path):
    without_flock(number)
    path = tmp_path / "run.h5"
    with locked(path) as disk:
        with pytest.raises(InputError, match="another run is writing"), locked(path):
            pass
        write(disk, b"first")
    with locked(path):
        assert path.read_bytes() == b"first"


@pytest.mark.parametrize(("node", "lease_seconds"), [(socket.gethostname(), 600.0), ("another-node", 0.2)])
def test_a_killed_writer_gives_way(node, lease_seconds, without_flock, tmp_path):
    without_flock(lease_seconds=lease_seconds)
    path, marker = tmp_path / "run.h5", tmp_path / ".run.h5.lease"
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, path, str(lease_seconds)]).returncode == -9
    marker.write_text(marker.read_text().replace(f"={socket.gethostname()}\n", f"={node}\n"))
    assert node in marker.read_text()
    with locked(path) as disk:
        write(disk, b"requeued")
    assert (path.read_bytes(), marker.exists()) == (b"requeued", False)


def test_a_writer_whose_lease_has_passed_to_another_replaces_nothing(without_flock, tmp_path):
    without_flock()
    path = tmp_path / "run.h5"
    with locked(path) as suspended:
        (tmp_path / ".run.h5.lease").unlink()
        with locked(path) as successor:
            write(successor, b"new")
            with pytest.raises(OSError, match="taken over"):
                write(suspended, b"old")
    assert path.read_bytes() == b"new"
