"""No moment of failure loses a committed draw."""

import errno
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import pytest
from runs import assert_begins, assert_same_draws, command, draws_of, progress_of, wait_for_draws

import gpusampler
from gpusampler.core.errors import SamplingError
from gpusampler.run import loop
from gpusampler.run.fitting import resources, resume_trace
from gpusampler.run.supervision import Observer
from gpusampler.trace import writer
from gpusampler.trace.file import open_trace
from gpusampler.trace.storage import Disk, DiskStream

RUN = {"chains": 2, "warmup": 3, "threads": 1}
DRAWS = 12


@pytest.fixture
def many_commits_and_copies(monkeypatch):
    monkeypatch.setattr(loop, "BLOCK_SECONDS", 0)
    monkeypatch.setattr(writer, "FIRST_CAPACITY", 4)
    monkeypatch.setattr(writer, "FIRST_STATE_BYTES", 0)


@dataclass(frozen=True)
class Remains:
    """What a kill leaves. Writes are unbuffered, so that is the files as they are at that moment."""

    trace: bytes
    draft: bytes | None
    committed: int


def watch_writes(patch, before):
    """Call `before(stream, data)` ahead of every write, and with no data ahead of other changes."""
    write, truncate, install = DiskStream.write_some, DiskStream.truncate, Disk.install_draft
    patch.setattr(DiskStream, "write_some", lambda self, data: before(self, data) or write(self, data))
    patch.setattr(DiskStream, "truncate", lambda self, size: before(self, None) or truncate(self, size))
    patch.setattr(Disk, "install_draft", lambda self: before(None, None) or install(self))


def count_commits(patch):
    committed, commit = [0], writer.Writer.commit

    def counting(self, progress, *arguments):
        commit(self, progress, *arguments)
        committed.append(progress.draws)

    patch.setattr(writer.Writer, "commit", counting)
    return committed


@pytest.mark.usefixtures("many_commits_and_copies")
def test_a_kill_before_any_write_or_halfway_through_it_loses_nothing(fit, monkeypatch):
    path, draft, moments, torn = Path("run.h5"), Path(".run.h5.draft"), {}, []

    def remember(stream, data):
        if not path.exists():
            return
        now = path.read_bytes()
        # Writes to a draft leave the trace as it is, so the last of them stands for all.
        moments[now] = Remains(now, draft.read_bytes() if draft.exists() else None, committed[-1])
        if data is not None and Path(stream.name).name == path.name:
            start, half = stream.tell(), bytes(data[: len(data) // 2])
            torn.append(Remains(now[:start] + half + now[start + len(half) :], None, committed[-1]))

    with monkeypatch.context() as patch:
        committed = count_commits(patch)
        watch_writes(patch, remember)
        fit(path, draws=DRAWS, **RUN)
    assert len(moments) >= 200
    assert sum(remains.draft is not None for remains in moments.values()) >= 5
    whole = draws_of(path)

    monkeypatch.setattr(loop, "BLOCK_SECONDS", 1)
    monkeypatch.setattr(writer, "FIRST_CAPACITY", DRAWS)
    killed, killed_draft, resumed = Path("killed.h5"), Path(".killed.h5.draft"), set()
    for remains in [*moments.values(), *torn[::17]]:
        killed.write_bytes(remains.trace)
        with open_trace(killed) as trace:
            assert trace.progress.draws >= remains.committed
            assert_begins(whole, {name: trace.draws(name) for name in trace.datasets})
            count, checkpoint = trace.progress.draws, (trace.progress.encode(), trace.state_bytes())
        h5py.File(killed, "r+").close()  # HDF5's own driver finds nothing to repair
        # Resuming reads only these draws and this checkpoint, so moments that agree in them resume alike.
        if (case := (checkpoint, remains.draft is None)) not in resumed:
            resumed.add(case)
            killed.write_bytes(remains.trace)
            if remains.draft is not None:
                killed_draft.write_bytes(remains.draft)
            assert_resumes(killed, min(count + 1, DRAWS), whole)
    assert len(resumed) > RUN["warmup"] + DRAWS


def assert_resumes(path, draws, whole):
    with resources("cpu", 1, None, None, Observer()) as (executor, controls):
        assert resume_trace(path, draws, False, executor, controls).draws == draws
    assert_begins(whole, draws_of(path))


@pytest.mark.usefixtures("many_commits_and_copies")
def test_the_counter_is_written_alone_between_two_syncs(fit, monkeypatch):
    """After a power cut, any of the writes since the last sync may be missing."""
    groups, counters, sync = [[]], [], DiskStream.sync

    def counter_bytes():
        with open("run.h5", "rb") as stream, h5py.File(stream) as file:
            first = file["checkpoint/commits"].id.get_offset()
        return range(first, first + 8)

    def log(stream, data):
        if data is not None and Path(stream.name).name == "run.h5":
            start, counter = stream.tell(), counter_bytes()
            old = Path("run.h5").read_bytes()[start : start + len(data)]
            changed = {
                start + at for at, pair in enumerate(zip(old, data, strict=True)) if pair[0] != pair[1]
            }
            groups[-1] += changed
            if changed & set(counter):
                counters.append((groups[-1], counter))

    watch_writes(monkeypatch, log)
    monkeypatch.setattr(DiskStream, "sync", lambda self: groups.append([]) or sync(self))
    fit("run.h5", draws=2, **RUN)
    assert len(counters) == 1 + RUN["warmup"] + 2
    assert all(set(changed) <= set(counter) for changed, counter in counters)


@pytest.mark.usefixtures("many_commits_and_copies")
def test_a_disk_that_fills_at_any_stage_loses_nothing(fit, monkeypatch):
    targets, write = [], DiskStream.write_some
    with monkeypatch.context() as patch:
        watch_writes(patch, lambda stream, data: None if data is None else targets.append(stream.name))
        fit("whole.h5", draws=6, **RUN)
    # The first write of every stretch that goes to one file, and a few in between.
    stages = [at for at in range(1, len(targets)) if targets[at] != targets[at - 1]]
    end = max(at for at, name in enumerate(targets) if str(name).endswith(".draft"))
    limits = sorted({*(at for at in stages if at < end), *range(0, end, end // 8), end})
    assert len(limits) > 12

    for limit in limits:
        path, room = Path(f"full{limit}.h5"), iter(range(limit))

        def write_while_there_is_room(self, data, room=room):
            if next(room, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return write(self, data)

        with monkeypatch.context() as patch:
            committed = count_commits(patch)
            patch.setattr(DiskStream, "write_some", write_while_there_is_room)
            with pytest.raises(SamplingError, match=f"cannot write .*{path}: No space left"):
                fit(path, draws=6, **RUN)
        assert not list(Path().glob(".*.draft"))
        assert (progress_of(path).draws if path.exists() else 0) >= committed[-1]
        fit(path, draws=6, resume=True, **RUN)
        assert_same_draws(path, "whole.h5")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_write_that_the_system_refuses_gives_one_line_and_status_3(fit):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    line = ["fit", "values.txt", "--model", "toy", "--draws", 1500, "--chains", 2, "-o", "run.h5"]
    with command(*line, preexec_fn=limit) as child:
        errors = child.communicate()[1]
    kept = progress_of("run.h5").draws
    assert child.returncode == 3
    assert errors.endswith(f"File too large; its {kept} committed draws a chain are safe\n")
    assert "Traceback" not in errors
    assert kept > 100
    assert gpusampler.resume("run.h5", draws=kept + 1).attrs["draws"] == kept + 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("name", "exit_status", "status"),
    [("SIGINT", 3, "interrupted"), ("SIGTERM", 3, "interrupted"), ("SIGKILL", -9, "running")],
)
def test_a_live_run_can_be_read_stopped_and_resumed(name, exit_status, status, fit, cli, refused):
    line = "fit values.txt --model toy --chains 2 --option sleep=0.001 --option apart=9 -o run.h5"
    with command(*line.split()) as child:
        wait_for_draws("run.h5")
        refused("resume run.h5", "another run is writing run.h5")
        refused(f"{line} --force", "another run is writing run.h5")
        assert "NOT CONVERGED (running)" in cli("summary run.h5")[1]
        seen = draws_of("run.h5")
        child.send_signal(getattr(signal, name))
        errors = child.communicate()[1]
    assert (child.returncode, progress_of("run.h5").status) == (exit_status, status)
    assert "Traceback" not in errors
    assert_begins(draws_of("run.h5"), seen)

    draws = progress_of("run.h5").draws + 5
    shutil.copy("run.h5", "moved.h5")  # the trace needs no other file
    assert cli(f"resume moved.h5 --draws {draws}")[0] == 3
    fit("whole.h5", chains=2, draws=draws, options={"apart": 9})
    assert_same_draws("moved.h5", "whole.h5")
