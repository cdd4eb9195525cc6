"""Child processes take over legs, and change no draw."""

import copy

import psutil
import pytest
from runs import assert_same_draws, command, wait_until

import gpusampler
from gpusampler.core.errors import SamplingError
from gpusampler.data.simulate import simulate_results
from gpusampler.run import fitting, processes


@pytest.fixture
def lent(monkeypatch):
    """Starts children at once and waits for them. Gives the child and iterations of each leg lent."""
    answered, ask, start = [], processes._ask, processes.Children._start

    def recording(child, request):
        leg = ask(child, request)
        answered.append((child, request[2]))
        return leg

    def start_and_wait(self, rehearsal):
        start(self, rehearsal)
        wait_until(lambda: not self._idle.empty())

    monkeypatch.setattr(processes, "_ask", recording)
    monkeypatch.setattr(processes.Children, "_start", start_and_wait)
    monkeypatch.setattr(processes, "SETTLING_ITERATIONS", 1)
    monkeypatch.setattr(processes, "WATCH_SECONDS", 0)
    return answered


def test_a_real_model_gives_the_same_draws_in_a_child(lent, backend, monkeypatch):
    roomy = copy.copy(backend)
    vars(roomy)["most_processes"] = 2
    monkeypatch.setattr(fitting, "select_backend", lambda device: (roomy, ""))
    race = simulate_results(300).assign(age=40)
    options = {"model": "addp", "chains": 3, "warmup": 8, "draws": 8, "chains_per_launch": 1}
    gpusampler.fit(race, "here.h5", threads=1, **options)
    assert not lent
    gpusampler.fit(race, "shared.h5", threads=2, **options)
    assert sum(len(iterations) for _, iterations in lent) > 4
    assert_same_draws("shared.h5", "here.h5")
    assert all(child.returncode is not None for child, _ in lent)


def test_a_killed_child_costs_nothing(fit, lent, monkeypatch):
    fit("here.h5", draws=200, threads=1)
    ask = processes._ask

    def kill_then_ask(child, request):
        if len(lent) == 3:
            child.kill()
            child.wait()
        return ask(child, request)

    monkeypatch.setattr(processes, "_ask", kill_then_ask)
    fit("shared.h5", draws=200, threads=2)
    assert len(lent) == 3
    assert_same_draws("shared.h5", "here.h5")


def test_an_error_in_a_child_is_raised_with_its_cause(fit, lent):
    with pytest.raises(SamplingError, match="at iteration 60"):
        fit(options={"nan_at": 60}, threads=2)
    assert lent


def test_busy_threads_start_no_child(fit, lent, monkeypatch):
    monkeypatch.setattr(processes, "BUSY_ENOUGH", -1)
    monkeypatch.setattr(processes, "WATCH_SECONDS", 1e-3)
    fit(draws=100, threads=2)
    assert not lent


def test_a_child_ends_with_its_parent():
    line = "fit values.txt --model toy --threads 2 --option sleep=0.002 --option apart=9 -o run.h5"
    with command(*line.split()) as parent:
        wait_until(psutil.Process(parent.pid).children)
        children = psutil.Process(parent.pid).children()

    def ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, children)))
