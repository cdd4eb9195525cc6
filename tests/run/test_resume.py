"""A run gives the same draws however it is stopped, resumed, extended or threaded."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from make_trace_fixture import small_data
from runs import assert_begins, assert_same_draws, draws_of, progress_of

import gpusampler
from gpusampler.backends.select import select_backend
from gpusampler.core import limits
from gpusampler.core.errors import SamplingError
from gpusampler.data.simulate import simulate_results
from gpusampler.families.registry import file_models
from gpusampler.run import fitting, loop
from gpusampler.run import supervision as run
from gpusampler.run.pool import LocalExecutor
from gpusampler.run.request import Request


def fit_until(iteration, source, path, backend=None, draws=None, **request):
    """Stop a new run as Ctrl-C would, once `iteration` is committed."""

    class Stopper(run.Observer):
        reached = False

        def update(self, header, progress, verdict):
            self.reached = progress.iterations > iteration

    stopper = Stopper()
    with (
        pytest.MonkeyPatch.context() as patch,
        fitting.resources("cpu", 2, None, None, stopper) as (cpu, controls),
    ):
        patch.setattr(loop, "BLOCK_SECONDS", 0)
        controls = replace(controls, interrupted=lambda: stopper.reached)
        executor = LocalExecutor(backend) if backend else cpu
        with fitting.fitted(source, path, Request(**request), None, draws, executor, controls) as trace:
            assert (trace.progress.status, trace.progress.iterations) == ("interrupted", iteration + 1)


@pytest.mark.parametrize(
    "iteration", [0, 7, 20, 21, 120], ids=["start", "warm-up", "tuned", "first-draw", "check"]
)
def test_resumed_equals_uninterrupted_and_converges_at_the_same_draw(fit, iteration):
    assert fit("whole.h5").attrs["converged"]
    fit_until(iteration, "values.txt", "parts.h5", model="toy")
    Path("values.txt").unlink()
    assert gpusampler.resume("parts.h5").attrs["converged"]
    assert_same_draws("parts.h5", "whole.h5")


def test_resume_goes_to_the_stored_number_of_draws(cli):
    fit_until(25, "values.txt", "run.h5", model="toy", draws=30)
    status, _, errors = cli("resume run.h5")
    assert (status, progress_of("run.h5").draws) == (3, 30)
    assert errors[-1] == "To go on: gpusampler resume run.h5 --until-converged"


def test_threads_and_storage_change_no_draw_and_the_seed_does(fit):
    fit("one.h5", draws=40, chains=5, chains_per_launch=2, threads=1)
    in_memory = fit(draws=40, chains=5, chains_per_launch=2, threads=3)
    assert in_memory["posterior"].identical(gpusampler.open_fit("one.h5")["posterior"])
    other = fit(draws=40, chains=5, chains_per_launch=2, seed=1)
    values = np.concatenate([each["posterior"]["sigma_min"] for each in (in_memory, other)])
    assert len(np.unique(values)) == values.size


def test_a_finished_run_is_extended_and_a_converged_one_is_left_alone(fit, cli, refused):
    fit("whole.h5")
    assert cli("fit TOY -o run.h5 --draws 10")[0] == 3
    seconds = progress_of("run.h5").seconds
    assert cli("resume run.h5 --draws 25")[0] == 3
    assert progress_of("run.h5").draws == 25
    assert progress_of("run.h5").seconds > seconds
    refused("resume run.h5 --draws 24", "already has 25 draws")
    refused("resume run.h5 --draws 30 --until-converged", "not both")
    assert cli("resume run.h5 --until-converged")[0] == 0
    assert_same_draws("run.h5", "whole.h5")

    converged = Path("run.h5").read_bytes()
    assert cli("resume run.h5")[0] == cli("fit TOY -o run.h5 --resume")[0] == 0
    assert Path("run.h5").read_bytes() == converged
    assert cli("resume run.h5 --draws 900")[0] == 0
    assert_begins(draws_of("run.h5"), draws_of("whole.h5"))


def test_a_run_killed_after_its_last_commit_is_judged_on_resuming(fit, monkeypatch):
    fit("whole.h5")
    with monkeypatch.context() as patch:
        patch.setattr(run.Writer, "finish", lambda self, progress: None)
        with pytest.warns(UserWarning, match="stopped before"):
            fit("killed.h5")
    assert progress_of("killed.h5").status == "running"
    assert gpusampler.resume("killed.h5").attrs["converged"]
    assert_same_draws("killed.h5", "whole.h5")


def test_fit_resume_starts_a_run_or_continues_it(fit, cli, monkeypatch):
    fit("whole.h5")
    monkeypatch.setattr(run, "DEFAULT_DRAWS", 60)
    statuses = []
    while 0 not in statuses[-1:]:
        statuses.append(cli("fit TOY -o run.h5 --resume")[0])
        assert progress_of("run.h5").status == ("out of budget" if statuses[-1] else "converged")
    assert statuses[:2] == [3, 3]
    assert_same_draws("run.h5", "whole.h5")


def test_fit_resume_refuses_other_settings_or_data(fit, refused):
    fit("run.h5", draws=3, chains=3)
    before = Path("run.h5").read_bytes()
    refused("fit TOY -o run.h5 --resume --seed 2", "seed is 2 and was 0")
    refused("fit TOY -o run.h5 --resume --chains 4", "chains is 4 and was 3")
    refused("fit TOY -o run.h5 --resume --option memory=0.1", "options is {'memory': 0.1} and was {}")
    Path("values.txt").write_text("1 2 3 6.5")
    refused("fit TOY -o run.h5 --resume", "the data have changed")
    assert Path("run.h5").read_bytes() == before


def test_a_models_draw_budget_limits_each_command_unless_a_target_is_given(cli):
    assert cli("fit TOY -o run.h5 --option apart=9 --option draw_budget=40")[0] == 3
    assert (progress_of("run.h5").draws, progress_of("run.h5").status) == (40, "out of budget")
    cli("resume run.h5")
    assert progress_of("run.h5").draws == 80
    cli("resume run.h5 --draws 200")
    assert progress_of("run.h5").draws == 200


def test_max_time_saves_an_unconverged_fit(cli):
    status, _, errors = cli("fit TOY -o run.h5 --max-time 0.3 --option apart=9 --option sleep=0.001")
    assert (status, progress_of("run.h5").status) == (3, "out of budget")
    assert errors[-1] == "To go on: gpusampler resume run.h5"


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("nan_at", r"x became non-finite in chain \d at iteration 125"),
        ("oom_at", r"out of memory on cpu \(no room"),
    ],
)
def test_a_failed_step_stops_the_run_with_its_cause_and_is_never_a_draw(fit, option, cause):
    fit("whole.h5", draws=200)
    with pytest.raises(SamplingError, match=cause):
        fit("run.h5", draws=200, options={option: 125})
    assert progress_of("run.h5").status == "failed"
    assert 100 <= progress_of("run.h5").draws < 105  # a block ends at the first check, whatever the timing
    assert_begins(draws_of("whole.h5"), draws_of("run.h5"))


def test_a_chain_that_grows_past_the_limit_on_clusters_stops_the_run(cli, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLUSTERS", 3)
    simulate_results(2000).to_csv("race.csv")
    status, _, errors = cli("fit race.csv --model addp --device cpu --prior alpha_shape=100 -o run.h5")
    assert (status, progress_of("run.h5").status) == (3, "failed")
    assert errors[-1].startswith("error: too many clusters: chains 0-3 reached")


@pytest.fixture(scope="module")
def race():
    return simulate_results(300)


@pytest.mark.parametrize("model", [model for model in file_models() if "toy" not in model])
def test_a_real_model_stopped_in_warm_up_gives_the_same_draws(model):
    data, request = small_data(model), {"model": model, "warmup": 14, "chains": 2, "draws": 4}
    gpusampler.fit(data, "whole.h5", device="cpu", threads=1, **request)
    fit_until(9, data, "parts.h5", **request)
    gpusampler.resume("parts.h5", device="cpu", draws=2)
    gpusampler.resume("parts.h5", device="cpu", draws=4)
    assert_same_draws("parts.h5", "whole.h5")


def test_a_run_moves_from_cuda_to_the_cpu_and_back(race, cuda_backend, monkeypatch):
    backends = {"cuda": cuda_backend, "cpu": select_backend("cpu")[0]}
    monkeypatch.setattr(fitting, "select_backend", lambda device: (backends[device], "as requested"))
    fit_until(6, race, "run.h5", cuda_backend, model="addp", warmup=8, chains=2)
    assert progress_of("run.h5").device == "cuda"

    assert gpusampler.resume("run.h5", device="cpu", draws=2).attrs["device"] == "cpu"
    earlier, launches = draws_of("run.h5"), cuda_backend.counters.launches
    fit = gpusampler.resume("run.h5", device="cuda", draws=4)
    assert (fit.attrs["device"], fit.attrs["draws"]) == ("cuda", 4)
    assert cuda_backend.counters.launches > launches
    assert_begins(draws_of("run.h5"), earlier)
    per_runner = fit["posterior"]["log_likelihood"] / len(race)
    assert float(per_runner.max() - per_runner.min()) < 0.3
