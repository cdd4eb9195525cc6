"""Child processes take over iterations, and change no draw."""

import copy
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from runs import assert_same_draws, progress_of, python, wait_until

import gpusampler
from gpusampler.core.errors import SamplingError
from gpusampler.data.simulate import simulate_results
from gpusampler.run import fitting, pool
from gpusampler.run.batches import Batch

# With no __main__ guard. It starts a child at once, and says when that has loaded.
SCRIPT = """
import toy, gpusampler
from gpusampler.run import pool
print("began", flush=True)
start = pool.Pool._start
def start_and_wait(self, *rehearsal):
    start(self, *rehearsal)
    self._idle.put(idle := self._idle.get())
    idle.rehearsal.result()
    print("loaded", flush=True)
pool.Pool._start, pool.CoreWatch.idle = start_and_wait, lambda self, iteration: True
gpusampler.fit("values.txt", "run.h5", model="toy", threads=2, options={"apart": 9, "sleep": 0.01})
"""


@pytest.fixture
def children(monkeypatch):
    """Starts children at once and waits for them. Gives them, and the iterations that did not run here."""
    seen = SimpleNamespace(processes=[], iterations=set())
    start, anywhere, here = pool.Pool._start, pool.Pool.advance, Batch.advance

    def start_and_wait(self, *rehearsal):
        before = set(psutil.Process().children())
        start(self, *rehearsal)
        self._idle.put(self._idle.get())
        new = set(psutil.Process().children()) - before
        seen.processes += [each for each in new if "resource_tracker" not in " ".join(each.cmdline())]

    def asked(self, batch, state, iterations, pause):
        seen.iterations.update((batch.chains, number) for number in iterations)
        return anywhere(self, batch, state, iterations, pause)

    def run_here(self, state, iterations, pause):
        seen.iterations.difference_update((self.chains, number) for number in iterations)
        return here(self, state, iterations, pause)

    monkeypatch.setattr(pool.CoreWatch, "idle", lambda self, iteration: True)
    monkeypatch.setattr(pool.Pool, "_start", start_and_wait)
    monkeypatch.setattr(pool.Pool, "advance", asked)
    monkeypatch.setattr(Batch, "advance", run_here)
    return seen


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.filterwarnings("error:a child process")
def test_a_real_model_gives_the_same_draws_in_a_child(children, backend, monkeypatch):
    roomy = copy.copy(backend)
    vars(roomy)["most_processes"] = 2
    monkeypatch.setattr(fitting, "select_backend", lambda device: (roomy, ""))
    race = simulate_results(300).assign(age=40)
    options = {"model": "addp", "chains": 3, "warmup": 8, "draws": 8, "chains_per_launch": 1}
    gpusampler.fit(race, "here.h5", threads=1, **options)
    assert not children.iterations and not children.processes
    gpusampler.fit(race, "shared.h5", threads=2, **options)
    assert any(number > 8 for _, number in children.iterations)
    assert_same_draws("shared.h5", "here.h5")
    assert [ended(process) for process in children.processes] == [True]


def test_a_killed_child_is_reported_and_costs_no_draw(fit, children, monkeypatch):
    fit("here.h5", draws=200, threads=1)
    advance = pool.Pool.advance

    def kill_first(self, batch, state, iterations, pause):
        if iterations.start > 120 and children.processes:  # a block ends at the first check
            children.processes.pop().kill()
        return advance(self, batch, state, iterations, pause)

    monkeypatch.setattr(pool.Pool, "advance", kill_first)
    with pytest.warns(RuntimeWarning, match="a child process failed.*TerminatedWorkerError"):
        fit("shared.h5", draws=200, threads=2)
    assert_same_draws("shared.h5", "here.h5")


def test_a_childs_own_error_is_reported_with_its_cause(fit, children):
    with pytest.warns(RuntimeWarning, match=r"a child process failed.*out of memory on cpu \(no room"):
        result = fit(draws=10, threads=2, options={"oom_outside": os.getpid()})
    assert result.attrs["draws"] == 10


@pytest.mark.filterwarnings("error:a child process")
def test_an_error_of_the_model_is_raised_as_it_would_be_without_children(fit, children):
    with pytest.raises(SamplingError, match=r"x became non-finite in chain \d at iteration 60"):
        fit(options={"nan_at": 60}, threads=2)
    assert [ended(process) for process in children.processes] == [True]


@pytest.mark.parametrize(("busy_cores", "idle"), [(1.0, True), (3.1, True), (3.3, False)])
def test_cores_are_idle_when_a_fifth_go_unused_after_the_kernels_have_loaded(monkeypatch, busy_cores, idle):
    clock = SimpleNamespace(monotonic=lambda: now, process_time=lambda: busy_cores * now)
    monkeypatch.setattr(pool, "time", clock)
    monkeypatch.setattr(pool, "SETTLING_ITERATIONS", 16)
    watch, answers = pool.CoreWatch(4), []
    for iteration, now in [(100, 0), (115, 9), (116, 10), (117, 10.5), (118, 11)]:  # noqa: B007
        answers.append(watch.idle(iteration))
    assert answers == [False] * 4 + [idle]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["Ctrl-C", "a kill"])
def test_a_script_runs_once_and_its_children_end_with_it(ending):
    Path("script.py").write_text(SCRIPT)
    with python("script.py", start_new_session=True) as parent:
        assert [parent.stdout.readline(), parent.stdout.readline()] == ["began\n", "loaded\n"]
        processes = psutil.Process(parent.pid).children()
        os.killpg(parent.pid, signal.SIGINT) if ending == "Ctrl-C" else parent.kill()
        wait_until(lambda: all(map(ended, processes)))
        output, errors = parent.communicate()
    assert processes and output == ""
    if ending == "Ctrl-C":
        assert progress_of("run.h5").status == "interrupted"
        assert "Traceback" not in errors and "child process" not in errors, errors
